"""The options that describe a microscope, and the PSFs that they give with a file's metadata."""

import argparse
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

import cle_fft
from cle_fft._cli.kernels import Kernel
from cle_fft._cli.numbers import AIRY_UNITS, MICROMETRES, NANOMETRES, Number, Numbers, without_comma
from cle_fft._io.stack import REFRACTIVE_INDICES, Stack, channels_of, spatial_axes

_MODEL_OPTIONS = ("na", "wavelength", "immersion", "sample_index", "depth", "pinhole", "excitation")
# Parts of OME's names for acquisition modes whose PSF is not the widefield one.
_CONFOCAL = "Confocal"
_UNMODELLED = ("MultiPhoton", "SPIM", "STED", "StructuredIllumination", "SecondHarmonic")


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


def check_options(options: argparse.Namespace, rival: str | None) -> None:
    """Raise if a flag would be ignored. `rival` is the flag that supplies the PSF, if any."""
    given = [name for name in _MODEL_OPTIONS if getattr(options, name) is not None]
    if rival and given:
        raise ValueError(
            f"{rival} supplies the PSF, so {_flags(given)} would be ignored. Drop one."
        )
    for name, needed in (("depth", "sample_index"), ("excitation", "pinhole")):
        if name in given and needed not in given:
            raise ValueError(f"{_flags([name])} has no effect without {_flags([needed])}. Add it.")


def with_flags(stack: Stack, options: argparse.Namespace) -> Stack:
    """Let the flags override a file's metadata."""
    flags, axes, channels = vars(options), spatial_axes(stack), channels_of(stack)
    sizes = options.voxel_size
    if sizes and len(sizes) != len(axes):
        raise ValueError(
            f"It has axes {stack.axes}, so --voxel-size takes {len(axes)} values "
            f"({' '.join(axes.lower())}), not {len(sizes)}."
        )
    if sizes and not all(0 < size < np.inf for size in sizes):
        raise ValueError(f"--voxel-size is {sizes}. Every voxel size must be above zero.")
    for flag in ("wavelength", "excitation"):
        if not (values := flags.get(flag)):
            continue
        if len(values) not in (1, len(channels)):
            raise ValueError(
                f"It has {len(channels)} channel(s), so --{flag} takes as many values, or one for "
                f"all; not {len(values)}."
            )
        channels = tuple(
            dataclasses.replace(channel, **{f"{flag}_nm": values[number % len(values)]})
            for number, channel in enumerate(channels)
        )
    return dataclasses.replace(
        stack,
        voxel_size_um=sizes or stack.voxel_size_um,
        channels=channels,
        na=stack.na if flags.get("na") is None else options.na,
        immersion_index=stack.immersion_index
        if flags.get("immersion") is None
        else options.immersion,
    )


def models(
    stack: Stack, options: argparse.Namespace, rival: str, shape: Sequence[int] | None = None
) -> list[Kernel]:
    """Compute each channel's PSF, for a stack that has been through `with_flags`."""
    modes = " ".join(channel.mode or "" for channel in stack.channels)
    if options.pinhole is None and (
        mode := next((one for one in _UNMODELLED if one in modes), None)
    ):
        raise ValueError(
            f"Its acquisition mode is {mode}, for which there is no model. Give {rival}."
        )
    needed = {
        "na": [stack.na],
        "wavelength": [channel.wavelength_nm for channel in stack.channels],
        "immersion": [stack.immersion_index],
        "voxel_size": stack.voxel_size_um or [None],
        "pinhole": [options.pinhole] if _CONFOCAL in modes else [],
    }
    if missing := [name for name, values in needed.items() if None in values]:
        kind = "its confocal" if "pinhole" in missing else "the"
        raise ValueError(f"To compute {kind} PSF, add {_flags(missing)}. Or give {rival}.")
    shared = {
        "na": stack.na,
        "immersion_index": stack.immersion_index,
        "voxel_size_um": stack.voxel_size_um,
        "sample_index": options.sample_index,
        "depth_um": options.depth,
        "pinhole_au": options.pinhole,
        "shape": shape,
    }
    kernels = []
    for channel in stack.channels:
        excitation = None if options.pinhole is None else channel.excitation_nm
        every = {"wavelength_nm": channel.wavelength_nm, "excitation_nm": excitation, **shared}
        kernels.append(_model(**{name: one for name, one in every.items() if one is not None}))
    return kernels


@functools.lru_cache(maxsize=16)
def _model(**optics: Any) -> Kernel:
    model = "confocal" if "pinhole_au" in optics else "widefield"
    words = "{}, NA {na:g}, {wavelength_nm:g} nm, immersion index {immersion_index:g}".format(
        model, **optics
    )
    return Kernel(getattr(cle_fft.psf, model)(**optics), {"model": model, **optics}, words)


def _refractive_index(text: str) -> float:
    try:
        return REFRACTIVE_INDICES.get(text.lower()) or float(without_comma(text))
    except ValueError:
        message = (
            f"{text!r} is neither a refractive index nor one of {', '.join(REFRACTIVE_INDICES)}"
        )
        raise argparse.ArgumentTypeError(message) from None


def _flags(names: Sequence[str]) -> str:
    return ", ".join("--" + name.replace("_", "-") for name in names)
