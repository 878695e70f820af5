"""`cle-fft deconvolve`."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cle_fft import RichardsonLucy, __version__
from cle_fft._checks import iteration_count
from cle_fft.io._outputs import check_output
from cle_fft.io._tiff import read_stack, write_stack


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "deconvolve",
        help="restore a blurred TIFF image or stack",
        description="Restore a blurred image or z stack by accelerated Richardson-Lucy.",
        epilog="example: cle-fft deconvolve stack.tif --psf psf.tif --iterations 30 -o out.tif",
    )
    parser.add_argument("image", type=Path, metavar="IMAGE", help="a TIFF with one channel")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a float32 TIFF to write")
    parser.add_argument(
        "--psf", type=Path, required=True, help="a centred PSF with the image's voxel size"
    )
    parser.add_argument("--iterations", type=int, required=True, metavar="N")
    parser.add_argument("--background", type=float, default=0.0, help="the camera's offset")
    parser.add_argument(
        "--regularization", type=float, default=0.0, help="total-variation weight; try 0.002"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    check_output(options.output, [options.image, options.psf], overwrite=options.overwrite)
    image, psf = read_stack(options.image), read_stack(options.psf)
    settings = {"background": options.background, "regularization": options.regularization}
    restored = restore(image, psf, options.iterations, **settings)
    parameters = {"version": __version__, "iterations": options.iterations, **settings}
    write_stack(options.output, restored, parameters)
    print(f"Wrote {options.output} after {options.iterations} iterations.")


def restore(image: np.ndarray, psf: np.ndarray, iterations: int, **settings: float) -> np.ndarray:
    count = iteration_count(iterations)
    steps = RichardsonLucy(psf, image.shape, accelerate=True, **settings).steps(image)
    *_, last = tqdm(itertools.islice(steps, count), total=count, desc="Deconvolving")
    return last.estimate().get()
