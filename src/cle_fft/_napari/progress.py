"""What a worker thread tells its widget. The widget polls it, so no Qt object crosses threads."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cle_fft._batch.notes import Note
from cle_fft._methods import interface

PLANE_SIDE = 256
# Showing the estimate takes at most about this share of the time.
_PLANE_SHARE = 0.05
_SECONDS_BETWEEN_PLANES = 0.2


class CancelledError(Exception):
    """Ends a task that the user has cancelled."""


class Progress:
    """A task's state, and its bar for the pipeline. Once cancelled, each update raises."""

    def __init__(self, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        self.is_cancelled = is_cancelled
        self.notes: list[Note] = []
        self.stage = "Starting"
        self.total: int | None = None
        self.done = 0
        self.history: tuple[float, ...] = ()
        self.plane: np.ndarray | None = None
        self._next_plane = 0.0

    @contextlib.contextmanager
    def bar(self, stage: str, total: int | None, initial: int) -> Iterator["Progress"]:
        self.stage, self.total, self.done = stage, total, initial
        self.update(0)
        yield self

    def update(self, n: int) -> None:
        self.done += n
        if self.is_cancelled():
            raise CancelledError

    def iterated(self, step: interface.Progress, history: Sequence[float]) -> None:
        self.history = tuple(history) or self.history
        started = time.monotonic()
        if started >= self._next_plane:
            self.plane = centre_of(step.estimate().get())
            spent = time.monotonic() - started
            self._next_plane = started + max(_SECONDS_BETWEEN_PLANES, spent / _PLANE_SHARE)
        self.update(1)


def centre_of(image: np.ndarray) -> np.ndarray:
    """Crop the middle plane. Shrinking it would hide the grain that tells when to stop."""
    plane = image[tuple(length // 2 for length in image.shape[:-2])]
    top, left = (max(length - PLANE_SIDE, 0) // 2 for length in plane.shape)
    return plane[top : top + PLANE_SIDE, left : left + PLANE_SIDE].copy()
