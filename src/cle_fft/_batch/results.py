"""What the finished tiles of a job add up to."""

import dataclasses
import json
import math
from collections.abc import Sequence

from cle_fft._batch.job import Job
from cle_fft._batch.journal import Done
from cle_fft._batch.notes import Notes, kind_of
from cle_fft._io.saving import widest
from cle_fft._io.stack import Stack
from cle_fft._methods.interface import Record
from cle_fft._tiled.driver import Tiles
from cle_fft._version import __version__
from cle_fft._words import Message

_MANY_NEGATIVE = 0.01
_COARSE_ROUNDING = 0.1


def summaries_of(tiling: Sequence[Tiles], done: Sequence[Done]) -> list[Record]:
    """Return what each part's method has to say of it."""
    return [
        tiles.part.method.summary(tiles.shared, [one.chosen for one in own if one.chosen])
        for tiles, own in zip(tiling, _by_part(len(tiling), done), strict=True)
    ]


def recorded(job: Job, tiling: Sequence[Tiles], summaries: Sequence[Record]) -> list[Stack]:
    """Return the blank outputs with their records, which list each summary's values by channel."""
    outputs = []
    for position, blank in enumerate(job.blank_outputs()):
        numbers = job.parts_at(position)
        record = {
            "version": __version__,
            "parameters": job.parameters,
            "tile_shape": tiling[numbers[0]].layout.core,
        }
        revisions = [tiling[number].part.method.revision for number in numbers]
        if max(revisions) > 1:
            record["revisions"] = revisions
        for name in dict.fromkeys(name for number in numbers for name in summaries[number]):
            if name != "history":
                plural = "stop_reasons" if name == "stop_reason" else name
                record[plural] = [summaries[number].get(name) for number in numbers]
        outputs.append(dataclasses.replace(blank, record=json.loads(json.dumps(record))))
    return outputs


def estimates_in_words(group: str, summary: Record) -> str:
    """Return a further line that says what was worked out for a channel."""
    masked = ", ".join(f"{count:,} {kind}" for kind, count in summary["masked"].items() if count)
    return (
        f"\n  Channel {group}: background {summary['background']:g}, gain {summary['gain']:g}; "
        f"voxels masked: {masked or 'none'}."
    )


def value_ranges(job: Job, done: Sequence[Done]) -> list[list[tuple[float, float]]]:
    """Return the lowest and highest value of each channel of each stack."""
    ranges = [
        widest([(one.low, one.high) for one in own]) for own in _by_part(len(job.parts), done)
    ]
    return [[ranges[n] for n in job.parts_at(position)] for position in range(len(job.stacks))]


def note_losses(job: Job, done: Sequence[Done], notes: Notes) -> None:
    notes.add(*_warnings_of_tiles(job, done), is_warning=True)
    voxels = sum(math.prod(stack.data.shape) for stack in job.stacks)
    if (share := sum(one.negative for one in done) / voxels) > _MANY_NEGATIVE:
        text = Message(
            "{share:.0%} of the voxels are negative, and counted as zero. If a background was "
            "subtracted, use the raw image and give its level as {background}.",
            share=share,
        )
        notes.add(text, is_warning=True)
    if saturated := sum(one.saturated for one in done):
        text = Message(
            "{count} voxels of the result lie outside the range of {kind} and were saturated. "
            "{dtype} float32 would keep them.",
            count=saturated,
            kind=job.dtype.name,
        )
        notes.add(text, is_warning=True)
    shares = [
        sum(one.rounding for one in own) / (sum(one.magnitude for one in own) or 1)
        for own in _by_part(len(job.parts), done)
    ]
    if max(shares) > _COARSE_ROUNDING:
        text = Message(
            "Rounding to {kind} changed the values of channel {channel} by {share:.0%}, since "
            "they are small, as in an image scaled from 0 to 1. {dtype} float32 would keep them.",
            kind=job.dtype.name,
            channel=job.parts[shares.index(max(shares))].group,
            share=max(shares),
        )
        notes.add(text, is_warning=True)


def _warnings_of_tiles(job: Job, done: Sequence[Done]) -> list[str]:
    """Return the first of each kind, with the channels that raised it if there are several."""
    kinds: dict[str, tuple[str, dict[str, None]]] = {}
    for one in sorted(done, key=lambda one: (one.part, one.tile)):
        for text in one.warnings:
            _, groups = kinds.setdefault(kind_of(text), (text, {}))
            groups[job.parts[one.part].group] = None
    if max(job.channels) == 0:
        return [text for text, _ in kinds.values()]
    return [
        Message("Channel {groups}: {text}", groups=", ".join(groups), text=text)
        for text, groups in kinds.values()
    ]


def _by_part(parts: int, done: Sequence[Done]) -> list[list[Done]]:
    by_part: list[list[Done]] = [[] for _ in range(parts)]
    for one in done:
        by_part[one.part].append(one)
    return by_part
