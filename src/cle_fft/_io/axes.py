"""Deciding what a file's axes mean, and putting them in order."""

import dataclasses
from pathlib import Path

from cle_fft._io.sources import View
from cle_fft._io.stack import AXES, Channel, Stack, by_axis

# Beyond those of AXES, readers use the codes below. S is for colour samples.
UNLABELLED = "Q"
POSITION = "P"
UNRELIABLE = "?"

_COLOURS = ("red", "green", "blue", "alpha")
_MANY_CHANNELS = 8


def arranged(path: Path, raw: Stack, override: str | None, notes: list[str]) -> list[Stack]:
    """Return a stack for each position. `raw` has the file's axes, and z, y and x calibration."""
    shape = raw.data.shape
    if override is not None and len(override) == len(shape):
        codes = dict(enumerate(override))
    else:
        codes = {n: code for n, code in enumerate(raw.axes) if shape[n] > 1 or code in "YX"}
    lengths = tuple(shape[axis] for axis in codes)
    found = "".join(codes.values())
    meaning = _guessed(path, found, lengths, notes) if override is None else override
    if len(meaning) != len(lengths):
        raise ValueError(
            f"{path} has shape {lengths}, so --axes takes {len(lengths)} letters, not {meaning}."
        )

    place = {
        code: axis
        for code, axis in zip(meaning, codes, strict=True)
        if shape[axis] > 1 or code in "YX"
    }
    axes = "".join(code for code in AXES if code in place)
    count = shape[place["C"]] if "C" in place else 1
    channels = raw.channels if len(raw.channels) == count else (Channel(),) * count
    if "C" in place and raw.axes[place["C"]] == "S" and count in (3, 4):
        channels = tuple(Channel(name=name) for name in _COLOURS[:count])
    # A size belongs to the axis as it is stored, whatever that is called now.
    stored = [
        raw.axes[place[code]] if raw.axes[place[code]] in "ZYX" else code
        for code in axes
        if code in "ZYX"
    ]
    positions = (
        [{place[POSITION]: n} for n in range(shape[place[POSITION]])] if "P" in place else []
    )
    return [
        dataclasses.replace(
            raw,
            data=View(raw.data, [place[code] for code in axes], fixed),
            axes=axes,
            voxel_size_um=_along(stored, raw.voxel_size_um),
            origin_um=_along(stored, raw.origin_um),
            channels=channels,
        )
        for fixed in positions or [{}]
    ]


def checked_override(text: str) -> str:
    axes = text.upper()
    if len(set(axes)) < len(axes) or not set("YX") <= set(axes) <= set(AXES + POSITION):
        raise ValueError(
            f"The axes {text!r} make no sense. Give Y, X and any of Z, C, T and P (positions), "
            "each once and in the file's order, such as ZCYX."
        )
    return axes


def _along(axes: list[str], values: tuple[float | None, ...]) -> tuple[float | None, ...]:
    return tuple(map(by_axis(values).get, axes))


def _guessed(path: Path, found: str, lengths: tuple[int, ...], notes: list[str]) -> str:
    meaning = found if "C" in found else found.replace("S", "C")
    if meaning.count(UNLABELLED) == 1 and "Z" not in meaning:
        notes.append(
            f"{path} does not label its axis of length {lengths[meaning.index(UNLABELLED)]}, so it "
            "is taken as z. If it is time or channels, say so with --axes."
        )
        meaning = meaning.replace(UNLABELLED, "Z")
    unclear = [n for n, code in enumerate(meaning) if code not in AXES + POSITION]
    if unclear or len(set(meaning)) < len(meaning) or not set("YX") <= set(meaning):
        shown = "".join("?" if n in unclear else code for n, code in enumerate(meaning))
        raise ValueError(
            f"{path} has shape {lengths} and axes {shown}, which leaves open what is z, time or "
            "channel. Name each axis with --axes, from P (positions), T, C, Z, Y and X."
        )
    if "C" in meaning and "Z" not in meaning and lengths[meaning.index("C")] > _MANY_CHANNELS:
        notes.append(
            f"{path} says that it has {lengths[meaning.index('C')]} channels and no z. If they are "
            f"slices, add --axes {meaning.replace('C', 'Z')}."
        )
    return meaning
