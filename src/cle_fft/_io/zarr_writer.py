"""OME-Zarr that is filled tile by tile, by any process, and gets its pyramid at the end."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import zarr
from numcodecs import Blosc  # type: ignore[import-untyped]
from zarr.codecs import BloscCodec

from cle_fft._io import own_metadata
from cle_fft._io.outputs import require_space
from cle_fft._io.readers.ome_zarr import OWN_KEY, SERIES_KEY
from cle_fft._model.lazy import Box
from cle_fft._model.stack import Stack, by_axis, channels_of

_CHUNK_SIDE = 1024
_CHUNK_VOXELS = 1 << 20
_MIN_LEVEL_SIDE = 256
_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")
_KINDS = {"T": "time", "C": "channel"}
# Only an image that is nearly all zeros shrinks more.
_BEST_COMPRESSION = 20


class ZarrWriter:
    """An OME-Zarr. Several positions become numbered groups, as bioformats2raw lays them out."""

    def __init__(self, path: Path, stacks: Sequence[Stack], version: str) -> None:
        self._path, self._version = path.absolute(), version
        self._groups = [""] if len(stacks) == 1 else [str(n) for n in range(len(stacks))]

    def create(self, stacks: Sequence[Stack], cores: Sequence[Sequence[int]]) -> None:
        """`cores` are the shapes of the blocks to come, no two of which may share a chunk."""
        nbytes = sum(math.prod(stack.data.shape) * stack.data.dtype.itemsize for stack in stacks)
        require_space(self._path, nbytes // _BEST_COMPRESSION)
        root = zarr.create_group(self._path, zarr_format=2 if self._version == "0.4" else 3)
        if len(stacks) > 1:
            self._describe(root, {SERIES_KEY: 3})
        for name, stack, core in zip(self._groups, stacks, cores, strict=True):
            group = root.create_group(name) if name else root
            _create_level(group, 0, stack, stack.data.shape, _chunks(stack, core))

    def reopen(self) -> None:
        for position in range(len(self._groups)):
            _finest(self._group(position))

    def write(self, position: int, box: Box, block: np.ndarray) -> None:
        _finest(self._group(position))[box] = block

    def finish(self, stacks: Sequence[Stack], ranges: Sequence[Sequence[Sequence[float]]]) -> None:
        for position, stack in enumerate(stacks):
            group = self._group(position)
            pyramid: dict[str, Any] = {
                "name": stack.name or "/",
                "axes": [_axis(stack, axis) for axis in stack.axes],
                "datasets": [_dataset(stack, level) for level in range(_add_pyramid(group, stack))],
            }
            display = {"channels": _display(stack, ranges[position])}
            version = {"version": self._version} if self._version == "0.4" else {}
            self._describe(group, {"multiscales": [pyramid | version], "omero": display | version})
            own: dict[str, Any] = {"record": dict(stack.record)}
            group.attrs[OWN_KEY] = own_metadata.description_of(stack) | own
        # What a killed writer was about to rename.
        for leftover in self._path.rglob("*.partial"):
            leftover.unlink()

    def _describe(self, group: zarr.Group, entries: dict[str, Any]) -> None:
        nested = {"ome": {"version": self._version, **entries}}
        group.update_attributes(entries if self._version == "0.4" else nested)

    def _group(self, position: int) -> zarr.Group:
        return zarr.open_group(self._path, mode="r+", path=self._groups[position])


def _finest(group: zarr.Group) -> zarr.Array:
    return cast(zarr.Array, group["0"])


def _chunks(stack: Stack, core: Sequence[int]) -> tuple[int, ...]:
    """Choose chunks of a handy size that divide the blocks."""
    chunks: list[int] = []
    for axis, length, block in reversed(list(zip(stack.axes, stack.data.shape, core, strict=True))):
        wanted = {"Z": _CHUNK_VOXELS // math.prod(chunks) or 1, "T": 1, "C": 1}.get(
            axis, _CHUNK_SIDE
        )
        if block >= length:
            chunks.insert(0, min(length, wanted))
            continue
        divisor = max(n for n in range(1, min(block, wanted) + 1) if block % n == 0)
        chunks.insert(0, block if axis in "YX" and 16 * divisor < min(block, wanted) else divisor)
    return tuple(chunks)


def _create_level(
    group: zarr.Group, level: int, stack: Stack, shape: Sequence[int], chunks: Sequence[int]
) -> zarr.Array:
    encoding: dict[str, Any] = {
        "compressors": BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
        "dimension_names": list(stack.axes.lower()),
    }
    if group.metadata.zarr_format == 2:
        encoding = {
            "compressors": Blosc("zstd", 1, Blosc.SHUFFLE),
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
        }
    return group.create_array(
        str(level),
        shape=tuple(shape),
        chunks=tuple(chunks),
        dtype=stack.data.dtype,
        fill_value=0,
        overwrite=True,
        **encoding,
    )


def _add_pyramid(group: zarr.Group, stack: Stack) -> int:
    """Halve y and x until a plane is small. Returns the number of levels."""
    finer, level = _finest(group), 1
    while max(finer.shape[-2:]) > _MIN_LEVEL_SIDE and min(finer.shape[-2:]) > 1:
        shape = (*finer.shape[:-2], *(side // 2 for side in finer.shape[-2:]))
        coarser = _create_level(group, level, stack, shape, finer.chunks)
        _store_halved(finer, coarser)
        finer, level = coarser, level + 1
    return level


def _store_halved(finer: zarr.Array, coarser: zarr.Array) -> None:
    import dask.array as da  # Slow to import, and small images have no pyramid.

    doubled = (*finer.chunks[:-2], *(2 * side for side in finer.chunks[-2:]))
    source = da.from_array(finer, doubled, name=False)
    means = da.coarsen(np.mean, source, {finer.ndim - 2: 2, finer.ndim - 1: 2}, trim_excess=True)
    values = means if finer.dtype.kind == "f" else means.round()
    # Two threads keep the memory small however many cores there are.
    da.store(values.astype(finer.dtype), coarser, lock=False, scheduler="threads", num_workers=2)  # type: ignore[arg-type]


def _axis(stack: Stack, axis: str) -> dict[str, str]:
    unit = {"unit": "second" if axis == "T" else "micrometer"} if axis in stack.steps else {}
    return {"name": axis.lower(), "type": _KINDS.get(axis, "space"), **unit}


def _dataset(stack: Stack, level: int) -> dict[str, Any]:
    steps, origin = stack.steps, by_axis(stack.origin_um)
    scale, translation = [], []
    for axis in stack.axes:
        step, factor = float(steps.get(axis, 1)), 2**level if axis in "YX" else 1
        scale.append(step * factor)
        # A coarse pixel lies at the centre of those that it averages.
        translation.append((origin.get(axis, 0) if axis in steps else 0) + step * (factor - 1) / 2)
    changes = [
        {"type": "scale", "scale": scale},
        {"type": "translation", "translation": translation},
    ]
    return {"path": str(level), "coordinateTransformations": changes}


def _display(stack: Stack, ranges: Sequence[Sequence[float]]) -> list[dict[str, Any]]:
    channels = channels_of(stack)
    colours = itertools.cycle(_COLOURS if len(channels) > 1 else ["FFFFFF"])
    return [
        {
            **({"label": channel.name} if channel.name else {}),
            "color": (channel.colour or colour).removeprefix("#"),
            "active": True,
            "window": {"min": low, "max": high, "start": low, "end": high},
        }
        for channel, colour, (low, high) in zip(channels, colours, ranges, strict=False)
    ]
