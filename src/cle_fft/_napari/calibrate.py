"""The Calibrate widget."""

import tempfile
from pathlib import Path

import napari
from qtpy.QtWidgets import QFileDialog, QPushButton

import cle_fft
from cle_fft import Calibration
from cle_fft._napari.forms import Folded, Form, rows
from cle_fft._napari.layers import psf_layer
from cle_fft._napari.panel import Panel, axes_box
from cle_fft._napari.progress import TaskProgress
from cle_fft._napari.selection import Selection, channel_layers
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task
from cle_fft.io import Channel, Stack
from cle_fft.notes import collecting
from cle_fft.options import CalibrateOptions

_UNFOLDED = ("bead_size", "voxel_size", "mode", "na", "wavelength", "immersion")


class Calibrate(Panel):
    """Measures the microscope's own PSF on a layer of beads, and hands it to Restore."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Calibrate")
        self.beads = self.layer_box("Beads")
        self.axes = axes_box(self.beads)
        self.fields = Form(CalibrateOptions.declared(), without=("num_psfs", "calibration"))
        self.advanced = Folded([field for n, field in self.fields.items() if n not in _UNFOLDED])
        self.form.addWidget(rows(self.beads, self.axes, *map(self.fields.get, _UNFOLDED)))
        self.form.addWidget(self.advanced)
        self.use_button = QPushButton("Use in Restore", visible=False)
        self.save_button = QPushButton("Save with its report…", visible=False)
        self.use_button.clicked.connect(lambda: self.use_in_restore())
        self.save_button.clicked.connect(lambda: self._on_save())
        self.below.addWidget(self.use_button)
        self.below.addWidget(self.save_button)
        self.result: Calibration | None = None
        self._path: Path | None = None
        self.axes.changed.connect(self._show_optics)
        self.beads.changed.connect(self._show_optics)
        self._show_optics()

    def task(self) -> Task:
        selection, options = self._selection(), self.fields.options()

        def work(progress: TaskProgress) -> Calibration:
            progress.start("Fitting the pupil", None)
            with collecting():
                calibration = cle_fft.calibrate(selection.whole(), **options)
            progress.notes.extend(calibration.notes)
            return calibration

        return work

    def finish(self, result: Calibration) -> None:
        self.result, self._path = result, None
        stacks = [
            Stack(
                picture,
                "ZYX",
                voxel_size_um=channel.optics["voxel_size_um"],
                channels=(Channel(wavelength_nm=channel.optics.get("wavelength_nm")),),
                name=f"Bead, {kind}, {channel.label}",
            )
            for channel in result.channels
            for kind, picture in channel.pictures.items()
        ]
        self.show_middle_slice(self.add_layers(list(map(psf_layer, stacks)))[-1])
        self.status.setText("\n".join(channel.summary for channel in result.channels))
        self.use_button.show()
        self.save_button.show()

    def save(self, path: Path) -> None:
        """The page goes beside it, unless that name is taken."""
        assert self.result
        self.result.save(path, overwrite=True)
        self._path, page = path, path.with_suffix(".html")
        words = f"Saved {path.name}, but no report, since {page.name} exists."
        if not page.exists():
            cle_fft.report.write_calibration(page, self.result)
            words = f"Saved {path.name} and {page.name}."
        self.status.setText(words)

    def use_in_restore(self) -> None:
        assert self.result
        if self._path is None:
            self._path = Path(tempfile.mkdtemp(prefix="cle-fft-"), "calibration.json")
            self.result.save(self._path)
        _, restore = self.viewer.window.add_plugin_dock_widget("cle-fft", "Restore")
        restore.fields["calibration"].enter(self._path)

    def _on_save(self) -> None:
        name, _ = QFileDialog.getSaveFileName(self, "Save the calibration", "scope.json", "*.json")
        try:
            if name:
                self.save(Path(name))
        except OSError as error:
            self.fail(error)

    def _selection(self) -> Selection:
        layer, axes = self.beads.value, self.axes.value
        Snapshot.of(layer).check_axes(axes)
        layers = [layer] if "C" in axes else channel_layers(layer, self.viewer.layers)
        return Selection([Snapshot.of(layer) for layer in layers], axes)

    def _show_optics(self) -> None:
        try:
            self.fields.show_optics(self._selection().whole())
        except ValueError:  # The run will say what is missing.
            self.fields.show_optics(Stack(None, ""))
