"""What the finished tiles of a job add up to."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cle_fft._io.saving import widest
from cle_fft._model.records import ChannelRecord
from cle_fft._model.stack import Stack
from cle_fft._pipeline.findings import place_of, some_of
from cle_fft._pipeline.job import Job
from cle_fft._tiled.tasks import Done
from cle_fft.notes import Note, tell

_MANY_NEGATIVE = 0.01
_COARSE_ROUNDING = 0.1


@dataclass(frozen=True, eq=False)
class Result:
    """What the pipeline made of a stack.

    Attributes
    ----------
    image : array
    stack : io.Stack
        The image with its calibration and its record, as `io.write` takes it.
    notes : tuple of notes.Note
        What was assumed, and what may be wrong with the result.
    channels : tuple of mapping
        What the method found in each channel, as the record lists it, and its ``history``.
    """

    image: Any = field(repr=False)
    _metadata: Stack = field(repr=False)
    notes: tuple[Note, ...] = field(repr=False)
    channels: tuple[ChannelRecord, ...] = field(repr=False)

    @property
    def stack(self) -> Stack:
        return dataclasses.replace(self._metadata, data=self.image)


def by_part(done: Sequence[Done]) -> dict[int, list[Done]]:
    parts = defaultdict(list)
    for tile in sorted(done, key=lambda tile: (tile.part, tile.tile)):
        parts[tile.part].append(tile)
    return parts


def value_ranges(stacks: Sequence[Stack], done: Sequence[Done]) -> list[list[tuple[float, float]]]:
    """Return the lowest and highest value of each channel of each stack."""
    ranges = (widest([(tile.low, tile.high) for tile in own]) for own in by_part(done).values())
    return [[next(ranges) for _ in range(stack.lengths["C"])] for stack in stacks]


def tell_of_tiles(job: Job, done: Sequence[Done]) -> None:
    """Tell the first note of each kind, with where it arose if there are several places."""
    kinds: dict[str, tuple[Note, dict[int, None]]] = {}
    for part, tiles in by_part(done).items():
        for note in (note for tile in tiles for note in tile.notes):
            kinds.setdefault(note.code, (note, {}))[1][part] = None
    for note, parts in kinds.values():
        tell(Note(note.code, "{prefix}{note}", prefix=_prefix(job, list(parts)), note=note))
    voxels = sum(math.prod(stack.data.shape) for stack in job.stacks)
    if (share := sum(tile.negative for tile in done) / voxels) > _MANY_NEGATIVE:
        text = (
            "{share:.0%} of the voxels are negative, and counted as zero. If a background was "
            "subtracted, use the raw image and give its level as {background}."
        )
        tell(Note("negative_values", text, share=share))


def _prefix(job: Job, parts: Sequence[int]) -> str:
    groups = dict.fromkeys(job.parts[number].group for number in parts)
    if len(parts) < sum(part.group in groups for part in job.parts):
        return some_of([place_of(job, number) for number in parts], "; ") + ": "
    return f"Channel {', '.join(groups)}: " * any(part.channel for part in job.parts)


def tell_of_losses(dtype: str, done: Sequence[Done]) -> None:
    """Tell what an integer output could not hold."""
    if saturated := sum(tile.saturated for tile in done):
        text = (
            "{count} voxels of the result lie outside the range of {kind} and were saturated. "
            "{dtype} float32 would keep them."
        )
        tell(Note("output_saturated", text, count=saturated, kind=dtype))
    share = max(
        sum(tile.rounding for tile in own) / (sum(tile.magnitude for tile in own) or 1)
        for own in by_part(done).values()
    )
    if share > _COARSE_ROUNDING:
        text = (
            "Rounding to {kind} changed the values of a channel by {share:.0%}, since they are "
            "small, as in an image scaled from 0 to 1. {dtype} float32 would keep them."
        )
        tell(Note("output_rounded", text, kind=dtype, share=share))
