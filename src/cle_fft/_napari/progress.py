"""What a worker thread tells its widget. The widget polls it, so no Qt object crosses threads."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cle_fft.notes import Note
from cle_fft.pipeline import Progress

PLANE_SIDE = 256
# Showing the estimate takes at most about this share of the time.
_PLANE_SHARE = 0.05
_SECONDS_BETWEEN_PLANES = 0.2


class CancelledError(Exception):
    """Ends a task that the user has cancelled."""


class TaskProgress(Progress):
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

    def start(self, stage: str, total: int | None, done: int = 0) -> None:
        self.stage, self.total, self.done = stage, total, done
        self.advance(0)

    def advance(self, steps: int) -> None:
        self.done += steps
        if self.is_cancelled():
            raise CancelledError

    def iterated(self, step: Any, history: Sequence[float]) -> None:
        self.history = tuple(history) or self.history
        started = time.monotonic()
        if started >= self._next_plane:
            self.plane = centre_of(step.estimate().get())
            spent = time.monotonic() - started
            self._next_plane = started + max(_SECONDS_BETWEEN_PLANES, spent / _PLANE_SHARE)
        self.advance(1)


def centre_of(image: np.ndarray) -> np.ndarray:
    """Crop the middle plane. Shrinking it would hide the grain that tells when to stop."""
    plane = image[tuple(length // 2 for length in image.shape[:-2])]
    top, left = (max(length - PLANE_SIDE, 0) // 2 for length in plane.shape)
    return plane[top : top + PLANE_SIDE, left : left + PLANE_SIDE].copy()
