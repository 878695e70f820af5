"""Counts at which widefield channels of one specimen keep their ratio.

Haze may come from within the field or from beyond it, and each iteration moves some of it inward.
So a result's total depends on its count, and at another pace for each wavelength and brightness.
Channels that show the same specimen are stopped where they have gathered the same share of light.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from cle_fft._methods.richardson_lucy import constants
from cle_fft._model.tile import Tile

_HAZE = 0.2
_THUMBNAIL_BINS = 10
# Of a thumbnail's variance.
_MIN_SIGNAL = 0.2
# A total has settled if it changes by less than the tolerance from this share of its count on.
_LAST = 0.8


def has_haze(psf: np.ndarray) -> bool:
    """Tell whether its farthest planes hold much of the light of its middle one."""
    if psf.ndim != 3 or len(psf) == 1:
        return False
    return bool(psf[0].sum() + psf[-1].sum() > _HAZE * psf[len(psf) // 2].sum())


def thumbnails(tile: Tile) -> np.ndarray:
    """Return two, of the even and the odd columns, which share the specimen but not the noise."""
    values = np.nan_to_num(tile.image if tile.mask is None else tile.image * tile.mask)
    if values.shape[-1] < 2:
        return np.zeros((2, 1))
    return np.stack([_thumbnail(values[..., :-1:2]), _thumbnail(values[..., 1::2])])


def _thumbnail(values: np.ndarray) -> np.ndarray:
    """Sum coarse blocks, and take away the slow changes that any channel may have."""
    for axis, length in enumerate(values.shape):
        step = max(length // _THUMBNAIL_BINS, 1)
        values = np.add.reduceat(values, range(0, length, step), axis, float)
        values = values.take(range(length // step), axis)
    return (values - scipy.ndimage.uniform_filter(values, (1, 5, 5), mode="nearest")).ravel()


def alike_sets(pairs: Sequence[np.ndarray]) -> list[list[int]]:
    """Return the numbers of those channels that show one specimen, for each such specimen."""
    even, odd = np.stack(pairs, axis=1)
    products = even @ odd.T + odd @ even.T
    contrasts = np.sqrt(products.diagonal().clip(0))
    is_alike = products > constants.ALIKE * np.outer(contrasts, contrasts)
    has_specimen = products.diagonal() > _MIN_SIGNAL * np.sum(even**2 + odd**2, axis=1)
    is_alike &= np.outer(has_specimen, has_specimen)
    firsts = is_alike.argmax(axis=1)
    sets = [np.flatnonzero(has_specimen & (firsts == n)).tolist() for n in range(len(pairs))]
    return [numbers for numbers in sets if len(numbers) > 1]


def matched_counts(totals: Sequence[np.ndarray]) -> list[int]:
    """`totals` has each channel's light after each of its own iterations, over its image's.

    No count grows, since noise would. Of the totals that most channels can reach, the one that
    costs the fewest iterations is taken.
    """

    def count_at(own: np.ndarray, target: float) -> int | None:
        has_settled = abs(own[int(_LAST * (len(own) - 1))] / own[-1] - 1) < constants.SAME_TOTAL
        first = len(own) - 1 if has_settled else int(constants.SHORTEST_SHARE * len(own))
        # A step may leap over the target.
        reach = np.maximum(np.abs(np.gradient(own))[first:] / 2, constants.SAME_TOTAL * target)
        is_near = np.abs(own[first:] - target) <= reach
        return first + 1 + int(np.flatnonzero(is_near)[-1]) if is_near.any() else None

    def merit(counts: list[int | None]) -> tuple[int, float]:
        shares = [n / len(own) for n, own in zip(counts, totals, strict=True) if n]
        return len(shares), sum(shares)

    if not all(len(own) > 1 and np.all(own > 0) for own in totals):
        return [len(own) for own in totals]
    best = max(([count_at(own, t) for own in totals] for t in np.concatenate(totals)), key=merit)
    return [count or len(own) for count, own in zip(best, totals, strict=True)]
