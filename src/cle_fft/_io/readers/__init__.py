"""The formats that can be read. A new one is a module in this package, and a row in `READERS`."""

import importlib
from pathlib import Path
from typing import NamedTuple

from cle_fft._io.stack import Stack

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")


class Contents(NamedTuple):
    """What a reader finds, without reading any values.

    There is a stack for each image. Its data is a `Source`, its axes are the file's own in the
    codes of `_io.axes`, and its sizes and origin are for z, y and x whichever axes it has.
    """

    stacks: list[Stack]
    # Those that belong to the data set, besides the one that was named.
    other_files: frozenset[Path] = frozenset()


class Reader(NamedTuple):
    """A format. Its module has `open_images(path) -> Contents`, and is imported on first use."""

    module: str
    suffixes: tuple[str, ...]
    # The packages that decode it. Whatever they raise is put down to the file.
    libraries: tuple[str, ...]

    def open(self, path: Path) -> Contents:
        return importlib.import_module(f"{__name__}.{self.module}").open_images(path)


TIFF = Reader("tiff", TIFF_SUFFIXES, ("tifffile", "zarr"))
ZARR = Reader("ome_zarr", (".zarr",), ("zarr",))
READERS = (
    TIFF,
    ZARR,
    Reader("npy", (".npy",), ("numpy",)),
)

# Images that users may hope to have read.
UNREAD_FORMATS = {
    ".czi": "Zeiss CZI",
    ".zvi": "Zeiss ZVI",
    ".nd2": "Nikon ND2",
    ".lif": "Leica LIF",
    ".dv": "DeltaVision",
    ".r3d": "DeltaVision",
    ".mrc": "MRC",
    ".ims": "Imaris",
    ".oib": "Olympus OIB",
    ".oif": "Olympus OIF",
    ".oir": "Olympus OIR",
    ".vsi": "Olympus VSI",
    ".ics": "ICS",
    ".ids": "ICS",
    ".h5": "HDF5",
    ".hdf5": "HDF5",
    ".nii": "NIfTI",
    ".nrrd": "NRRD",
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
}


def reader_for(path: Path) -> Reader:
    """Go by the name. Many programs give their TIFF files a suffix of their own."""
    if path.is_dir():
        return ZARR
    return next((one for one in READERS if path.suffix.lower() in one.suffixes), TIFF)
