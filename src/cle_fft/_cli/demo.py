"""`cle-fft demo`."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

import cle_fft
from cle_fft._cli.command import add_command
from cle_fft._cli.messages import tell_remarks
from cle_fft.notes import collecting, format_shape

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


def run(image: Path | None, psf: Any, output: Path, overwrite: bool) -> None:
    io, simulation = cle_fft.io, cle_fft.simulation
    if (image is None) != (psf is None):
        raise ValueError("Give both an image and its PSF, or neither for the simulation.")
    name = image.stem if image else "simulated"
    stack, picture = (output / f"{name}_restored.{kind}" for kind in ("tif", "png"))
    output.mkdir(parents=True, exist_ok=True)
    for path in (stack, picture):
        io.Protected([image, psf] if image else []).check_output(path, overwrite=overwrite)

    print(f"Device: {cle_fft.device.current().name} ({cle_fft.device.engine()} engine)")
    truth = None
    if image:
        with collecting() as notes:
            raw = io.read(image)
        tell_remarks(notes)
        if raw.axes != raw.spatial_axes:
            raise ValueError(f"{image} has several channels or times. Use `cle-fft restore`.")
    else:
        raw, psf, truth = simulation.blurred_cells(_SHAPE)
        raw = dataclasses.replace(raw, data=_as_a_camera_sees(raw.data))
        print(f"PSF from the optics: widefield, NA {raw.na}, {raw.channels[0].wavelength_nm} nm")
    print(f"Image: {format_shape(raw.data.shape)}")

    print("Preparing the kernels; the first time takes a few seconds.", flush=True)
    with collecting():
        cle_fft.restore(raw, psf, max_iterations=4)
    started = time.perf_counter()
    result = cle_fft.restore(raw, psf, progress=True)
    tell_remarks(result.notes)
    print(
        f"Time: {time.perf_counter() - started:.2f} s; it stopped by itself after "
        f"{result.num_iterations} iterations ({result.stop_reason})\n"
        f"Found: background {result.background:g}, gain {result.gain:g}, and "
        f"{result.num_masked:,} bad voxels"
    )
    stacks = {"Raw": raw, "Restored": result.stack}
    if truth:
        stacks["Truth"] = truth
        before, after = (
            simulation.relative_error(values, truth.data)
            for values in (raw.data - _OFFSET, result.image)
        )
        print(f"Error against the truth: {before:.2f} raw, {after:.2f} restored")
    io.write(stack, result.stack, overwrite=overwrite)
    cle_fft.report.write_picture(picture, stacks, result.channels[0])
    print(f"Wrote {stack} and {picture}")


def _as_a_camera_sees(photons: np.ndarray) -> np.ndarray:
    """Add an offset and a few hot pixels, for `restore` to find."""
    image = photons + _OFFSET
    y, x = np.random.default_rng(0).integers(0, image.shape[-2:], (_HOT_PIXELS, 2)).T
    image[:, y, x] += _HOT_COUNTS
    return image
