"""One camera for all tiles and frames of a channel, and the voxels of a tile that it got wrong."""

from collections.abc import Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from cle_fft._camera import clipping, levels, wedges
from cle_fft._camera.blocks import MAX_SIDE, blocks_in
from cle_fft._camera.noise import Noise, noise_in
from cle_fft._camera.saturation import FULL_SCALES, highest_values, saturation_in
from cle_fft._camera.sharing import Estimate, rounded
from cle_fft._camera.spikes import find_spikes
from cle_fft._model.records import ChannelRecord
from cle_fft._model.tile import Tile
from cle_fft.notes import invalid

# With this, what is found in a core does not depend on where its window ends.
MIN_HALO = max(MAX_SIDE, wedges.RUN + 2)
KINDS = ("hot", "dead", "saturated", "nan", "wedge", "given")
_MAX_VOXELS = 1 << 20
# So many voxels may be dead, or hot, without a say in the range.
_OUTLYING_SHARE = 1e-3
# Read noise reaches below zero. Cutting off so few voxels adds 0.3% of its deviation as light.
_CUT_OFF_SHARE = 0.01
# Those of the brightest voxel, in an image that shows no noise.
_NOISELESS_PHOTONS = 1e5
_NOT_RAW = 1000
_MAX_HOT = 16
_SPIKE_OVER_SPREAD = 4
_MOSTLY = 0.9
_MIN_VARIED = 16
_ROUNDING_ROOM = 1e-5


class Camera(NamedTuple):
    """In the image's units. The variance at any level is gain (level - zero)."""

    background: float
    gain: float
    zero: float
    saturation: float | None
    # As in `wedges.Edges`.
    wedge_rim: int | None
    # "white" as in raw data; "correlated" or "none" after processing, and "deconvolved" if that
    # left nothing to gain; "unknown" in a blank image.
    noise: str
    wedge_fill: float = 0.0
    # The level at which the dark is cut off.
    black_level: float | None = None
    read_noise: float | None = None

    @classmethod
    def of(cls, record: ChannelRecord) -> Self:
        return cls._make((cls._field_defaults | dict(record)).get(name) for name in cls._fields)

    @property
    def record(self) -> ChannelRecord:
        return cast(ChannelRecord, self._asdict())

    @property
    def background_photons(self) -> float:
        """Those that no specimen can take away. A black level may hide any darkness."""
        if self.black_level is not None and self.background >= self.black_level:
            return 0.0
        return max(self.background - self.zero, 0) / self.gain

    @property
    def black_photons(self) -> float:
        """A voxel with at most so many was cut off. Zero if none was."""
        if self.black_level is None:
            return 0.0
        return max(self.black_level - self.zero, 0) / self.gain * (1 + _ROUNDING_ROOM)


class Sample(NamedTuple):
    """What a tile's core adds to the estimate."""

    starts_frame: bool
    places: np.ndarray
    blocks: np.ndarray
    highest: np.ndarray
    edges: dict[float, wedges.Edges]


class Measurement(NamedTuple):
    """What a channel's samples show, whatever is known of its camera."""

    noise: Noise | None
    # Those without a bad voxel.
    blocks: np.ndarray
    highest: np.ndarray
    saturation: float | None
    wedge_fill: float
    wedge_rim: int | None
    black_level: float | None

    def is_mostly_below(self, level: float) -> bool:
        return bool(np.sum(self.blocks < level) > _MOSTLY * self.blocks.size)


class Photons(NamedTuple):
    """A tile on the scale on which its variance is its mean."""

    values: np.ndarray
    # True where a voxel counts, or None if all do.
    mask: np.ndarray | None
    # Where nothing was measured, nor nearby.
    blank: np.ndarray | None
    # Of the core, by kind. A voxel has only one.
    masked: dict[str, int]
    is_saturated: np.ndarray | None

    def with_nans(self) -> np.ndarray:
        """Return the values, with NaN where a voxel does not count."""
        return np.where(True if self.mask is None else self.mask, self.values, np.float32("nan"))


def sample_of(tile: Tile) -> Sample:
    values = _values(tile)
    starts = [
        window.start + core.start for window, core in zip(tile.window, tile.core, strict=True)
    ]
    edges = wedges.edges_in(tile, values)
    return Sample(
        not any(starts), *blocks_in(tile, values), highest_values(values[tile.core]), edges
    )


def measured(samples: Sequence[Sample], psf: np.ndarray) -> Measurement:
    """The samples come frame by frame."""
    blocks = _blocks_of(samples)
    top = highest_values(np.concatenate([sample.highest for sample in samples]))
    if not top.size:
        raise invalid("The image has no finite voxel that counts. Check it and {mask}.")
    saturation = saturation_in(top, blocks)
    fill, rim = wedges.wedges_in((sample.edges for sample in samples), beside=saturation)
    good = _valid_blocks(blocks, saturation, None if rim is None else fill)
    noise, black = noise_in(good, psf), None
    if noise and not noise.is_correlated and (level := clipping.black_level_in(good)) is not None:
        uncut = clipping.noise_before(good, level, noise, psf)
        noise, black = (uncut, level) if uncut else (noise, None)
    if fill and not (noise and noise.exceeds_rounding):
        fill, rim = 0.0, None  # Without noise, a level part is the specimen's.
    return Measurement(noise, good, top, saturation, fill, rim, black)


def camera_from(
    seen: Measurement,
    background: float | None,
    gain: float | None,
    known: Sequence[Estimate] = (),
) -> Camera:
    """Estimate what is not given, or take it from the first `known` camera that fits."""
    if not (noise := seen.noise):
        return _noiseless(seen, background, gain)
    lowest, highest = np.quantile(seen.blocks, [_CUT_OFF_SHARE, 1 - _OUTLYING_SHARE]).tolist()
    highest = max(highest, lowest + noise.variance**0.5)
    gain = None if gain and levels.contradicts(noise, gain) else gain
    shared = next((one for one in known if background is None and one.explains(noise)), None)
    if shared:
        background, gain = shared.background, gain or shared.gain
    if seen.black_level is not None and np.mean(seen.blocks == seen.black_level) > clipping.MOSTLY:
        # Light below the black level would be a guess nearly everywhere, so it is left out.
        background = seen.black_level if background is None else background
        dark = min(rounded(levels.background_of(noise)), background)
    else:
        dark = background = (
            rounded(levels.background_of(noise)) if background is None else background
        )
    least = (highest - lowest) / _NOISELESS_PHOTONS if noise.is_correlated else 0
    gain = gain or rounded(max(levels.gain_of(noise, dark, highest - lowest), least))
    zero = min(levels.zero_of(noise, dark, gain), lowest)
    kind = "correlated" if noise.is_correlated else "white"
    read_noise = (shared or Estimate.of(noise, dark, gain)).read_noise
    faults = (seen.saturation, seen.wedge_rim, kind, seen.wedge_fill, seen.black_level)
    return Camera(background, gain, zero, *faults, read_noise)


def photons_of(tile: Tile, camera: Camera, psf: np.ndarray, *, finds_faults: bool) -> Photons:
    values = _values(tile)
    faults = {} if tile.mask is None else {"given": np.asarray(tile.mask) == 0}
    if finds_faults:
        if tile.mask is not None or tile.image.dtype.kind == "f":
            faults["nan"] = ~np.isfinite(values)
        if camera.wedge_rim is not None:
            faults["wedge"] = wedges.find_wedges(values, camera.wedge_fill, camera.wedge_rim)
    is_left_out = np.zeros(values.shape, bool)
    masked = dict.fromkeys(KINDS, 0)

    def leave_out(kind: str, marks: np.ndarray) -> None:
        if marks.any():
            masked[kind] = int(np.count_nonzero(marks[tile.core] & ~is_left_out[tile.core]))
            np.logical_or(is_left_out, marks, out=is_left_out)

    for kind, marks in faults.items():
        leave_out(kind, marks)
    photons, blank = values - np.float32(camera.zero), None
    photons /= np.float32(camera.gain)
    if is_left_out.any():
        blank = wedges.wide_part(is_left_out) & ~faults.get("given", np.False_)
        photons[is_left_out] = np.nan
    np.maximum(photons, 0, out=photons)
    is_saturated = None
    if finds_faults:
        # The noise of processed data says too little, so it takes a much larger spike.
        spikes = find_spikes(photons if camera.noise == "white" else photons / _NOT_RAW, psf)
        for kind, indices in zip(("hot", "dead"), spikes, strict=True):
            if indices.size:
                marks = np.zeros(values.shape, bool)
                marks.flat[indices] = True
                leave_out(kind, marks)
        if (level := _saturation(values, camera)) is not None:
            leave_out("saturated", is_saturated := values == level)
    if not is_left_out.any():
        return Photons(photons, None, None, masked, None)
    photons[is_left_out] = 0
    return Photons(photons, ~is_left_out, blank, masked, is_saturated)


def _values(tile: Tile) -> np.ndarray:
    """Return floats, with NaN where the user's mask leaves a voxel out."""
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(tile.image, np.float32)
    return values if tile.mask is None else np.where(tile.mask, values, np.float32("nan"))


def _blocks_of(samples: Sequence[Sample]) -> np.ndarray:
    """Put them in an order that does not depend on the tiles, and keep a bounded number."""
    frames = np.cumsum([sample.starts_frame for sample in samples])
    # A position that is thinner than a block has blocks of its own shape.
    shape = max((sample.blocks.shape[1:] for sample in samples), key=np.prod)
    alike = [
        pair for pair in zip(frames, samples, strict=True) if pair[1].blocks.shape[1:] == shape
    ]
    order = np.argsort(np.concatenate([(frame << 32) + one.places for frame, one in alike]))
    if len(order) > (most := _MAX_VOXELS // np.prod(shape)):
        order = np.random.default_rng(0).choice(order, most, replace=False)
    return np.concatenate([one.blocks for _, one in alike])[order]


def _valid_blocks(blocks: np.ndarray, saturation: float | None, fill: float | None) -> np.ndarray:
    """Leave out the blocks with a voxel that is missing, saturated, hot or in a wedge."""
    planes = blocks.reshape(len(blocks), -1, *np.atleast_2d(blocks[0]).shape[-2:])
    is_bad = ~np.isfinite(planes) | (planes == saturation)
    for axis in (2, 3) if fill is not None else ():
        if planes.shape[axis] > 1:
            is_bad |= (planes == fill).all(axis=axis, keepdims=True)
    is_kept = ~is_bad.any(axis=(1, 2, 3))
    ordered = np.sort(planes[is_kept].reshape(-1, planes.shape[1], planes[0, 0].size))
    third = ordered[..., -min(3, ordered.shape[-1])]
    spread = third - ordered[..., 0]
    has_spike = (spread > 0) & (ordered[..., -1] - third > _SPIKE_OVER_SPREAD * spread)
    return blocks[is_kept][~has_spike.any(axis=1)]


def _noiseless(seen: Measurement, background: float | None, gain: float | None) -> Camera:
    """Without noise nothing tells of a camera: all is light, and a level top is the specimen's."""
    background, top, good = background or 0.0, seen.highest, seen.blocks
    lowest = float(good.min(initial=background))
    # The highest few may be hot.
    peak = max(top[-min(_MAX_HOT, len(top))] - lowest, 0) or abs(top[-1] - lowest)
    gain = gain or rounded(peak / _NOISELESS_PHOTONS) or 1.0
    is_varied = np.count_nonzero(np.ptp(good, axis=tuple(range(1, good.ndim)))) >= _MIN_VARIED
    kind = "none" if is_varied else "unknown"
    return Camera(background, gain, lowest, None, seen.wedge_rim, kind)


def _saturation(values: np.ndarray, camera: Camera) -> float | None:
    """A frame that was not sampled may be the only one that reaches the detector's full scale."""
    if camera.saturation is not None or camera.noise in ("none", "unknown"):
        return camera.saturation
    top = np.fmax.reduce(values, axis=None)
    return saturation_in(highest_values(values), values) if top in FULL_SCALES else None
