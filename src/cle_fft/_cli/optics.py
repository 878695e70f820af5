"""The flags that describe a microscope."""

import argparse
import dataclasses
from typing import Any

from cle_fft._cli.numbers import AIRY_UNITS, MICROMETRES, NANOMETRES, Number, Numbers, without_comma
from cle_fft._io.stack import REFRACTIVE_INDICES
from cle_fft._psf.microscope import MODES, Microscope, Pinhole, refractive_index

_PINHOLE_UNITS = AIRY_UNITS | MICROMETRES


class _PinholeSize(Number):
    """The type of a flag in Airy units, unless it has a unit of length."""

    def __call__(self, text: str) -> float | Pinhole:  # type: ignore[override]
        size = super().__call__(text)
        is_length = "m" in text.lower()
        return Pinhole(size, "um") if is_length else size


def add_options(parser: argparse.ArgumentParser, *, has_image: bool = True) -> None:
    media = ", ".join(REFRACTIVE_INDICES)
    add = parser.add_argument_group("optics; each overrides what the file says").add_argument
    add(
        "--mode",
        metavar="MODE[,MODE]",
        help=f"one for all channels, or one for each: {', '.join(MODES).replace('_', '-')}",
    )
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
        help="of the stack's middle below the coverslip, with --sample-index",
    )
    if has_image:
        add(
            "--num-psfs",
            metavar="N",
            help="blend N PSFs along z, or auto; with --sample-index; default auto in restore",
        )
    add(
        "--z-direction",
        metavar="{toward,away}",
        help="whether later slices lie toward the coverslip or away from it",
    )
    add(
        "--pinhole",
        type=_PinholeSize(float, _PINHOLE_UNITS),
        metavar="AU",
        help="in Airy units, or such as 50um; makes the PSF confocal",
    )
    add(
        "--excitation",
        type=Numbers(float, NANOMETRES),
        metavar="NM ...",
        help="each channel's laser, for confocal and two-photon PSFs",
    )
    add(
        "--magnification",
        type=Number(),
        metavar="X",
        help="from the specimen to the pinhole, for a pinhole in micrometres",
    )
    add("--disk-spacing", type=Number(), metavar="N", help="in pinhole diameters; default 5")
    add(
        "--sheet-thickness",
        type=Number(float, MICROMETRES),
        metavar="UM",
        help="a light sheet's full width at half maximum",
    )
    add(
        "--vectorial",
        action=argparse.BooleanOptionalAction,
        help="model polarisation; only restore does by default",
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
    return Microscope(**{name: getattr(options, name, None) for name in names})


def _refractive_index(text: str) -> float:
    try:
        return refractive_index(without_comma(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
