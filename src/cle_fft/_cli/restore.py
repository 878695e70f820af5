"""`cle-fft restore`."""

from typing import Any

from cle_fft._batch.operations import restoration
from cle_fft._cli.batch import add_batch_command
from cle_fft._cli.deconvolve import add_acquisition_options
from cle_fft._cli.numbers import Number, Numbers

_EXAMPLES = """\
examples:
  cle-fft restore stack.ome.tif -o out.ome.tif
  cle-fft restore stack.tif --psf bead.tif -o out.tif --report out.html
  cle-fft restore two_channels.tif -o out.ome.tif --na 1.4 --wavelength 460 520 \\
      --immersion oil --voxel-size 0.25 0.1 0.1
  cle-fft restore tonight/ -o results/ --background 100 --memory 4GiB --resume"""


def register(commands: Any) -> None:
    parser = add_batch_command(
        commands,
        "restore",
        restoration,
        _EXAMPLES,
        help="restore raw images, with nothing to tune",
        description="Restore raw images. The camera's background and gain, bad voxels, the\n"
        "smoothing and when to stop are worked out for each channel, and recorded.",
        usage="%(prog)s INPUT [INPUT ...] -o OUTPUT [options]",
    )
    add = parser.add_argument_group("instead of what is worked out").add_argument
    add(
        "--gain",
        type=Numbers(float),
        metavar="COUNTS ...",
        help="for one photon; one for all channels, or one for each",
    )
    add("--no-auto-mask", action="store_true", help="keep hot pixels, saturation and wedges")
    add("--smoothness", type=Number(), metavar="FACTOR", help="2 is calmer, 0.5 sharper; default 1")
    add("--max-iterations", type=Number(int), metavar="N", help="default 250")
    add_acquisition_options(parser)
