"""Which model a channel needs, and its arguments, from the file and from the user."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from cle_fft._model.stack import MIN_TWO_PHOTON_NM, MODES, Channel, Stack, channels_of, ome_mode
from cle_fft._psf.patterns import MAX_PINHOLE_AU
from cle_fft.notes import Message, Note, format_shape, invalid, list_options, tell
from cle_fft.options import Microscope, for_each_channel

_Value = TypeVar("_Value")
PINHOLED = ("confocal", "spinning_disk")
# Parts of OME's names for acquisition modes that have no model.
_UNMODELLED = re.compile("STED|StructuredIllumination|SecondHarmonic")
# In a single plane, their PSF is that of the objective alone.
_EVANESCENT = ("TIRF", "TotalInternalReflection")
# A common dye's emission over its laser's wavelength, and the most that is credible.
_STOKES_SHIFT, _MAX_STOKES_SHIFT = 1.08, 1.6
# For each option, the modes in which it has an effect.
_USES = {
    "pinhole": PINHOLED,
    "magnification": PINHOLED,
    "excitation": (*PINHOLED, "two_photon"),
    "disk_spacing": ("spinning_disk",),
    "sheet_thickness": ("light_sheet",),
}
_WORDS = {
    "na": "NA {:g}",
    "wavelength_nm": "{:g} nm",
    "immersion_index": "immersion index {:g}",
    "excitation_nm": "laser {:g} nm",
    "pinhole_au": "pinhole {:g} AU",
    "disk_spacing": "pinholes {:g} diameters apart",
    "sheet_thickness_um": "sheet {:g} um thick",
    "sample_index": "sample index {:g}",
    "depth_um": "{:g} um deep",
}


def applied_to(stack: Stack, microscope: Microscope) -> Stack:
    """Return the stack with the user's values over its own, and an entry for each channel."""
    axes, channels, sizes = stack.spatial_axes, channels_of(stack), microscope.voxel_size
    if sizes and len(sizes) != len(axes):
        raise invalid(
            "It has axes {found}, so {voxel_size} takes {count} values ({names}), not {given}.",
            found=stack.axes,
            count=len(axes),
            names=" ".join(axes.lower()),
            given=len(sizes),
        )
    modes = for_each_lit([True] * len(channels), microscope.mode, "mode")
    is_lit = [
        mode != "transmitted" if mode else not channel.is_transmitted
        for channel, mode in zip(channels, modes, strict=True)
    ]
    emissions = for_each_lit(is_lit, microscope.wavelength, "wavelength")
    lasers = for_each_lit(is_lit, microscope.excitation, "excitation")
    return dataclasses.replace(
        stack,
        voxel_size_um=sizes or tuple(stack.voxel_size_um) or (None,) * len(axes),
        channels=tuple(
            dataclasses.replace(
                channel,
                wavelength_nm=emission or channel.wavelength_nm,
                excitation_nm=laser or channel.excitation_nm,
                mode=MODES[mode] if mode else channel.mode,
            )
            for channel, emission, laser, mode in zip(
                channels, emissions, lasers, modes, strict=True
            )
        ),
        na=microscope.na or stack.na,
        immersion_index=microscope.immersion or stack.immersion_index,
        magnification=microscope.magnification or stack.magnification,
        # The user's is the total.
        relay_magnification=1.0 if microscope.magnification else stack.relay_magnification,
        z_direction=microscope.z_direction or stack.z_direction,
    )


def for_each_lit(
    is_lit: Sequence[bool], values: Sequence[_Value] | None, option: str
) -> list[_Value | None]:
    """Return an option's value for each channel. Transmitted light need not be counted."""
    if values and len(values) == sum(is_lit):
        remaining = iter(values)
        return [next(remaining) if lit else None for lit in is_lit]
    each = for_each_channel(values or [None], len(is_lit), option)
    return [value if lit else None for value, lit in zip(each, is_lit, strict=True)]


def modes_of(stack: Stack, microscope: Microscope) -> list[str]:
    """Return one of `MODES` for each channel, or else the name of a mode that has no model."""
    channels = channels_of(stack)
    if microscope.mode:
        return for_each_channel(microscope.mode, len(channels), "mode")
    modes = [_mode_in_the_file(stack, channel) for channel in channels]
    if microscope.pinhole is None:
        return modes
    # A pinhole makes the PSF confocal, except beside channels that it is plainly meant for.
    kept = ("transmitted", "spinning_disk")
    is_meant_for_some = any(mode in PINHOLED for mode in modes)
    return [
        mode if mode in kept or (is_meant_for_some and _is_named(channel, mode)) else "confocal"
        for channel, mode in zip(channels, modes, strict=True)
    ]


def _is_named(channel: Channel, mode: str) -> bool:
    return mode not in PINHOLED and ome_mode(channel.mode) is not None


def _mode_in_the_file(stack: Stack, channel: Channel) -> str:
    if channel.is_transmitted:
        return "transmitted"
    name = ome_mode(channel.mode) or channel.mode or ""
    if unmodelled := _UNMODELLED.search(name):
        return unmodelled[0]
    mode = next((mode for mode, ome in MODES.items() if ome == name), None)
    has_pinhole = bool(channel.pinhole_au or channel.pinhole_um)
    if name in _EVANESCENT:
        mode = name if "Z" in stack.axes else "widefield"
    elif mode is None and (has_pinhole or "Confocal" in name):
        mode = "confocal"
    elif not name:
        mode = "light_sheet" if stack.skew_degrees else "widefield"
    # Point scanners call themselves confocal, whichever laser is on.
    laser, emission = channel.excitation_nm or 0, channel.wavelength_nm or 0
    is_infrared = laser >= max(MIN_TWO_PHOTON_NM, 1.2 * emission) and emission
    return "two_photon" if mode == "confocal" and is_infrared else mode or name


def require_known_optics(stack: Stack, modes: list[str], microscope: Microscope, role: str) -> None:
    """Raise if a model lacks a value, or if one that the user gave would be ignored."""
    instead = list_options(role)
    if unmodelled := [mode for mode in modes if mode not in MODES]:
        raise invalid(
            "Its acquisition mode is {found}, for which there is no model. Give {instead}. Or name "
            "the nearest model with {mode}.",
            found=unmodelled[0],
            instead=instead,
        )
    lit = [pair for pair in zip(stack.channels, modes, strict=True) if pair[1] != "transmitted"]
    for option, users in _USES.items() if lit else ():
        if getattr(microscope, option) is not None and not set(users) & set(modes):
            raise invalid(
                "{option} has no effect without {needed}. Add it.",
                option=list_options(option),
                needed=Message("{pinhole}")
                if "confocal" in users and option != "pinhole" and not microscope.mode
                else Message("{mode} {name}", name=users[0]),
            )
    for channel, model in lit if stack.relay_magnification is None else ():
        if model in PINHOLED and (diameter := _physical_pinhole(channel, microscope)):
            raise invalid(
                "Its pinhole is {diameter:.4g} um, but its scan head magnifies by a factor that "
                "the file does not give. Give {pinhole} in Airy units, as the microscope "
                "shows it, or the total {magnification}. Or give {instead}.",
                diameter=diameter,
                instead=instead,
            )
    lacks = [(mode, _lacking(stack, channel, mode, microscope)) for channel, mode in lit]
    if missing := list(dict.fromkeys(name for _, names in lacks for name in names)):
        mode = next((mode for mode, names in lacks if set(names) & _USES.keys()), None)
        raise invalid(
            "To compute {which} PSF, add {missing}. Or give {instead}.",
            which=f"its {_in_words(mode)}" if mode else "the",
            missing=list_options(*missing),
            instead=instead,
        )


def _lacking(stack: Stack, channel: Channel, mode: str, microscope: Microscope) -> list[str]:
    is_two_photon = mode == "two_photon"
    needs_magnification = mode in PINHOLED and _physical_pinhole(channel, microscope)
    has_pinhole = microscope.pinhole or channel.pinhole_au or channel.pinhole_um
    is_lacking = {
        "na": stack.na is None,
        "wavelength": not is_two_photon and channel.wavelength_nm is None,
        "immersion": stack.immersion_index is None,
        "voxel_size": None in stack.voxel_size_um,
        "pinhole": mode in PINHOLED and not has_pinhole,
        "magnification": needs_magnification and not stack.magnification,
        "excitation": is_two_photon and not _two_photon_laser(channel, microscope),
        "sheet_thickness": mode == "light_sheet" and microscope.sheet_thickness is None,
    }
    return [name for name, lacks in is_lacking.items() if lacks]


def _two_photon_laser(channel: Channel, microscope: Microscope) -> float | None:
    """Files often give the dye's one-photon line instead."""
    is_credible = microscope.excitation or (channel.excitation_nm or 0) >= MIN_TWO_PHOTON_NM
    return channel.excitation_nm if is_credible else None


def _physical_pinhole(channel: Channel, microscope: Microscope) -> float | None:
    """Return its diameter in micrometres, unless it is known in Airy units."""
    if microscope.pinhole:
        return microscope.pinhole.size if microscope.pinhole.is_physical else None
    return None if channel.pinhole_au else channel.pinhole_um


def described(stack: Stack, channel: Channel, mode: str, microscope: Microscope) -> dict[str, Any]:
    """Return a model's name, and those arguments of its function that are known and matter."""
    laser = pinhole = None
    if mode in PINHOLED:
        if channel.mode and ome_mode(channel.mode) not in MODES.values():
            text = "The mode {found} has no model, and is taken as confocal. {mode} sets another."
            tell(Note("psf_assumed", text, found=channel.mode))
        pinhole = _pinhole_au(stack, channel, microscope)
        laser = channel.excitation_nm if microscope.excitation else _credible_laser(channel)
    is_asymmetric = "Z" in stack.axes and microscope.sample_index not in (
        None,
        stack.immersion_index,
    )
    every = {
        "model": mode,
        "wavelength_nm": None if mode == "two_photon" else channel.wavelength_nm,
        "excitation_nm": channel.excitation_nm if mode == "two_photon" else laser,
        "na": stack.na,
        "immersion_index": stack.immersion_index,
        "voxel_size_um": stack.voxel_size_um,
        "sample_index": microscope.sample_index,
        "depth_um": microscope.depth,
        "pinhole_au": pinhole,
        "disk_spacing": microscope.disk_spacing if mode == "spinning_disk" else None,
        "sheet_thickness_um": microscope.sheet_thickness if mode == "light_sheet" else None,
        "vectorial": microscope.vectorial or None,
        "z_direction": stack.z_direction if is_asymmetric else None,
    }
    return {name: value for name, value in every.items() if value is not None}


def _pinhole_au(stack: Stack, channel: Channel, microscope: Microscope) -> float:
    diameter = _physical_pinhole(channel, microscope)
    if diameter is None:
        return microscope.pinhole.size if microscope.pinhole else channel.pinhole_au or 0
    na, emission = stack.na or 0, channel.wavelength_nm or 1
    factor = (stack.magnification or 1) * (stack.relay_magnification or 1)
    size = round(diameter / factor * na / (1.22e-3 * emission), 3)
    note = Note(
        "psf_assumed",
        "A pinhole of {diameter:g} um is {size:.2f} Airy units at {emission:g} nm, if the "
        "optics before it magnify {factor:g}x. Otherwise give the total as {magnification}, "
        "or {pinhole} in Airy units.",
        diameter=diameter,
        size=size,
        emission=emission,
        factor=factor,
    )
    if size > MAX_PINHOLE_AU:
        raise ValueError(note)
    tell(note)
    return size


def _credible_laser(channel: Channel) -> float:
    emission, laser = channel.wavelength_nm or 0, channel.excitation_nm
    if laser and 1 < emission / laser < _MAX_STOKES_SHIFT:
        return laser
    assumed = float(round(emission / _STOKES_SHIFT))
    tell(
        Note(
            "psf_assumed",
            "The file gives {found} for the emission at {emission:g} nm, so {assumed:g} nm is "
            "assumed. {excitation} sets it.",
            found=f"an unlikely laser of {laser:g} nm" if laser else "no laser",
            emission=emission,
            assumed=assumed,
        )
    )
    return assumed


def in_words(arguments: dict[str, Any]) -> str:
    words = [_in_words(arguments["model"])]
    words += [text.format(arguments[name]) for name, text in _WORDS.items() if name in arguments]
    words.append(f"voxels of {format_shape(arguments['voxel_size_um'])} um")
    if "z_direction" in arguments:
        words.append(f"z rising {direction_in_words(arguments['z_direction'])}")
    return ", ".join([*words, *(["vectorial"] if arguments.get("vectorial") else [])])


def direction_in_words(direction: str) -> str:
    return f"{'away from' if direction == 'away' else direction} the coverslip"


def _in_words(mode: str) -> str:
    return {"spinning_disk": "spinning-disk confocal"}.get(mode, mode.replace("_", "-"))
