"""What all widgets share: a form, a button, and work that runs beside the window."""

from collections.abc import Callable, Sequence
from typing import Any

import napari
from magicgui.widgets import ComboBox
from napari.layers import Image, Layer
from napari.utils.notifications import show_error, show_warning
from qtpy.compat import isalive
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QHBoxLayout,
    QLabel,
    QPlainTextEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from cle_fft._napari.forms import field_name, keep_narrow
from cle_fft._napari.layers import LayerData
from cle_fft._napari.progress import CancelledError, TaskProgress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.worker import RunningTask, Task
from cle_fft.notes import format_shape, worded

_POLL_MS = 50
_SLIDER_REACH = 4
_NOTES_HEIGHT = 110


class Panel(QWidget):
    """A subclass fills `form`, and says in `task` what to do and in `finish` what to show."""

    def __init__(self, viewer: napari.Viewer, verb: str) -> None:
        super().__init__()
        self.viewer = viewer
        self._layer_boxes: list[ComboBox] = []
        self._running: tuple[RunningTask, Callable[[Any], None]] | None = None
        self._timer = QTimer(self, interval=_POLL_MS, timeout=self._show_progress)

        self.form, self.below = QVBoxLayout(), QVBoxLayout()
        self.run_button, self.cancel_button = QPushButton(verb), QPushButton("Cancel")
        self.run_button.clicked.connect(self.run)
        self.cancel_button.clicked.connect(self.cancel)
        self.progress_bar, self.status = QProgressBar(), QLabel(wordWrap=True)
        # They show the names of files and layers, which may look like HTML.
        self.status.setTextFormat(Qt.TextFormat.PlainText)
        self.notes = QPlainTextEdit(readOnly=True, maximumHeight=_NOTES_HEIGHT, visible=False)
        self.notes.setMinimumHeight(_NOTES_HEIGHT // 3)
        self.buttons = QHBoxLayout()
        self.buttons.addWidget(self.run_button, 2)
        self.buttons.addWidget(self.cancel_button, 1)
        layout = QVBoxLayout(self)
        layout.addLayout(self.form)
        layout.addLayout(self.buttons)
        layout.addWidget(self.progress_bar)
        layout.addWidget(self.status)
        layout.addLayout(self.below)
        layout.addWidget(self.notes)
        layout.addStretch()
        self._show_running(False)
        for event in (viewer.layers.events.inserted, viewer.layers.events.removed):
            event.connect(self.reset_choices)

    def task(self) -> Task:
        """Read the form, and return what the worker is to do. That must not touch the window."""
        raise NotImplementedError

    def finish(self, result: Any) -> None:
        """Show what the task returned."""
        raise NotImplementedError

    def follow(self, progress: TaskProgress) -> None:
        """Show more of a run than the bar does. It is called once more when the run is over."""

    def layer_box(
        self,
        label: str,
        accepts: Callable[[Any], bool] = lambda layer: isinstance(layer, Image),
        none: str | None = None,
    ) -> ComboBox:
        """`none` labels a first choice whose value is False."""
        layers = self.viewer.layers

        def choices(_box: ComboBox) -> list[tuple[str, Any]]:
            return [(none or "", False)] * bool(none) + [
                (layer.name, layer) for layer in layers if accepts(layer)
            ]

        box = ComboBox(label=label, choices=choices)
        keep_narrow(box.native)
        if not none and layers.selection.active in box.choices:
            box.value = layers.selection.active
        self._layer_boxes.append(box)
        return box

    def reset_choices(self, _event: Any = None) -> None:
        for box in self._layer_boxes if self.is_alive else ():
            box.reset_choices()

    @property
    def is_alive(self) -> bool:
        """The viewer's events may come after Qt has deleted the widget."""
        return isalive(self)

    def add_layers(self, layers: Sequence[LayerData]) -> list[Any]:
        added = [self.viewer.add_layer(Layer.create(*layer)) for layer in layers]
        for layer in added:
            # napari would end the slider at the contrast limits that it was given.
            low, high = layer.contrast_limits
            layer.contrast_limits_range = (min(low, 0), low + _SLIDER_REACH * (high - low))
        return added

    def show_middle_slice(self, layer: Any) -> None:
        """That is where a PSF or a spectrum has most to show."""
        if layer.ndim > 2:
            middle = layer.data_to_world([length // 2 for length in layer.data.shape])
            self.viewer.dims.set_point(self.viewer.dims.ndim - 3, middle[-3])

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def run(self) -> None:
        self.start(self.task, self.finish)

    def start(
        self,
        prepare: Callable[[], Task],
        finish: Callable[[Any], None],
        *,
        keep_notes: bool = False,
    ) -> None:
        """Run the task that `prepare` returns, and pass its result to `finish`."""
        if self.is_running:
            return
        try:
            task = prepare()
        except Exception as error:
            self.fail(error)
            return
        run = RunningTask(task, self._on_finished)
        self.destroyed.connect(run.cancel)
        self._running = (run, finish)
        self.status.setText("")
        if not keep_notes:
            self.notes.clear()
            self.notes.hide()
        self._show_running(True)
        self._timer.start()

    def cancel(self) -> None:
        if self._running:
            self._running[0].cancel()

    def event(self, event: QEvent) -> bool:
        # napari closes a widget by taking it out of its dock.
        is_removed = event.type() == QEvent.Type.ParentChange and self.parent() is None
        if (is_removed or event.type() == QEvent.Type.Close) and hasattr(self, "_running"):
            self.cancel()
        return super().event(event)

    def _show_progress(self) -> None:
        if self._running is None:
            return
        progress = self._running[0].progress
        while progress.notes:
            note = progress.notes.pop(0)
            text = worded(note, field_name)
            self.notes.appendPlainText(text)
            self.notes.show()
            self.notes.verticalScrollBar().setValue(0)
            if note.is_warning:
                show_warning(text)
        self.progress_bar.setRange(0, progress.total or 0)
        self.progress_bar.setValue(progress.done)
        counted = f", iteration {progress.done}" if progress.done and not progress.total else ""
        self.status.setText("Cancelling" if progress.is_cancelled() else progress.stage + counted)
        self.follow(progress)

    def _on_finished(self) -> None:
        if self._running is None:
            return
        self._show_progress()
        (run, finish), self._running = self._running, None
        self._timer.stop()
        self.follow(run.progress)
        self._show_running(False)
        try:
            finish(run.take_result())
        except CancelledError:
            self.status.setText("Cancelled.")
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        text = worded(error, field_name)
        self.status.setText(text)
        show_error(text)

    def _show_running(self, is_running: bool) -> None:
        for number in range(self.buttons.count()):
            button = self.buttons.itemAt(number).widget()
            button.setEnabled(is_running == (button is self.cancel_button))
        self.progress_bar.setVisible(is_running)


def axes_box(image: ComboBox) -> ComboBox:
    """Return the choice of what the axes of the layer in `image` mean. It starts empty if open."""

    def choices(_box: ComboBox) -> list[tuple[str, str]]:
        if not image.value:
            return [("", "")]
        source = Snapshot.of(image.value)
        question = (
            [] if source.known_axes else [(f"choose: {format_shape(source.finest.shape)}", "")]
        )
        return question + [(axes, axes) for axes in source.axes_choices()]

    def follow_image() -> None:
        box.reset_choices()
        box.value = choices(box)[0][1]

    box = ComboBox(
        label="Axes", choices=choices, tooltip="T is time and C channels; they stay apart"
    )
    image.changed.connect(follow_image)
    return box


def is_psf(layer: Any) -> bool:
    return "psf" in layer.name.lower()
