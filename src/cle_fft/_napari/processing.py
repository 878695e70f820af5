"""Passing a layer through the pipeline, in a worker thread, and making layers of the result."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cle_fft._batch.in_memory import process_stack
from cle_fft._batch.notes import Note
from cle_fft._batch.operations import Operation
from cle_fft._device.host_memory import available_host_bytes
from cle_fft._io.outputs import writing
from cle_fft._io.sources import View, as_dask
from cle_fft._io.stack import Stack
from cle_fft._methods.interface import Record
from cle_fft._napari.layers import LayerData, result_layers
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import Snapshot

if TYPE_CHECKING:
    import dask.array as da
    import zarr

# A result larger than this share of the free memory goes to a temporary folder.
_SHARE_IN_MEMORY = 0.2
_SAMPLED_PLANES = 8
_SAMPLED_SIDE = 512


class ResultLayers(NamedTuple):
    """The layers to add, and the method's summary of each channel."""

    layers: list[LayerData]
    summaries: list[Record]


def process(
    source: Snapshot, axes: str, stack: Stack, operation: Operation, progress: Progress
) -> ResultLayers:
    """`stack` is the layer `source`, whose own axes are `axes`."""
    name = f"{source.name} {operation.participle}"
    is_large = 4 * math.prod(stack.data.shape) > _SHARE_IN_MEMORY * available_host_bytes()
    # A lazy result would be computed in the window's thread whenever a slider moves.
    store = _TemporaryZarr() if is_large or source.state.get("multiscale") else None
    with writing(Path(tempfile.gettempdir())):
        done = process_stack(
            stack,
            operation,
            progress.bar,
            name=name,
            zarr_path=store.path if store else None,
            source=source.path,
        )
    progress.notes.extend(done.notes)
    if store:
        progress.notes.append(Note(f"{name} is in a temporary folder. Save it to keep it."))
    levels: Sequence[da.Array | np.ndarray] = store.levels() if store else [done.stack.data]
    layers = result_layers(source, axes, name, done.stack, levels, _display_range(levels[-1]))
    return ResultLayers(layers, done.summaries)


def _display_range(image: "da.Array | np.ndarray") -> tuple[float, float]:
    """Leave out the few voxels that deconvolution makes very bright."""
    steps = [-(-length // _SAMPLED_PLANES) for length in image.shape[:-2]]
    steps += [-(-length // _SAMPLED_SIDE) for length in image.shape[-2:]]
    sample = np.asarray(image[tuple(slice(step // 2, None, step) for step in steps)])
    low, high = np.percentile(sample, [0, 99.9])
    return low, high if high > low else sample.max()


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
