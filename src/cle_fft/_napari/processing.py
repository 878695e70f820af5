"""Convolving or deconvolving a whole layer, in a worker thread."""

import math
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import psutil
import zarr

from cle_fft._batch.job import Job, parts_of
from cle_fft._batch.journal import Count, Done
from cle_fft._batch.results import all_counts, recorded, value_ranges, warn_of_losses
from cle_fft._batch.runners import LocalRunner
from cle_fft._batch.tiles import choose_counts, run_tiles
from cle_fft._io.outputs import writing
from cle_fft._io.sources import Box, View, as_dask
from cle_fft._io.stack import Stack, lengths_of
from cle_fft._io.zarr_writer import ZarrSink
from cle_fft._napari.layers import LayerData, result_layers
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import Snapshot
from cle_fft._psf.matching import matched
from cle_fft._tiled.work import Work

# A result larger than this share of the free memory goes to a temporary folder.
_SHARE_IN_MEMORY = 0.2
_SAMPLED_PLANES = 8
_SAMPLED_SIDE = 512


class Processed(NamedTuple):
    layers: list[LayerData]
    counts: list[Count]


def kernels_from(layer: Snapshot, image: Stack, role: str, progress: Progress) -> list[np.ndarray]:
    """Return one for each of the image's channels, at its voxel size."""
    labelled = "".join(layer.state["axis_labels"]).upper()
    axes = {2: "YX", 3: "CYX" if labelled == "CYX" else "ZYX", 4: "CZYX"}.get(
        len(layer.finest.shape)
    )
    if axes is None or layer.state.get("rgb"):
        raise ValueError(f"The {role} must be a grey plane or stack, or one for each channel.")
    stack, channels = layer.stack(axes), lengths_of(image)["C"]
    if lengths_of(stack)["C"] not in (1, channels):
        raise ValueError(
            f"{layer.name} has {lengths_of(stack)['C']} channels, and the image {channels}. "
            "Check the image's axes."
        )
    if "Z" in stack.axes and "Z" not in image.axes:
        raise ValueError(
            f"{layer.name} is a z stack, and the image has no z. Check its axes, or choose a "
            f"single plane as {role}."
        )
    values = stack.data[()].astype(np.float32)
    kernels = []
    for kernel in values if "C" in stack.axes else [values]:
        fitted, notes = matched(kernel, stack.voxel_size_um, image.voxel_size_um, layer.name)
        kernels.append(fitted)
    progress.notes += notes
    return kernels * (channels // len(kernels))


def process(
    source: Snapshot,
    axes: str,
    stack: Stack,
    works: list[Work],
    parameters: dict[str, Any],
    progress: Progress,
) -> Processed:
    name, runner = f"{source.name} {parameters['command']}d", LocalRunner()
    parts = parts_of(0, stack, works, None, runner.budget)
    job = Job(Path(name.replace("/", " ")), [stack], parts, np.dtype(np.float32), parameters)
    nbytes = 4 * math.prod(stack.data.shape)
    is_large = nbytes > _SHARE_IN_MEMORY * psutil.virtual_memory().available
    tiles: list[Done] = []
    with writing(Path(tempfile.gettempdir())):
        target = _OnDisk(job) if is_large or source.state.get("multiscale") else _InMemory(stack)
        counts = choose_counts(job, runner, progress.bar)
        run_tiles(job, counts, target, [], tiles.append, runner, progress.bar)
        counts = all_counts(job, counts, tiles)
        (result,), (ranges,) = recorded(job, counts), value_ranges(job, tiles)
        levels = target.levels(result, ranges)
    if isinstance(target, _OnDisk):
        progress.notes.append(f"{name} is in a temporary folder. Save it to keep it.")
    warn_of_losses(job, tiles)
    layers = result_layers(source, axes, name, result, levels, _display_range(levels[-1]))
    return Processed(layers, list(counts.values()))


def _display_range(image: Any) -> tuple[float, float]:
    """Leave out the few voxels that deconvolution makes very bright."""
    steps = [-(-length // _SAMPLED_PLANES) for length in image.shape[:-2]]
    steps += [-(-length // _SAMPLED_SIDE) for length in image.shape[-2:]]
    sample = np.asarray(image[tuple(slice(step // 2, None, step) for step in steps)])
    low, high = np.percentile(sample, [0, 99.9])
    return low, high if high > low else sample.max()


class _InMemory:
    def __init__(self, stack: Stack) -> None:
        self._values = np.empty(stack.data.shape, np.float32)

    def write(self, _position: int, box: Box, block: np.ndarray) -> None:
        self._values[box] = block

    def levels(self, _result: Stack, _ranges: list[tuple[float, float]]) -> list[Any]:
        return [self._values]


class _OnDisk:
    """A lazy result would be computed in the window's thread whenever a slider moves."""

    def __init__(self, job: Job) -> None:
        self._folder = _Folder()
        self._path = Path(self._folder.name, "result.zarr")
        self._sink = ZarrSink(self._path, job.stacks)
        self._sink.create(job.blank_outputs(), job.cores)

    def write(self, position: int, box: Box, block: np.ndarray) -> None:
        self._sink.write(position, box, block)

    def levels(self, result: Stack, ranges: list[tuple[float, float]]) -> list[Any]:
        self._sink.finish([result], [ranges])
        group = zarr.open_group(self._path, mode="r")
        levels = [group[name] for name in sorted(group.array_keys(), key=int)]
        return [self._folder.holding(level) for level in levels]


class _Folder:
    """A temporary folder that lasts as long as any array in it."""

    def __init__(self) -> None:
        self.name = tempfile.mkdtemp(prefix="cle-fft-")
        weakref.finalize(self, shutil.rmtree, self.name, ignore_errors=True)

    def holding(self, array: Any) -> da.Array:
        view = View(array, range(array.ndim))
        view.folder = self  # type: ignore[attr-defined]
        return as_dask(view, array.chunks)
