"""The pipeline's steps for a stack that is open already, such as a viewer's layer."""

import contextlib
import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cle_fft._batch.inputs import described
from cle_fft._batch.job import job_for
from cle_fft._batch.journal import Done
from cle_fft._batch.notes import Note, Notes
from cle_fft._batch.operations import Operation
from cle_fft._batch.options import Options
from cle_fft._batch.results import note_losses, recorded, summaries_of, value_ranges
from cle_fft._batch.runners import Block, runner_for
from cle_fft._batch.tiles import BarMaker, block_shapes, budget_for, prepared, run_tiles
from cle_fft._io.formats import open_file, sink_for
from cle_fft._io.stack import Stack
from cle_fft._methods.interface import Record


class Processed(NamedTuple):
    """The result with its record, each channel's summary, and the notes and warnings."""

    stack: Stack
    summaries: list[Record]
    notes: list[Note]


def process_stack(
    stack: Stack,
    operation: Operation,
    make_bar: BarMaker,
    *,
    name: str,
    zarr_path: Path | None = None,
    source: Path | None = None,
    options: Options | None = None,
) -> Processed:
    """Give the array and the record that the stack's file would give. A bar cancels by raising.

    The result is a NumPy array, or is written to `zarr_path` and read from there as needed.
    `source` is the stack's file, for the record. Of `options`, those of files have no effect.
    """
    notes, options = Notes(), options or Options()
    done: list[Done] = []
    with notes.taking_warnings(), contextlib.ExitStack() as threads:
        runner = runner_for(options, threads)
        files = described(source, [source]) if source else None
        job = job_for([stack], operation, options, files, notes)
        tiling = prepared(
            job.parts, options.tile_shape, budget_for(job, options, runner), runner, make_bar
        )
        sink = zarr_path and sink_for(zarr_path, job.blank_outputs())
        values = np.empty(0 if sink else stack.data.shape, job.dtype)
        if sink:
            sink.create(job.blank_outputs(), block_shapes(job, tiling))

        def write(block: Block) -> None:
            if sink:
                sink.write(block.position, block.box, block.values)
            else:
                values[block.box] = block.values
            done.append(block.done)

        wait = run_tiles(job, tiling, [], write, runner, make_bar, name)
        wait()
    summaries = summaries_of(tiling, done)
    (result,) = recorded(job, tiling, summaries)
    if sink and zarr_path:
        sink.finish([result], value_ranges(job, done))
        values = open_file(zarr_path).stacks[0].data
    note_losses(job, done, notes)
    return Processed(dataclasses.replace(result, data=values), summaries, list(notes))
