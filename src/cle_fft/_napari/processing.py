"""Passing a layer through the pipeline, in a worker thread, and making layers of the result."""

import dataclasses
import math
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cle_fft._batch.in_memory import process_stack
from cle_fft._batch.notes import Note
from cle_fft._batch.operations import Operation
from cle_fft._batch.options import Options
from cle_fft._device.host_memory import available_host_bytes
from cle_fft._io.outputs import writing
from cle_fft._io.sources import View, as_dask
from cle_fft._io.stack import Stack, channel_view
from cle_fft._methods.interface import Record
from cle_fft._napari.layers import ResultLayer, contrast_limits, result_layers
from cle_fft._napari.progress import Progress
from cle_fft._napari.selection import Selection

if TYPE_CHECKING:
    import dask.array as da
    import zarr

# A result larger than this share of the free memory goes to a temporary folder.
_SHARE_IN_MEMORY = 0.2
_SAMPLED_PLANES = 8
_SAMPLED_SIDE = 512


Range = tuple[float, float]


class Match(NamedTuple):
    """The values of a source and of its result at the same two percentiles."""

    before: Range
    after: Range
    # What was taken off the source.
    background: float


class Processed(NamedTuple):
    """A result as one stack and as layers, and what its method has to say of each channel."""

    stack: Stack
    layers: list[ResultLayer]
    # For each layer.
    matches: list[Match]
    summaries: list[Record]


def process(
    selection: Selection, operation: Operation, progress: Progress, options: Options | None = None
) -> Processed:
    first = selection.layers[0]
    stack = selection.cut(selection.whole())
    word = "preview" if selection.region else operation.participle
    name = f"{selection.name} {word}"
    operation.kernels.other_channels = selection.other_channels
    is_large = 4 * math.prod(stack.data.shape) > _SHARE_IN_MEMORY * available_host_bytes()
    has_pyramid = first.state.get("multiscale") and not selection.region
    # A lazy result would be computed in the window's thread whenever a slider moves.
    store = _TemporaryZarr() if is_large or has_pyramid else None
    with writing(Path(tempfile.gettempdir())):
        done = process_stack(
            stack,
            operation,
            progress.bar,
            name=name,
            zarr_path=store.path if store else None,
            source=first.path,
            options=options,
        )
    progress.notes.extend(done.notes)
    if store:
        progress.notes.append(Note(f"{name} is in a temporary folder. Save it to keep it."))
    levels: Sequence[da.Array | np.ndarray] = store.levels() if store else [done.stack.data]
    result = dataclasses.replace(done.stack, data=levels[0], name=name)
    layers = result_layers(selection, word, result, levels)
    matches = []
    for one in layers:
        before, after = (_display_range(image, one.channel) for image in (stack, result))
        one.layer[1]["contrast_limits"] = after
        matches.append(Match(before, after, _background(result.record, one.channel or 0)))
    return Processed(result, layers, matches, done.summaries)


def _background(record: Mapping[str, Any], channel: int) -> float:
    levels = record.get("background", record["parameters"].get("background"))
    return (levels[channel] if isinstance(levels, list) else levels) or 0.0


def _display_range(stack: Stack, channel: int | None) -> Range:
    """Leave out the few voxels that are very bright, as deconvolution makes some."""
    image = stack.data if channel is None else channel_view(stack, channel)
    steps = [-(-length // _SAMPLED_PLANES) for length in image.shape[:-2]]
    steps += [-(-length // _SAMPLED_SIDE) for length in image.shape[-2:]]
    sample = np.asarray(image[tuple(slice(step // 2, None, step) for step in steps)], np.float32)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0, 1
    low, high = np.percentile(sample, [0.1, 99.9])
    return contrast_limits(low, high if high > low else sample.max())


class _TemporaryZarr:
    """A place for an OME-Zarr, which lasts as long as any array that reads from it."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="cle-fft-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, "result.zarr")

    def levels(self) -> list["da.Array"]:
        import zarr  # Slow to import, and most results stay in memory.

        arrays = sorted(zarr.open_group(self.path, mode="r").arrays(), key=lambda one: int(one[0]))
        return [as_dask(_Level(array, self), array.chunks) for _, array in arrays]


class _Level(View):
    """A level of the pyramid, which keeps its folder from being removed."""

    def __init__(self, array: "zarr.Array", store: _TemporaryZarr) -> None:
        super().__init__(array, range(array.ndim))
        self._store = store
