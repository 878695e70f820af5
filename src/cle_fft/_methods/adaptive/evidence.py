"""How much smoothness the data supports: the penalty's weights for any local energies.

With Gaussian noise and a Gaussian prior, the weights that make the data most probable satisfy
w E = the share of the frequencies that the data determines (MacKay 1992). E is the mean square of
what the weight penalises. That share depends on the weights and the PSF alone, so the solution is
tabulated once for each PSF.
"""

import math
import os
from typing import NamedTuple

import numpy as np

from cle_fft._engines.interface import Triple

T = dict(c1=2.0, c2=2.5, cap=8.0, var=0.125, vmin=0.5, vpow=2, side=0.25, sidex=1/6, mom=0.95, tol=2e-3, tolp=0.0, every=4, block=2, dim=0.0, vz=1, eps=0.3, ff=0.75)
# The table's axes, in octaves: E1 in photons, and E1 / E2. As in penalty.cl.
_ENERGIES = -18 + 1.5 * np.arange(21)
_RATIOS = 0.375 * np.arange(33)
_FARTHEST_REACH = 8
_FREQUENCIES = 32
_FIXED_POINT_STEPS = 40


class Prior(NamedTuple):
    """The penalty for one PSF and one depth of stack."""

    # G has the taps (side, 1 - 2 side, side), `reach` apart.
    reach: Triple
    side: tuple[float, ...]
    # The roots of w1 and w2, by energy and ratio.
    table: np.ndarray
    # The largest share of a voxel's light that falls in the field of view.
    best_seen: float


def prior_for(psf: np.ndarray, frame_shape: Triple, smoothness: float, boost=1.0) -> Prior:
    """`psf` has three axes, and no negative values."""
    variances = [_variance_of_g(psf, axis) * boost * (T["vz"] if axis == 0 else 1) for axis in range(3)]
    reach = [min(max(math.ceil(math.sqrt(2 * one) - 0.1), 1), _FARTHEST_REACH) for one in variances]
    side = [min(one / (2 * n * n), 0.25) for one, n in zip(variances, reach, strict=True)]

    seen = _seen_part(psf / psf.sum(), frame_shape)
    best_seen = float(seen.sum())
    shape = [max(_FREQUENCIES, taps + 1) if taps > 1 else 1 for taps in seen.shape]
    precision = 4 * np.abs(np.fft.fftn(seen, shape, (0, 1, 2))) ** 2 / best_seen
    kept = np.ones(shape)
    for frequency, n, tap in zip(np.ix_(*map(np.fft.fftfreq, shape)), reach, side, strict=True):
        # Beyond its first trough, G with spaced taps rises again where the data has nothing.
        kept = kept * (1 - 4 * tap * np.sin(np.pi * np.minimum(np.abs(frequency) * n, 0.5)) ** 2)
    weights = _most_probable_weights(precision.ravel()[1:], (1 - kept.ravel()[1:]) ** 2, smoothness)
    roots = np.sqrt(np.minimum(weights, T["cap"] * best_seen)).astype(np.float32)
    return Prior((reach[0], reach[1], reach[2]), tuple(side), roots, best_seen)


def _variance_of_g(psf: np.ndarray, axis: int) -> float:
    if psf.shape[axis] == 1:
        return 0.0
    peak = list(np.unravel_index(psf.argmax(), psf.shape))
    profile = psf[(*peak[:axis], slice(None), *peak[axis + 1 :])] / psf.max()
    # Above half its peak, a Gaussian has an area of 0.7300 sigma.
    sigma = (profile - 0.5).clip(0).sum() / 0.7300
    return max(T["var"] * 4 * (sigma / 2) ** T["vpow"], T["vmin"])


def _seen_part(psf: np.ndarray, frame_shape: Triple) -> np.ndarray:
    """Cut the PSF to what a source at the centre of the field shines into it."""
    starts = [max(taps // 2 - n // 2, 0) for taps, n in zip(psf.shape, frame_shape, strict=True)]
    return psf[tuple(slice(at, at + n) for at, n in zip(starts, frame_shape, strict=True))]


def _most_probable_weights(
    precision: np.ndarray, roughness: np.ndarray, smoothness: float
) -> np.ndarray:
    """Both arrays have a value for each frequency: the data's precision, and B²."""
    precision, roughness = precision + 1e-12, roughness + 1e-12
    # Frequencies that are alike are taken together, for speed.
    kinds = 1000 * np.round(np.log(precision)) + np.round(1.5 * np.log(roughness))
    _, kind, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    precision, roughness = (np.bincount(kind, one) / counts for one in (precision, roughness))

    penalties = np.stack([roughness, roughness**2])
    first = np.broadcast_to(2 ** _ENERGIES[:, None], (len(_ENERGIES), len(_RATIOS)))
    energies = np.stack([first, first / 2**_RATIOS], axis=-1)
    caution = smoothness * np.array([T["c1"], T["c2"]])
    shares = (penalties * precision * counts / counts.sum()).T
    weights = np.ones_like(energies)
    for _ in range(_FIXED_POINT_STEPS):
        prior = weights @ penalties
        determined = weights * ((1 / (prior * (precision + prior))) @ shares)
        weights = np.clip(caution * determined / energies, 1e-7, 1e4)
    return weights
