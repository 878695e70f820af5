"""Deciding whether a job is new, unfinished or done."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cle_fft._batch.job import Job, differences
from cle_fft._batch.journal import Journal, Start
from cle_fft._io.formats import open_file
from cle_fft._io.outputs import check_output, protect


class Policy(NamedTuple):
    overwrite: bool
    resume: bool
    # Otherwise the free memory chose them, and an earlier choice is as good.
    tiles_are_given: bool


def is_finished(job: Job, inputs: Iterable[Path], policy: Policy) -> bool:
    """Raise unless the output may be written, or is already what the job would write."""
    inputs = list(inputs)
    check_output(job.output, inputs, overwrite=policy.overwrite or policy.resume)
    protect(Journal(job.output).folder, inputs)
    if not (policy.resume and job.output.exists()):
        return False
    earlier = None
    with contextlib.suppress(ValueError):
        earlier = open_file(job.output).stacks[0].record.get("parameters")
    changed = differences(earlier, job.parameters) if earlier else None
    if changed == [] or policy.overwrite:
        return changed == []
    cause = f"was made with another {', '.join(changed)}" if changed else "is no result of cle-fft"
    raise FileExistsError(f"{job.output} {cause}. Choose another name, or add --overwrite.")


def earlier_start(job: Job, policy: Policy) -> Start | None:
    """Return the start of an unfinished run to go on with, or None to start afresh."""
    journal = Journal(job.output)
    if not journal.has_work() or (policy.overwrite and not policy.resume):
        return None
    if not policy.resume:
        raise FileExistsError(
            f"{journal.folder} holds an unfinished run. Add --resume to go on with it, or "
            "--overwrite to start again."
        )
    start = journal.start()
    changed = differences(start.parameters, job.parameters)
    if policy.tiles_are_given and start.cores != [list(part.layout.core) for part in job.parts]:
        changed.append("tile size")
    if changed and not policy.overwrite:
        raise ValueError(
            f"The unfinished run in {journal.folder} had another {', '.join(changed)}. Repeat its "
            "options, or add --overwrite to start again."
        )
    return None if changed else start


def with_earlier_tiles(job: Job, start: Start) -> Job:
    parts = [part.with_core(core) for part, core in zip(job.parts, start.cores, strict=True)]
    return dataclasses.replace(job, parts=parts)
