"""Deciding whether a job is new, unfinished or done, and which earlier tiles still hold."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cle_fft._io.formats import open_file
from cle_fft._model.records import Record, notes_from
from cle_fft._pipeline.job import Job
from cle_fft._pipeline.journal import Journal
from cle_fft._pipeline.releases import (
    changed_options,
    outdated_parts,
    release_of,
    was_read_otherwise,
)
from cle_fft._tiled.driver import lay_out, resumed
from cle_fft._tiled.tasks import Done
from cle_fft._tiled.tiles import Tiles
from cle_fft.notes import Message, Note, invalid, tell

# Earlier versions estimated a tile's memory otherwise.
_MEMORY_SLACK = 1.5


class Unfinished(NamedTuple):
    """An earlier run of the same job."""

    tiling: list[Tiles]
    # The groups whose tiles a correction has changed since, and the tiles of the others.
    outdated: list[str]
    done: list[Done]
    # What it said before its first tile.
    notes: Sequence[Note] = ()


def finished_record(job: Job, output: Path) -> Record | None:
    """Return the output's record if it is to be kept, and tell its warnings again.

    Raises if it may not be replaced either.
    """
    if not (job.options.resume and output.exists()):
        return None
    record = Record()
    with contextlib.suppress(ValueError):
        record = open_file(output).stacks[0].record
    earlier, release = record.get("parameters"), release_of(record)
    changed = changed_options(job, earlier, release) if isinstance(earlier, dict) else None
    if earlier and changed == [] and not outdated_parts(job, earlier, release):
        tell(*notes_from(record.get("warnings")))
        return record
    if job.options.overwrite:
        return None
    if changed == []:
        text = (
            "{path} was made by an earlier version, whose values for these options have been "
            "corrected since. Do not compare it with new results; add {overwrite} to redo it."
        )
        tell(Note("output_outdated", text, path=output), *notes_from(record.get("warnings")))
        return record
    cause = f"was made with another {', '.join(changed)}" if changed else "is no result of cle-fft"
    text = "{path} {cause}. Choose another name, or add {overwrite}."
    raise FileExistsError(Message(text, path=output, cause=cause))


def unfinished_run(job: Job, journal: Journal) -> Unfinished | None:
    """Return the run to go on with, or None to start afresh."""
    options = job.options
    if not journal.has_work() or (options.overwrite and not options.resume):
        return None
    if not options.resume:
        text = (
            "{folder} holds an unfinished run. Add {resume} to go on with it, or {overwrite} to "
            "start again."
        )
        raise FileExistsError(Message(text, folder=journal.folder))
    start = journal.start()
    if not (changed := changed_options(job, start.parameters, start.version)):
        if was_read_otherwise(job, start.version):
            text = "An earlier version, which read the input otherwise, began the run in {folder}."
            tell(Note("recomputed", text + " All of it is computed again.", folder=journal.folder))
            return None
        tiling = [
            resumed(part, core, start.counts.get(part.group, {}))
            for part, core in zip(job.parts, start.cores, strict=True)
        ]
        done = journal.finished_tiles()
        parts = outdated_parts(job, start.parameters, start.version, tiling, done)
        outdated = list(dict.fromkeys(job.parts[number].group for number in sorted(parts)))
        done = [tile for tile in done if job.parts[tile.part].group not in outdated]
        if not done or _suits(job, tiling):
            if outdated:
                text = (
                    "The run in {folder} was begun by an earlier version, whose values have been "
                    "corrected since. So as not to mix the two, all frames of channel {groups} are "
                    "computed again."
                )
                tell(Note("recomputed", text, folder=journal.folder, groups=", ".join(outdated)))
            return Unfinished(tiling, outdated, done, start.notes) if done else None
        changed = ["tile size"]
    if options.overwrite:
        return None
    text = (
        "The unfinished run in {folder} had another {changed}. Repeat its options, or add "
        "{overwrite} to start again."
    )
    raise invalid(text, folder=journal.folder, changed=", ".join(changed))


def _suits(job: Job, tiling: list[Tiles]) -> bool:
    """Tell whether the earlier tiles are such as the options ask for, if they ask."""
    memory, tile_shape = job.options.memory, job.options.tile_shape
    if tile_shape:
        wanted = lay_out(job.parts, tile_shape)
        return [tiles.layout.core for tiles in wanted] == [tiles.layout.core for tiles in tiling]
    return not memory or max(tiles.nbytes for tiles in tiling) <= _MEMORY_SLACK * memory
