"""What a result stores about its making. All of it is JSON, and docs/files.md lists the keys."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict, cast, get_args

from cle_fft.notes import Code, Note

StopReason = Literal["minimum", "plateau", "cap", "fixed", "unchanged", "matched"]
# A note's code, and its template.
StoredNote = Sequence[str]


class ChannelRecord(TypedDict, total=False):
    """What a method found in a tile or a channel. Each method has some of the keys."""

    iterations: int
    stop_reason: StopReason
    # What the stopping rule followed.
    history: list[float]
    background: float
    gain: float
    zero: float
    read_noise: float | None
    noise: str
    saturation: float | None
    black_level: float | None
    wedge_rim: int | None
    wedge_fill: float
    masked: dict[str, int]
    misfit: float | None
    flicker: float | None
    jitter: float | None
    # Of a PSF from the optics: its aberrations in radians, and the same in words.
    aberrations: dict[str, float]
    pupil: str
    strehl_ratio: float
    # What was wrong with the image, if anything. The share is that of the worst time point.
    saturated_share: float
    saturated_times: list[int]
    blank_times: list[int]
    is_psf_too_narrow: bool


class InputRecord(TypedDict, total=False):
    """An input, by what changes with it."""

    name: str
    bytes: int
    modified_ns: int
    sequence: str


# A file or an array, with its checksum; or a model, with the arguments of its function.
PsfRecord = dict[str, object]


class Parameters(TypedDict, total=False):
    """All that decides a result, but for its tiles. The recorded options stand beside these."""

    command: str
    input: InputRecord | None
    # Each distinct set among the positions. A set has an entry for each channel.
    psf: list[list[PsfRecord]]
    channels: list[list[int]]
    mask: list[dict[str, str]]


class Record(TypedDict, total=False):
    """What cle-fft did to a stack. A key of `ChannelRecord` has a value for each channel."""

    version: str
    parameters: Parameters
    tile_shape: Sequence[int]
    # Those that arose while the whole output was computed, if any did.
    warnings: list[StoredNote]
    iterations: list[int | None]
    stop_reasons: list[StopReason | None]
    background: list[float | None]
    gain: list[float | None]
    masked: list[dict[str, int] | None]
    # These are not by channel: how far each time point had drifted, and those that did not tell.
    drift_voxels: list[list[float]]
    drift_unmeasured: list[int]


def stored_notes(notes: Iterable[Note]) -> list[StoredNote]:
    return [[note.code, note.template] for note in notes]


def notes_from(stored: object) -> list[Note]:
    """Read what `stored_notes` gave, in any version. A file may hold anything in its place."""
    codes, notes = {code for kind in get_args(Code) for code in get_args(kind)}, []
    for entry in stored if isinstance(stored, list) else ():
        with contextlib.suppress(ValueError, TypeError):
            code, template = entry
            notes.append(Note(cast(Code, code if code in codes else "earlier_warning"), template))
    return notes


def by_channel(channels: Sequence[ChannelRecord]) -> Record:
    """List the channels' values under each key. The curves are too long to keep."""
    names = dict.fromkeys(name for channel in channels for name in channel if name != "history")
    return {  # type: ignore[return-value]
        name.replace("reason", "reasons"): [channel.get(name) for channel in channels]
        for name in names
    }


def of_channel(record: Record, number: int) -> ChannelRecord:
    """Return what is known of one channel."""
    return {  # type: ignore[return-value]
        name.replace("reasons", "reason"): values[number]
        for name, values in record.items()
        if isinstance(values, list)
        and name.replace("reasons", "reason") in ChannelRecord.__annotations__
        and values[number] is not None
    }
