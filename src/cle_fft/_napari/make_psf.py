"""The Make PSF widget."""

import dataclasses
from typing import Any

import napari

from cle_fft import psf
from cle_fft._napari.forms import OPTICS, Folded, Form, rows, show_row
from cle_fft._napari.layers import psf_layer
from cle_fft._napari.panel import Panel, is_psf
from cle_fft._napari.progress import TaskProgress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task
from cle_fft.io import Channel, Stack
from cle_fft.notes import collecting
from cle_fft.options import PsfOptions

_UNFOLDED = ("voxel_size", "mode", "na", "wavelength", "immersion")


class MakePsf(Panel):
    """Makes a PSF layer from the optics, or from a layer of beads."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Make PSF")
        self.beads = self.layer_box("From", none="the optics")
        self.beads.tooltip = "The optics, or a layer that shows beads"
        self.fields = Form(PsfOptions.declared(), without=("beads", "num_psfs"))
        self.advanced = Folded([one for name, one in self.fields.items() if name not in _UNFOLDED])
        self.form.addWidget(rows(self.beads, *filter(None, map(self.fields.get, _UNFOLDED))))
        self.form.addWidget(self.advanced)
        self.beads.changed.connect(self._follow_source)
        self._follow_source()
        viewer.layers.events.inserted.connect(self._follow_source)
        viewer.layers.events.removed.connect(self._follow_source)

    def task(self) -> Task:
        options = self.fields.options(without=OPTICS if self.beads.value else ())
        if self.beads.value:
            options["beads"] = Snapshot.of(self.beads.value).kernel_stack("image of beads")
        like = self._known()

        def work(progress: TaskProgress) -> psf.MadePsfs:
            with collecting():
                made = psf.make(like, **options)
            progress.notes.extend(made.notes)
            return made

        return work

    def finish(self, result: psf.MadePsfs) -> None:
        layers, lines = [], []
        for stack, summary in zip(result.channels, result.summaries, strict=True):
            (channel,), (description,) = stack.channels, stack.record["parameters"]["psf"][0]
            is_model = "model" in description
            light = channel.wavelength_nm or channel.excitation_nm
            name = f"{light:g} nm" if is_model and light else f"of {stack.name}"
            layers.append(psf_layer(dataclasses.replace(stack, name=f"PSF {name}")))
            lines.append(f"{name}: " * is_model + summary)
        self.show_middle_slice(self.add_layers(layers)[-1])
        self.status.setText("\n".join(lines))

    def _follow_source(self, _event: Any = None) -> None:
        if self.is_alive:
            self.reset_choices()
            for name in self.fields.keys() & OPTICS:
                show_row(self.fields[name], not self.beads.value)
            self.fields.show_optics(self._known())

    def _known(self) -> Stack:
        """Return the metadata of the beads, or of the image that a PSF is most likely meant for."""
        images = [choice for choice in self.beads.choices if choice and not is_psf(choice)]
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
