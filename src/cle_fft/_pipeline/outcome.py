"""What became of an input of a batch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cle_fft._model.records import ChannelRecord, Record
from cle_fft.notes import Note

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
    notes : tuple of notes.Note
        What was assumed, and what may be wrong with the result. Each is there once.
    warnings : tuple of notes.Note
        Those of the notes that cast doubt on the result.
    record : mapping
        What the output records of its making, as in `io.Stack.record`.
    channels : tuple of mapping
        If it was computed just now: what was found in each channel of each position.
    """

    input: Path
    status: Status
    output: Path | None = None
    error: Exception | None = None
    summary: str = field(default="", repr=False)
    notes: tuple[Note, ...] = ()
    record: Record = field(default_factory=Record, repr=False)
    channels: tuple[ChannelRecord, ...] = field(default=(), repr=False)

    @property
    def warnings(self) -> tuple[Note, ...]:
        return tuple(note for note in self.notes if note.is_warning)
