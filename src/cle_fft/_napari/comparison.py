"""Flipping between results and their sources, with matched contrast."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import napari
import numpy as np
from psygnal import Signal

from cle_fft._napari.processing import Match

FLIP_KEY = "B"


class Pair(NamedTuple):
    """A source's layer and its result's."""

    before: Any
    after: Any
    match: Match


class Comparison:
    """The last run's layers. Changing the contrast of either side changes the other's."""

    changed = Signal()

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self.pairs: list[Pair] = []
        self.shows_after = True
        self._covers = self._is_matching = self._has_same_scale = False
        viewer.layers.events.removed.connect(self._forget_removed)

    def compare(self, pairs: Sequence[Pair], *, covers: bool) -> None:
        """A result that `covers` only a part of its source leaves the rest in view."""
        self._follow([pair for pair in pairs if pair.before in self._viewer.layers])
        self._covers = covers
        self._match_sources()
        self._show(after=True)
        self._viewer.bind_key(FLIP_KEY, lambda _: self.flip(), overwrite=True)

    def put_away(self) -> None:
        """Show the sources again, so that the next results do not add to these."""
        self._show(after=False)
        self._follow([])

    def flip(self) -> None:
        self._show(after=not self.shows_after)

    def set_same_scale(self, is_same: bool) -> None:
        """Give the same light the same brightness, instead of the same percentile."""
        self._has_same_scale = is_same
        self._match_sources()

    def _show(self, *, after: bool) -> None:
        self.shows_after = after
        for pair in self.pairs:
            pair.after.visible, pair.before.visible = after, self._covers or not after
        self.changed.emit()

    def _follow(self, pairs: list[Pair]) -> None:
        for event in self._events():
            event.disconnect(self._on_contrast)
        self.pairs = pairs
        for event in self._events():
            event.connect(self._on_contrast)
        self.changed.emit()

    def _events(self) -> list[Any]:
        layers = [layer for pair in self.pairs for layer in pair[:2]]
        return [
            event
            for layer in layers
            for event in (layer.events.contrast_limits, layer.events.gamma)
        ]

    def _forget_removed(self, event: Any) -> None:
        for pair in self.pairs:
            if pair.after == event.value:
                pair.before.visible = True
        self._follow([pair for pair in self.pairs if event.value not in pair[:2]])

    def _match_sources(self) -> None:
        for pair in self.pairs:
            self._match(pair, pair.after)

    def _on_contrast(self, event: Any) -> None:
        for pair in self.pairs:
            if event.source in pair[:2] and not self._is_matching:
                self._match(pair, event.source)

    def _match(self, pair: Pair, changed: Any) -> None:
        slope, offset = 1.0, pair.match.background
        if not self._has_same_scale:
            slope = float(np.ptp(pair.match.before) / np.ptp(pair.match.after))
            offset = pair.match.before[0] - slope * pair.match.after[0]
        limits = np.array(changed.contrast_limits)
        is_after = changed == pair.after
        other = pair.before if is_after else pair.after
        self._is_matching = True
        try:
            other.contrast_limits = (
                limits * slope + offset if is_after else (limits - offset) / slope
            )
            other.gamma = changed.gamma
        finally:
            self._is_matching = False
