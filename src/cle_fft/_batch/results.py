"""What the finished tiles of a job add up to."""

import dataclasses
import math

from cle_fft._batch.job import Job
from cle_fft._batch.journal import Count, Done
from cle_fft._deconvolve.loop import warn_of_cap
from cle_fft._device.warn import warn
from cle_fft._io.saving import widest
from cle_fft._io.stack import Stack
from cle_fft._version import __version__

_MANY_NEGATIVE = 0.01


def all_counts(job: Job, counts: dict[str, Count], tiles: list[Done]) -> dict[str, Count]:
    """Add those that tiles chose for themselves, and put them in the order of the channels."""
    known = counts | {job.parts[one.part].group: one.chosen for one in tiles if one.chosen}
    return {part.group: known[part.group] for part in job.parts if part.group in known}


def recorded(job: Job, counts: dict[str, Count]) -> list[Stack]:
    outputs = []
    for position, blank in enumerate(job.blank_outputs()):
        parts = [part for part in job.parts if part.position == position]
        chosen = [counts[part.group] for part in parts if part.group in counts]
        record = {
            "version": __version__,
            "parameters": job.parameters,
            "tile_shape": parts[0].layout.core,
        }
        if chosen:
            record["iterations"] = [count.iterations for count in chosen]
            record["stop_reasons"] = [count.stop_reason for count in chosen]
        outputs.append(dataclasses.replace(blank, record=record))
    return outputs


def value_ranges(job: Job, tiles: list[Done]) -> list[list[tuple[float, float]]]:
    by_part: list[list[tuple[float, float]]] = [[] for _ in job.parts]
    for one in tiles:
        by_part[one.part].append((one.low, one.high))
    ranges: list[list[tuple[float, float]]] = [[] for _ in job.stacks]
    for part, extremes in zip(job.parts, by_part, strict=True):
        ranges[part.position].append(widest(extremes))
    return ranges


def warn_of_losses(job: Job, tiles: list[Done]) -> None:
    for one in tiles:
        if one.chosen and one.chosen.stop_reason == "cap":
            warn_of_cap(one.chosen.iterations)
    voxels = sum(math.prod(stack.data.shape) for stack in job.stacks)
    if (share := sum(one.negative for one in tiles) / voxels) > _MANY_NEGATIVE:
        warn(
            f"{share:.0%} of the voxels behind {job.output} are negative, and counted as zero. "
            "If a background was subtracted, use the raw image and give its level instead."
        )
    if saturated := sum(one.saturated for one in tiles):
        warn(
            f"{saturated} voxels of {job.output} lie outside the range of {job.dtype} and were "
            "saturated. float32 would keep them."
        )
