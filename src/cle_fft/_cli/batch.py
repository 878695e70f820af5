"""`cle-fft restore`, `deconvolve` and `convolve`, and showing how their batch goes."""

import functools
import sys
from pathlib import Path
from typing import Any

import cle_fft
from cle_fft._cli.command import add_command
from cle_fft._cli.messages import tell
from cle_fft.options import CommandOptions, ConvolveOptions, DeconvolveOptions, RestoreOptions

_OPTICS_EXAMPLE = """\
two_channels.tif -o out.ome.tif --na 1.4 --wavelength 460 520 \\
      --immersion oil --voxel-size 0.25 0.1 0.1"""


def register(commands: Any) -> None:
    _add(
        commands,
        RestoreOptions,
        "stack.ome.tif -o out.ome.tif",
        "stack.tif --psf bead.tif -o out.tif --report out.html",
        _OPTICS_EXAMPLE,
        "tonight/ -o results/ --background 100 --memory 4GiB --resume",
        help="restore raw images, with nothing to tune",
        description="Restore raw images. The camera's background and gain, bad voxels, the\n"
        "smoothing and when to stop are worked out for each channel, and recorded.\n"
        "The flags of the optics override what a file says.",
    )
    _add(
        commands,
        DeconvolveOptions,
        "stack.ome.tif -o out.ome.tif",
        "stack.tif --psf psf.tif -o out.tif --report out.html",
        _OPTICS_EXAMPLE,
        "tonight/ -o results/ --format ome-zarr --memory 4GiB --resume",
        help="run Richardson-Lucy as told",
        description="Restore blurred images by accelerated Richardson-Lucy. Channels, time points\n"
        "and positions are processed apart, with one iteration count for each channel.\n"
        "The flags of the optics override what a file says.",
    )
    _add(
        commands,
        ConvolveOptions,
        "stack.tif --kernel psf.tif -o blurred.ome.tif",
        "tonight/ --kernel template.npy --correlate --extend-edges -o scores/",
        help="convolve images with a kernel",
        description="Convolve each channel, time point and position with a kernel of any size.",
    )


def _add(commands: Any, options: type[CommandOptions], *examples: str, **texts: str) -> None:
    name, usage = options.command, "%(prog)s INPUT [INPUT ...] -o OUTPUT [options]"
    lines = "examples:" + "".join(f"\n  cle-fft {name} {words}" for words in examples)
    parser = add_command(commands, name, functools.partial(_run, name), lines, usage=usage, **texts)
    kinds = "TIFF, CZI, ND2, LIF, DV, Imaris, OME-Zarr or .npy, or a folder"
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help=kinds)
    kinds = "a name ending in .ome.tif, .tif (ImageJ) or .ome.zarr; or a folder"
    parser.add_argument("-o", "--output", type=Path, required=True, help=kinds)
    parser.add_options(options)


def _run(command: str, **flags: Any) -> int:
    from cle_fft._cli.terminal import Terminal  # It imports the pipeline.

    terminal = Terminal(has_bar=sys.stderr.isatty() and not flags.get("dry_run"))
    try:
        outcomes = getattr(cle_fft.batch, command)(listener=terminal, **flags)
    finally:
        terminal.close()
    failures = sum(outcome.status == "failed" for outcome in outcomes)
    if failures and terminal.count > 1:
        tell("error", f"{failures} of {terminal.count} inputs failed.")
    return int(failures > 0)
