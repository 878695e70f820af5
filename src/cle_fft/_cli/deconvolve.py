"""`cle-fft deconvolve`."""

import argparse
from pathlib import Path
from typing import Any

from cle_fft._batch.operations import deconvolution
from cle_fft._cli import optics
from cle_fft._cli.batch import add_batch_command
from cle_fft._cli.numbers import COUNTS, Number, Numbers

_EXAMPLES = """\
examples:
  cle-fft deconvolve stack.ome.tif -o out.ome.tif
  cle-fft deconvolve stack.tif --psf psf.tif -o out.tif --report out.html
  cle-fft deconvolve two_channels.tif -o out.ome.tif --na 1.4 --wavelength 460 520 \\
      --immersion oil --voxel-size 0.25 0.1 0.1
  cle-fft deconvolve tonight/ -o results/ --format ome-zarr --memory 4GiB --resume"""


def register(commands: Any) -> None:
    parser = add_batch_command(
        commands,
        "deconvolve",
        deconvolution,
        _EXAMPLES,
        help="run Richardson-Lucy as told",
        description="Restore blurred images by accelerated Richardson-Lucy. Channels, time points\n"
        "and positions are processed apart, with one iteration count for each channel.",
        usage="%(prog)s INPUT [INPUT ...] -o OUTPUT [options]",
    )
    add = parser.add_argument_group("Richardson-Lucy").add_argument
    add("--iterations", type=Number(int), metavar="N", help="by default it stops by itself")
    add("--regularization", type=Number(), metavar="WEIGHT", help="of total variation; try 0.002")
    add_acquisition_options(parser)


def add_acquisition_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags that hold for any method of deconvolution."""
    add = parser.add_argument_group("deconvolution").add_argument
    add(
        "--psf",
        type=Path,
        action="append",
        metavar="FILE",
        help="a centred PSF, instead of the optics; repeat it for each channel",
    )
    add(
        "--background",
        type=Numbers(float, COUNTS, allows_zero=True),
        metavar="LEVEL ...",
        help="the camera's offset; one for all channels, or one for each",
    )
    add("--mask", type=Path, metavar="FILE", help="an image that is 0 at the voxels to ignore")
    optics.add_options(parser)
