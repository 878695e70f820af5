"""Following a run."""

import sys
from collections.abc import Sequence
from typing import Any

from cle_fft._methods.interface import Iteration

# A log file needs no smooth bar.
_SECONDS_BETWEEN_LOGGED_UPDATES = 10


class Progress:
    """Is told how a run goes, and ignores it. A subclass may cancel the run by raising."""

    def start(self, stage: str, total: int | None, done: int = 0) -> None:
        """A stage begins. It has `total` steps, if that is known."""

    def advance(self, steps: int) -> None:
        """It may be called from another thread."""

    def iterated(self, step: Iteration, history: Sequence[float]) -> None:
        """One step was an iteration in this process. `step.estimate()` is the image so far."""
        self.advance(1)

    def end(self) -> None:
        """The stage is over, for whatever reason."""


class ProgressBar(Progress):
    """Shows a tqdm bar for each stage, with these options. In a notebook that is a widget."""

    def __init__(self, **options: Any) -> None:
        from tqdm.auto import tqdm

        self._tqdm, self._bar, self._options = tqdm, tqdm(disable=True), options
        if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
            self._options = {"mininterval": _SECONDS_BETWEEN_LOGGED_UPDATES} | options

    def start(self, stage: str, total: int | None, done: int = 0) -> None:
        # A line from another thread would tear the bar while it appears or goes.
        with self._tqdm.get_lock():
            self._bar = self._tqdm(desc=stage, total=total, initial=done, **self._options)

    def advance(self, steps: int) -> None:
        self._bar.update(steps)

    def end(self) -> None:
        with self._tqdm.get_lock():
            self._bar.close()
