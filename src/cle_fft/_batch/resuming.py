"""Deciding whether a job is new, unfinished or done, and which earlier tiles still hold."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cle_fft._batch.job import Job
from cle_fft._batch.journal import Done, Journal, Start
from cle_fft._batch.notes import Notes
from cle_fft._batch.options import Options
from cle_fft._io.formats import open_file
from cle_fft._methods.interface import Record
from cle_fft._tiled.driver import Tiles, lay_out, resumed
from cle_fft._words import Message

# Earlier versions estimated a tile's memory otherwise.
_MEMORY_SLACK = 1.5


class Unfinished(NamedTuple):
    """An earlier run of the same job."""

    tiling: list[Tiles]
    # The groups whose tiles a correction has changed since, and the tiles of the others.
    outdated: list[str]
    done: list[Done]


def finished_record(job: Job, output: Path, options: Options, notes: Notes) -> Record | None:
    """Return the output's record if it is to be kept. Raises if it may not be replaced either."""
    if not (options.resume and output.exists()):
        return None
    record: Record = {}
    with contextlib.suppress(ValueError):
        record = dict(open_file(output).stacks[0].record)
    earlier = record.get("parameters")
    changed = _differences(earlier, job.parameters) if isinstance(earlier, dict) else None
    if changed == [] and not _is_outdated(record, job):
        return record
    if options.overwrite:
        return None
    if changed == []:
        text = Message(
            "{path} was made by an earlier version, whose values for these options have been "
            "corrected since. Do not compare it with new results; add {overwrite} to redo it.",
            path=output,
        )
        notes.add(text, is_warning=True)
        return record
    cause = f"was made with another {', '.join(changed)}" if changed else "is no result of cle-fft"
    raise FileExistsError(
        Message(
            "{path} {cause}. Choose another name, or add {overwrite}.", path=output, cause=cause
        )
    )


def unfinished_run(job: Job, journal: Journal, options: Options, notes: Notes) -> Unfinished | None:
    """Return the run to go on with, or None to start afresh."""
    if not journal.has_work() or (options.overwrite and not options.resume):
        return None
    if not options.resume:
        raise FileExistsError(
            Message(
                "{folder} holds an unfinished run. Add {resume} to go on with it, or {overwrite} "
                "to start again.",
                folder=journal.folder,
            )
        )
    start = journal.start()
    if not (changed := _differences(start.parameters, job.parameters)):
        tiling = [
            resumed(part, core, start.counts.get(part.group, {}))
            for part, core in zip(job.parts, start.cores, strict=True)
        ]
        done = journal.finished_tiles()
        outdated = _outdated_groups(job, start, tiling, done)
        done = [one for one in done if job.parts[one.part].group not in outdated]
        if not done or _suits(job, tiling, options):
            _note_outdated(outdated, journal, notes)
            return Unfinished(tiling, outdated, done) if done else None
        changed = ["tile size"]
    if options.overwrite:
        return None
    raise ValueError(
        Message(
            "The unfinished run in {folder} had another {changed}. Repeat its options, or add "
            "{overwrite} to start again.",
            folder=journal.folder,
            changed=", ".join(changed),
        )
    )


def _suits(job: Job, tiling: list[Tiles], options: Options) -> bool:
    """Tell whether the earlier tiles are such as the options ask for, if they ask."""
    if options.tile_shape:
        wanted = lay_out(job.parts, options.tile_shape)
        return [one.layout.core for one in wanted] == [one.layout.core for one in tiling]
    largest = max(tiles.nbytes for tiles in tiling)
    return not options.memory or largest <= _MEMORY_SLACK * options.memory


def _outdated_groups(job: Job, start: Start, tiling: list[Tiles], done: list[Done]) -> list[str]:
    revisions = start.revisions or [1] * len(tiling)
    numbers = {n for n, tiles in enumerate(tiling) if tiles.revision != revisions[n]}
    numbers |= _parts_with_other_psfs(start.parameters, job)
    if start.revisions is None:
        # Since format 1, a tile that chooses its own count does so otherwise.
        numbers |= {one.part for one in done if one.chosen}
    return list(dict.fromkeys(job.parts[number].group for number in sorted(numbers)))


def _note_outdated(groups: list[str], journal: Journal, notes: Notes) -> None:
    if groups:
        notes.add(
            f"The run in {journal.folder} was begun by an earlier version, whose values have been "
            f"corrected since. So as not to mix the two, all frames of channel {', '.join(groups)} "
            "are computed again."
        )


def _is_outdated(record: Record, job: Job) -> bool:
    revisions = record.get("revisions") or [1]
    is_revised = max(revisions) < max(part.method.revision for part in job.parts)
    return is_revised or bool(_parts_with_other_psfs(record["parameters"], job))


def _parts_with_other_psfs(earlier: Record, job: Job) -> set[int]:
    """The same optics can give a PSF of another shape than they did."""
    known = [pair for position in earlier["psf"] for pair in enumerate(position)]
    return {
        number
        for number, kernel in enumerate(job.kernels)
        if (job.channels[number], _as_stored(kernel.description)) not in known
    }


def _differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Name the options that changed. One that is None equals one that is absent."""
    earlier, now = _as_given(earlier), _as_given(_as_stored(now))
    return sorted(name for name in {*earlier, *now} if earlier.get(name) != now.get(name))


def _as_given(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the shapes of computed PSFs, which are our choice and not the user's."""
    positions = (
        [{name: value for name, value in one.items() if name != "shape"} for one in channels]
        for channels in parameters.get("psf") or []
    )
    return {**parameters, "psf": {json.dumps(one, sort_keys=True) for one in positions}}


def _as_stored(value: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(value))
