"""`cle-fft deconvolve`."""

import argparse
import functools
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft import _checks
from cle_fft._batch.job import Job, deconvolution_parameters
from cle_fft._batch.journal import Count
from cle_fft._cli import batch_options, optics
from cle_fft._cli.batch import Operation, process_all
from cle_fft._cli.command import add_command
from cle_fft._cli.kernels import KernelFiles, Stored
from cle_fft._cli.messages import say, tell
from cle_fft._cli.numbers import Number
from cle_fft._cli.picture import check_picture_name, write_report
from cle_fft._deconvolve.loop import Settings
from cle_fft._io.formats import open_file
from cle_fft._io.outputs import check_output, is_zarr
from cle_fft._io.sources import View
from cle_fft._io.stack import Stack, spatial_axes
from cle_fft._richardson_lucy.plan import checked_regularization
from cle_fft._tiled.work import Deconvolve

_EXAMPLES = """\
examples:
  cle-fft deconvolve stack.ome.tif -o out.ome.tif
  cle-fft deconvolve stack.tif --psf psf.tif -o out.tif --report out.png
  cle-fft deconvolve two_channels.tif -o out.ome.tif --na 1.4 --wavelength 460 520 \\
      --immersion oil --voxel-size 0.25 0.1 0.1
  cle-fft deconvolve tonight/ -o results/ --format ome-zarr --memory 4GiB --resume"""
# A PSF that is this much dimmer at its origin than at its peak shifts the image.
_OFF_CENTRE = 0.8


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "deconvolve",
        run,
        _EXAMPLES,
        help="restore blurred images",
        description="Restore blurred images by accelerated Richardson-Lucy. Channels, time points\n"
        "and positions are processed apart, with one iteration count for each channel.",
        usage="%(prog)s INPUT [INPUT ...] -o OUTPUT [options]",
    )
    batch_options.add_options(parser)
    add = parser.add_argument_group("deconvolution").add_argument
    add(
        "--psf",
        type=Path,
        action="append",
        dest="kernels",
        metavar="FILE",
        help="a centred PSF, instead of the optics; repeat it for each channel",
    )
    add("--iterations", type=Number(int), metavar="N", help="by default it stops by itself")
    add("--background", type=Number(), default=0.0, metavar="LEVEL", help="the camera's offset")
    add(
        "--regularization",
        type=Number(),
        default=0.0,
        metavar="WEIGHT",
        help="of total variation; try 0.002",
    )
    add("--report", type=Path, metavar="PICTURE", help="draw before, after and the stopping curve")
    optics.add_options(parser)


def run(options: argparse.Namespace) -> int:
    optics.check_options(options, "--psf" if options.kernels else None)
    if options.iterations is not None:
        _checks.iteration_count(options.iterations, "--iterations")
    settings = Settings(
        options.iterations,
        checked_regularization(options.regularization),
        _checks.non_negative(options.background, "--background"),
    )
    operation = Operation(
        "deconvolved",
        deconvolution_parameters(settings),
        functools.partial(optics.models, options=options, rival="--psf"),
        lambda psf: Deconvolve.of(psf, settings),
    )
    if options.report:
        _check_report(options)
        operation = operation._replace(afterwards=functools.partial(_report, options.report))
    if options.kernels:
        files = KernelFiles(options.kernels, "--psf")
        for stored in files.stored:
            _check_psf(stored)
        operation = operation._replace(kernels_for=files)
    return process_all(options, operation)


def _check_psf(stored: Stored) -> None:
    psf = stored.values
    if not psf.max() > 0:
        raise ValueError(f"{stored.path} has no positive value. Give the image of a point source.")
    origin = tuple(taps // 2 for taps in psf.shape)
    if psf[origin] < _OFF_CENTRE * psf.max():
        peak = tuple(map(int, np.unravel_index(psf.argmax(), psf.shape)))
        tell(
            "warning",
            f"{stored.path} is brightest at {peak}, not at its centre {origin}, so the result will "
            "be shifted. `cle-fft psf --beads` or cle_fft.psf.prepare centres it.",
        )


def _check_report(options: argparse.Namespace) -> None:
    check_picture_name(options.report)
    first, *others = options.inputs
    if others or (first.is_dir() and not is_zarr(first)):
        raise ValueError("--report draws one input. Try the settings on a single file.")
    inputs = [first, *(options.kernels or [])]
    check_output(options.report, inputs, overwrite=options.overwrite)


def _report(path: Path, job: Job, counts: dict[str, Count]) -> None:
    """Draw the first channel of the first frame."""
    raw, restored = job.stacks[0], open_file(job.output).stacks[0]
    images = {"Raw": _first_frame(raw), "Restored": _first_frame(restored)}
    write_report(path, images, counts[job.parts[0].group], raw.voxel_size_um)
    say(f"Wrote {path}.")


def _first_frame(stack: Stack) -> View:
    return View(stack.data, range(len(stack.axes))[-len(spatial_axes(stack)) :])
