"""Choosing the reader or writer for a path."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from cle_fft._io import limits
from cle_fft._io.axes import UNLABELLED, arranged, checked_override
from cle_fft._io.outputs import is_zarr
from cle_fft._io.sources import Box, Raw, View, reading
from cle_fft._io.stack import Stack
from cle_fft._io.tiff_reader import open_tiff
from cle_fft._io.tiff_writer import ImagejSink, OmeTiffSink

SUFFIXES = {"ome-tiff": ".ome.tif", "imagej": ".tif", "ome-zarr": ".ome.zarr"}
_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")


class Opened(NamedTuple):
    stacks: list[Stack]
    # All that belong to the data set.
    files: set[Path]
    # What had to be assumed, for the user to check.
    notes: list[str]


class Sink(Protocol):
    """An output file. Making one writes nothing. Of a stack's data it takes only shape and type."""

    def create(self, stacks: Sequence[Stack], cores: Sequence[Sequence[int]], /) -> None: ...

    def reopen(self) -> None:
        """Go on with what an earlier run created."""

    def write(self, position: int, box: Box, block: np.ndarray) -> None: ...

    def finish(
        self, stacks: Sequence[Stack], ranges: Sequence[Sequence[Sequence[float]]], /
    ) -> None: ...


def open_file(path: Path, axes: str | None = None) -> Opened:
    """Read the metadata, and none of the values."""
    override = None if axes is None else checked_override(axes)
    if not (path.is_file() or is_zarr(path)):
        raise FileNotFoundError(f"{path} is not a file. Check the name.")
    opened = Opened([], {path.resolve()}, [])
    with reading(path):
        raw = _raw_stacks(path, opened.files)
        for stack in raw:
            if stack.data.dtype.kind not in "biuf" or stack.data.ndim < 2 or 0 in stack.data.shape:
                raise ValueError(f"{stack.data.dtype} of shape {stack.data.shape} is no image")
            limits.check_planes(math.prod(sorted(stack.data.shape)[:-2]))
    for stack in raw:
        opened.stacks.extend(arranged(path, stack, override, opened.notes))
    return opened._replace(notes=list(dict.fromkeys(opened.notes)))


def read_channels(path: Path, what: str) -> tuple[Stack, list[np.ndarray], list[str]]:
    """Read a file that has no times or positions. Returns it, each channel's values, and notes."""
    opened = open_file(path)
    stack = opened.stacks[0]
    if len(opened.stacks) > 1 or "T" in stack.axes:
        raise ValueError(
            f"{path} has several times or positions, and {what} has one. Save one apart."
        )
    notes = [note.partition(" If ")[0] for note in opened.notes]
    return stack, list(stack.data[()]) if "C" in stack.axes else [stack.data[()]], notes


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in (*_TIFF_SUFFIXES, ".npy", ".zarr")


def bare_name(path: Path) -> str:
    """Return the name without its suffixes."""
    stem = path.resolve().stem if path.name in ("", "..") else path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def format_of(path: Path) -> str | None:
    if path.suffix.lower() == ".zarr":
        return "ome-zarr"
    if path.suffix.lower() not in _TIFF_SUFFIXES:
        return None
    return "ome-tiff" if path.stem.lower().endswith(".ome") else "imagej"


def sink_for(path: Path, stacks: Sequence[Stack]) -> Sink:
    kind = format_of(path)
    if kind is None:
        raise ValueError(f"End the name of {path.name} in .ome.tif, .tif (ImageJ) or .ome.zarr.")
    if kind == "ome-zarr":
        from cle_fft._io.zarr_writer import ZarrSink  # Zarr is slow to import.

        return ZarrSink(path, stacks)
    return (OmeTiffSink if kind == "ome-tiff" else ImagejSink)(path, stacks)


def _raw_stacks(path: Path, files: set[Path]) -> list[Stack]:
    if path.is_dir():
        from cle_fft._io.zarr_reader import open_zarr

        return open_zarr(path)
    if path.stat().st_size == 0:
        raise ValueError("it is empty")
    return [_open_npy(path)] if path.suffix.lower() == ".npy" else open_tiff(path, files)


def _open_npy(path: Path) -> Stack:
    # Mapping fails at once if the file is shorter than its header claims.
    array = np.lib.format.open_memmap(path, "r")
    axes = (UNLABELLED * array.ndim + "YX")[-array.ndim :]
    if array.flags.c_contiguous:
        return Stack(Raw(path, array.offset, array.shape, array.dtype), axes)
    stored = Raw(path, array.offset, array.shape[::-1], array.dtype)
    return Stack(View(stored, range(array.ndim)[::-1]), axes)
