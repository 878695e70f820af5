"""The options that describe a microscope, and the PSF that they give."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

import cle_fft

_MEDIA = {"air": 1.0, "water": 1.333, "silicone": 1.406, "glycerol": 1.47, "oil": 1.515}
_REQUIRED = ("na", "wavelength", "immersion", "voxel_size")
_OPTIONAL = ("sample_index", "depth", "pinhole", "excitation")


def add_options(parser: argparse.ArgumentParser) -> None:
    media = ", ".join(_MEDIA)
    add = parser.add_argument_group("optics, for a computed PSF").add_argument
    add("--na", type=float, help="the objective's numerical aperture")
    add("--wavelength", type=float, metavar="NM", help="of the emission, in nanometres")
    add("--immersion", type=_refractive_index, metavar="MEDIUM", help=f"an index, or {media}")
    add("--voxel-size", **numbers_option(float, "UM"), help="z y x, or y x, in micrometres")
    add("--sample-index", type=_refractive_index, metavar="MEDIUM", help="if not the immersion's")
    add("--depth", type=float, metavar="UM", help="below the coverslip, with --sample-index")
    add("--pinhole", type=float, metavar="AU", help="in Airy units; makes the PSF confocal")
    add("--excitation", type=float, metavar="NM", help="the laser's wavelength, with --pinhole")


def numbers_option(kind: type, metavar: str) -> dict[str, Any]:
    """Return the settings of an option that takes numbers, separated by spaces or commas."""

    def numbers(text: str) -> list[Any]:
        return [kind(part) for part in text.split(",")]

    return {"type": numbers, "nargs": "+", "action": _Joined, "metavar": metavar}


def refuse_model_options(options: argparse.Namespace, rival: str) -> None:
    """Raise if optics were given although `rival` supplies the PSF."""
    given = [name for name in (*_REQUIRED[:3], *_OPTIONAL) if getattr(options, name) is not None]
    if given:
        raise ValueError(
            f"{rival} supplies the PSF, so {_flags(given)} would be ignored. Drop one."
        )


def model_psf(
    options: argparse.Namespace, alternative: str, shape: Sequence[int] | None = None
) -> np.ndarray:
    missing = [name for name in _REQUIRED if getattr(options, name) is None]
    if missing:
        raise ValueError(f"To compute the PSF, add {_flags(missing)}. Or give {alternative}.")
    for name, needed in (("depth", "sample_index"), ("excitation", "pinhole")):
        if getattr(options, name) is not None and getattr(options, needed) is None:
            raise ValueError(f"{_flags([name])} has no effect without {_flags([needed])}. Add it.")
    optics = {
        "na": options.na,
        "wavelength_nm": options.wavelength,
        "immersion_index": options.immersion,
        "voxel_size_um": options.voxel_size,
        "shape": shape,
        "sample_index": options.sample_index,
        "depth_um": options.depth or 0.0,
    }
    if options.pinhole is None:
        return cle_fft.psf.widefield(**optics)
    return cle_fft.psf.confocal(
        **optics, pinhole_au=options.pinhole, excitation_nm=options.excitation
    )


def recorded(options: argparse.Namespace) -> dict[str, Any]:
    """Return the optics that were given, for an output's metadata."""
    values = {name: getattr(options, name) for name in (*_REQUIRED, *_OPTIONAL)}
    return {name: value for name, value in values.items() if value is not None}


class _Joined(argparse.Action):
    def __call__(self, _parser: Any, options: Any, lists: Any, _flag: Any = None) -> None:
        setattr(options, self.dest, tuple(number for numbers in lists for number in numbers))


def _refractive_index(text: str) -> float:
    try:
        return _MEDIA.get(text.lower()) or float(text)
    except ValueError:
        message = f"{text!r} is neither a refractive index nor one of {', '.join(_MEDIA)}"
        raise argparse.ArgumentTypeError(message) from None


def _flags(names: Sequence[str]) -> str:
    return ", ".join("--" + name.replace("_", "-") for name in names)
