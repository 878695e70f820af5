"""Passing a layer through the pipeline, in a worker thread, and making layers of the result."""

import dataclasses
import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cle_fft._napari.layers import ResultLayer, contrast_limits, result_layers
from cle_fft._napari.progress import TaskProgress
from cle_fft._napari.selection import Selection
from cle_fft.device import available_host_bytes
from cle_fft.io import Stack
from cle_fft.notes import Note, collecting
from cle_fft.pipeline import Result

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
    summaries: Sequence[Mapping[str, Any]]
    # If so, it does not lie on its source.
    is_deskewed: bool


def process(
    selection: Selection, call: Callable[..., Result], suffix: str, progress: TaskProgress
) -> Processed:
    """`call` takes a stack, and the keywords that `cle_fft.restore` has beside its PSF."""
    first = selection.layers[0]
    stack = selection.cut(selection.whole())
    word = "preview" if selection.region else suffix
    name = f"{selection.name} {word}"
    is_large = 4 * math.prod(stack.data.shape) > _SHARE_IN_MEMORY * available_host_bytes()
    has_pyramid = first.state.get("multiscale") and not selection.region
    # A lazy result would be computed in the window's thread whenever a slider moves.
    store = _TemporaryZarr() if is_large or has_pyramid else None
    with collecting():
        done = call(
            selection.among_others(stack),
            channel=selection.numbers,
            progress=progress,
            output=store and store.path,
            source=first.path,
        )
    progress.notes.extend(done.notes)
    if store:
        text = "{name} is in a temporary folder. Save it to keep it."
        progress.notes.append(Note("output_temporary", text, name=name))
    levels: Sequence[da.Array | np.ndarray] = store.levels() if store else [done.image]
    if stack.axes != (axes := done.stack.axes):  # One channel of several.
        levels = [level.squeeze(axes.index("C")) for level in levels]
    result = dataclasses.replace(done.stack, data=levels[0], axes=stack.axes, name=name)
    skew = result.record["parameters"].get("skew", stack.skew_degrees)
    is_deskewed = bool(skew) and not result.skew_degrees and "Z" in stack.axes
    layers = result_layers(selection, word, result, levels, is_deskewed=is_deskewed)
    matches = []
    for layer in layers:
        before, after = (_display_range(image, layer.channel) for image in (stack, result))
        layer.layer[1]["contrast_limits"] = after
        matches.append(Match(before, after, _background(result.record, layer.channel or 0)))
    return Processed(result, layers, matches, done.channels, is_deskewed)


def _background(record: Mapping[str, Any], channel: int) -> float:
    levels = record.get("background", record["parameters"].get("background"))
    return (levels[channel] if isinstance(levels, list) else levels) or 0.0


def _display_range(stack: Stack, channel: int | None) -> Range:
    """Leave out the few voxels that are very bright, as deconvolution makes some."""
    image = stack.data if channel is None else stack.channel(channel).data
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
        import dask.array as da
        import zarr  # Slow to import, and most results stay in memory.

        arrays = sorted(zarr.open_group(self.path, mode="r").arrays(), key=lambda one: int(one[0]))
        return [da.from_array(_Level(array, self), array.chunks, name=False) for _, array in arrays]


class _Level:
    """A level of the pyramid, which keeps its folder from being removed."""

    def __init__(self, array: "zarr.Array", store: _TemporaryZarr) -> None:
        self._array, self._store = array, store
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype

    def __getitem__(self, index: Any) -> Any:
        return self._array[index]
