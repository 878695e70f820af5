"""How much smoothness the data supports: the penalty's weights for any local energies.

With Gaussian noise and a Gaussian prior, the weights that make the data most probable satisfy
w E = the share of the frequencies that the data determines (MacKay 1992). E is the mean square of
what the weight penalises. That share depends on the weights and the PSF alone, so the solution is
tabulated once for each PSF.
"""

import math
from typing import NamedTuple

import numpy as np

from cle_fft._blur.lean import straightened
from cle_fft._blur.traits import core_sigmas, once_for_each_psf
from cle_fft._engines.interface import Triple, as_triple
from cle_fft._methods.adaptive import constants

# The stiffness has to fit a short; see ROOT_STEP in formulas.cl.
_MAX_WEIGHT = 33.0
# The table's axes, in octaves: E1 in photons, and E1 / E2. As in penalty.cl.
_ENERGIES = -18 + 1.5 * np.arange(21)
_RATIOS = 0.375 * np.arange(33)
_MAX_REACH = 8
_FREQUENCIES = 40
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
    # The data is stiff at low frequencies and the penalty at high ones. So up to this much of the
    # penalty's stiffness, over H'M, needs no shorter step.
    free_stiffness: float
    # Above one where read noise dominates an image that is sampled too finely for G.
    shortfall: float = 1.0
    # G's taps along z follow a sheared PSF, by so many rows for each plane.
    lean: int = 0


def prior_for(
    psf: np.ndarray, frame_shape: Triple, smoothness: float, light: float, dark: float = 0.0
) -> Prior:
    """`psf` has three axes, and is not negative. A typical voxel has `light` + `dark` photons."""
    dark_share = dark / (light + dark)
    # Without read noise, so many would be as clear.
    photons = light * (1 - dark_share)
    prior = _prior_for(psf.astype(np.float32, copy=False), frame_shape, smoothness)
    largest = (
        constants.MAX_WEIGHT_IN_A_STACK if min(psf.shape) > 1 else constants.MAX_WEIGHT_IN_A_PLANE
    )
    largest = (
        min(largest * smoothness * (1 + constants.DIM_PHOTONS / photons), _MAX_WEIGHT)
        * prior.best_seen
    )
    width = math.sqrt(math.prod(core_sigmas(psf)[1:])) / constants.FINE_SAMPLING_SIGMA
    shortfall = max(width, 1) ** (constants.SHORTFALL_EXPONENT * dark_share**2)
    least = np.array([constants.MIN_WEIGHT * smoothness * (1 - 1 / shortfall) * prior.best_seen, 0])
    table = np.minimum(np.maximum(prior.table, np.sqrt(least)), math.sqrt(largest))
    return prior._replace(table=table.astype(np.float32), shortfall=shortfall)


@once_for_each_psf
def _prior_for(psf: np.ndarray, frame_shape: Triple, smoothness: float) -> Prior:
    psf, lean = straightened(psf.astype(float))
    variances = np.maximum(constants.VARIANCE_SHARE * core_sigmas(psf) ** 2, constants.MIN_VARIANCE)
    variances[np.equal(psf.shape, 1)] = 0
    reach = [
        min(max(math.ceil(math.sqrt(2 * variance) - 0.1), 1), _MAX_REACH) for variance in variances
    ]
    side = [min(variance / (2 * n * n), 0.25) for variance, n in zip(variances, reach, strict=True)]

    seen = _seen_part(psf / psf.sum(), frame_shape)
    best_seen = float(seen.sum())
    # However large the PSF, a fixed lattice of frequencies tells enough about its spectrum.
    counts = [_FREQUENCIES if taps > 1 else 1 for taps in psf.shape]
    frequencies = [(np.arange(count) + 0.5) / count - 0.5 for count in counts]
    otf = seen
    for along in frequencies:
        otf = np.tensordot(otf, np.exp(-2j * np.pi * np.outer(np.arange(len(otf)), along)), (0, 0))
    precision, kept = 4 * np.abs(otf) ** 2 / best_seen, np.ones(counts)
    for frequency, n, tap in zip(np.ix_(*frequencies), reach, side, strict=True):
        # Beyond its first trough, G with spaced taps rises again where the data has nothing.
        kept = kept * (1 - 4 * tap * np.sin(np.pi * np.minimum(np.abs(frequency) * n, 0.5)) ** 2)
    roughness = (1 - kept) ** 2
    weights = _most_probable_weights(precision.ravel(), roughness.ravel(), smoothness)
    room = np.min((4 - precision / best_seen).clip(0) / (roughness + 1e-12))
    free = min(float(room), constants.MAX_FREE_STIFFNESS) if min(psf.shape) > 1 else 0.0
    table = np.sqrt(weights).astype(np.float32)
    return Prior(as_triple(reach), tuple(side), table, best_seen, free, lean=lean)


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
    caution = smoothness * np.array(constants.CAUTION)
    shares = (penalties * precision * counts / counts.sum()).T
    weights = np.ones_like(energies)
    for _ in range(_FIXED_POINT_STEPS):
        prior = weights @ penalties
        determined = weights * ((1 / (prior * (precision + prior))) @ shares)
        weights = np.clip(caution * determined / energies, 1e-7, 1e4)
    return weights
