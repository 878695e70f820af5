"""The old name of choosing a count."""

from typing import Any, NamedTuple

from cle_fft._deconvolve import Deconvolved
from cle_fft._tiled.survey import TileSurvey
from cle_fft._tiled.tiles import Part, Tiles


class Problem(NamedTuple):
    work: Any
    layout: Any
    arrays: Any


def choose_count(problems: list[Problem], scheduler: Any) -> Deconvolved:
    group = [Tiles(Part(one.work, *one.arrays), one.layout, {}) for one in problems]
    work = problems[0].work
    return Deconvolved(None, *work.median_count(TileSurvey(group, work.watch, scheduler)))
