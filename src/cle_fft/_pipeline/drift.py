"""Measuring how far the specimen has drifted at each time point, and moving it back.

Each frame is matched to a key frame, so that errors do not add up. The key is replaced only once
the specimen has changed, or moved far. Frames are matched in an overview, binned if they are
large, and then in a few blocks of what both show.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._model.lazy import Box
from cle_fft._model.stack import Stack, channels_of
from cle_fft._pipeline.deskew import Scan
from cle_fft._pipeline.shifting import shifted
from cle_fft._psf.skew import lean_of
from cle_fft._tiled.layout import Layout
from cle_fft.notes import Note, tell

# Of an overview or a block.
_MAX_VOXELS, _BYTES_PER_VOXEL = 1 << 19, 128
_MAX_BLOCKS = 8
# In pixels. Finer detail is noise, and coarser is haze and illumination, which do not drift.
_FINE, _COARSE = 1.0, 4.0
# Correlations: the least of a match, and the lead by which the last frame replaces the key.
_MIN_LIKENESS, _CLEAR_LEAD = 0.4, 0.1
# A frame with so many times less contrast than another is blank.
_BLANK = 5
_MAX_MOVES = 8
# Of the correlation, over a step of one voxel. Less says nothing about that direction.
_FLAT = 2e-3


def measure_drift(stack: Stack, memory: int) -> Stack:
    """Add ``drift_voxels`` to the record, in the voxels that the stack has once it is deskewed."""
    frames, count = _Frames(stack, min(memory // _BYTES_PER_VOXEL, _MAX_VOXELS)), stack.lengths["T"]
    tracks: list[_Track] = []
    for time in range(count):
        # A blank frame starts a track of its own, which leads nowhere.
        longest = sorted(tracks, key=len, reverse=True)[:1]
        if not any(track.takes(frames, time) for track in dict.fromkeys(longest + tracks[:-3:-1])):
            tracks.append(_Track(time, {time: np.zeros(3)}))
    places = max(tracks, key=len).places
    drift = np.transpose(
        [np.interp(range(count), [*places], along) for along in np.transpose([*places.values()])]
    )
    if stack.skew_degrees:
        drift = Scan(stack).place_of(drift)
    drift = (drift - drift[0])[:, -len(stack.spatial_axes) :].round(3) + 0.0
    record = stack.record.copy()
    record["drift_voxels"] = drift.tolist()
    record["drift_unmeasured"] = unmeasured = [t for t in range(count) if t not in places]
    if unmeasured:
        text = (
            "The drift of {count} time point(s), from {first} on, could not be measured: they are "
            "blank, or unlike the others. They are moved as their neighbours are."
        )
        tell(Note("drift_unmeasured", text, count=len(unmeasured), first=unmeasured[0]))
    return dataclasses.replace(stack, record=record)


def remove_drift(stack: Stack) -> Stack:
    """Move each time point back by what `measure_drift` recorded."""
    return shifted(stack, -np.array(stack.record["drift_voxels"])[:, None])


class _Match(NamedTuple):
    """How far a frame lies from another, and their correlation there."""

    shift: np.ndarray
    likeness: float


@dataclass(eq=False)
class _Track:
    """The time points that could be matched with each other, and where they lie."""

    key: int
    places: dict[int, np.ndarray] = field(repr=False)

    def __len__(self) -> int:
        return len(self.places)

    def takes(self, frames: "_Frames", time: int) -> bool:
        key, last = self.key, next(reversed(self.places))
        match = frames.match(key, time)
        if last != key and frames.worth(match) < 1 - _CLEAR_LEAD:
            recent = frames.match(last, time)
            lead = frames.worth(recent) - frames.worth(match)
            if lead > _CLEAR_LEAD or match.likeness < _MIN_LIKENESS:
                key, match = last, recent
        if match.likeness < _MIN_LIKENESS:
            return False
        self.key, self.places[time] = key, self.places[key] + match.shift
        return True


class _Frames:
    """The time points of a stack, with z, y and x, of which at most `voxels` are read at once."""

    def __init__(self, stack: Stack, voxels: int) -> None:
        lit = [n for n, channel in enumerate(channels_of(stack)) if not channel.is_transmitted]
        # Transmitted light also shows the dust, which stays where it is.
        self._channels = [stack.channel(n).data for n in lit or range(stack.lengths["C"])]
        self._shape, self._lean = np.array([stack.lengths[axis] for axis in "ZYX"]), lean_of(stack)
        self._block, self._bins = self._shape.copy(), np.ones(3, int)
        while self._block.prod() > max(voxels, 1):
            longest = self._block.argmax()
            self._bins[longest] += 1
            self._block = -(-self._shape // self._bins)
        self._overview = functools.lru_cache(4)(self._binned)

    def match(self, first: int, second: int) -> _Match:
        pair, bins = (self._overview(first), self._overview(second)), self._bins
        low, high = sorted(float(overview.std()) for overview in pair)
        if high >= _BLANK * low:
            return _Match(np.zeros(3), 0)

        def in_overviews(offset: np.ndarray) -> Iterator[Sequence[np.ndarray]]:
            yield _overlap(*pair, offset)

        def in_blocks(offset: np.ndarray) -> Iterator[Sequence[np.ndarray]]:
            for box in self._richest_blocks(pair[0], offset):
                moved = tuple(
                    slice(s.start + n, s.stop + n) for s, n in zip(box, offset, strict=True)
                )
                yield self._detail(first, box), self._detail(second, moved)

        match = _summit(in_overviews, _best_offset(*pair), self._lean * bins[0] / bins[1])
        # Even if nothing was binned: blocks have the same edges, so their filters err alike.
        return _summit(in_blocks, match.shift * bins, self._lean) if match.likeness else match

    def worth(self, match: _Match) -> float:
        """Return its likeness, less a little for the part of the field that the frames lack."""
        overlap = np.prod((1 - abs(match.shift) / self._shape).clip(0))
        return match.likeness * float(overlap) ** 0.25

    def _read(self, channel: int, time: int, box: Box) -> np.ndarray:
        data = self._channels[channel]
        values = np.asarray(data[(time, *box[4 - len(data.shape) :])], np.float32)
        return values.reshape(-1, *values.shape[-2:])

    def _detail(self, time: int, box: Box) -> np.ndarray:
        return sum(_detail_of(self._read(n, time, box)) for n in range(len(self._channels)))  # type: ignore[return-value]

    def _binned(self, time: int) -> np.ndarray:
        bins, shape = self._bins, self._shape // self._bins
        detail, means = np.zeros(shape, np.float32), np.empty(shape, np.float32)
        layout = Layout(tuple(shape), tuple(np.maximum(self._block // bins, 1)), (0,) * 3)
        for channel in range(len(self._channels)):
            for part in map(layout.core_at, np.ndindex(layout.counts)):
                box = tuple(slice(s.start * n, s.stop * n) for s, n in zip(part, bins, strict=True))
                split = np.transpose([means[part].shape, bins]).ravel()
                means[part] = self._read(channel, time, box).reshape(split).mean(axis=(1, 3, 5))
            detail += _detail_of(means)
        return detail

    def _richest_blocks(self, overview: np.ndarray, offset: np.ndarray) -> list[Box]:
        """Return some of the first frame's that the second frame shows too."""
        start, shape = np.maximum(-offset, 0), np.maximum(self._shape - abs(offset), 0)
        counts = -(-shape // self._block)
        edges = (
            itertools.pairwise(np.linspace(first, first + length, count + 1).astype(int).tolist())
            for first, length, count in zip(start, shape, counts, strict=True)
        )
        boxes = [tuple(itertools.starmap(slice, ends)) for ends in itertools.product(*edges)]

        def contrast(box: Box) -> float:
            part = (slice(s.start // n, s.stop // n) for s, n in zip(box, self._bins, strict=True))
            return float(np.square(overview[tuple(part)]).sum())

        return sorted(boxes, key=contrast)[-_MAX_BLOCKS:]


def _detail_of(light: np.ndarray) -> np.ndarray:
    """The root keeps a few bright things that move by themselves from outweighing the rest."""
    roots = np.sqrt(scipy.ndimage.gaussian_filter(light, (0, _FINE, _FINE)).clip(0))
    return roots - scipy.ndimage.gaussian_filter(roots, (0, _COARSE, _COARSE))


def _overlap(first: np.ndarray, second: np.ndarray, offset: np.ndarray) -> list[np.ndarray]:
    return [
        values[tuple(slice(max(n, 0), min(n, 0) or None) for n in sign * offset)]
        for values, sign in ((first, -1), (second, 1))
    ]


def _best_offset(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Search up to half of the field. Of two places that look alike, the nearer overlaps more."""
    reaches = [(n - 1) // 2 for n in first.shape]
    grid = [scipy.fft.next_fast_len(n + (n - 1) // 2, real=True) for n in first.shape]
    product = scipy.fft.rfftn(first, grid).conj()
    product *= scipy.fft.rfftn(second, grid)
    offsets = np.ix_(*(np.arange(-reach, reach + 1) for reach in reaches))
    correlation = scipy.fft.irfftn(product, grid)[offsets]
    return np.subtract(np.unravel_index(correlation.argmax(), correlation.shape), reaches)


def _summit(
    pairs_at: Callable[[np.ndarray], Iterator[Sequence[np.ndarray]]], start: np.ndarray, lean: float
) -> _Match:
    """Climb the normalised correlation voxel by voxel, and fit a Gaussian to its top.

    `pairs_at` gives the parts of both frames that lie on each other at an offset. In a skewed stack
    the top is a ridge with the `lean`, which the steps along z follow.
    """
    basis = np.array([[1, round(lean), 0], [0, 1, 0], [0, 0, 1]])
    steps = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ basis
    offset = np.rint(start @ np.linalg.inv(basis)).astype(int) @ basis
    for _ in range(_MAX_MOVES):
        sums = np.zeros((len(steps), 3))
        for pair in pairs_at(offset):
            sums += [_products(*_overlap(pair[0], pair[1], step)) for step in steps]
        likeness = sums[:, 0] / np.maximum(np.sqrt(sums[:, 1] * sums[:, 2]), 1e-30)
        centre = float(likeness[len(steps) // 2])
        if likeness.max() < centre + _FLAT:
            return _Match(offset + _vertex(likeness.reshape(3, 3, 3)) @ basis, centre)
        # A direction that tells nothing must not come along by chance.
        offset = offset + min(steps[likeness > likeness.max() - _FLAT / 2], key=np.count_nonzero)
    return _Match(offset, 0)


def _products(first: np.ndarray, second: np.ndarray) -> list[float]:
    pairs = ((first, second), (first, first), (second, second))
    return [np.einsum("zyx,zyx->zy", *pair).sum(dtype=float) for pair in pairs]


def _vertex(likeness: np.ndarray) -> np.ndarray:
    """Return where the 3x3x3 values peak, from their middle."""
    logs = np.log(likeness.clip(math.exp(-3) * max(likeness[1, 1, 1], _FLAT)))
    slopes = np.gradient(logs)
    curvature = -np.array([[bend[1, 1, 1] for bend in np.gradient(slope)] for slope in slopes])
    lines = (logs[:, 1, 1], logs[1, :, 1], logs[1, 1])
    np.fill_diagonal(curvature, [-np.diff(line, 2)[0] for line in lines])
    bends, directions = np.linalg.eigh(curvature)
    along = np.array([slope[1, 1, 1] for slope in slopes]) @ directions
    return (directions @ (along * (bends > _FLAT) / np.maximum(bends, _FLAT))).clip(-1, 1)
