"""Running a job, from the choice of its counts to the final name."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cle_fft._batch.job import Job, Part, place_in_stack, with_channel
from cle_fft._batch.journal import Count, Done, Journal, Start
from cle_fft._batch.resuming import Policy, earlier_start, with_earlier_tiles
from cle_fft._batch.runners import Runner
from cle_fft._deconvolve.loop import warn_of_cap
from cle_fft._device.outputs import fill_on_host
from cle_fft._device.warn import warn
from cle_fft._version import __version__
from cle_fft.io._formats import Sink, sink_for
from cle_fft.io._outputs import check_output, publish, writing
from cle_fft.io._saving import value_range, widest
from cle_fft.io._stack import Stack
from cle_fft.tiled._count import Problem, choose_count
from cle_fft.tiled._graph import tile_tasks
from cle_fft.tiled._layout import Index, Layout
from cle_fft.tiled._work import Deconvolve, Work

# Makes a tqdm bar from a description, a total and the progress so far.
BarMaker = Callable[[str, int | None, int], Any]


class _Destination(NamedTuple):
    sink: Sink
    part: int
    position: int
    channel: int
    axes: str
    dtype: np.dtype


def run_job(job: Job, policy: Policy, runner: Runner, make_bar: BarMaker) -> dict[str, Count]:
    """Write the output, and return the iteration count of each group of parts."""
    journal, blanks = Journal(job.output), job.blank_outputs()
    sink = sink_for(journal.growing, blanks)
    with writing(job.output), journal.held():
        start = earlier_start(job, policy)
        if start is None:
            journal.clear()
            sink.create(_recorded(job, {}), _shared_cores(job))
            counts = _choose_counts(job, runner, make_bar)
            start = Start(job.parameters, [list(part.layout.core) for part in job.parts], counts)
            journal.begin(start)
        else:
            job = with_earlier_tiles(job, start)
            sink.reopen()
        _run_tiles(job, start.counts, sink, journal, runner, make_bar)

        tiles = journal.finished_tiles()
        counts = start.counts | {
            job.parts[one.part].group: one.chosen for one in tiles if one.chosen
        }
        sink.finish(_recorded(job, counts), _ranges(job, tiles))
        check_output(job.output, [], overwrite=policy.overwrite)
        publish(journal.growing, job.output)
    _warn_of_losses(job, tiles)
    return counts


def _choose_counts(job: Job, runner: Runner, make_bar: BarMaker) -> dict[str, Count]:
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


def _run_tiles(
    job: Job,
    counts: dict[str, Count],
    sink: Sink,
    journal: Journal,
    runner: Runner,
    make_bar: BarMaker,
) -> None:
    finished = {(one.part, *one.tile) for one in journal.finished_tiles()}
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
            journal.add(done)
            bar.update(0 if counts_iterations else steps[done.part])

        runner.each(tasks, on_result)


def _followed(work: Work, runner: Runner, bar: Any) -> Any:
    if isinstance(work, Deconvolve) and runner.is_local:
        return dataclasses.replace(work, watch=lambda _step, _history: bar.update())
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
        raise ValueError("It has values that are NaN, infinite or too large. Replace them first.")
    if where.dtype != core.dtype:
        floats, core = core, np.empty(core.shape, where.dtype)
        saturated = fill_on_host(floats, core)
    placed = place_in_stack(where.axes, where.channel, layout.core_at(index), core)
    where.sink.write(where.position, *placed)
    return Done(where.part, list(index), saturated, *value_range(core), chosen)


def _shared_cores(job: Job) -> list[tuple[int, ...]]:
    cores = {
        part.position: with_channel(part.stack.axes, part.layout.core, 1) for part in job.parts
    }
    return list(cores.values())


def _recorded(job: Job, counts: dict[str, Count]) -> list[Stack]:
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


def _ranges(job: Job, tiles: list[Done]) -> list[list[tuple[float, float]]]:
    by_part: list[list[tuple[float, float]]] = [[] for _ in job.parts]
    for one in tiles:
        by_part[one.part].append((one.low, one.high))
    ranges: list[list[tuple[float, float]]] = [[] for _ in job.stacks]
    for part, extremes in zip(job.parts, by_part, strict=True):
        ranges[part.position].append(widest(extremes))
    return ranges


def _warn_of_losses(job: Job, tiles: list[Done]) -> None:
    for one in tiles:
        if one.chosen and one.chosen.stop_reason == "cap":
            warn_of_cap(one.chosen.iterations)
    if saturated := sum(one.saturated for one in tiles):
        warn(
            f"{saturated} voxels of {job.output} lie outside the range of {job.dtype} and were "
            "saturated. float32 would keep them."
        )
