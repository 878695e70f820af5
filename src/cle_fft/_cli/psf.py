"""`cle-fft psf`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import cle_fft
from cle_fft._cli import optics
from cle_fft.io._outputs import check_output
from cle_fft.io._tiff import read_stack, write_stack

_EXAMPLES = """\
examples:
  cle-fft psf --na 1.4 --wavelength 520 --immersion oil --voxel-size 0.25 0.1 0.1 -o psf.tif
  cle-fft psf --beads beads.tif -o psf.tif"""


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "psf",
        help="compute a PSF from the optics, or average one from beads",
        description="Compute a PSF from the optics, or average one from an image of beads.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="a float32 TIFF to write")
    parser.add_argument("--beads", type=Path, help="a TIFF of beads, instead of the optics")
    parser.add_argument("--shape", **optics.numbers_option(int, "N"), help="z y x, or y x")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")
    optics.add_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    check_output(options.output, filter(None, [options.beads]), overwrite=options.overwrite)
    parameters = {"version": cle_fft.__version__, **optics.recorded(options)}
    psf: np.ndarray
    if options.beads:
        optics.refuse_model_options(options, "--beads")
        psf = average = cle_fft.psf.from_beads(read_stack(options.beads), shape=options.shape)
        parameters["beads"] = average.num_beads
        dropped = ", ".join(f"{count} {reason}" for reason, count in average.dropped.items())
        print(f"Beads averaged: {average.num_beads}. Dropped: {dropped}.")
    else:
        psf = optics.model_psf(options, "--beads", options.shape)
    if options.voxel_size and len(options.voxel_size) != psf.ndim:
        raise ValueError(f"The beads have {psf.ndim} axes. Give --voxel-size as many values.")
    write_stack(options.output, np.asarray(psf), parameters)
    print(f"Wrote {options.output}: {'x'.join(map(str, psf.shape))}, {_widths(psf, options)}.")


def _widths(psf: np.ndarray, options: argparse.Namespace) -> str:
    try:
        widths = cle_fft.psf.fwhm(psf, voxel_size_um=options.voxel_size)
    except ValueError:
        return "too small to hold the half maximum"
    unit = "um" if options.voxel_size else "voxels"
    return f"FWHM {' x '.join(f'{width:.3g}' for width in widths)} {unit}"
