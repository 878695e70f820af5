"""Running a job: the shared settings, the tiles, the transforms and the sink."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cle_fft._io.saving import checked_stack
from cle_fft._methods.interface import Iteration, unwatched
from cle_fft._model.records import ChannelRecord, stored_notes
from cle_fft._model.stack import Stack
from cle_fft._pipeline.findings import notes_on, with_findings
from cle_fft._pipeline.job import Job, blank
from cle_fft._pipeline.progress import Progress
from cle_fft._pipeline.results import by_part, tell_of_losses, tell_of_tiles
from cle_fft._pipeline.resuming import Unfinished
from cle_fft._pipeline.sinks import Sink
from cle_fft._tiled.driver import prepare, resumed
from cle_fft._tiled.executor import Executor
from cle_fft._tiled.layout import Layout
from cle_fft._tiled.tasks import Block, Done, Task
from cle_fft._tiled.tiles import Tiles
from cle_fft.notes import Note, collecting, tell


class Run:
    """One job's way into a sink. `compute` needs the device, and `finish` does not."""

    # Of each part: the settings that its tiles share, and at the end all that its method found.
    found: list[ChannelRecord]

    def __init__(self, job: Job, sink: Sink, executor: Executor, progress: Progress) -> None:
        self.job, self._sink, self._executor, self._progress = job, sink, executor, progress
        self._done: list[Done] = []
        self._warnings: list[Note] = []
        self._untold: list[Note] = []

    def compute(self, before_waiting: Callable[[], None] = lambda: None) -> None:
        """Compute every tile. `before_waiting` is called ahead of each long step, to show notes."""
        job, executor, progress = self.job, self._executor, self._progress
        _ = job.parameters  # That reads the mask, which may be at fault.
        with contextlib.ExitStack() as stack:
            earlier = stack.enter_context(self._sink.held(job))
            before_waiting()
            with self._noting():
                tell(*earlier.notes if earlier else ())
                self._tiling = tiling = self._calibrated(earlier)
            self._tell()
            before_waiting()
            self.found = [tiles.shared for tiles in tiling]
            self._sink.start(job, tiling, earlier, self._warnings)
            self._done += earlier.done if earlier else []
            finished = {(tile.part, *tile.tile) for tile in self._done}
            tasks = (task for task in job.tasks(tiling) if (task.part, *task.index) not in finished)

            # The bar counts iterations where it sees them, and otherwise whole tiles.
            counts = [tiles.part.method.iterations for tiles in tiling]
            steps = [count or 1 for count in counts]
            total = sum(n * tiles.layout.tiles for n, tiles in zip(steps, tiling, strict=True))
            is_open = executor.is_local and None in counts

            def on_computed(task: Task) -> None:
                is_watched = executor.is_local and counts[task.part] != 0
                progress.advance(0 if is_watched else steps[task.part])

            verb = job.options.command.capitalize().removesuffix("e") + "ing"
            done = sum(steps[part] for part, *_ in finished)
            progress.start(self._sink.name or verb, None if is_open else total, done)
            try:
                self._wait = executor.run(tasks, self._write, progress.iterated, on_computed)
            finally:
                progress.end()
            self._held = stack.pop_all()

    def finish(self) -> list[Stack]:
        """Complete the output, in any thread. Returns its stacks, without their data."""
        job, sink = self.job, self._sink
        with self._held:
            self._wait()
            parts, found = by_part(done := self._done), []
            for n, tiles in enumerate(self._tiling):
                chosen = [tile.chosen for tile in parts[n] if tile.chosen]
                summary = tiles.part.method.summary(tiles.shared, chosen)
                found.append(with_findings(job, n, parts[n], summary))
            self.found = found
            with self._noting():
                tell(*notes_on(job, self.found))
                tell_of_tiles(job, done)
                tell_of_losses(job.options.dtype, done)
            sink.finish(stacks := self._with_warnings(job.outputs(self._tiling, self.found)), done)
            if job.transforms:
                stacks = self._transform(sink.read())
            sink.publish()
        self._tell()
        return stacks

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        """Keep the warnings for the record. A caller may make errors of them, so they wait."""
        with collecting() as notes:
            yield
        self._untold += notes
        self._warnings += [n for n in notes if n.is_warning and n.code != "slow_path"]

    def _tell(self) -> None:
        notes, self._untold = self._untold, []
        tell(*notes)

    def _with_warnings(self, stacks: list[Stack]) -> list[Stack]:
        if not (stored := stored_notes(self._warnings)):
            return stacks
        return [dataclasses.replace(s, record=s.record | {"warnings": stored}) for s in stacks]

    def _calibrated(self, earlier: Unfinished | None) -> list[Tiles]:
        """Let the methods choose what their tiles share, with a bar from the first iteration on."""
        job, executor, progress = self.job, self._executor, self._progress
        start = functools.cache(lambda: progress.start("Choosing the count", None))

        def watch(step: Iteration, history: Sequence[float]) -> None:
            start()
            progress.iterated(step, history)

        where = (watch if executor.is_local else unwatched, executor.scheduler)
        try:
            if not earlier:
                return prepare(job.parts, job.options.tile_shape, job.budget(executor), *where)
            # Outdated groups choose anew, and keep the cores that the output has.
            tiling = list(earlier.tiling)
            for group in earlier.outdated:
                numbers = [n for n, part in enumerate(job.parts) if part.group == group]
                parts, core = [job.parts[n] for n in numbers], tiling[numbers[0]].layout.core
                shared = prepare(parts, core[-parts[0].method.kernel.ndim :], None, *where)[
                    0
                ].shared
                for n in numbers:
                    tiling[n] = resumed(job.parts[n], tiling[n].layout.core, shared)
            return tiling
        finally:
            progress.end()

    def _write(self, block: Block) -> None:
        self._sink.write(block)
        self._done.append(block.done)

    def _transform(self, stacks: list[Stack]) -> list[Stack]:
        """Replace what the sink holds."""
        with self._noting():
            for transform in self.job.transforms:
                stacks = [checked_stack(transform(stack)) for stack in stacks]
        dtype, layouts = np.dtype(self.job.options.dtype), list(map(self.job.slabs_of, stacks))
        blanks = [blank(stack, dtype) for stack in stacks]
        self._sink.create(blanks, [layout.core for layout in layouts])
        done = []
        for block in _blocks_of(stacks, layouts):
            self._sink.write(block := block.converted(dtype))
            done.append(block.done)
        with self._noting():
            tell_of_losses(self.job.options.dtype, done)
        self._sink.finish(blanks := self._with_warnings(blanks), done)
        return blanks


def _blocks_of(stacks: Sequence[Stack], layouts: Sequence[Layout]) -> Iterator[Block]:
    firsts = itertools.accumulate((stack.lengths["C"] for stack in stacks), initial=0)
    for position, (stack, layout, first) in enumerate(zip(stacks, layouts, firsts, strict=False)):
        for index in np.ndindex(layout.counts):
            box, channel = layout.core_at(index), dict(zip(stack.axes, index, strict=True)).get("C")
            values = np.asarray(stack.data[box], np.float32)
            yield Block(position, box, values, Done(first + (channel or 0), list(index)))
