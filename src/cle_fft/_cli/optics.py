"""The flags that describe a microscope."""

import argparse
import dataclasses
from typing import Any

from cle_fft._cli.numbers import AIRY_UNITS, MICROMETRES, NANOMETRES, Number, Numbers, without_comma
from cle_fft._io.stack import REFRACTIVE_INDICES
from cle_fft._psf.microscope import Microscope, refractive_index


def add_options(parser: argparse.ArgumentParser) -> None:
    media = ", ".join(REFRACTIVE_INDICES)
    add = parser.add_argument_group("optics; each overrides what the file says").add_argument
    add("--na", type=Number(), help="the objective's numerical aperture")
    add(
        "--wavelength",
        type=Numbers(float, NANOMETRES),
        metavar="NM ...",
        help="of each channel's emission, in nm",
    )
    add("--immersion", type=_refractive_index, metavar="MEDIUM", help=f"an index, or {media}")
    add_voxel_size(add)
    add("--sample-index", type=_refractive_index, metavar="MEDIUM", help="if not the immersion's")
    add(
        "--depth",
        type=Number(float, MICROMETRES),
        metavar="UM",
        help="below the coverslip, with --sample-index",
    )
    add(
        "--pinhole",
        type=Number(float, AIRY_UNITS),
        metavar="AU",
        help="in Airy units; makes the PSF confocal",
    )
    add(
        "--excitation",
        type=Numbers(float, NANOMETRES),
        metavar="NM ...",
        help="of each channel, with --pinhole",
    )


def add_voxel_size(add: Any) -> None:
    add(
        "--voxel-size",
        type=Numbers(float, MICROMETRES),
        metavar="UM ...",
        help="z y x, or y x, in micrometres",
    )


def microscope_of(options: argparse.Namespace) -> Microscope:
    names = (one.name for one in dataclasses.fields(Microscope))
    return Microscope(**{name: getattr(options, name) for name in names})


def _refractive_index(text: str) -> float:
    try:
        return refractive_index(without_comma(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
