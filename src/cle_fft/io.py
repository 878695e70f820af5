"""Reading and writing microscopy files, with their calibration."""

import dataclasses
import os
from pathlib import Path

from cle_fft._io.axes import as_stored
from cle_fft._io.formats import SUFFIXES, checked_zarr_version, contents_of, format_of
from cle_fft._io.inputs import Input, find_inputs
from cle_fft._io.outputs import Protected
from cle_fft._io.saving import checked_stack, save
from cle_fft._model.records import Record
from cle_fft._model.stack import Channel, Plane, Stack
from cle_fft.notes import tell, worded

__all__ = [
    "SUFFIXES",
    "Channel",
    "Input",
    "Plane",
    "Protected",
    "Record",
    "Stack",
    "find_inputs",
    "format_of",
    "read",
    "stored_images",
    "write",
]


def read(
    path: str | os.PathLike[str],
    *,
    axes: str | None = None,
    position: int | None = None,
    lazy: bool = False,
    sequence: str | None = None,
) -> Stack:
    """Read a TIFF, OME-Zarr, NDTiff or .npy, or with the extra `formats` a vendor's file.

    The result's axes are in the order T, C, Z, Y, X, without those of length one. A single
    unlabelled axis is taken as z, with a warning.

    Parameters
    ----------
    axes : str, optional
        What the file's axes are, in its order, such as "ZCYX". P stands for positions.
    position : int, optional
        Which one to read, of a file that has several positions, scenes or series.
    lazy : bool, optional
        Return the data as a dask array instead of a NumPy one.
    sequence : str, optional
        Also read the files whose names differ from this one's in numbers, as one stack. It has a
        letter for each number that counts them, such as "Z", or "TZ" for t01_z05.tif.
    """
    opened = Input.at(Path(path), sequence).open(axes)
    stacks = opened.stacks
    if position is None and len(stacks) == 1:
        position = 0
    if position is None or position not in range(len(stacks)):
        raise ValueError(
            f"{path} holds {len(stacks)} position(s). Pass a position from 0 to {len(stacks) - 1}."
        )
    tell(*opened.notes, insist=True)
    stack = stacks[position]
    return stack.lazy() if lazy else dataclasses.replace(stack, data=stack.data[()])


def stored_images(path: str | os.PathLike[str]) -> list[Stack]:
    """Return a file's images unread, with their axes in its order. "?" is one it leaves open."""
    return [as_stored(raw) for raw in contents_of(Path(path)).stacks]


def write(
    path: str | os.PathLike[str],
    stack: Stack,
    *,
    overwrite: bool = False,
    zarr_version: str | None = None,
) -> None:
    """Write a stack as OME-TIFF (.ome.tif), ImageJ TIFF (.tif) or OME-Zarr (.ome.zarr).

    The file appears only when it is complete. A dask array is written block by block.
    `overwrite` replaces a file or a single Zarr image, and never a plate or any other folder.
    `zarr_version` is "0.5" by default, or "0.4" for viewers that read nothing newer.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> from cle_fft import io
    >>> stack = io.Stack(np.ones((3, 8, 8), np.float32), "ZYX", voxel_size_um=(0.3, 0.1, 0.1))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     io.write(pathlib.Path(folder, "stack.ome.tif"), stack)
    ...     io.read(pathlib.Path(folder, "stack.ome.tif")).voxel_size_um
    (0.3, 0.1, 0.1)
    """
    version = checked_zarr_version(zarr_version, format_of(Path(path)))
    try:
        Protected().check_output(Path(path), overwrite=overwrite)
    except FileExistsError as error:
        raise FileExistsError(worded(error, "{}=True".format)) from None
    save(Path(path), checked_stack(stack), version)
