"""What is wrong with a tile as it was acquired. A sound one costs a pass or two over its values."""

import math
from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from cle_fft._blur.traits import core_sigmas
from cle_fft._camera.saturation import FULL_SCALES, highest_values, saturation_in
from cle_fft._model.lazy import Box
from cle_fft._model.tile import Tile, box_around
from cle_fft._psf.falloff import Sharpness, sharpness_of, sides_for

# So much is copied at once.
_SLAB_VOXELS = 1 << 20
_SAMPLE_VOXELS = 1 << 13
# Of the rows' maxima: so many levels from the top may be those of hot pixels.
_TOP_LEVELS = 32
# Fewer voxels cannot show that they hold only noise.
_MIN_VOXELS = 1000
_OUTLYING_SHARE = 0.002
# Between diagonal neighbours. Below the first a correlation never counts, and above the second
# always. In between it must be so many standard errors.
_CORRELATIONS, _SURE = (0.05, 0.7), 5
# In deviations of the noise. Hot pixels are cut off at the second.
_BRIGHT_PAIR, _BRIGHT_VOXEL = 4, 7
# A narrower PSF leaves a point's diagonal neighbours dark.
_MIN_SIGMA = 0.7
_BINNINGS = 3


class Findings(TypedDict, total=False):
    """Of a tile's core. Unfinished runs store them."""

    # Those that count, and those of them on the level at which the detector saturates.
    voxels: int
    saturated: int
    is_blank: bool
    sharpness: Sharpness | None


def inspected(tile: Tile, psf: np.ndarray, *, tests_psf: bool) -> Findings:
    """The tile is one frame's, on the host."""
    image = tile.image[tile.core]
    mask = None if tile.mask is None else tile.mask[tile.core]
    findings = Findings(voxels=image.size if mask is None else int(np.count_nonzero(mask)))
    if psf.ndim not in (2, 3) or not findings["voxels"] or image.dtype == bool:
        return findings
    saturated = sum(_saturated_in(values) for values in _slabs(image, mask))
    if saturated:
        findings["saturated"] = saturated
    crop = _bright_crop(tile, sides_for(psf))
    is_narrow = bool(core_sigmas(psf)[-2:].min() < _MIN_SIGMA)
    if not saturated and _is_blank(crop, is_narrow):
        findings["is_blank"] = all(_is_blank(values, is_narrow) for values in _slabs(image, mask))
    # The flat tops of saturated objects have sharp rims.
    if tests_psf and not saturated and (is_finite := np.isfinite(crop)).any():
        # What is filled in adds detail.
        crop[~is_finite] = crop.mean(where=is_finite, dtype=float)
        sharpness = sharpness_of(crop, psf)
        is_filled = is_finite.mean() < 1 - _OUTLYING_SHARE
        findings["sharpness"] = None if is_filled and sharpness != "blurrier" else sharpness
    return findings


def _slabs(image: np.ndarray, mask: np.ndarray | None) -> Iterator[np.ndarray]:
    """Cut it along y. Floats have NaN where a voxel does not count."""
    rows = image.shape[-2]
    count = max(min(image.size // _SLAB_VOXELS, rows // 16), 1)
    for n in range(count):
        box = (..., slice(n * rows // count, (n + 1) * rows // count), slice(None))
        yield image[box] if mask is None else np.where(mask[box], image[box], np.float32("nan"))


def _saturated_in(values: np.ndarray) -> int:
    """Count the voxels that pile up on a level near the top, if some form a square.

    Hot pixels are alone in their plane, and may lie above that level.
    """
    maxima = np.fmax.reduce(values, axis=-1)
    shared = maxima[..., 1:][maxima[..., 1:] == maxima[..., :-1]]
    if not shared.size or not np.isfinite(top := shared.max()):
        return 0
    if len(np.unique(maxima[maxima > top])) > _TOP_LEVELS:
        return 0
    is_top = values == top
    pairs = is_top[..., 1:] & is_top[..., :-1]
    if not (pairs[..., 1:, :] & pairs[..., :-1, :]).any():
        return 0
    count = int(np.count_nonzero(is_top))
    # Where nearly all is saturated, too few levels are left to show a pile.
    is_flooded = top > 1 and top in FULL_SCALES and count > values.size / 2
    is_full = values.dtype.kind in "iu" and top == np.iinfo(values.dtype).max
    return count * bool(is_full or is_flooded or _is_pile(values, top, count))


def _is_pile(values: np.ndarray, top: float, count: int) -> bool:
    below = highest_values(values[values < top])
    return saturation_in(np.append(below, np.full(count, top)), values) == top


def _bright_crop(tile: Tile, sides: list[int]) -> np.ndarray:
    """Return floats, with NaN where a voxel does not count."""
    box = _bright_box(tile.image, sides)
    with np.errstate(over="ignore"):
        crop = tile.image[box].astype(np.float32)
    return crop if tile.mask is None else np.where(tile.mask[box], crop, np.float32("nan"))


def _bright_box(image: np.ndarray, sides: list[int]) -> Box:
    # The lower of two neighbours is no hot pixel.
    first, second = image[..., :-1:2, :-1:2], image[..., 1::2, 1::2]
    light = np.nan_to_num(np.minimum(first, second), copy=False, posinf=0)
    place = np.array(np.unravel_index(light.argmax(), light.shape) if light.size else image.shape)
    place[-2:] *= 2
    return box_around(place.tolist(), sides, image.shape)


def _is_blank(values: np.ndarray, is_narrow: bool) -> bool:
    """Tell whether they are constant, or noise alone.

    Light is shared between diagonal neighbours. Hot pixels and the offsets of a camera's rows and
    columns are not.
    """
    sample = values.flat[:: values.size // _SAMPLE_VOXELS | 1].astype(float)
    if not (sample := sample[np.isfinite(sample)]).size:
        return False
    if np.fmin.reduce(values, axis=None) == np.fmax.reduce(values, axis=None):
        return values.size > 1
    if sample.size < _MIN_VOXELS or min(values.shape[-2:]) < 2 << _BINNINGS:
        return False
    sample = sample.clip(*np.quantile(sample, [_OUTLYING_SHARE, 1 - _OUTLYING_SHARE]))
    with np.errstate(all="ignore"):
        excess = ((values - sample.mean()) / (sample.std() or 1e-30)).astype(np.float32)
    excess = np.nan_to_num(excess, copy=False).clip(-_BRIGHT_VOXEL, _BRIGHT_VOXEL)
    if is_narrow and excess.max() == _BRIGHT_VOXEL:
        return False
    for _ in range(_BINNINGS):
        if _is_shared(excess):
            return False
        rows = excess[..., :-1:2, :] + excess[..., 1::2, :]
        excess = rows[..., :-1:2] + rows[..., 1::2]
    return True


def _is_shared(values: np.ndarray) -> bool:
    """Tell whether diagonal neighbours agree beyond chance: all of them, or the brightest."""
    scores = (values - values.mean()) / (values.std() or 1)
    first, second = scores[..., :-1, :-1], scores[..., 1:, 1:]
    # A camera's pattern of columns, rows or pixels is drawn fewer times than there are voxels.
    planes = scores.reshape(-1, *scores.shape[-2:])
    patterns = [planes.mean(axis) for axis in ((0, 1), (0, 2), 2, 0)]
    variance = 1 / first.size + sum(float(each.var()) ** 2 / each.size for each in patterns)
    if np.mean(first * second) > np.clip(_SURE * math.sqrt(variance), *_CORRELATIONS):
        return True
    by_chance = np.count_nonzero(scores > _BRIGHT_PAIR) ** 2 / scores.size
    pairs = np.count_nonzero(np.minimum(first, second) > _BRIGHT_PAIR)
    return pairs > by_chance + _SURE * math.sqrt(by_chance) + 1
