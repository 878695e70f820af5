"""What the user says about the microscope, over what a file says."""

import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from cle_fft._io.stack import (
    REFRACTIVE_INDICES,
    Channel,
    Stack,
    channels_of,
    ome_mode,
    spatial_axes,
)
from cle_fft._psf.depth import MOST_PSFS
from cle_fft._psf.patterns import Z_DIRECTIONS
from cle_fft._words import Message, list_options

# The models, and what is copied instead, with OME's name for each.
MODES = {
    "widefield": "WideField",
    "confocal": "LaserScanningConfocalMicroscopy",
    "spinning_disk": "SpinningDiskConfocal",
    "two_photon": "MultiPhotonMicroscopy",
    "light_sheet": "SPIM",
    "transmitted": "BrightField",
}
# These still have an effect where the PSF is supplied.
_NO_OPTICS = ("voxel_size", "mode")
_TRANSMITTED = re.compile(
    r"(?<![a-z])(bf|bright.?field|dic|t-?pmt|transmi(tted|ssion)|phase.?contrast)(?![a-z])"
    r"|^(tl|td|trans|phase)[\W\d_]*$",
    re.I,
)
_PINHOLE = re.compile(r"(\d+\.?\d*|\.\d+) *(au|[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]m)?")
_Value = TypeVar("_Value")


class Pinhole(NamedTuple):
    """A diameter: in Airy units, "au", or that of the pinhole itself in micrometres, "um"."""

    size: float
    unit: str


@dataclass(init=False)
class Microscope:
    """A description of the microscope. None stands for what the file says.

    Lengths are micrometres, wavelengths nanometres and the pinhole Airy units, or text such as
    "50um". `mode`, `wavelength` and `excitation` have one value, or one for each channel. Without
    a mode, a pinhole makes the PSF confocal. `num_psfs` is a count or "auto".
    """

    na: float | None
    wavelength: tuple[float, ...] | None
    immersion: float | None
    voxel_size: tuple[float, ...] | None
    sample_index: float | None
    depth: float | None
    pinhole: Pinhole | None
    excitation: tuple[float, ...] | None
    mode: tuple[str, ...] | None
    magnification: float | None
    disk_spacing: float | None
    sheet_thickness: float | None
    vectorial: bool | None
    num_psfs: int | str | None
    z_direction: str | None

    def __init__(
        self,
        *,
        na: float | None = None,
        wavelength: float | Iterable[float] | None = None,
        immersion: float | str | None = None,
        voxel_size: Iterable[float] | None = None,
        sample_index: float | str | None = None,
        depth: float | None = None,
        pinhole: float | str | Pinhole | None = None,
        excitation: float | Iterable[float] | None = None,
        mode: str | Iterable[str] | None = None,
        magnification: float | None = None,
        disk_spacing: float | None = None,
        sheet_thickness: float | None = None,
        vectorial: bool | None = None,
        num_psfs: int | str | None = None,
        z_direction: str | None = None,
    ) -> None:
        # Plain floats make the record the same, whichever front end the values came from.
        self.na = None if na is None else _number(na, "na")
        self.depth = None if depth is None else _number(depth, "depth")
        self.pinhole = None if pinhole is None else _pinhole(pinhole)
        self.immersion = None if immersion is None else refractive_index(immersion)
        self.sample_index = None if sample_index is None else refractive_index(sample_index)
        self.wavelength = _positive_numbers(wavelength, "wavelength")
        self.excitation = _positive_numbers(excitation, "excitation")
        self.voxel_size = _positive_numbers(voxel_size, "voxel_size")
        self.mode = None if mode is None else _modes(mode)
        self.magnification = _positive_number(magnification, "magnification")
        self.disk_spacing = _positive_number(disk_spacing, "disk_spacing")
        self.sheet_thickness = _positive_number(sheet_thickness, "sheet_thickness")
        self.vectorial = None if vectorial is None else bool(vectorial)
        self.num_psfs = None if num_psfs is None else _num_psfs(num_psfs)
        self.z_direction = None if z_direction is None else _direction(z_direction)

    def require_no_optics(self, instead: str) -> None:
        """Raise if a value would be ignored, since the option `instead` supplies the PSF."""
        optics = [one.name for one in dataclasses.fields(self) if one.name not in _NO_OPTICS]
        if given := [name for name in optics if getattr(self, name) is not None]:
            raise ValueError(
                Message(
                    "{instead} supplies the PSF, so {given} would be ignored. Drop one.",
                    instead=list_options(instead),
                    given=list_options(*given),
                )
            )

    def require_pairs(self) -> None:
        """Raise if a value would be ignored for want of another."""
        if self.depth is not None and self.sample_index is None:
            raise ValueError(Message("{depth} has no effect without {sample_index}. Add it."))
        if self.num_psfs not in (None, 1, "auto") and self.sample_index is None:
            raise ValueError(Message("{num_psfs} has no effect without {sample_index}. Add it."))

    def applied_to(self, stack: Stack) -> Stack:
        """Return the stack with these values in place of its own, and an entry for each channel."""
        axes, channels = spatial_axes(stack), channels_of(stack)
        if self.voxel_size and len(self.voxel_size) != len(axes):
            raise ValueError(
                Message(
                    "It has axes {found}, so {voxel_size} takes {count} values ({names}), not "
                    "{given}.",
                    found=stack.axes,
                    count=len(axes),
                    names=" ".join(axes.lower()),
                    given=len(self.voxel_size),
                )
            )
        modes = for_each(len(channels), self.mode, "mode")
        is_lit = [
            mode != "transmitted" if mode else not is_transmitted(channel)
            for channel, mode in zip(channels, modes, strict=True)
        ]
        emissions = for_each_lit(is_lit, self.wavelength, "wavelength")
        excitations = for_each_lit(is_lit, self.excitation, "excitation")
        return dataclasses.replace(
            stack,
            voxel_size_um=self.voxel_size or tuple(stack.voxel_size_um) or (None,) * len(axes),
            channels=tuple(
                dataclasses.replace(
                    channel,
                    wavelength_nm=emission or channel.wavelength_nm,
                    excitation_nm=excitation or channel.excitation_nm,
                    mode=MODES[mode] if mode else channel.mode,
                )
                for channel, emission, excitation, mode in zip(
                    channels, emissions, excitations, modes, strict=True
                )
            ),
            na=stack.na if self.na is None else self.na,
            immersion_index=stack.immersion_index if self.immersion is None else self.immersion,
            magnification=self.magnification or stack.magnification,
            z_direction=self.z_direction or stack.z_direction,
        )


def is_transmitted(channel: Channel) -> bool:
    """Many files tell only by the channel's name, and by giving it no emission."""
    is_named_so = not channel.wavelength_nm and _TRANSMITTED.search(channel.name or "")
    return ome_mode(channel) == MODES["transmitted"] or bool(is_named_so)


def refractive_index(medium: float | str) -> float:
    """Take a number, or a medium's name."""
    try:
        return REFRACTIVE_INDICES.get(str(medium).strip().lower()) or float(str(medium))
    except ValueError:
        raise ValueError(
            f"{medium!r} is neither a refractive index nor one of {', '.join(REFRACTIVE_INDICES)}."
        ) from None


def _number(value: object, option: str) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(
            Message(
                "{option} takes numbers, not {value!r}.", option=list_options(option), value=value
            )
        )
    # By way of text, a float32 of 0.1 stays 0.1.
    return float(str(value))


def _positive_numbers(
    value: float | Iterable[float] | None, option: str
) -> tuple[float, ...] | None:
    if value is None:
        return None
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    values = tuple(_number(one, option) for one in (value if is_several else [value]))  # type: ignore[union-attr]
    if not all(0 < one < math.inf for one in values):
        raise ValueError(
            Message(
                "{option} is {values}. Every value must be above zero.",
                option=list_options(option),
                values=" ".join(f"{one:g}" for one in values),
            )
        )
    return values or None


def _positive_number(value: float | None, option: str) -> float | None:
    values = None if value is None else _positive_numbers(_number(value, option), option)
    return values[0] if values else None


def _pinhole(value: float | str | Pinhole) -> Pinhole:
    if isinstance(value, Pinhole):
        return value
    if isinstance(value, str) and (match := _PINHOLE.fullmatch(value.strip().lower())):
        return Pinhole(float(match[1]), "au" if match[2] in (None, "au") else "um")
    return Pinhole(_number(value, "pinhole"), "au")


def _modes(value: str | Iterable[str]) -> tuple[str, ...]:
    """Take any spelling that a file may have, and several in one text with commas between."""
    names = {ome: mode for mode, ome in MODES.items()}
    modes = []
    for word in (value if isinstance(value, str) else ",".join(map(str, value))).split(","):
        own = word.strip().lower()
        if not (mode := own if own in MODES else names.get(ome_mode(Channel(mode=own)) or "")):
            text = "{mode} is {word!r}. Choose among {choices}."
            raise ValueError(Message(text, word=word, choices=", ".join(MODES)))
        modes.append(mode)
    return tuple(modes)


def _num_psfs(value: int | str) -> int | str:
    text = str(value).strip().lower()
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= MOST_PSFS):
        problem = "{num_psfs} is {value!r}. Give a count from 1 to {most}, or auto."
        raise ValueError(Message(problem, value=value, most=MOST_PSFS))
    return text if text == "auto" else int(text)


def _direction(value: str) -> str:
    if (word := str(value).strip().lower().replace("towards", "toward")) not in Z_DIRECTIONS:
        text = "{z_direction} is {value!r}. Give toward or away, as seen from the coverslip."
        raise ValueError(Message(text, value=value))
    return word


def for_each_lit(
    is_lit: list[bool], values: tuple[_Value, ...] | None, option: str
) -> tuple[_Value | None, ...]:
    """As `for_each`, but transmitted light gets no value, and need not be counted."""
    if values and len(values) == sum(is_lit):
        remaining = iter(values)
        return tuple(next(remaining) if lit else None for lit in is_lit)
    pairs = zip(for_each(len(is_lit), values, option), is_lit, strict=True)
    return tuple(value if lit else None for value, lit in pairs)


def for_each(
    channels: int, values: tuple[_Value, ...] | None, option: str
) -> list[_Value] | list[None]:
    """As `for_each_channel`, for an option that may be left out."""
    return [None] * channels if values is None else for_each_channel(values, channels, option)


def for_each_channel(values: Sequence[_Value], channels: int, option: str) -> list[_Value]:
    """Return a value for each channel, from one for all or one for each."""
    if len(values) not in (1, channels):
        raise ValueError(
            Message(
                "It has {channels} channel(s), so {option} takes as many values, or one for all; "
                "not {given}. A decimal comma reads as two values.",
                channels=channels,
                option=list_options(option),
                given=len(values),
            )
        )
    return list(values) * (channels // len(values))
