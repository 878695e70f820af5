"""`cle-fft demo`."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft import __version__
from cle_fft._cli.deconvolve import restore
from cle_fft._cli.picture import write_picture
from cle_fft._device.context import current_device
from cle_fft._engines import select_engine
from cle_fft.io._outputs import check_output
from cle_fft.io._tiff import read_stack, write_stack

_SHAPE = (48, 192, 192)
_ITERATIONS = 30


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "demo",
        help="deconvolve a simulated stack and draw the result",
        description="Deconvolve a simulated stack, or your own, and draw it before and after.",
    )
    parser.add_argument("--image", type=Path, help="your own TIFF, instead of the simulation")
    parser.add_argument("--psf", type=Path, help="its PSF")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("cle-fft-demo"), help="a folder for the results"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from cle_fft._simulation import relative_error, simulate  # SciPy is slow to import.

    if (options.image is None) != (options.psf is None):
        raise ValueError("Give both an image and its PSF, or neither for the simulation.")
    inputs = [options.image, options.psf] if options.image else []
    name = options.image.stem if options.image else "simulated"
    stack, picture = (options.output / f"{name}_restored.{kind}" for kind in ("tif", "png"))
    options.output.mkdir(parents=True, exist_ok=True)
    for path in (stack, picture):
        check_output(path, inputs, overwrite=options.overwrite)

    device = current_device()
    print(f"Device: {device.name} ({select_engine(device).name} engine)")
    if inputs:
        image, psf, truth = read_stack(options.image), read_stack(options.psf), None
    else:
        z, y, x = np.ogrid[-12:13, -12:13, -12:13]
        psf = np.exp(-(z**2) / 24 - (y**2 + x**2) / 10)
        image, truth = simulate(_SHAPE, psf)
    print(f"Image: {'x'.join(map(str, image.shape))}, PSF: {'x'.join(map(str, psf.shape))}")

    print("Preparing the kernels; the first time takes a few seconds.", flush=True)
    restore(image, psf, 1)
    started = time.perf_counter()
    restored = restore(image, psf, _ITERATIONS)
    print(f"Time: {time.perf_counter() - started:.2f} s for {_ITERATIONS} iterations")

    views = {"Raw": image, "Restored": restored}
    if truth is not None:
        views["Truth"] = truth
        before, after = relative_error(image, truth), relative_error(restored, truth)
        print(f"Error against the truth: {before:.2f} raw, {after:.2f} restored")
    write_stack(stack, restored, {"version": __version__, "iterations": _ITERATIONS})
    write_picture(picture, views)
    print(f"Wrote {stack} and {picture}")
