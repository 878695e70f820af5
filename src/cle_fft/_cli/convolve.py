"""`cle-fft convolve`."""

import argparse
import functools
from pathlib import Path
from typing import Any

from cle_fft._cli import batch_options, optics
from cle_fft._cli.batch import Operation, process_all
from cle_fft._cli.command import add_command
from cle_fft._cli.kernels import KernelFiles
from cle_fft._tiled.work import Convolve

_EXAMPLES = """\
examples:
  cle-fft convolve stack.tif --kernel psf.tif -o blurred.ome.tif
  cle-fft convolve tonight/ --kernel template.npy --correlate --extend-edges -o scores/"""


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "convolve",
        run,
        _EXAMPLES,
        help="convolve images with a kernel",
        description="Convolve each channel, time point and position with a kernel of any size.",
        usage="%(prog)s INPUT [INPUT ...] --kernel FILE -o OUTPUT [options]",
    )
    batch_options.add_options(parser)
    add = parser.add_argument_group("convolution").add_argument
    add(
        "--kernel",
        "--psf",
        type=Path,
        action="append",
        required=True,
        dest="kernels",
        metavar="FILE",
        help="centred, and used without normalising; repeat it for each channel",
    )
    add("--correlate", action="store_true", help="do not mirror the kernel")
    add("--extend-edges", action="store_true", help="repeat the edge pixels, instead of zeros")
    optics.add_voxel_size(add)


def run(options: argparse.Namespace) -> int:
    flags = {"correlate": options.correlate, "extend_edges": options.extend_edges}
    operation = Operation(
        "convolved",
        {"command": "convolve", **flags},
        KernelFiles(options.kernels, "--kernel"),
        functools.partial(Convolve.of, **flags),
    )
    return process_all(options, operation)
