"""Numbered files, such as z000.tif to z099.tif, taken as one stack."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cle_fft._io import values
from cle_fft._io.formats import Opened, bare_name, open_file
from cle_fft._io.sources import Stacked
from cle_fft._model.lazy import View
from cle_fft._model.stack import AXES, Channel, Plane, Stack, all_valid, by_axis, channels_of
from cle_fft.notes import Note, invalid

_MIN_SLICES = 3
_NUMBER = re.compile(r"(\d+)")
_LABELLED_NUMBER = r"(?:(?:^|[\W_]+)(?:[a-z]|ch|slice|plane|time))?[\W_]*\0"


class Numbered(NamedTuple):
    """Files whose names differ only in some numbers."""

    # Without those numbers.
    name: str
    # By those numbers, in ascending order.
    files: dict[tuple[int, ...], Path]

    @property
    def first(self) -> Path:
        return next(iter(self.files.values()))


def checked_sequence(text: object) -> str:
    axes = str(text).upper()
    if not axes or len(set(axes)) < len(axes) or not set(axes) <= set("TCZ"):
        raise invalid(
            "{sequence} is {value!r}. Give Z, T or C for each number that counts the files, in "
            "the order in which their names have them, such as Z or TZ.",
            value=text,
        )
    return axes


def numbered_among(paths: Iterable[Path], count: int) -> list[Numbered]:
    """Group files by all of their names but the last `count` numbers that vary."""
    families = collections.defaultdict(list)
    for path in paths:
        families[path.parent, path.suffix, *_NUMBER.split(path.stem)[::2]].append(path)
    groups: dict[tuple[Path, str], Numbered] = {}
    for family in families.values():
        rows = sorted((tuple(map(int, _NUMBER.findall(path.stem))), path) for path in family)
        columns = zip(*(numbers for numbers, _ in rows), strict=True)
        counting = [n for n, column in enumerate(columns) if len(set(column)) > 1][-count:]
        for numbers, path in rows:
            words = _NUMBER.split(bare_name(path))
            for n in counting:
                words[2 * n + 1] = "\0"
            pattern = "".join(words)
            name = re.sub(_LABELLED_NUMBER, "", pattern, flags=re.IGNORECASE).strip("_-. ")
            group = Numbered(name or path.resolve().parent.name, {})
            group = groups.setdefault((path.parent, pattern + path.suffix), group)
            # z1 and z01 are not one plane, so the second stands alone.
            if group.files.setdefault(tuple(numbers[n] for n in counting), path) != path:
                groups[path.parent, path.name] = Numbered(bare_name(path), {(): path})
    return list(groups.values())


def numbered_like(path: Path, count: int) -> Numbered:
    """Return the files in its folder that a file belongs to."""
    siblings = (entry for entry in path.parent.iterdir() if entry.suffix == path.suffix)
    groups = numbered_among(siblings, count)
    own = (group for group in groups if path in group.files.values())
    return next(own, Numbered(bare_name(path), {(): path}))


def open_numbered(numbered: Numbered, sequence: str, axes: str | None = None) -> Opened:
    """`sequence` says what each number counts. `axes` overrides those of each file."""
    first = open_file(numbered.first, axes)
    if len(numbered.files) == 1 or len(first.files) > 1:
        return first
    lengths = _lengths(numbered, sequence)
    if shared := set(sequence) & {axis for stack in first.stacks for axis in stack.axes}:
        raise invalid(
            "{path} has a {axis} axis of its own. Give {sequence} another letter.",
            path=numbered.first,
            axis=min(shared),
        )
    every = [first, *(open_file(path, axes) for path in list(numbered.files.values())[1:])]
    for path, opened in zip(numbered.files.values(), every, strict=True):
        if _layout(opened) != _layout(first):
            raise ValueError(
                f"{path} holds {_layout(opened)}, and {numbered.first.name} {_layout(first)}, so "
                "they make no stack. Move one away."
            )
    by_position = zip(*(opened.stacks for opened in every), strict=True)
    stacks = [_joined(pieces, sequence, lengths) for pieces in by_position]
    files = {file for opened in every for file in opened.files}
    warnings = [note for opened in every for note in opened.notes if note.is_warning]
    return Opened(stacks, files, [*dict.fromkeys(first.notes + warnings)])


def notes_on_planes(numbered: Numbered, first: Opened) -> list[Note]:
    """Return a note if files that are taken one by one may be the slices of a stack."""
    is_plane = len(first.files) == len(first.stacks) == 1 and first.stacks[0].axes in ("YX", "CYX")
    if len(numbered.files) < _MIN_SLICES or not is_plane:
        return []
    note = Note(
        "numbered_planes",
        "{path} is the first of {count} numbered planes, and each is taken alone. If they are the "
        "slices of one stack, give {sequence} Z.",
        path=numbered.first,
        count=len(numbered.files),
    )
    return [note]


def _lengths(numbered: Numbered, sequence: str) -> list[int]:
    """Raise unless the numbers fill a grid."""
    counts = [sorted(set(column)) for column in zip(*numbered.files, strict=True)]
    if len(counts) != len(sequence):
        raise invalid(
            "{count} number(s) vary in the names like {path}, so {sequence} takes as many "
            "letters, not {given}.",
            count=len(counts),
            path=numbered.first,
            given=sequence,
        )
    # Channels may be numbered by wavelength. Slices and times need an even step.
    lengths = [
        len(count) if axis == "C" else _span(count)
        for axis, count in zip(sequence, counts, strict=True)
    ]
    if math.prod(lengths) != len(numbered.files):
        raise ValueError(
            f"The files like {numbered.first} have gaps in their numbers: there are "
            f"{len(numbered.files)} of {math.prod(lengths)}. Check that the copy is complete."
        )
    return lengths


def _span(numbers: list[int]) -> int:
    step = math.gcd(*(number - numbers[0] for number in numbers)) or 1
    return (numbers[-1] - numbers[0]) // step + 1


def _layout(opened: Opened) -> str:
    return ", ".join(
        f"{stack.axes} {stack.data.shape} of {stack.data.dtype}" for stack in opened.stacks
    )


def _joined(pieces: Sequence[Stack], sequence: str, lengths: list[int]) -> Stack:
    first, data = pieces[0], Stacked([piece.data for piece in pieces], lengths)
    stored = sequence + first.axes
    axes = "".join(
        a for a in AXES if a in stored and (a in "YX" or data.shape[stored.index(a)] > 1)
    )
    spatial = [axis for axis in axes if axis in "ZYX"]
    channels = first.channels
    if "C" in sequence:
        along = sequence.index("C")
        stride = math.prod(lengths[along + 1 :])
        channels = tuple(channels_of(pieces[stride * n])[0] for n in range(lengths[along]))
    order, masks = [stored.index(axis) for axis in axes], all_valid(pieces)
    return dataclasses.replace(
        first,
        data=View(data, order),
        valid=View(Stacked(masks, lengths), order) if masks else None,
        axes=axes,
        voxel_size_um=tuple(map(by_axis(first.voxel_size_um).get, spatial)),
        origin_um=tuple(map(by_axis(first.origin_um).get, spatial)),
        channels=_with_all_planes(channels, pieces, sequence, lengths),
        record={},
    )


def _with_all_planes(
    channels: Sequence[Channel], pieces: Sequence[Stack], sequence: str, lengths: list[int]
) -> tuple[Channel, ...]:
    """Each file's times count from its own date."""
    planes = collections.defaultdict(list)
    for place, piece in zip(np.ndindex(*lengths), pieces, strict=True):
        at = dict.fromkeys("TCZ", 0) | dict(zip(sequence, place, strict=True))
        delay = values.seconds_between(pieces[0].date, piece.date)
        stage = tuple(map(piece.corner_um.get, "ZYX"))
        for number, channel in enumerate(channels_of(piece), at["C"]):
            is_known = delay is not None or piece.corner_um
            for plane in channel.planes or [Plane(position=stage)] * bool(is_known):
                time = plane.time_s
                if delay is not None and (time is not None or not (plane.t or plane.z)):
                    time = delay + (time or 0)
                moved = plane._replace(t=plane.t + at["T"], z=plane.z + at["Z"], time_s=time)
                planes[number].append(moved)
    return tuple(
        dataclasses.replace(channel, planes=tuple(sorted(planes[n], key=lambda plane: plane[:2])))
        for n, channel in enumerate(channels)
    )
