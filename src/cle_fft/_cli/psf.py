"""`cle-fft psf`."""

from pathlib import Path
from typing import Any

import cle_fft
from cle_fft._cli.command import add_command
from cle_fft._cli.messages import tell_remarks
from cle_fft.notes import format_shape
from cle_fft.options import PsfOptions

_EXAMPLES = """\
examples:
  cle-fft psf --na 1.4 --wavelength 520 --immersion oil --voxel-size 0.25 0.1 0.1 -o psf.tif
  cle-fft psf --beads beads.tif -o psf.tif"""


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "psf",
        run,
        _EXAMPLES,
        help="compute a PSF from the optics, or average one from beads",
        description="Compute a PSF from the optics, or average one from an image of beads.",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a .tif, .ome.tif or .ome.zarr"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")
    parser.add_options(PsfOptions, without=["num_psfs"])


def run(output: Path, overwrite: bool, **options: Any) -> None:
    inputs = [Path(options[name]) for name in ("beads", "calibration") if name in options]
    cle_fft.io.Protected(inputs).check_output(output, overwrite=overwrite)
    made = cle_fft.psf.make(**options)
    tell_remarks(made.notes)
    cle_fft.io.write(output, made.stack, overwrite=overwrite)
    shape = format_shape(made.stack.data.shape[1:])
    print(f"Wrote {output}: {shape}", *made.summaries, sep="\n")
