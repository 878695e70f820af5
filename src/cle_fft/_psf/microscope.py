"""What the user says about the microscope, over what a file says."""

import dataclasses
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass

from cle_fft._io.stack import REFRACTIVE_INDICES, Stack, channels_of, spatial_axes
from cle_fft._words import Message, list_options

_OPTICS = ("na", "wavelength", "immersion", "sample_index", "depth", "pinhole", "excitation")


@dataclass(init=False)
class Microscope:
    """A description of the microscope. None stands for what the file says.

    Lengths are micrometres, wavelengths nanometres and the pinhole Airy units. `wavelength` and
    `excitation` have one value, or one for each channel. A pinhole makes the PSF confocal.
    """

    na: float | None
    wavelength: tuple[float, ...] | None
    immersion: float | None
    voxel_size: tuple[float, ...] | None
    sample_index: float | None
    depth: float | None
    pinhole: float | None
    excitation: tuple[float, ...] | None

    def __init__(
        self,
        *,
        na: float | None = None,
        wavelength: float | Iterable[float] | None = None,
        immersion: float | str | None = None,
        voxel_size: Iterable[float] | None = None,
        sample_index: float | str | None = None,
        depth: float | None = None,
        pinhole: float | None = None,
        excitation: float | Iterable[float] | None = None,
    ) -> None:
        # Plain floats make the record the same, whichever front end the values came from.
        self.na = None if na is None else _number(na, "na")
        self.depth = None if depth is None else _number(depth, "depth")
        self.pinhole = None if pinhole is None else _number(pinhole, "pinhole")
        self.immersion = None if immersion is None else refractive_index(immersion)
        self.sample_index = None if sample_index is None else refractive_index(sample_index)
        self.wavelength = _positive_numbers(wavelength, "wavelength")
        self.excitation = _positive_numbers(excitation, "excitation")
        self.voxel_size = _positive_numbers(voxel_size, "voxel_size")

    def require_no_optics(self, instead: str) -> None:
        """Raise if a value would be ignored, since the option `instead` supplies the PSF."""
        if given := [name for name in _OPTICS if getattr(self, name) is not None]:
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
        if self.excitation is not None and self.pinhole is None:
            raise ValueError(Message("{excitation} has no effect without {pinhole}. Add it."))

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
        emissions = _for_each(len(channels), self.wavelength, "wavelength")
        excitations = _for_each(len(channels), self.excitation, "excitation")
        return dataclasses.replace(
            stack,
            voxel_size_um=self.voxel_size or tuple(stack.voxel_size_um) or (None,) * len(axes),
            channels=tuple(
                dataclasses.replace(
                    channel,
                    wavelength_nm=emission or channel.wavelength_nm,
                    excitation_nm=excitation or channel.excitation_nm,
                )
                for channel, emission, excitation in zip(
                    channels, emissions, excitations, strict=True
                )
            ),
            na=stack.na if self.na is None else self.na,
            immersion_index=stack.immersion_index if self.immersion is None else self.immersion,
        )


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


def _for_each(
    channels: int, values: tuple[float, ...] | None, option: str
) -> tuple[float | None, ...]:
    if values is None:
        return (None,) * channels
    if len(values) not in (1, channels):
        raise ValueError(
            Message(
                "It has {channels} channel(s), so {option} takes as many values, or one for all; "
                "not {given}.",
                channels=channels,
                option=list_options(option),
                given=len(values),
            )
        )
    return values * (channels // len(values))
