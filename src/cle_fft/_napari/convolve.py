"""The Convolve widget."""

import dataclasses
from typing import Any

import napari
import numpy as np
from magicgui.widgets import CheckBox

from cle_fft._napari.forms import rows
from cle_fft._napari.panel import Panel, axes_box, is_psf
from cle_fft._napari.processing import Processed, process
from cle_fft._napari.progress import TaskProgress
from cle_fft._napari.selection import Selection
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task
from cle_fft.io import Stack
from cle_fft.options import ConvolveOptions
from cle_fft.pipeline import Pipeline, Result


class Convolve(Panel):
    """Convolves a layer with another."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Convolve")
        self.image = self.layer_box("Image")
        self.axes = axes_box(self.image)
        self.kernel = self.layer_box("Kernel", none="choose a layer")
        self.normalize = CheckBox(text="Scale the kernel to sum to one", value=True)
        self.extend_edges = CheckBox(
            text="Repeat the edge pixels", value=True, tooltip="Otherwise zeros lie outside"
        )
        self.correlate = CheckBox(text="Correlate", tooltip="Do not mirror the kernel")
        self.form.addWidget(rows(self.image, self.axes, self.kernel))
        self.form.addWidget(rows(self.normalize, self.extend_edges, self.correlate))
        self.kernel.value = next(
            (
                choice
                for choice in self.image.choices
                if is_psf(choice) and choice is not self.image.value
            ),
            False,
        )

    def task(self) -> Task:
        source, axes = Snapshot.of(self.image.value), self.axes.value
        if not self.kernel.value:
            raise ValueError("Choose the layer that is the kernel.")
        source.check_axes(axes)
        kernel = Snapshot.of(self.kernel.value).kernel_stack("kernel")
        normalize = self.normalize.value
        options = {"correlate": self.correlate.value, "extend_edges": self.extend_edges.value}

        def work(progress: TaskProgress) -> Processed:
            options["kernel"] = _normalised(kernel) if normalize else kernel
            return process(Selection([source], axes), convolve, ConvolveOptions.suffix, progress)

        def convolve(stack: Stack, channel: None, **how: Any) -> Result:
            return Pipeline(ConvolveOptions(**options))(stack, **how)

        return work

    def finish(self, result: Processed) -> None:
        self.add_layers([layer.layer for layer in result.layers])
        self.status.setText("Done.")


def _normalised(kernel: Stack) -> Stack:
    """Scale each channel to sum to one."""
    values, axes = kernel.data[()].astype(np.float32), tuple(range(-len(kernel.spatial_axes), 0))
    sums = values.sum(axes, keepdims=True)
    if np.any(np.abs(sums) <= 1e-6 * np.abs(values).sum(axes, keepdims=True)):
        raise ValueError("The kernel sums to zero, so it cannot be scaled to one. Turn that off.")
    return dataclasses.replace(kernel, data=values / sums)
