"""What `deconvolve` and `convolve` share: going through the files, whatever some of them hold."""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cle_fft._batch.job import Job, fingerprint, parts_of
from cle_fft._batch.journal import Count, Journal
from cle_fft._batch.resuming import Policy, earlier_start, is_finished, with_earlier_tiles
from cle_fft._batch.run import run_job
from cle_fft._batch.runners import Runner, runner_for
from cle_fft._checks import byte_count
from cle_fft._cli import messages, optics
from cle_fft._cli.kernels import Kernel
from cle_fft._cli.messages import say, tell
from cle_fft._cli.paths import inputs_and_outputs
from cle_fft._io.formats import Opened, open_file, sink_for
from cle_fft._io.stack import Stack
from cle_fft._tiled.layout import tile_bytes
from cle_fft._tiled.work import Work
from cle_fft._words import format_shape


class Operation(NamedTuple):
    # Ends the names of outputs in a folder.
    participle: str
    settings: dict[str, Any]
    kernels_for: Callable[[Stack], list[Kernel]]
    work_with: Callable[[np.ndarray], Work]
    afterwards: Callable[[Job, dict[str, Count]], None] = lambda _job, _counts: None


def process_all(options: argparse.Namespace, operation: Operation) -> int:
    """Return the exit status."""
    memory = None if options.memory is None else byte_count(options.memory, "--memory")
    if memory and options.tile_shape:
        raise ValueError("Both --tile-shape and --memory set the size of a tile. Give one.")
    with runner_for(options.workers, options.scheduler, options.device) as runner:
        pairs = inputs_and_outputs(options, f"_{operation.participle}")
        batch = _Batch(options, operation, runner, memory, [source for source, _ in pairs])
        is_single = len(pairs) == 1 or options.dry_run
        failures = 0
        with messages.bar("Files", len(pairs), 0, unit="file", disable=is_single) as bar:
            for source, output in pairs:
                failures += not batch.attempt(source, output)
                bar.update()
    if failures and len(pairs) > 1:
        tell("error", f"{failures} of {len(pairs)} inputs failed.")
    return int(failures > 0)


class _Batch:
    def __init__(
        self,
        options: argparse.Namespace,
        operation: Operation,
        runner: Runner,
        memory: int | None,
        sources: list[Path],
    ) -> None:
        self._options, self._operation, self._runner, self._memory = (
            options,
            operation,
            runner,
            memory,
        )
        self._policy = Policy(options.overwrite, options.resume, bool(memory or options.tile_shape))
        self._protected = [*sources, *(options.kernels or [])]
        self._first_of_set: dict[Path, Path] = {}
        self._source_of: dict[Path, Path] = {}

    def attempt(self, source: Path, output: Path) -> bool:
        """Tell whether it went well."""
        try:
            # Entering it also lets each file have its own copy of a warning.
            with warnings.catch_warnings():
                self._process(source, output)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(_kept(output)) from None
        except ConnectionError:
            raise
        except Exception as error:  # One bad file must not cost the rest of the night.
            text = messages.with_flags(error)
            prefix = "" if str(source) in text else f"{source}: "
            tell("error", prefix + text + ("" if ".partial" in text else _kept(output)))
            return False
        return True

    def _process(self, source: Path, output: Path) -> None:
        if first := self._first_of_set.get(source.resolve()):
            say(f"Skipped {source}: it belongs to the data set of {first}.")
            return
        if self._source_of.setdefault(output, source) != source:
            raise FileExistsError(
                f"{self._source_of[output]} has the same output name. Rename one."
            )
        opened = open_file(source, self._options.axes)
        self._first_of_set |= dict.fromkeys(opened.files, source)
        for note in opened.notes:
            tell("note", note)
        job = self._job(source, opened, output)
        is_new_folder = (
            self._options.dry_run
            and not self._options.output.exists()
            and output != self._options.output
        )
        if not is_new_folder and is_finished(job, [*self._protected, *opened.files], self._policy):
            say(f"Skipped {source}: {output} is finished.")
            if vars(self._options).get("report"):
                tell("note", "--report draws only a run that does some work.")
        elif self._options.dry_run:
            sink_for(output, job.blank_outputs())
            start = earlier_start(job, self._policy)
            _describe(source, self._operation, with_earlier_tiles(job, start) if start else job)
        else:
            counts = run_job(job, self._policy, self._runner, _tile_bar)
            said = ", ".join(
                f"{one.iterations} iterations ({one.stop_reason})" for one in counts.values()
            )
            say(f"Wrote {output}{said and ' after '}{said}.")
            self._operation.afterwards(job, counts)

    def _job(self, source: Path, opened: Opened, output: Path) -> Job:
        options = self._options
        stacks: list[Stack] = []
        parts, described = [], []
        for number in _chosen_positions(len(opened.stacks), options.position):
            with _naming_position(number, len(opened.stacks)):
                stack = optics.with_flags(opened.stacks[number], options)
                kernels = self._operation.kernels_for(stack)
            works = [self._operation.work_with(kernel.values) for kernel in kernels]
            budget = self._memory or self._runner.budget
            parts += parts_of(len(stacks), stack, works, options.tile_shape, budget)
            stacks.append(stack)
            if (descriptions := [kernel.description for kernel in kernels]) not in described:
                described.append(descriptions)
        parameters = {
            **self._operation.settings,
            "input": {"name": source.resolve().name, **fingerprint(opened.files)},
            "axes": options.axes and options.axes.upper(),
            "positions": options.position,
            "voxel_size_um": options.voxel_size,
            "dtype": options.dtype,
            "psf": described,
        }
        return Job(output, stacks, parts, np.dtype(options.dtype), parameters)


def _chosen_positions(count: int, wanted: Sequence[int] | None) -> Sequence[int]:
    if not all(0 <= number < count for number in wanted or ()):
        raise ValueError(f"It has {count} position(s), so --position goes from 0 to {count - 1}.")
    return wanted or range(count)


@contextlib.contextmanager
def _naming_position(number: int, count: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if count == 1:
            raise
        raise ValueError(f"Position {number}: {error} --position chooses others.") from error


def _tile_bar(description: str, total: int | None, initial: int) -> Any:
    return messages.bar(description, total, initial, leave=not sys.stderr.isatty())


def _kept(output: Path) -> str:
    journal = Journal(output)
    with contextlib.suppress(OSError):  # The name itself may be what failed.
        if journal.has_work():
            return f" Finished tiles are kept in {journal.folder} for --resume."
    return ""


def _describe(source: Path, operation: Operation, job: Job) -> None:
    say(f"{source} -> {job.output} ({job.dtype})")
    for position, stack in enumerate(job.stacks):
        label = f"Position {position}: axes" if len(job.stacks) > 1 else "Axes"
        say(
            f"  {label} {stack.axes} {format_shape(stack.data.shape)}, {stack.data.dtype}, "
            f"voxel size {format_shape(stack.voxel_size_um)} um"
        )
        parts = (part for part in job.parts if part.position == position)
        for part, kernel in zip(parts, operation.kernels_for(stack), strict=True):
            layout, axes = part.layout, part.work.kernel.ndim
            shape = format_shape(part.work.kernel.shape)
            say(f"  Channel {part.group}: PSF {shape}, {kernel.origin}")
            say(
                f"    {layout.tiles} tile(s) of {format_shape(layout.core[-axes:])}; the halo of "
                f"{format_shape(part.work.halo)} adds {layout.overhead:.0%}; memory "
                f"{tile_bytes(layout, part.work) / 2**20:,.0f} MiB"
            )
