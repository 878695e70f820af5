"""Choosing a job's iteration counts, and computing its tiles into a sink."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from cle_fft._batch.job import Job, Part, place_in_stack
from cle_fft._batch.journal import Count, Done
from cle_fft._batch.runners import Runner
from cle_fft._device.outputs import fill_on_host
from cle_fft._io.saving import value_range
from cle_fft._io.sources import Box
from cle_fft._richardson_lucy import Iterate
from cle_fft._tiled.count import Problem, choose_count
from cle_fft._tiled.graph import tile_tasks
from cle_fft._tiled.layout import Index, Layout
from cle_fft._tiled.work import Deconvolve, Work


class Bar(Protocol):
    """Follows a stage of the work, and cancels it by raising."""

    def update(self, n: int, /) -> object: ...

    def iterated(self, step: Iterate, history: Sequence[float], /) -> None:
        """Takes the place of `update(1)` for an iteration in this process."""


class Target(Protocol):
    def write(self, position: int, box: Box, block: np.ndarray) -> None: ...


# Its arguments are a description, the total if that is known, and the progress so far.
BarMaker = Callable[[str, int | None, int], AbstractContextManager[Bar]]


class _Destination(NamedTuple):
    sink: Target
    part: int
    position: int
    channel: int
    axes: str
    dtype: np.dtype


def choose_counts(job: Job, runner: Runner, make_bar: BarMaker) -> dict[str, Count]:
    """Leave out groups of a single tile: it stops by itself, and need not run twice."""
    groups: dict[str, list[Part]] = {}
    for part in job.parts:
        groups.setdefault(part.group, []).append(part)
    counts = {}
    for group, parts in groups.items():
        work = parts[0].work
        if not isinstance(work, Deconvolve):
            continue
        if work.settings.num_iterations:
            counts[group] = Count(work.settings.num_iterations, "fixed", [])
        elif sum(part.layout.tiles for part in parts) > 1:
            with make_bar("Choosing the count", None, 0) as bar:
                problems = [
                    Problem(_followed(part.work, runner, bar), part.layout, (part.image,))
                    for part in parts
                ]
                counts[group] = Count.of(choose_count(problems, scheduler=runner.scheduler))
    return counts


def run_tiles(
    job: Job,
    counts: dict[str, Count],
    sink: Target,
    earlier: list[Done],
    on_done: Callable[[Done], None],
    runner: Runner,
    make_bar: BarMaker,
) -> None:
    finished = {(one.part, *one.tile) for one in earlier}
    steps = [counts[part.group].iterations if part.group in counts else 1 for part in job.parts]
    is_iterative = isinstance(job.parts[0].work, Deconvolve)
    counts_iterations = is_iterative and runner.is_local
    total: int | None = sum(n * part.layout.tiles for n, part in zip(steps, job.parts, strict=True))
    if counts_iterations and any(part.group not in counts for part in job.parts):
        total = None

    with make_bar(job.output.name, total, sum(steps[key[0]] for key in finished)) as bar:
        tasks = []
        for number, part in enumerate(job.parts):
            work = _followed(part.work, runner, bar)
            if part.group in counts:
                work = work.counting(steps[number])
            where = _Destination(
                sink, number, part.position, part.channel, part.stack.axes, job.dtype
            )
            process = functools.partial(_process_tile, work, part.layout, where)
            every_task = np.ndenumerate(tile_tasks(process, part.layout, part.image))
            tasks += [task for index, task in every_task if (number, *index) not in finished]

        def on_result(done: Done) -> None:
            on_done(done)
            bar.update(0 if counts_iterations else steps[done.part])

        runner.each(tasks, on_result)


def _followed(work: Work, runner: Runner, bar: Bar) -> Any:
    if isinstance(work, Deconvolve) and runner.is_local:
        return dataclasses.replace(work, watch=bar.iterated)
    return work


def _process_tile(
    work: Work, layout: Layout, where: _Destination, index: Index, window: np.ndarray
) -> Done:
    frame, chosen = window.reshape(window.shape[-work.kernel.ndim :]), None
    if isinstance(work, Deconvolve) and work.settings.num_iterations is None:
        run = work.run(frame)
        result, chosen = run.image, Count.of(run)
    else:
        result = work(frame)
    core, saturated = result.reshape(window.shape)[layout.core_in_window(index)], 0
    if not np.isfinite(core).all():
        raise ValueError("The image has NaN, infinite or huge values. Replace them first.")
    if where.dtype != core.dtype:
        floats, core = core, np.empty(core.shape, where.dtype)
        saturated = fill_on_host(floats, core)
    placed = place_in_stack(where.axes, where.channel, layout.core_at(index), core)
    where.sink.write(where.position, *placed)
    is_clipped = isinstance(work, Deconvolve) and window.dtype.kind in "if"
    negative = np.count_nonzero(window[layout.core_in_window(index)] < 0) if is_clipped else 0
    return Done(where.part, list(index), int(negative), saturated, *value_range(core), chosen)
