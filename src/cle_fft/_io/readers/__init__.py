"""The formats that can be read. A new one is a module in this package, and a row in `READERS`."""

import dataclasses
import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cle_fft._io.damage import Unreadable
from cle_fft._io.outputs import is_zarr
from cle_fft._model.lazy import Spread
from cle_fft._model.stack import Stack

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EXPORT_IT = "Export it as OME-TIFF, with the microscope's software or Fiji's Bio-Formats."


class Position(NamedTuple):
    """What sets a place along an axis of positions apart."""

    name: str | None
    # z, y and x.
    origin_um: tuple[float | None, ...]


class Contents(NamedTuple):
    """What a reader finds, without reading any values.

    There is a stack for each image. Its data is a `Source`, its axes are the file's own in the
    codes of `_io.axes`, and its sizes and origin are for z, y and x whichever axes it has.
    """

    stacks: list[Stack]
    # Those that belong to the data set, besides the one that was named.
    other_files: frozenset[Path] = frozenset()
    # One for each position of each stack, or none.
    positions: Sequence[Position] = ()
    # Sentences whose subject, the file, is left out.
    warnings: Sequence[str] = ()
    # A `plane_table` for each stack, or none. Otherwise its channels may list their planes.
    tables: Sequence[np.ndarray | None] = ()


class Reader(NamedTuple):
    """A format. Its module has `open_images(path) -> Contents`, and is imported on first use."""

    name: str
    module: str
    suffixes: tuple[str, ...]
    # The packages that decode it. Whatever they raise is put down to the file.
    libraries: tuple[str, ...]

    def open(self, path: Path) -> Contents:
        try:
            module = importlib.import_module(f"{__name__}.{self.module}")
        except ModuleNotFoundError as error:
            raise Unreadable(
                f"{self.name} needs the package {error.name}",
                'Install it with: pip install "cle-fft[formats]"',
            ) from error
        return module.open_images(path)


TIFF = Reader("TIFF", "tiff", (*TIFF_SUFFIXES, ".lsm", ".stk"), ("tifffile", "zarr"))
NDTIFF = Reader("NDTiff", "ndtiff", (), ("tifffile",))
ZARR = Reader("Zarr", "ome_zarr", (".zarr",), ("zarr",))
NPY = Reader("NumPy", "npy", (".npy",), ("numpy",))
CZI = Reader("Zeiss CZI", "czi", (".czi",), ("pylibCZIrw",))
ND2 = Reader("Nikon ND2", "nd2", (".nd2",), ("nd2",))
LIF = Reader("Leica LIF", "lif", (".lif",), ("liffile",))
DELTAVISION = Reader("DeltaVision", "deltavision", (".dv", ".r3d", ".d3d"), ("mrc",))
IMARIS = Reader("Imaris", "imaris", (".ims",), ("h5py",))
READERS = (TIFF, NDTIFF, ZARR, NPY, CZI, ND2, LIF, DELTAVISION, IMARIS)

# Images that users may hope to have read.
UNREAD_FORMATS = {
    ".zvi": "Zeiss ZVI",
    ".lof": "Leica LOF",
    ".xlef": "Leica XLEF",
    ".lei": "Leica LEI",
    ".nd": "MetaMorph's ND index",
    ".mrc": "MRC",
    ".oib": "Olympus OIB",
    ".oif": "Olympus OIF",
    ".oir": "Olympus OIR",
    ".vsi": "Olympus VSI",
    ".sld": "SlideBook",
    ".sldy": "SlideBook",
    ".mvd2": "Volocity",
    ".dcimg": "Hamamatsu DCIMG",
    ".obf": "Imspector OBF",
    ".msr": "Imspector MSR",
    ".pic": "Bio-Rad PIC",
    ".ics": "ICS",
    ".ids": "ICS",
    ".h5": "HDF5",
    ".hdf5": "HDF5",
    ".nii": "NIfTI",
    ".nrrd": "NRRD",
    ".dcm": "DICOM",
    ".png": "PNG",
    ".bmp": "BMP",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
}


def with_absent(raw: Stack, is_held: np.ndarray) -> tuple[Stack, list[str]]:
    """Mark the planes that a file lacks, and return warnings. `is_held` has the first axes."""
    if is_held.all():
        return raw, []
    spread = is_held.reshape(is_held.shape + (1,) * (raw.data.ndim - is_held.ndim))
    warning = lacking(f"{(~is_held).sum()} of its {is_held.size} planes")
    return dataclasses.replace(raw, valid=Spread(spread, raw.data.shape)), [warning]


def lacking(what: str) -> str:
    return f"lacks {what}. They are zeros in the image and in a result, and no fit counts them."


def ndtiff_index(path: Path) -> Path | None:
    """Return the index of an NDTiff, given its folder or one of its files."""
    if path.is_dir():
        folders = [path, path / "Full resolution"]
    else:
        folders = [path.parent] if "NDTiffStack" in path.name or path.suffix == ".index" else []
    return next(filter(Path.is_file, (folder / "NDTiff.index" for folder in folders)), None)


def is_data_set(path: Path) -> bool:
    """Tell whether it is a folder that is one input."""
    return path.is_dir() and (is_zarr(path) or ndtiff_index(path) is not None)


def reader_for(path: Path) -> Reader:
    """Go by the name, but for TIFF files, to which many programs give a suffix of their own."""
    if ndtiff_index(path):
        return NDTIFF
    if path.is_dir():
        return ZARR
    with path.open("rb") as file:
        if file.read(4) in _TIFF_SIGNATURES:
            return TIFF
    suffix = path.suffix.lower()
    if suffix in UNREAD_FORMATS:
        raise ValueError(
            f"{path} cannot be read: cle-fft has no reader for {UNREAD_FORMATS[suffix]}. "
            + _EXPORT_IT
        )
    return next((reader for reader in READERS if suffix in reader.suffixes), TIFF)
