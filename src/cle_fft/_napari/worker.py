"""Running a widget's task in napari's worker."""

from collections.abc import Callable
from typing import Any

from napari.qt.threading import create_worker

from cle_fft._napari.progress import CancelledError, TaskProgress

Task = Callable[[TaskProgress], Any]


class RunningTask:
    """One task on its way. napari cancels it too, when its window closes."""

    def __init__(self, task: Task, on_finished: Callable[[], None]) -> None:
        self.progress = TaskProgress(lambda: self._worker.abort_requested)
        self._pending = [task]
        self._outcome: list[tuple[Any, Exception | None]] = []
        self._worker = create_worker(self._work)
        self._worker.finished.connect(on_finished)
        self._worker.start()

    def __repr__(self) -> str:
        """napari shows this when it asks whether to close."""
        return "cle-fft"

    def cancel(self) -> None:
        self._worker.quit()

    def take_result(self) -> Any:
        """Return what the finished task returned, or raise what it raised."""
        result, error = self._outcome.pop()
        if self.progress.is_cancelled():
            raise CancelledError
        if error:
            raise error
        return result

    def _work(self) -> None:
        # napari keeps its workers for good, so neither the layer nor the result may stay here.
        task = self._pending.pop()
        try:
            self._outcome.append((task(self.progress), None))
        except Exception as error:  # The widget words it; napari would show a traceback.
            self._outcome.append((None, error))
