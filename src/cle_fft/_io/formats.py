"""Opening a file with the right reader, and making the right writer for a name."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from cle_fft._io.axes import arranged, checked_axes
from cle_fft._io.damage import Unreadable, check_image, check_planes, reading
from cle_fft._io.outputs import is_zarr
from cle_fft._io.readers import TIFF_SUFFIXES, Contents, is_data_set, reader_for
from cle_fft._model.lazy import Box
from cle_fft._model.stack import Stack
from cle_fft.notes import Note, invalid, tell

# Of the formats that are written.
SUFFIXES = {"ome-tiff": ".ome.tif", "imagej": ".tif", "ome-zarr": ".ome.zarr"}
# The last is the default.
ZARR_VERSIONS = ("0.4", "0.5")


class Opened(NamedTuple):
    """A file's stacks, one for each position, whose values are read on demand."""

    stacks: list[Stack]
    # All that belong to the data set.
    files: set[Path]
    notes: list[Note]


class Writer(Protocol):
    """An output file. Making one writes nothing. Of a stack's data it takes only shape and type."""

    def create(self, stacks: Sequence[Stack], cores: Sequence[Sequence[int]], /) -> None:
        """Lay the file out. `cores` has the shape of each stack's blocks."""

    def reopen(self) -> None:
        """Go on with what an earlier run created."""

    def write(self, position: int, box: Box, block: np.ndarray) -> None:
        """Blocks may come in any order."""

    def finish(
        self, stacks: Sequence[Stack], ranges: Sequence[Sequence[Sequence[float]]], /
    ) -> None:
        """Store the metadata. `ranges` has each channel's lowest and highest value, by stack."""


def open_file(path: Path, axes: str | None = None, *, takes_axes: bool = True) -> Opened:
    """Read the metadata, and none of the values.

    `axes` overrides the file's own. Unless the user can give them, no message suggests it.
    """
    override = None if axes is None else checked_axes(axes)
    contents = contents_of(path)
    stacks = []
    notes = [Note.of("file_incomplete", f"{path} {finding}") for finding in contents.warnings]
    for raw, table in itertools.zip_longest(contents.stacks, contents.tables):
        found = arranged(path, raw, table, override, takes_axes=takes_axes)
        stacks += found.stacks
        notes += found.notes
    if len(contents.positions) == len(stacks):
        stacks = [
            dataclasses.replace(
                stack,
                name=position.name or stack.name,
                origin_um=position.origin_um[-len(stack.origin_um) :],
            )
            for stack, position in zip(stacks, contents.positions, strict=True)
        ]
    files = {path.resolve(), *contents.other_files}
    return Opened(stacks, files, list(dict.fromkeys(notes)))


def open_still(path: Path, what: str) -> Stack:
    """Open a file that has no times or positions, such as a PSF's."""
    opened = open_file(path, takes_axes=False)
    if len(opened.stacks) > 1 or "T" in opened.stacks[0].axes:
        raise ValueError(
            f"{path} has several times or positions, and {what} has one. Save one apart."
        )
    tell(*opened.notes)
    return opened.stacks[0]


def bare_name(path: Path) -> str:
    """Return the name without its suffixes."""
    if path.is_dir() and not is_zarr(path):
        return path.resolve().name
    stem = path.resolve().stem if path.name in ("", "..") else path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def format_of(path: Path) -> str | None:
    """Return the key in `SUFFIXES` of the format that an output's name asks for."""
    if path.suffix.lower() == ".zarr":
        return "ome-zarr"
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return None
    return "ome-tiff" if path.stem.lower().endswith(".ome") else "imagej"


def checked_zarr_version(version: object, kind: str | None) -> str | None:
    """`kind` is the output's format."""
    if version is None:
        return None
    if str(version) not in ZARR_VERSIONS:
        raise invalid("{zarr_version} is {value!r}. Give 0.4 or 0.5.", value=version)
    if kind != "ome-zarr":
        raise invalid("{zarr_version} is for an output that ends in .ome.zarr.")
    return str(version)


def writer_for(path: Path, stacks: Sequence[Stack], zarr_version: str | None = None) -> Writer:
    kind = format_of(path)
    if kind is None:
        raise ValueError(f"End the name of {path.name} in .ome.tif, .tif (ImageJ) or .ome.zarr.")
    # Each writer's library is slow to import.
    if kind == "ome-zarr":
        from cle_fft._io.zarr_writer import ZarrWriter

        return ZarrWriter(path, stacks, zarr_version or ZARR_VERSIONS[-1])
    from cle_fft._io.tiff_writer import ImagejWriter, OmeTiffWriter

    return (OmeTiffWriter if kind == "ome-tiff" else ImagejWriter)(path, stacks)


def contents_of(path: Path) -> Contents:
    if not (path.is_file() or is_data_set(path)):
        raise FileNotFoundError(f"{path} is not a file. Check the name.")
    reader = reader_for(path)
    with reading(path, reader.libraries):
        if path.is_file() and path.stat().st_size == 0:
            raise Unreadable("it is empty")
        contents = reader.open(path)
        if not contents.stacks:
            raise Unreadable("it holds no image")
        for data in (stack.data for stack in contents.stacks):
            if data.dtype.kind not in "biuf" or data.ndim < 2 or 0 in data.shape:
                raise Unreadable(
                    f"{data.dtype} of shape {data.shape} is no image",
                    "Give real numbers with at least two axes.",
                )
            check_image(data.shape, data.dtype.itemsize)
            check_planes(math.prod(sorted(data.shape)[:-2]))
    return contents
