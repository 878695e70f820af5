"""The Make PSF widget."""

import dataclasses
from typing import Any, NamedTuple

import napari
import numpy as np
from superqt import QCollapsible

from cle_fft import psf
from cle_fft._batch.notes import Note
from cle_fft._io.stack import Channel, Stack
from cle_fft._napari.forms import OpticsFields, VoxelSize, rows
from cle_fft._napari.layers import LayerData, psf_layer
from cle_fft._napari.panel import Panel, is_psf
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task
from cle_fft._psf.choice import KernelOptions, kernels_for
from cle_fft._psf.microscope import Microscope
from cle_fft._psf.widths import widths_in_words


class _Made(NamedTuple):
    """The new layers, and their widths in words."""

    layers: list[LayerData]
    report: str


class MakePsf(Panel):
    """Makes a PSF layer from the optics, or from a layer of beads."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Make PSF")
        self.beads = self.layer_box("From", none="the optics")
        self.beads.tooltip = "The optics, or a layer that shows beads"
        self.voxel_size, self.optics = VoxelSize(), OpticsFields()
        self.advanced = QCollapsible("Advanced")
        self.advanced.addWidget(rows(*self.optics.advanced))
        self.form.addWidget(rows(self.beads, self.voxel_size, *self.optics.main))
        self.form.addWidget(self.advanced)
        self.beads.changed.connect(self._follow_source)
        self._follow_source()
        viewer.layers.events.inserted.connect(self._on_new_layer)

    def task(self) -> Task:
        if not self.beads.value:
            sizes = self.voxel_size.numbers()
            options = self.optics.options(sizes)
            options["voxel_size"] = sizes
            microscope = Microscope(**options)
            return lambda progress: _computed(microscope, progress)
        source = Snapshot.of(self.beads.value)
        axes = source.axes_choices()[:1]
        if axes not in (["ZYX"], ["YX"]):
            raise ValueError(
                f"{source.name} must be one plane or z stack of one channel. Split it."
            )
        stack = source.stack(axes[0], self.voxel_size.sizes_for(axes[0]))
        return lambda progress: _averaged(stack, progress)

    def finish(self, result: _Made) -> None:
        self.show_middle_slice(self.add_layers(result.layers)[-1])
        self.status.setText(result.report)

    def _on_new_layer(self, _event: Any) -> None:
        self.reset_choices()
        if not self.voxel_size.value:
            self._follow_source()

    def _follow_source(self) -> None:
        self.optics.set_visible(not self.beads.value)
        self.advanced.setVisible(not self.beads.value)
        # A computed PSF is most likely meant for an image that is open.
        images = [one for one in self.beads.choices if one and not is_psf(one)]
        if layer := self.beads.value or (images and images[-1]):
            source = Snapshot.of(layer)
            self.voxel_size.show_numbers(
                source.voxel_size_um(next(iter(source.axes_choices()), ""))
            )
            self.optics.show_what_is_known(source.origin)


def _computed(microscope: Microscope, progress: Progress) -> _Made:
    axes = "YX" if len(microscope.voxel_size or ()) == 2 else "ZYX"
    blank = Stack(None, axes, channels=(Channel(),) * len(microscope.wavelength or ()))
    choice = kernels_for(blank, KernelOptions(microscope, role="beads"))
    progress.notes.extend(Note(text, is_warning=True) for text in choice.warnings)
    layers, lines = [], []
    for kernel, channel in zip(choice.kernels, choice.stack.channels, strict=True):
        stack = dataclasses.replace(
            choice.stack,
            data=kernel.values.copy(),
            channels=(channel,),
            name=f"PSF {channel.wavelength_nm:g} nm",
            record={"parameters": {"psf": [[kernel.description]]}},
        )
        layers.append(psf_layer(stack))
        widths = widths_in_words(kernel.values, stack.voxel_size_um)
        lines.append(f"{channel.wavelength_nm:g} nm: {widths}")
    return _Made(layers, "\n".join(lines))


def _averaged(beads: Stack, progress: Progress) -> _Made:
    progress.stage = "Looking for beads"
    average = psf.from_beads(beads.data[()])
    stack = dataclasses.replace(
        beads, data=np.asarray(average), origin_um=(), name=f"PSF of {beads.name}"
    )
    dropped = ", ".join(f"{count} {reason}" for reason, count in average.dropped.items())
    widths = widths_in_words(average, beads.voxel_size_um)
    return _Made(
        [psf_layer(stack)], f"{widths}\nBeads averaged: {average.num_beads}. Dropped: {dropped}."
    )
