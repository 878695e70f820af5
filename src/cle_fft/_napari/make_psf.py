"""The Make PSF widget."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import napari
import numpy as np

from cle_fft import psf
from cle_fft._batch.notes import Note
from cle_fft._io.stack import Channel, Stack
from cle_fft._napari.forms import OPTICS, Folded, Form, flags_of, rows, show_row
from cle_fft._napari.layers import LayerData, psf_layer
from cle_fft._napari.panel import Panel, is_psf
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task
from cle_fft._psf.choice import KernelOptions, kernels_for
from cle_fft._psf.microscope import Microscope
from cle_fft._psf.widths import widths_in_words

_UNFOLDED = ("voxel_size", "mode", "na", "wavelength", "immersion")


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
        self.fields = Form(flags_of("psf"), without=("output", "beads", "overwrite"))
        self.advanced = Folded([one for name, one in self.fields.items() if name not in _UNFOLDED])
        self.form.addWidget(rows(self.beads, *filter(None, map(self.fields.get, _UNFOLDED))))
        self.form.addWidget(self.advanced)
        self.beads.changed.connect(self._follow_source)
        self._follow_source()
        viewer.layers.events.inserted.connect(self._follow_source)
        viewer.layers.events.removed.connect(self._follow_source)

    def task(self) -> Task:
        options = self.fields.options(without=OPTICS if self.beads.value else ())
        shape = options.pop("shape", None)
        microscope = Microscope(**options)
        if not self.beads.value:
            stack = self._known()
            if len(microscope.wavelength or ()) > len(stack.channels):
                stack = dataclasses.replace(
                    stack, channels=(Channel(),) * len(options["wavelength"])
                )
            if sizes := microscope.voxel_size:
                stack = dataclasses.replace(stack, axes="YX" if len(sizes) == 2 else "ZYX")
            return lambda progress: _computed(stack, microscope, shape, progress)
        source = Snapshot.of(self.beads.value)
        beads = source.kernel_stack("image of beads")
        if beads.axes not in ("ZYX", "YX"):
            raise ValueError(
                f"{source.name} must be one plane or z stack of one channel. Split it."
            )
        return lambda progress: _averaged(microscope.applied_to(beads), shape, progress)

    def finish(self, result: _Made) -> None:
        self.show_middle_slice(self.add_layers(result.layers)[-1])
        self.status.setText(result.report)

    def _follow_source(self, _event: Any = None) -> None:
        if self.is_alive:
            self.reset_choices()
            for name in self.fields.keys() & OPTICS:
                show_row(self.fields[name], not self.beads.value)
            self.fields.show_optics(self._known())

    def _known(self) -> Stack:
        """Return the metadata of the beads, or of the image that a PSF is most likely meant for."""
        images = [one for one in self.beads.choices if one and not is_psf(one)]
        layer = self.beads.value or (images and images[-1])
        if not layer:
            return Stack(None, "ZYX", channels=(Channel(),))
        source = Snapshot.of(layer)
        axes = next(iter(source.axes_choices()), "")
        return dataclasses.replace(
            source.origin,
            axes="ZYX" if "Z" in axes else "YX",
            voxel_size_um=source.voxel_size_um(axes),
            origin_um=(),
            channels=source.origin.channels or (Channel(),),
        )


def _computed(
    blank: Stack, microscope: Microscope, shape: Sequence[int] | None, progress: Progress
) -> _Made:
    choice = kernels_for(blank, KernelOptions(microscope, role="beads"), shape)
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


def _averaged(beads: Stack, shape: Sequence[int] | None, progress: Progress) -> _Made:
    progress.stage = "Looking for beads"
    average = psf.from_beads(beads.data[()], shape=shape)
    stack = dataclasses.replace(
        beads, data=np.asarray(average), origin_um=(), name=f"PSF of {beads.name}"
    )
    dropped = ", ".join(f"{count} {reason}" for reason, count in average.dropped.items())
    widths = widths_in_words(average, beads.voxel_size_um)
    return _Made(
        [psf_layer(stack)], f"{widths}\nBeads averaged: {average.num_beads}. Dropped: {dropped}."
    )
