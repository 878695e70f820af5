"""`cle-fft psf`."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

import cle_fft
from cle_fft._cli import optics
from cle_fft._cli.command import add_command
from cle_fft._cli.messages import tell_all
from cle_fft._cli.numbers import PIXELS, Numbers
from cle_fft._io.formats import read_channels
from cle_fft._io.outputs import check_output
from cle_fft._io.stack import Channel, Stack, spatial_axes
from cle_fft._psf.choice import KernelOptions, kernels_for
from cle_fft._words import format_shape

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
    parser.add_argument("--beads", type=Path, help="an image of beads, instead of the optics")
    parser.add_argument("--shape", type=Numbers(int, PIXELS), metavar="N ...", help="z y x, or y x")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")
    optics.add_options(parser, has_image=False)


def run(options: argparse.Namespace) -> None:
    from cle_fft._psf.widths import widths_in_words  # SciPy is slow to import.

    check_output(options.output, filter(None, [options.beads]), overwrite=options.overwrite)
    stack, psfs, descriptions = (_averaged if options.beads else _computed)(options)
    # Channels may differ in size. Padding keeps each origin at K // 2.
    shape = np.max([psf.shape for psf in psfs], axis=0)
    margins = [(shape // 2 - np.array(psf.shape) // 2, shape - psf.shape) for psf in psfs]
    padded = [
        np.pad(np.asarray(psf), list(zip(before, both - before, strict=True)))
        for psf, (before, both) in zip(psfs, margins, strict=True)
    ]
    record = {"version": cle_fft.__version__, "parameters": {"psf": [descriptions]}}
    written = dataclasses.replace(
        stack, data=np.stack(padded), axes="C" + spatial_axes(stack), origin_um=(), record=record
    )
    cle_fft.io.write(options.output, written, overwrite=options.overwrite)
    widths = "; ".join(widths_in_words(psf, stack.voxel_size_um) for psf in psfs)
    print(f"Wrote {options.output}: {format_shape(shape)}, {widths}.")


def _averaged(options: argparse.Namespace) -> tuple[Stack, list[Any], list[dict[str, Any]]]:
    microscope = optics.microscope_of(options)
    microscope.require_no_optics("beads")
    stack, channels, notes = read_channels(options.beads, "an image of beads")
    tell_all("note", notes)
    stack = microscope.applied_to(stack)
    averages = [cle_fft.psf.from_beads(channel, shape=options.shape) for channel in channels]
    for average in averages:
        dropped = ", ".join(f"{count} {reason}" for reason, count in average.dropped.items())
        print(f"Beads averaged: {average.num_beads}. Dropped: {dropped}.")
    return (
        stack,
        averages,
        [{"file": options.beads.name, "beads": one.num_beads} for one in averages],
    )


def _computed(options: argparse.Namespace) -> tuple[Stack, list[Any], list[dict[str, Any]]]:
    axes = "YX" if len(options.voxel_size or ()) == 2 else "ZYX"
    microscope = optics.microscope_of(options)
    lists = (microscope.wavelength, microscope.excitation, microscope.mode)
    channels = (Channel(),) * max(len(one or [None]) for one in lists)
    wanted = KernelOptions(microscope, role="beads")
    stack, kernels, notes, warnings = kernels_for(
        Stack(None, axes, channels=channels), wanted, options.shape
    )
    tell_all("note", notes)
    tell_all("warning", warnings)
    return stack, [one.values for one in kernels], [one.description for one in kernels]
