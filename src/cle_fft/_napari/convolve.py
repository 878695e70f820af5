"""The Convolve widget."""

from typing import Any

import napari
from magicgui.widgets import CheckBox

from cle_fft._checks import normalised_kernel
from cle_fft._napari.forms import rows
from cle_fft._napari.panel import Panel, Task, axes_box, is_psf
from cle_fft._napari.processing import Processed, kernels_from, process
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._tiled import work as tile_work


class Convolve(Panel):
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
        kernel_layer, stack, normalize = (
            Snapshot.of(self.kernel.value),
            source.stack(axes),
            self.normalize.value,
        )
        flags = {"correlate": self.correlate.value, "extend_edges": self.extend_edges.value}
        parameters = {
            "command": "convolve",
            "psf": [[{"layer": kernel_layer.name}]],
            "normalize": normalize,
            **flags,
        }

        def work(progress: Progress) -> Processed:
            kernels = kernels_from(kernel_layer, stack, "kernel", progress)
            kernels = list(map(normalised_kernel, kernels)) if normalize else kernels
            works: list[Any] = [tile_work.Convolve.of(kernel, **flags) for kernel in kernels]
            return process(source, axes, stack, works, parameters, progress)

        return work

    def finish(self, result: Processed) -> None:
        self.add_layers(result.layers)
        self.status.setText("Done.")
