"""The Restore and Deconvolve widgets."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import napari
from qtpy.QtWidgets import QApplication, QCheckBox, QFileDialog, QHBoxLayout, QPushButton, QWidget

import cle_fft
from cle_fft._napari import recipes
from cle_fft._napari.comparison import FLIP_KEY, Comparison, Pair
from cle_fft._napari.files import save
from cle_fft._napari.forms import OPTICS, Folded, Form, show_row
from cle_fft._napari.inputs import Inputs
from cle_fft._napari.panel import Panel
from cle_fft._napari.plots import CurvePlot, EstimateView
from cle_fft._napari.processing import Processed, process
from cle_fft._napari.progress import TaskProgress
from cle_fft._napari.selection import Selection, region_in_view
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import Task
from cle_fft.io import Stack, format_of
from cle_fft.options import CommandOptions, DeconvolveOptions, RestoreOptions

# Beside those of a batch, these concern files and other processes.
_NOT_IN_A_WINDOW = ("zarr_version", "overwrite", "workers", "scheduler")
_CHOSEN_AMONG_LAYERS = ("channel", "psf", "mask")
_UNFOLDED = ("voxel_size", "mode", "na", "wavelength", "immersion", "iterations")
_FILE_KINDS = {
    "OME-TIFF (*.ome.tif)": ".ome.tif",
    "ImageJ TIFF (*.tif)": ".tif",
    "OME-Zarr (*.ome.zarr)": ".ome.zarr",
}
_ENDINGS = {"fixed": "", "cap": "; it was still improving"}


class _Deconvolution(Panel):
    """One of the commands that take a PSF, for the channels of a layer's image."""

    def __init__(
        self, viewer: napari.Viewer, options: type[CommandOptions], curve: CurvePlot
    ) -> None:
        super().__init__(viewer, options.command.capitalize())
        self._command, self._suffix = options.command, options.suffix
        self.inputs = Inputs(self)
        declared = {name: one for name, one in options.declared().items() if one.group != "files"}
        self.fields = Form(declared, (*_NOT_IN_A_WINDOW, *_CHOSEN_AMONG_LAYERS))
        for name in self.fields.keys() & {"memory", "iterations"}:
            self.fields[name].hint = "auto"
        rare = [name for name in self.fields if name not in _UNFOLDED]
        self.advanced = Folded([self.fields[name] for name in rare], first=[self.inputs.mask])
        self.form.addWidget(self.inputs.rows(*filter(None, map(self.fields.get, _UNFOLDED))))
        self.form.addWidget(self.advanced)

        self.preview_button = _button("Preview", self.preview, "Only the middle of what is in view")
        self.buttons.insertWidget(0, self.preview_button, 1)
        self.comparison = Comparison(viewer)
        self.comparison.changed.connect(self._show_comparison)
        self.flip_button = _button("", self.comparison.flip, f"Or press {FLIP_KEY}")
        self.same_scale = QCheckBox("Same scale")
        self.same_scale.setToolTip("Equal brightness for equal light, not for equal percentiles")
        self.same_scale.toggled.connect(self.comparison.set_same_scale)
        self._comparing = _side_by_side(self.flip_button, self.same_scale)
        self.save_button = _button("Save result…", self._on_save, "All channels, in one file")
        tooltip = "What repeats these settings on the image's folder"
        self.copy_command_button = _button("Copy as command", self.copy_command, tooltip)
        self.copy_python_button = _button("Copy as Python", self.copy_python, tooltip)
        copying = _side_by_side(self.copy_command_button, self.copy_python_button)
        self.estimate, self.curve = EstimateView(), curve
        for widget in (self._comparing, self.save_button, copying, self.estimate, self.curve):
            self.below.addWidget(widget)
        self._comparing.hide()
        self.save_button.hide()

        self._result: Stack | None = None
        self._result_layers: list[Any] = []
        self._preview_layers: list[Any] = []
        viewer.layers.events.removed.connect(self._on_removed)
        self.inputs.changed.connect(self._show_optics)
        self.inputs.start()

    def run(self) -> None:
        self._run(is_preview=False)

    def preview(self) -> None:
        self._run(is_preview=True)

    def follow(self, progress: TaskProgress) -> None:
        if progress.plane is not None:
            self.estimate.show_plane(progress.plane if self.is_running else None)
            self.curve.show_history(progress.history)

    def save_result(self, path: Path) -> None:
        self._save({path: self._result}, lambda: self.status.setText(f"Saved {path.name}."))

    def copy_command(self) -> None:
        self._copy(recipes.Recipe.as_command)

    def copy_python(self) -> None:
        self._copy(recipes.Recipe.as_python)

    def _options(self) -> dict[str, Any]:
        return self.fields.options(without=OPTICS if self.inputs.psf.value else ())

    def _run(self, *, is_preview: bool) -> None:
        finish = functools.partial(self._finish, self.inputs.layers(), is_preview=is_preview)
        self.start(lambda: self._task(is_preview=is_preview), finish)

    def _task(self, *, is_preview: bool) -> Task:
        selection, keywords = self.inputs.selection(), self._options()
        if is_preview:
            region = region_in_view(self.viewer, self.inputs.image.value, selection.axes)
            selection = dataclasses.replace(selection, region=region)
            keywords.pop("correct_drift", None)  # It has one time point.
        if psfs := self.inputs.psfs():
            keywords["psf"] = [psf.kernel_stack("PSF") for psf in psfs]
        mask, command, suffix = self.inputs.mask_layer(), self._command, self._suffix

        def work(progress: TaskProgress) -> Processed:
            if mask:
                valid = selection.cut(mask.stack())
                keywords["mask"] = selection.among_others(valid) if "C" in valid.axes else valid
            call = functools.partial(getattr(cle_fft, command), **keywords)
            return process(selection, call, suffix, progress)

        return work

    def _finish(self, sources: list[Any], result: Processed, *, is_preview: bool) -> None:
        self.comparison.put_away()
        for layer in list(self._preview_layers):
            self.viewer.layers.remove(layer)
        covers = is_preview and not result.is_deskewed
        if covers:  # The lowest one hides the sources, and the others add to it.
            result.layers[0].layer[1]["blending"] = "translucent_no_depth"
        layers = self.add_layers([layer.layer for layer in result.layers])
        if is_preview:
            self._preview_layers = list(layers)
        else:
            self._result, self._result_layers = result.stack, layers
            self.save_button.show()
        matches = zip(result.layers, layers, result.matches, strict=True)
        pairs = [Pair(sources[one.source], layer, match) for one, layer, match in matches]
        self.comparison.compare(pairs, covers=covers)
        iterated = [summary for summary in result.summaries if "iterations" in summary]
        self.curve.show_history(iterated[-1].get("history", ()) if iterated else ())
        self.status.setText(_outcome("Preview" if is_preview else "Done", iterated))

    def _on_removed(self, event: Any) -> None:
        self._preview_layers = [layer for layer in self._preview_layers if layer != event.value]
        self._result_layers = [layer for layer in self._result_layers if layer != event.value]
        if not self._result_layers:
            self._result = None
            if self.is_alive:
                self.save_button.hide()

    def _show_optics(self) -> None:
        for name in self.fields.keys() & OPTICS:
            show_row(self.fields[name], not self.inputs.psf.value)
        try:
            stack = self.inputs.selection().whole()
        except ValueError:  # The run will say what is missing.
            layer = self.inputs.image.value
            stack = Snapshot.of(layer).origin if layer else Stack(None, "")
        self.fields.show_optics(stack)

    def _show_comparison(self) -> None:
        if self.is_alive:
            self._comparing.setVisible(bool(self.comparison.pairs))
            other = "before" if self.comparison.shows_after else "after"
            self.flip_button.setText(f"Show {other} ({FLIP_KEY})")

    def _on_save(self) -> None:
        try:
            if self._result and (path := self._ask_for_path("Save the result", self._result)):
                self.save_result(path)
        except FileExistsError as error:
            self.fail(error)

    def _save(self, stacks: dict[Path, Any], then: Callable[[], None]) -> None:
        def work(progress: TaskProgress) -> None:
            for path, stack in stacks.items():
                save(path, stack, progress)

        self.start(lambda: work, lambda _: then(), keep_notes=True)

    def _ask_for_path(self, title: str, stack: Stack) -> Path | None:
        layer = self.inputs.image.value
        source = Snapshot.of(layer).path if layer else None
        suggested = Path(source.parent if source else "", f"{stack.name}.ome.tif")
        name, kind = QFileDialog.getSaveFileName(
            self, title, str(suggested), ";;".join(_FILE_KINDS)
        )
        if not name:
            return None
        path = Path(name if format_of(Path(name)) else name + _FILE_KINDS.get(kind, ".ome.tif"))
        # The dialog has asked only about the name as it was typed.
        if path.exists() and path != Path(name):
            raise FileExistsError(f"{path.name} exists. Type that name to replace it.")
        return path.absolute()

    def _copy(self, worded: Callable[[recipes.Recipe], str]) -> None:
        if self.is_running:
            return
        unsaved: dict[Path, Stack] = {}
        try:
            selection = self.inputs.selection()
            text = worded(self._recipe(selection, unsaved))
        except Exception as error:
            self.fail(error)
            return
        advice = "" if selection.layers[0].path else " Put your folder in the place of images."

        def copy() -> None:
            QApplication.clipboard().setText(text)
            self.status.setText(f"Copied.{advice}")

        if unsaved:
            self._save(unsaved, copy)
        else:
            copy()

    def _recipe(self, selection: Selection, unsaved: dict[Path, Stack]) -> recipes.Recipe:
        """A PSF or a mask that is in no file goes into `unsaved`, under a name it asks for."""

        def path_of(role: str, stack: Stack, found: Path | None) -> str:
            path = found or self._ask_for_path(f"A batch needs the {role} in a file", stack)
            if path is None:
                raise ValueError(f"Nothing was copied, since a batch needs the {role} in a file.")
            if not found:
                unsaved[path] = stack
            return str(path)

        psfs, mask = self.inputs.psfs(), self.inputs.mask_layer()
        options = recipes.beyond_the_file(selection, with_optics=not psfs) | self._options()
        if psfs:
            options["psf"] = [path_of("PSF", *file) for file in recipes.psf_files(psfs)]
        if mask:  # It may have been painted on since it was opened.
            options["mask"] = path_of("mask", mask.stack(), None)
        path = selection.layers[0].path
        folder = path.parent if path else Path("images")
        return recipes.Recipe(self._command, str(folder), str(folder / "results"), options)


class Restore(_Deconvolution):
    """Restores a raw acquisition, and works out what the user does not say."""

    def __init__(self, viewer: napari.Viewer) -> None:
        curve = CurvePlot("Change of the image", "It stops when the image hardly changes")
        super().__init__(viewer, RestoreOptions, curve)


class Deconvolve(_Deconvolution):
    """Runs Richardson-Lucy as it is told."""

    def __init__(self, viewer: napari.Viewer) -> None:
        tooltip = (
            "How badly it predicts voxels that it was not shown. It stops when this levels off"
        )
        super().__init__(viewer, DeconvolveOptions, CurvePlot("Held-out error", tooltip))


def _outcome(word: str, summaries: list[Mapping[str, Any]]) -> str:
    def listed(name: str, form: str = "") -> str:
        return ", ".join(format(summary[name], form) for summary in summaries)

    if not summaries:
        return f"{word}."
    reasons = [summary["stop_reason"] for summary in summaries]
    if set(reasons) == {"unchanged"}:
        return "Passed on unchanged, since it is deconvolved already."
    ending = _ENDINGS.get("cap" if "cap" in reasons else reasons[0], "; it stopped by itself")
    text = f"{word} after {listed('iterations')} iterations{ending}."
    if "gain" in summaries[0]:
        masked = sum(sum(summary["masked"].values()) for summary in summaries)
        text += f" Background {listed('background', '.4g')}; gain {listed('gain', '.3g')}"
        text += f"; {masked:,} voxels masked."
    return text


def _button(text: str, on_click: Callable[[], None], tooltip: str) -> QPushButton:
    button = QPushButton(text, toolTip=tooltip)
    button.clicked.connect(lambda: on_click())
    return button


def _side_by_side(*widgets: QWidget) -> QWidget:
    box = QWidget()
    layout = QHBoxLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, 1)
    return box
