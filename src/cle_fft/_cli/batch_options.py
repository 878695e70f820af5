"""The options that `deconvolve` and `convolve` share."""

import argparse
from pathlib import Path

from cle_fft._cli.numbers import PIXELS, Number, Numbers, without_comma
from cle_fft._io.formats import SUFFIXES


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="TIFF, OME-Zarr or .npy, or a folder")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a name ending in .ome.tif, .tif (ImageJ) or .ome.zarr; or a folder",
    )
    add("--format", choices=SUFFIXES, help="of the files in an output folder; default ome-tiff")
    add(
        "--dtype",
        choices=("float32", "uint16", "int16", "uint8"),
        default="float32",
        help="of the output; integers round and saturate; default float32",
    )
    add("--axes", help="the input's axes in order, such as ZCYX; T is time and P positions")
    add(
        "--position",
        type=Numbers(int),
        metavar="N ...",
        help="only these positions or series, from 0",
    )
    add("--overwrite", action="store_true", help="replace existing outputs")
    add("--resume", action="store_true", help="skip the files and tiles that are finished")
    add("--dry-run", action="store_true", help="only print axes, optics, tiles and memory")

    add = parser.add_argument_group("hardware").add_argument
    add("--device", help="a number or part of a name that `cle-fft doctor` lists")
    add(
        "--memory",
        type=without_comma,
        metavar="SIZE",
        help="that a tile may take on each worker, such as 4GiB",
    )
    add(
        "--tile-shape",
        type=Numbers(int, PIXELS),
        metavar="N ...",
        help="z y x, or y x; instead of --memory",
    )
    add("--workers", type=Number(int), metavar="N", help="start N processes, spread over the GPUs")
    add("--scheduler", metavar="ADDRESS", help="use a running dask cluster that sees the files")
