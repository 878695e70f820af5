"""Running a job into a file, from the choice of its shared settings to the final name."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cle_fft._batch.inputs import FolderWatch, InputChangedError
from cle_fft._batch.job import Job
from cle_fft._batch.journal import Done, Journal, Start
from cle_fft._batch.notes import Notes
from cle_fft._batch.options import Options
from cle_fft._batch.results import note_losses, recorded, summaries_of, value_ranges
from cle_fft._batch.resuming import Unfinished, unfinished_run
from cle_fft._batch.runners import Block, Runner
from cle_fft._batch.tiles import BarMaker, block_shapes, budget_for, prepared, run_tiles
from cle_fft._io.formats import Sink, sink_for
from cle_fft._io.outputs import check_output, publish, writing
from cle_fft._methods.interface import Record
from cle_fft._tiled.driver import Tiles, resumed


class Written(NamedTuple):
    """The record of an output's first position, and the summary of each part."""

    record: Record
    summaries: list[Record]


class Run:
    """One job's way into one output, under the lock of its journal."""

    def __init__(
        self, job: Job, output: Path, options: Options, notes: Notes, watch: FolderWatch
    ) -> None:
        self.job, self._output, self._options = job, output, options
        self._notes, self._watch = notes, watch
        self._journal = Journal(output)
        self._done: list[Done] = []
        # The settings of each part, once they are chosen.
        self.shared: list[Record] = []
        self._sink: Sink = sink_for(
            self._journal.growing, job.blank_outputs(), options.zarr_version
        )

    def compute(
        self, runner: Runner, make_bar: BarMaker, on_start: Callable[[], None]
    ) -> Callable[[], Written]:
        """Compute every tile. Returns the function, for any thread, that completes the output."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(writing(self._output))
            stack.enter_context(self._journal.held())
            stack.enter_context(self._distrusting_changed_inputs())
            earlier = unfinished_run(self.job, self._journal, self._options, self._notes)
            on_start()
            if earlier:
                tiling = self._go_on(earlier, runner, make_bar)
            else:
                tiling = self._begin(runner, make_bar)
            self.shared = [tiles.shared for tiles in tiling]
            done = earlier.done if earlier else []
            self._done += done
            wait = run_tiles(
                self.job, tiling, done, self._write, runner, make_bar, self._output.name
            )
            return functools.partial(self._finish, stack.pop_all(), wait, tiling)

    def _begin(self, runner: Runner, make_bar: BarMaker) -> list[Tiles]:
        job, options = self.job, self._options
        self._journal.clear()
        budget = budget_for(job, options, runner)
        tiling = prepared(job.parts, options.tile_shape, budget, runner, make_bar)
        self._sink.create(recorded(job, tiling, [{}] * len(tiling)), block_shapes(job, tiling))
        self._journal.begin(self._start(tiling))
        return tiling

    def _go_on(self, earlier: Unfinished, runner: Runner, make_bar: BarMaker) -> list[Tiles]:
        """Outdated groups choose their settings anew, and keep the cores that the output has."""
        parts, tiling = self.job.parts, list(earlier.tiling)
        for group in earlier.outdated:
            numbers = [n for n, part in enumerate(parts) if part.group == group]
            core = tiling[numbers[0]].layout.core[-parts[numbers[0]].method.kernel.ndim :]
            shared = prepared([parts[n] for n in numbers], core, None, runner, make_bar)[0].shared
            for n in numbers:
                tiling[n] = resumed(parts[n], tiling[n].layout.core, shared)
        # In this order, a kill in between leaves those groups outdated.
        self._journal.keep_only(earlier.done)
        self._journal.begin(self._start(tiling))
        self._sink.reopen()
        return tiling

    def _start(self, tiling: list[Tiles]) -> Start:
        return Start(
            self.job.parameters,
            [list(tiles.layout.core) for tiles in tiling],
            {tiles.part.group: tiles.shared for tiles in tiling if tiles.shared},
            [tiles.revision for tiles in tiling],
        )

    def _write(self, block: Block) -> None:
        self._watch.check_now_and_then()
        self._sink.write(block.position, block.box, block.values)
        self._journal.add(block.done)
        self._done.append(block.done)

    def _finish(
        self, stack: contextlib.ExitStack, wait: Callable[[], None], tiling: list[Tiles]
    ) -> Written:
        with stack:
            wait()
            self._watch.check()
            summaries = summaries_of(tiling, self._done)
            outputs = recorded(self.job, tiling, summaries)
            self._sink.finish(outputs, value_ranges(self.job, self._done))
            check_output(self._output, [], overwrite=self._options.overwrite)
            publish(self._journal.growing, self._output)
        note_losses(self.job, self._done, self._notes)
        return Written(dict(outputs[0].record), summaries)

    @contextlib.contextmanager
    def _distrusting_changed_inputs(self) -> Iterator[None]:
        try:
            yield
        except InputChangedError:
            self._journal.clear()
            raise
