"""The Deconvolve widget."""

from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import FloatSpinBox
from qtpy.QtWidgets import QFileDialog, QPushButton
from superqt import QCollapsible

from cle_fft._batch.operations import deconvolution
from cle_fft._io.formats import format_of
from cle_fft._napari.files import save
from cle_fft._napari.forms import OpticsFields, VoxelSize, rows
from cle_fft._napari.panel import Panel, axes_box, is_psf
from cle_fft._napari.plots import Curve, Preview
from cle_fft._napari.processing import ResultLayers, process
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task

_FILE_KINDS = {
    "OME-TIFF (*.ome.tif)": ".ome.tif",
    "ImageJ TIFF (*.tif)": ".tif",
    "OME-Zarr (*.ome.zarr)": ".ome.zarr",
}
_ENDINGS = {"fixed": "", "cap": "; it was still improving"}


class Deconvolve(Panel):
    """Deconvolves a layer, with a PSF from another layer or from the optics."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Deconvolve")
        self.image = self.layer_box("Image")
        self.axes, self.voxel_size = axes_box(self.image), VoxelSize()
        self.psf = self.layer_box("PSF", none="from the optics")
        self.optics = OpticsFields()
        self.iterations = FloatSpinBox(label="Iterations", max=10_000, step=1)
        # magicgui's box for integers cannot show a word in place of zero.
        self.iterations.native.setDecimals(0)
        self.iterations.native.setSpecialValueText("automatic")
        self.background = FloatSpinBox(
            label="Background", max=1e9, step=1, tooltip="The camera's offset"
        )
        self.regularization = FloatSpinBox(
            label="Regularization",
            max=0.2,
            step=0.001,
            tooltip="Smooths noise and keeps edges; try 0.002",
        )
        self.regularization.native.setDecimals(4)
        self.advanced = QCollapsible("Advanced")
        self.advanced.addWidget(rows(self.background, self.regularization, *self.optics.advanced))
        self.form.addWidget(
            rows(
                self.image, self.axes, self.voxel_size, self.psf, *self.optics.main, self.iterations
            )
        )
        self.form.addWidget(self.advanced)

        self.preview, self.curve, self.save_button = Preview(), Curve(), QPushButton("Save result…")
        for widget in (self.save_button, self.preview, self.curve):
            self.below.addWidget(widget)
        self.save_button.hide()
        self.save_button.clicked.connect(self._ask_where_to_save)
        self._result: Any = None
        self._watched: Any = None

        self.image.changed.connect(self._follow_image)
        self.axes.changed.connect(self._show_voxel_size)
        self.psf.changed.connect(lambda: self.optics.set_visible(not self.psf.value))
        self.optics.set_visible(True)
        self._follow_image()
        self._guess_layers(self.image.choices)
        viewer.layers.events.inserted.connect(self._on_new_layer)

    def task(self) -> Task:
        source, axes = Snapshot.of(self.image.value), self.axes.value
        if self.psf.value is self.image.value:
            raise ValueError("The image is chosen as its own PSF. Choose another, or the optics.")
        stack = source.stack(axes, self.voxel_size.sizes_for(axes))
        options: dict[str, Any] = {
            "iterations": int(self.iterations.value) or None,
            "background": self.background.value,
            "regularization": self.regularization.value,
        }
        if self.voxel_size.is_edited and None not in stack.voxel_size_um:
            options["voxel_size"] = stack.voxel_size_um
        if self.psf.value:
            options["psf"] = Snapshot.of(self.psf.value).kernel_stack("PSF")
        else:
            options |= self.optics.options(stack.voxel_size_um)
            stack = self.optics.with_chosen_mode(stack)

        def work(progress: Progress) -> ResultLayers:
            operation = deconvolution(**options)
            operation.kernels.other_channels = source.other_channels
            return process(source, axes, stack, operation, progress)

        return work

    def follow(self, progress: Progress) -> None:
        if progress.preview is not None:
            self.preview.show_plane(progress.preview)
            self.curve.show_history(progress.history)

    def finish(self, result: ResultLayers) -> None:
        layers = self.add_layers(result.layers)
        self._result = layers[0] if len(layers) == 1 else None
        self.save_button.setVisible(self._result is not None)
        self.preview.show_plane(None)
        last = result.summaries[-1]
        self.curve.show_history(last.get("history", ()))
        counts = ", ".join(str(summary["iterations"]) for summary in result.summaries)
        ending = _ENDINGS.get(last["stop_reason"], "; it stopped by itself")
        self.status.setText(f"Done after {counts} iterations{ending}.")

    def save_result(self, path: Path) -> None:
        def prepare() -> Task:
            snapshot = Snapshot.of(self._result)
            return lambda progress: save(path, snapshot, progress)

        self.start(prepare, lambda _: self.status.setText(f"Saved {path.name}."))

    def _ask_where_to_save(self) -> None:
        name, kind = QFileDialog.getSaveFileName(
            self, "Save with calibration", f"{self._result.name}.ome.tif", ";;".join(_FILE_KINDS)
        )
        if not name:
            return
        path = Path(name if format_of(Path(name)) else name + _FILE_KINDS.get(kind, ".ome.tif"))
        # The dialog has asked only about the name as it was typed.
        if path.exists() and path != Path(name):
            self.fail(FileExistsError(f"{path.name} exists. Type that name to replace it."))
        else:
            self.save_result(path)

    def _follow_image(self) -> None:
        if self._watched:
            self._watched.events.scale.disconnect(self._show_voxel_size)
            self._watched.events.units.disconnect(self._show_voxel_size)
        self._watched = self.image.value
        self._show_voxel_size()
        if self._watched:
            self._watched.events.scale.connect(self._show_voxel_size)
            self._watched.events.units.connect(self._show_voxel_size)
            self.optics.show_what_is_known(Snapshot.of(self._watched).origin)

    def _show_voxel_size(self, _change: Any = None) -> None:
        layer, axes = self.image.value, self.axes.value
        fits = layer and axes in Snapshot.of(layer).axes_choices()
        self.voxel_size.show_numbers(Snapshot.of(layer).voxel_size_um(axes) if fits else ())

    def _on_new_layer(self, event: Any) -> None:
        self.reset_choices()
        self._guess_layers([event.value] if event.value in self.image.choices else [])

    def _guess_layers(self, new_layers: Any) -> None:
        """A layer with PSF in its name is probably that, and not the image."""
        others = [layer for layer in self.image.choices if not is_psf(layer)]
        if others and is_psf(self.image.value):
            self.image.value = others[-1]
        if psfs := [layer for layer in new_layers if is_psf(layer)]:
            self.psf.value = psfs[-1]
