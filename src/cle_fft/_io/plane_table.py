"""When and where a file's planes were taken, along the file's own axes.

A table has an image's axes, with a length of one where nothing is told apart, and a last one for
time, exposure, z, y and x. NaN is unknown. So the facts follow their planes under any `axes`.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cle_fft._io import values
from cle_fft._model.stack import Channel, Plane, Stack

_COLUMNS = 5


def row(time_s: Any = None, exposure_s: Any = None, position_um: Sequence[Any] = ()) -> list[float]:
    facts = [values.number(time_s), values.positive(exposure_s)]
    facts += map(values.number, position_um or [None] * 3)
    return [math.nan if fact is None else fact for fact in facts]


def table(raw: Stack, along: str, rows: Iterable[Sequence[float]]) -> np.ndarray | None:
    """`rows` run along the axes with these codes. If they do not fill those, nothing is known."""
    lengths = [n if code in along else 1 for code, n in zip(raw.axes, raw.data.shape, strict=True)]
    facts = np.array(list(rows), float)
    return facts.reshape(*lengths, _COLUMNS) if len(facts) == math.prod(lengths) else None


def with_planes(
    channels: Sequence[Channel], facts: np.ndarray, axes: Mapping[str, int], at: Mapping[int, int]
) -> tuple[Channel, ...]:
    """`axes` has the number of each of T, C and Z that exists. `at` is the position's place."""
    return tuple(
        dataclasses.replace(channel, planes=_planes(facts, axes, {**at, axes.get("C", -1): number}))
        for number, channel in enumerate(channels)
    )


def _planes(facts: np.ndarray, axes: Mapping[str, int], at: Mapping[int, int]) -> tuple[Plane, ...]:
    kept = [axes[code] for code in "TZ" if code in axes]
    lengths = [facts.shape[axes[code]] if code in axes else 1 for code in "TZ"]
    index = (
        slice(None) if axis in kept else at.get(axis, 0) % length
        for axis, length in enumerate(facts.shape[:-1])
    )
    own = facts[tuple(index)]
    own = (own.swapaxes(0, 1) if kept != sorted(kept) else own).reshape(*lengths, _COLUMNS)
    planes = []
    for t, z in np.argwhere(~np.isnan(own).all(axis=-1)).tolist():
        time, exposure, *place = (None if math.isnan(n) else n for n in own[t, z].tolist())
        planes.append(Plane(t, z, time, exposure, tuple(place)))
    return tuple(planes)
