"""`cle-fft demo`."""

import argparse
import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

import cle_fft
from cle_fft._batch.picture import write_picture
from cle_fft._cli.command import add_command
from cle_fft._cli.messages import tell_all
from cle_fft._device.context import current_device
from cle_fft._device.warn import warnings_to
from cle_fft._engines import select_engine
from cle_fft._io.formats import read_channels
from cle_fft._io.outputs import check_output
from cle_fft._psf.choice import KernelOptions, kernels_for
from cle_fft._psf.microscope import Microscope
from cle_fft._words import format_shape

_EXAMPLES = """\
examples:
  cle-fft demo
  cle-fft demo --image stack.tif --psf psf.tif -o results"""
_SHAPE = (40, 192, 192)
_OFFSET = 100
_HOT_PIXELS, _HOT_COUNTS = 6, 1600


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "demo",
        run,
        _EXAMPLES,
        help="restore a simulated stack and draw the result",
        description="Restore a simulated stack, or your own, and draw it before and after.",
    )
    parser.add_argument("--image", type=Path, help="your own TIFF, instead of the simulation")
    parser.add_argument("--psf", type=Path, help="its PSF")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("cle-fft-demo"), help="a folder for the results"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def run(options: argparse.Namespace) -> None:
    # SciPy is slow to import.
    from cle_fft._simulation import DEMO_OPTICS, DEMO_PSF_SHAPE, relative_error, simulate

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
    truth = None
    if inputs:
        raw, (image, *others), notes = read_channels(options.image, "the demo's image")
        if others:
            raise ValueError(f"{options.image} has several channels. Use `cle-fft restore`.")
        choice = kernels_for(raw, KernelOptions(Microscope(), options.psf))
        tell_all("note", [*notes, *choice.notes])
        tell_all("warning", choice.warnings)
        psf = choice.kernels[0].values
    else:
        voxel_size = DEMO_OPTICS["voxel_size_um"]
        psf = cle_fft.psf.widefield(**DEMO_OPTICS, shape=DEMO_PSF_SHAPE)
        widths = cle_fft.psf.fwhm(psf, voxel_size_um=voxel_size)
        print(
            f"PSF from the optics: widefield, NA {DEMO_OPTICS['na']}, "
            f"{DEMO_OPTICS['wavelength_nm']} nm; "
            f"FWHM {' x '.join(f'{width:.2f}' for width in widths)} um"
        )
        image, truth = simulate(_SHAPE, psf)
        image = _as_a_camera_sees(image)
        raw = cle_fft.io.Stack(image, "ZYX", voxel_size_um=voxel_size)
    print(f"Image: {format_shape(image.shape)}, PSF: {format_shape(psf.shape)}")

    print("Preparing the kernels; the first time takes a few seconds.", flush=True)
    with warnings_to(lambda _: None):
        cle_fft.restore(image, psf, max_iterations=4)
    started = time.perf_counter()
    result = cle_fft.restore(image, psf, progress=True)
    print(
        f"Time: {time.perf_counter() - started:.2f} s; it stopped by itself after "
        f"{result.num_iterations} iterations ({result.stop_reason})"
    )
    print(
        f"Found: background {result.background:g}, gain {result.gain:g}, and "
        f"{result.num_masked:,} bad voxels"
    )
    images = {"Raw": image, "Restored": result.image}
    if truth is not None:
        images["Truth"] = truth
        before, after = relative_error(image - _OFFSET, truth), relative_error(result.image, truth)
        print(f"Error against the truth: {before:.2f} raw, {after:.2f} restored")
    record = {
        "version": cle_fft.__version__,
        "iterations": [result.num_iterations],
        "background": [result.background],
        "gain": [result.gain],
        "masked": [result.masked],
    }
    restored = dataclasses.replace(raw, data=result.image, record=record)
    cle_fft.io.write(stack, restored, overwrite=options.overwrite)
    summary = {
        "iterations": result.num_iterations,
        "stop_reason": result.stop_reason,
        "history": result.history,
        "gain": result.gain,
    }
    write_picture(picture, images, summary, raw.voxel_size_um)
    print(f"Wrote {stack} and {picture}")


def _as_a_camera_sees(photons: np.ndarray) -> np.ndarray:
    """Add an offset and a few hot pixels, for `restore` to find."""
    image = photons + _OFFSET
    y, x = np.random.default_rng(0).integers(0, image.shape[-2:], (_HOT_PIXELS, 2)).T
    image[:, y, x] += _HOT_COUNTS
    return image
