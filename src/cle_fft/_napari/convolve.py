"""The Convolve widget."""

import dataclasses

import napari
import numpy as np
from magicgui.widgets import CheckBox

from cle_fft._batch.operations import convolution
from cle_fft._checks import normalised_kernel
from cle_fft._io.stack import Stack
from cle_fft._napari.forms import rows
from cle_fft._napari.panel import Panel, axes_box, is_psf
from cle_fft._napari.processing import Processed, process
from cle_fft._napari.progress import Progress
from cle_fft._napari.selection import Selection
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task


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
            (one for one in self.image.choices if is_psf(one) and one is not self.image.value),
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

        def work(progress: Progress) -> Processed:
            operation = convolution(kernel=_normalised(kernel) if normalize else kernel, **options)
            return process(Selection([source], axes), operation, progress)

        return work

    def finish(self, result: Processed) -> None:
        self.add_layers([one.layer for one in result.layers])
        self.status.setText("Done.")


def _normalised(kernel: Stack) -> Stack:
    """Scale each channel to sum to one."""
    values = kernel.data[()].astype(np.float32)
    if "C" in kernel.axes:
        return dataclasses.replace(kernel, data=np.stack(list(map(normalised_kernel, values))))
    return dataclasses.replace(kernel, data=normalised_kernel(values))
