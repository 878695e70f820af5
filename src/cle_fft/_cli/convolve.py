"""`cle-fft convolve`."""

from pathlib import Path
from typing import Any

from cle_fft._batch.operations import convolution
from cle_fft._cli import optics
from cle_fft._cli.batch import add_batch_command

_EXAMPLES = """\
examples:
  cle-fft convolve stack.tif --kernel psf.tif -o blurred.ome.tif
  cle-fft convolve tonight/ --kernel template.npy --correlate --extend-edges -o scores/"""


def register(commands: Any) -> None:
    parser = add_batch_command(
        commands,
        "convolve",
        convolution,
        _EXAMPLES,
        help="convolve images with a kernel",
        description="Convolve each channel, time point and position with a kernel of any size.",
        usage="%(prog)s INPUT [INPUT ...] --kernel FILE -o OUTPUT [options]",
    )
    add = parser.add_argument_group("convolution").add_argument
    add(
        "--kernel",
        "--psf",
        type=Path,
        action="append",
        required=True,
        metavar="FILE",
        help="centred, and used without normalising; repeat it for each channel",
    )
    add("--correlate", action="store_true", help="do not mirror the kernel")
    add("--extend-edges", action="store_true", help="repeat the edge pixels, instead of zeros")
    optics.add_voxel_size(add)
