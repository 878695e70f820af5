"""What became of an input, and who is told on the way."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from cle_fft._batch.notes import Note
from cle_fft._batch.tiles import Bar
from cle_fft._methods.interface import Progress

Status = Literal["written", "finished", "planned", "skipped", "failed"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What became of one input.

    Attributes
    ----------
    input : Path
    status : str
        "written"; "finished" by an earlier run; "planned" in a dry run; "failed"; or "skipped",
        for a file of another input's data set and for what is left out of a folder.
    output : Path or None
        None if it failed or was skipped.
    error : Exception or None
    summary : str
        The same in words. Of a dry run, the axes, PSFs, tiles and memory.
    notes : tuple of str
        What was assumed, and what may be wrong with the result. Each is there once.
    warnings : tuple of str
        Those of the notes that cast doubt on the result.
    record : mapping
        What the output records of its making, as in `io.Stack.record`.
    """

    input: Path
    status: Status
    output: Path | None = None
    error: Exception | None = None
    summary: str = field(default="", repr=False)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = field(default=(), repr=False)
    record: Mapping[str, Any] = field(default_factory=dict, repr=False)


class Listener:
    """Follows a batch, and ignores all. `noted` and `concluded` may come from another thread."""

    def listed(self, count: int) -> None:
        """This many inputs are to be opened."""

    def bar(
        self, _stage: str, _total: int | None, _initial: int, /
    ) -> contextlib.AbstractContextManager[Bar]:
        return contextlib.nullcontext(_NoBar())

    def noted(self, source: Path, note: Note) -> None:
        """What is known before an input is computed comes at once, and the rest at its end."""

    def concluded(self, outcome: Outcome) -> None:
        """It is called for each input that is opened, in their order."""

    def reported(self, page: Path) -> None:
        """The page of the whole batch is written."""

    def worded(self, text: str) -> str:
        """Return a `Message` in the front end's words for the options."""
        return str(text)


class _NoBar:
    """A bar that shows nothing."""

    def update(self, _n: int, /) -> None:
        pass

    def iterated(self, _step: Progress, _history: Sequence[float], /) -> None:
        pass
