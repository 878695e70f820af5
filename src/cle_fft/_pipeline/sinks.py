"""Where a job's tiles go: into memory, or into a file from which an interrupted run resumes."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft._device.host_memory import available_host_bytes
from cle_fft._io.changes import FolderWatch, InputChangedError
from cle_fft._io.formats import checked_zarr_version, format_of, open_file, writer_for
from cle_fft._io.outputs import Protected, publish, writing
from cle_fft._model.lazy import View
from cle_fft._model.records import Record
from cle_fft._model.stack import Stack
from cle_fft._pipeline.durable import sync
from cle_fft._pipeline.job import Job
from cle_fft._pipeline.journal import Journal, Start
from cle_fft._pipeline.results import value_ranges
from cle_fft._pipeline.resuming import Unfinished, finished_record, unfinished_run
from cle_fft._tiled.tasks import Block, Done
from cle_fft._tiled.tiles import Tiles
from cle_fft.notes import Message, Note
from cle_fft.options import CommandOptions


class Sink:
    """Keeps the result in memory."""

    # For a progress bar.
    name = ""

    def held(self, job: Job) -> contextlib.AbstractContextManager[Unfinished | None]:
        """Keep other runs out, and give the job's earlier run if it is to go on."""
        return contextlib.nullcontext()

    def start(
        self, job: Job, tiling: Sequence[Tiles], earlier: Unfinished | None, notes: Sequence[Note]
    ) -> None:
        """`notes` are those that arose while the tiles' shared settings were chosen."""
        self.create(job.outputs(tiling), job.block_shapes(tiling))

    def create(self, stacks: Sequence[Stack], block_shapes: Sequence[Sequence[int]]) -> None:
        """Make room for stacks like these. After `finish`, for what transforms make of them."""
        self._stacks, self._arrays = stacks, dict[int, Any]()

    def write(self, block: Block) -> None:
        blank = self._stacks[block.position].data
        if block.values.shape == blank.shape:
            self._arrays[block.position] = block.values
            return
        if block.position not in self._arrays:
            if (nbytes := math.prod(blank.shape) * blank.dtype.itemsize) > available_host_bytes():
                text = (
                    "The result needs {size:,.1f} GiB, which are not free. Give an {output} file."
                )
                raise MemoryError(Message(text, size=nbytes / 2**30))
            self._arrays[block.position] = np.empty(blank.shape, blank.dtype)
        self._arrays[block.position][block.box] = block.values

    def finish(self, stacks: Sequence[Stack], done: Sequence[Done]) -> None:
        """Take the stacks' final metadata."""
        self._stacks = stacks

    def read(self) -> list[Stack]:
        """Return the finished stacks."""
        return [dataclasses.replace(s, data=self._arrays[n]) for n, s in enumerate(self._stacks)]

    def publish(self) -> None:
        """Show the result to others."""


class FileSink(Sink):
    """Writes the result to a file, which takes its name only when it is complete.

    `protected` files are never replaced. It is an error if a folder among `watched` changes.
    """

    def __init__(
        self,
        path: Path,
        options: CommandOptions,
        protected: Protected | None = None,
        watched: Iterable[Path] = (),
    ) -> None:
        checked_zarr_version(options.zarr_version, format_of(path))
        self.path, self.name, self._options = path, path.name, options
        self._protected, self._watch = protected or Protected(), FolderWatch(watched)
        self._journal = Journal(path)
        self._file = self._journal.growing

    def check(self) -> None:
        """Raise, before any work is done, unless the file may be written."""
        options = self._options
        self._protected.check_output(self.path, overwrite=options.overwrite or options.resume)
        self._protected.check_overlap(self._journal.folder)

    def finished(self, job: Job) -> Record | None:
        """Return the file's record if an earlier run has completed it, and it is to be kept."""
        return finished_record(job, self.path)

    def unfinished(self, job: Job) -> Unfinished | None:
        return unfinished_run(job, self._journal)

    def kept_tiles(self) -> Path | None:
        """Return the folder of an unfinished run, if it has any tiles."""
        with contextlib.suppress(OSError):  # The name itself may be at fault.
            return self._journal.folder if self._journal.has_work() else None
        return None

    @contextlib.contextmanager
    def held(self, job: Job) -> Iterator[Unfinished | None]:
        self._writer = writer_for(self._file, job.blank_outputs(), self._options.zarr_version)
        with writing(self.path), self._journal.held():
            try:
                if not (earlier := self.unfinished(job)):
                    self._journal.clear()
                yield earlier
            except InputChangedError:
                self._journal.clear()
                raise

    def start(
        self, job: Job, tiling: Sequence[Tiles], earlier: Unfinished | None, notes: Sequence[Note]
    ) -> None:
        self._tiles_left = sum(tiles.layout.tiles for tiles in tiling)
        if earlier:
            self._tiles_left -= len(earlier.done)
            # Before the new start is stored, so that a kill in between leaves no outdated tile.
            self._journal.keep_only(earlier.done)
            self._writer.reopen()
        else:
            self._writer.create(job.outputs(tiling), job.block_shapes(tiling))
        cores = [list(tiles.layout.core) for tiles in tiling]
        shared = {tiles.part.group: tiles.shared for tiles in tiling if tiles.shared}
        self._journal.begin(Start(job.parameters, cores, shared, notes=notes))

    def create(self, stacks: Sequence[Stack], block_shapes: Sequence[Sequence[int]]) -> None:
        self._file = self._journal.scratch() / self.path.name
        self._writer = writer_for(self._file, stacks, self._options.zarr_version)
        self._writer.create(stacks, block_shapes)

    def write(self, block: Block) -> None:
        self._watch.check_now_and_then()
        self._writer.write(block.position, block.box, block.values)
        if self._file == self._journal.growing:
            self._tiles_left -= 1
            self._journal.add(block.done, is_last=not self._tiles_left)

    def finish(self, stacks: Sequence[Stack], done: Sequence[Done]) -> None:
        self._watch.check()
        self._writer.finish(stacks, value_ranges(stacks, done))
        self._stacks = stacks

    def read(self) -> list[Stack]:
        """Their data is read on demand."""
        opened = zip(self._stacks, open_file(self._file).stacks, strict=True)
        return [
            dataclasses.replace(ours, data=View(stored.data, _places(ours.axes, stored.axes)))
            for ours, stored in opened
        ]

    def publish(self) -> None:
        Protected().check_output(self.path, overwrite=self._options.overwrite)
        self._journal.sync_output(self._file)
        publish(self._file, self.path)
        sync(self.path.parent)
        self._file = self.path
        self._journal.clear()


def _places(axes: str, stored: str) -> list[int | None]:
    """A file gives no axis of length one back."""
    return [stored.index(code) if code in stored else None for code in axes]
