"""`cle-fft deconvolve`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import cle_fft
from cle_fft._cli import optics
from cle_fft._cli.picture import check_picture_name, write_report
from cle_fft.io._outputs import check_output
from cle_fft.io._tiff import read_stack, write_stack

_EXAMPLES = """\
examples:
  cle-fft deconvolve stack.tif --psf psf.tif -o out.tif --report out.png
  cle-fft deconvolve stack.tif --na 1.4 --wavelength 520 --immersion oil \\
      --voxel-size 0.25 0.1 0.1 -o out.tif"""


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "deconvolve",
        help="restore a blurred TIFF image or stack",
        description="Restore a blurred image or z stack by accelerated Richardson-Lucy.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("image", type=Path, metavar="IMAGE", help="a TIFF with one channel")
    add("-o", "--output", type=Path, required=True, help="a float32 TIFF to write")
    add("--psf", type=Path, help="a centred PSF with the image's voxel size; or give the optics")
    add("--iterations", type=int, metavar="N", help="by default it stops by itself")
    add("--background", type=float, default=0.0, help="the camera's offset")
    add("--regularization", type=float, default=0.0, help="total-variation weight; try 0.002")
    add("--report", type=Path, metavar="PICTURE", help="draw before, after and the stopping curve")
    add("--overwrite", action="store_true", help="replace existing outputs")
    optics.add_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    inputs = [path for path in (options.image, options.psf) if path]
    check_output(options.output, inputs, overwrite=options.overwrite)
    if options.report:
        check_picture_name(options.report)
        check_output(options.report, inputs, overwrite=options.overwrite)
        if options.report.resolve() == options.output.resolve():
            raise ValueError("--report and --output name the same file. Give each its own.")
    image = read_stack(options.image)
    if options.voxel_size and len(options.voxel_size) != image.ndim:
        raise ValueError(
            f"{options.image} has shape {image.shape}, so --voxel-size takes {image.ndim} values "
            f"({'z y x'[-(2 * image.ndim - 1) :]}), not {len(options.voxel_size)}."
        )

    settings = {"background": options.background, "regularization": options.regularization}
    result = cle_fft.deconvolve(
        image, _psf(options), num_iterations=options.iterations, progress=True, **settings
    )
    parameters = {
        "version": cle_fft.__version__,
        "iterations": result.num_iterations,
        "stop_reason": result.stop_reason,
        **settings,
        **optics.recorded(options),
    }
    write_stack(options.output, result.image, parameters)
    print(
        f"Wrote {options.output} after {result.num_iterations} iterations ({result.stop_reason})."
    )
    if options.report:
        z_stretch = options.voxel_size[0] / options.voxel_size[-1] if options.voxel_size else 1.0
        write_report(options.report, image, result, z_stretch=z_stretch)
        print(f"Wrote {options.report}.")


def _psf(options: argparse.Namespace) -> np.ndarray:
    if options.psf is None:
        return optics.model_psf(options, "--psf")
    optics.refuse_model_options(options, "--psf")
    return read_stack(options.psf)
