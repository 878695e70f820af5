"""Deciding what a file's axes mean, and putting them in order."""

import dataclasses
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cle_fft._io.plane_table import with_planes
from cle_fft._io.sources import Stacked
from cle_fft._model.lazy import View
from cle_fft._model.stack import AXES, Channel, Stack, by_axis
from cle_fft.notes import Note, invalid

# Beyond those of AXES, readers use these codes. A bare array has only unlabelled axes.
UNLABELLED = "Q"
POSITION = "P"
UNRELIABLE = "?"
COLOUR = "S"
# The raw images of Airyscan, ApoTome or SIM.
PHASE = "h"

_COLOURS = {"red": "#FF0000", "green": "#00FF00", "blue": "#0000FF", "alpha": None}
_MANY_CHANNELS = 8


class Arranged(NamedTuple):
    """A stack for each position, and what to tell the user about its axes."""

    stacks: list[Stack]
    notes: list[Note]


def arranged(
    path: Path, raw: Stack, table: np.ndarray | None, override: str | None, *, takes_axes: bool
) -> Arranged:
    """Give the axes of a reader's stack their meaning, which is `override` if the user gave one."""
    shape, is_bare = raw.data.shape, set(raw.axes) == {UNLABELLED}
    if is_bare:
        raw = dataclasses.replace(raw, axes=raw.axes[:-2] + "YX")
    # The user may name the axes of length one, or leave them out.
    names_all = override is not None and len(override) == len(shape)
    numbers = [n for n, code in enumerate(raw.axes) if names_all or shape[n] > 1 or code in "YX"]
    found, lengths = "".join(raw.axes[n] for n in numbers), tuple(shape[n] for n in numbers)
    if override is None:
        is_spectrum = len({channel.wavelength_nm for channel in raw.channels}) > _MANY_CHANNELS
        meaning, notes = _guessed(
            path, found, lengths, takes_axes=takes_axes, is_spectrum=is_spectrum
        )
        return Arranged(_stacks(raw, table, meaning, numbers), notes)
    if len(override) != len(lengths):
        raise invalid(
            "{path} has shape {shape}, so {axes} takes {count} letters, not {given}.",
            path=path,
            shape=lengths,
            count=len(lengths),
            given=override,
        )
    warnings = [] if is_bare else _turning_warnings(path, found, override, lengths)
    return Arranged(_stacks(raw, table, override, numbers), warnings)


def checked_axes(text: str) -> str:
    """Return the axes as the user named them, in capitals."""
    axes = text.upper()
    others = axes.replace(POSITION, "")
    if len(set(others)) < len(others) or not set("YX") <= set(others) <= set(AXES):
        raise ValueError(
            f"The axes {text!r} make no sense. Give Y, X and any of Z, C and T, each once, and P "
            "for positions, in the file's order, such as ZCYX."
        )
    return axes


def as_stored(raw: Stack) -> Stack:
    """Keep the file's order, without axes of length one and with no guess among the others."""
    kept = [n for n, code in enumerate(raw.axes) if raw.data.shape[n] > 1 or code in "YX"]
    axes = "".join(raw.axes[n] for n in kept)
    axes = axes if "C" in axes else axes.replace(COLOUR, "C")
    axes = "".join(c if c in AXES + POSITION and axes.count(c) == 1 else UNRELIABLE for c in axes)
    valid = raw.valid and View(raw.valid, kept)
    return dataclasses.replace(raw, data=View(raw.data, kept), valid=valid, axes=axes)


def with_rows(raw: Stack) -> Stack:
    """Give a scan of xz planes or of lines the y axis that it lacks."""
    if "Y" in raw.axes:
        return raw
    return dataclasses.replace(raw, data=Stacked([raw.data], [1]), axes="Y" + raw.axes)


def _stacks(
    raw: Stack, table: np.ndarray | None, meaning: str, stored_axes: list[int]
) -> list[Stack]:
    """`meaning` has a code for each of `stored_axes`. Several may be positions."""
    shape, pairs = raw.data.shape, list(zip(meaning, stored_axes, strict=True))
    numbers = {code: n for code, n in pairs if shape[n] > 1 or code in "YX"}
    axes = "".join(code for code in AXES if code in numbers)
    if any(shape[n] > 1 and raw.axes[n] not in (code, COLOUR) for code, n in pairs):
        raw = dataclasses.replace(raw, channels=raw.without_planes().channels)
    count = shape[numbers["C"]] if "C" in numbers else 1
    channels = raw.channels if len(raw.channels) == count else (Channel(),) * count
    if "C" in numbers and raw.axes[numbers["C"]] == COLOUR and count in (3, 4):
        # What the file says of its one channel, such as its mode, holds for each colour.
        shared = raw.channels[0] if len(raw.channels) == 1 else Channel()
        channels = tuple(
            Channel(name=name, colour=colour, mode=shared.mode, planes=shared.planes)
            for name, colour in list(_COLOURS.items())[:count]
        )
    # A size belongs to the axis as it is stored, whatever that is called now.
    stored = [
        raw.axes[numbers[code]] if raw.axes[numbers[code]] in "ZYX" else code
        for code in axes
        if code in "ZYX"
    ]
    along = [n for code, n in pairs if code == POSITION]
    places = itertools.product(*(range(shape[n]) for n in along))
    positions = [dict(zip(along, place, strict=True)) for place in places]
    order, stacks = [numbers[code] for code in axes], []
    for fixed in positions:
        own = channels if table is None else with_planes(channels, table, numbers, fixed)
        origin = by_axis(raw.origin_um) or _first_position(own[0])
        stack = dataclasses.replace(
            raw,
            data=View(raw.data, order, fixed),
            valid=raw.valid and View(raw.valid, order, fixed),
            axes=axes,
            voxel_size_um=tuple(map(by_axis(raw.voxel_size_um).get, stored)),
            origin_um=tuple(map(origin.get, stored)),
            channels=own,
        )
        stacks.append(stack)
    return stacks


def _first_position(channel: Channel) -> dict[str, float]:
    firsts = (plane for plane in channel.planes[:1] if plane.is_in_um and not plane.z)
    return next((by_axis(plane.position) for plane in firsts), {})


def _guessed(
    path: Path, found: str, lengths: tuple[int, ...], *, takes_axes: bool, is_spectrum: bool
) -> tuple[str, list[Note]]:
    """Return the meaning of the axes, and notes on what was assumed."""

    def advised(finding: str, remedy: str) -> Note:
        return Note("axes_assumed", "{finding}" + f" {remedy}" * takes_axes, finding=finding)

    if PHASE in found:
        finding = (
            f"{path} holds {lengths[found.index(PHASE)]} raw phases of each plane, as Airyscan, "
            "ApoTome and SIM take them, which are no image yet. Process them in ZEN first."
        )
        apart = found.replace(PHASE, POSITION).replace(COLOUR, POSITION if "C" in found else "C")
        raise ValueError(advised(finding, "To take each phase alone, give {axes} " + apart + "."))
    notes = []
    meaning = found if "C" in found else found.replace(COLOUR, "C")
    if meaning.count(UNLABELLED) == 1 and "Z" not in meaning:
        length = lengths[meaning.index(UNLABELLED)]
        finding = f"{path} does not label its axis of length {length}, so it is taken as z."
        notes.append(advised(finding, "If it is time or channels, give {axes}."))
        meaning = meaning.replace(UNLABELLED, "Z")
    shown = "".join(code if code in AXES + POSITION else UNRELIABLE for code in meaning)
    is_repeated = any(shown.count(code) > 1 for code in AXES)
    if UNRELIABLE in shown or is_repeated or not set("YX") <= set(shown):
        finding = (
            f"{path} has shape {lengths} and axes {shown}, which leaves open what is z, time or "
            "channel."
        )
        remedy = "Give {axes}: a letter for each axis, from P (positions), T, C, Z, Y and X."
        raise ValueError(
            advised(finding, remedy) if takes_axes else f"{finding} Save it as an OME-TIFF."
        )
    if (
        "C" in meaning
        and "Z" not in meaning
        and not is_spectrum
        and lengths[meaning.index("C")] > _MANY_CHANNELS
    ):
        finding = f"{path} says that it has {lengths[meaning.index('C')]} channels and no z."
        as_slices = meaning.replace("C", "Z")
        notes.append(advised(finding, "If they are slices, give {axes} " + as_slices + "."))
    return meaning, notes


def _turning_warnings(path: Path, found: str, given: str, lengths: tuple[int, ...]) -> list[Note]:
    """Fiji and OME name axes fastest first, as XYZ, so users do too, and turn the stack."""
    # A stack that is 3 or 4 wide is often stored as colour, with its planes mislabelled.
    plane = [given[found.rindex(code)] for code in "YX" if code in found]
    if found.endswith(COLOUR) or set(plane) <= set("YX"):
        return []
    return [
        Note(
            "axes_turned",
            "{path} has axes {found} of shape {shape}, so {axes} {given} turns it on its side. "
            "Name them in the file's order, slowest first: Fiji's XYZ is ZYX here.",
            path=path,
            found=found.replace(UNLABELLED, UNRELIABLE),
            shape=lengths,
            given=given,
        )
    ]
