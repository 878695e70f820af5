"""Following a run."""

import datetime
import sys
import time
from collections.abc import Sequence
from typing import Any

from cle_fft._methods.interface import Iteration

_SECONDS_BETWEEN_LINES = 30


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
    """Shows a tqdm bar for each stage, with these options. In a notebook that is a widget.

    Where stderr is no terminal, it writes a plain line every half minute instead, and one at a
    stage's end unless `leave` is False.
    """

    def __init__(self, **options: Any) -> None:
        from tqdm.auto import tqdm

        self._tqdm, self._bar, self._options = tqdm, tqdm(disable=True), options
        is_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
        self._has_bars = is_notebook or sys.stderr.isatty()

    def start(self, stage: str, total: int | None, done: int = 0) -> None:
        if not self._has_bars:
            self._bar = _Log(stage, total, done, self._options.get("leave", True))
            return
        # A line from another thread would tear the bar while it appears or goes.
        with self._tqdm.get_lock():
            self._bar = self._tqdm(desc=stage, total=total, initial=done, **self._options)

    def advance(self, steps: int) -> None:
        self._bar.update(steps)

    def end(self) -> None:
        with self._tqdm.get_lock():
            self._bar.close()


class _Log:
    """Stands in for a bar."""

    def __init__(self, stage: str, total: int | None, done: int, has_last_line: bool) -> None:
        self._stage, self._total, self._done, self._has_last_line = (
            stage,
            total,
            done,
            has_last_line,
        )
        self._began = self._written = time.monotonic()

    def update(self, steps: int) -> None:
        self._done += steps
        if time.monotonic() - self._written >= _SECONDS_BETWEEN_LINES:
            self._write()

    def close(self) -> None:
        if self._has_last_line:
            self._write()
        self._has_last_line = False

    def _write(self) -> None:
        self._written = time.monotonic()
        count = f"{self._done}/{self._total}" if self._total else self._done
        elapsed = datetime.timedelta(seconds=round(self._written - self._began))
        sys.stderr.write(f"{self._stage}: {count} steps after {elapsed}\n")
        sys.stderr.flush()
