"""The Make PSF widget."""

import dataclasses
from typing import Any, NamedTuple

import napari
import numpy as np
from superqt import QCollapsible

from cle_fft import psf
from cle_fft._io.stack import Channel, Stack
from cle_fft._napari.forms import Optics, VoxelSize, model_psf, rows
from cle_fft._napari.layers import LayerData, psf_layer
from cle_fft._napari.panel import Panel, Task, is_psf
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._psf.widths import widths_in_words


class _Made(NamedTuple):
    layers: list[LayerData]
    report: str


class MakePsf(Panel):
    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Make PSF")
        self.beads = self.layer_box("From", none="the optics")
        self.beads.tooltip = "The optics, or a layer that shows beads"
        self.voxel_size, self.optics = VoxelSize(), Optics()
        self.advanced = QCollapsible("Advanced")
        self.advanced.addWidget(rows(*self.optics.advanced))
        self.form.addWidget(rows(self.beads, self.voxel_size, *self.optics.main))
        self.form.addWidget(self.advanced)
        self.beads.changed.connect(self._follow_source)
        self._follow_source()
        viewer.layers.events.inserted.connect(self._on_new_layer)

    def task(self) -> Task:
        sizes = self.voxel_size.sizes()
        if not self.beads.value:
            models = self.optics.descriptions(sizes)
            return lambda _progress: _computed(models)
        source = Snapshot.of(self.beads.value)
        axes = source.axes_choices()[:1]
        if axes not in (["ZYX"], ["YX"]):
            raise ValueError(
                f"{source.name} must be one plane or z stack of one channel. Split it."
            )
        if sizes and len(sizes) != len(axes[0]):
            raise ValueError(f"Enter {len(axes[0])} voxel sizes: {', '.join(axes[0].lower())}.")
        stack = source.stack(axes[0], sizes)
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
            self.voxel_size.show_sizes(source.voxel_size_um(next(iter(source.axes_choices()), "")))
            self.optics.show_what_is_known(source.origin)


def _computed(models: list[dict[str, Any]]) -> _Made:
    layers, lines = [], []
    for model in models:
        values, sizes, wavelength = (
            model_psf(**model),
            model["voxel_size_um"],
            model["wavelength_nm"],
        )
        stack = Stack(
            values,
            "ZYX"[-values.ndim :],
            voxel_size_um=sizes,
            channels=(Channel(wavelength_nm=wavelength),),
            name=f"PSF {wavelength:g} nm",
            record={"parameters": {"psf": [[model]]}},
        )
        layers.append(psf_layer(stack))
        lines.append(f"{wavelength:g} nm: {widths_in_words(values, sizes)}")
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
