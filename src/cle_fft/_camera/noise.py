"""How an image's noise grows with its level: variance = gain (level - zero)."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._camera import constants
from cle_fft._camera.blocks import basis
from cle_fft._camera.line import FIT_STEPS, fitted_line, straightened
from cle_fft._camera.spectra import (
    MIN_BLOCKS,
    SHELLS,
    WELL_ABOVE_ROUNDING,
    WITNESS,
    has_planes,
    spectra_of,
)

_SOME = 0.1
# Rounding to whole numbers adds a variance of 1/12.
_ROUNDING = 0.11
_TINY = 1e-100


class Noise(NamedTuple):
    """A line through the blocks' variances. It passes through (`level`, `variance`)."""

    level: float
    variance: float
    variance_error: float
    slope: float
    slope_error: float
    # The share of the levels' spread that is their own noise. Read noise flattens the slope there.
    level_noise: float
    # The third cumulant, which shot noise has and read noise lacks, at a level of its own.
    skew: float
    skew_error: float
    skew_level: float
    # The level of the darkest part of the field, and its share of the field.
    darkest: float
    darkest_share: float
    # Whether that part shows no noise, as with a photon counter or a black level that cuts it off.
    is_dark_silent: bool
    # Whether neighbours share their noise, as after interpolation or filtering.
    is_correlated: bool
    # Whether the spectrum is level at its end. Otherwise the image is bright, or processed.
    has_floor: bool
    # Whether all values are whole numbers.
    is_whole: bool

    @property
    def exceeds_rounding(self) -> bool:
        return self.variance > WELL_ABOVE_ROUNDING or not self.is_whole


def noise_in(blocks: np.ndarray, psf: np.ndarray) -> Noise | None:
    """Return None if there is no noise to be seen. The blocks are finite and not saturated."""
    shape, values = blocks.shape[1:], blocks.reshape(len(blocks), math.prod(blocks.shape[1:]))
    varies = np.ptp(values, axis=1) > 0
    level_blocks, values = values[~varies, 0], values[varies].astype(float)
    if len(values) < MIN_BLOCKS or values.shape[1] <= SHELLS:
        return None
    is_whole = np.array_equal(values, values.round())
    if not (spectra := spectra_of(values, shape, psf, is_whole=is_whole)):
        return None
    amounts, powers, passed, shells, is_filled, is_correlated, has_floor, is_leaky = spectra
    rows, means = basis(shape), values.mean(axis=1)

    usable = 1 if is_leaky else _white_shells(powers, shells)
    variances, leaks, chosen = _variances(powers, passed, shells, usable)
    quiet = [np.concatenate(shells[: n + 1]) for n in range(usable)]
    # Each voxel adds to the level as much as its noise does to the variance.
    weights = np.array([np.mean(rows[terms] ** 2, axis=0) for terms in quiet])
    levels = np.sum(values * weights[chosen], axis=1)
    counts = np.array([len(terms) for terms in quiet])
    in_level = np.sum(weights**2, axis=1)[chosen]
    # One count in a block's corner has next to no variance, and must not outweigh all the rest.
    one_count = np.ptp(values, axis=1).min() ** 2 / values.shape[1] * (level_blocks.size > 0)
    if is_leaky:
        variances, leaks = _without_leaks(powers, shells, levels, variances)
    others = (counts[chosen], leaks, in_level, one_count)
    line = fitted_line(levels, variances, *others)
    if not has_planes(shape):
        line = straightened(line, levels, variances, others)
    if is_correlated:
        line = line._replace(
            variance_error=math.hypot(
                line.variance_error, constants.FILTERED_ERROR * line.variance
            ),
            slope_error=math.hypot(line.slope_error, constants.FILTERED_ERROR * line.slope),
        )

    usual = np.bincount(chosen[line.is_kept]).argmax()
    some, terms = line.is_kept & (chosen >= usual), quiet[usual]
    skew = _skew(amounts[some][:, terms], rows[terms], levels[some], line.variances[some])
    # A level block holds no photon. Those with a bad pixel have no say.
    deviations = np.sqrt(line.variances / values.shape[1])
    is_sound = line.is_kept | (variances < line.variances)
    darkest = _darkest(np.append(means[is_sound], level_blocks), deviations[is_sound].min())
    is_rounding = line.variances.max() < _ROUNDING and is_whole
    is_smoothed = is_rounding and is_filled.mean() > _SOME
    # A counter's noise may be as small, but it grows with the light.
    is_faint = is_whole and line.variance < _ROUNDING and line.slope < _SOME
    is_smoothed |= is_faint and not has_floor
    silent = level_blocks[level_blocks <= means.min()]
    if is_silent := len(silent) > _SOME * len(blocks):
        darkest = float(np.median(silent)), len(silent) / len(blocks)
    is_correlated = bool(is_correlated or is_smoothed)
    return Noise(*line[:6], *skew, *darkest, is_silent, is_correlated, has_floor, is_whole)


def _white_shells(powers: np.ndarray, shells: list[np.ndarray]) -> int:
    """Count the shells, from the quietest on, before the specimen shows in the typical block."""
    for count in range(1, WITNESS):
        quiet, shell = np.concatenate(shells[:count]), shells[count]
        inner, outer = (powers[:, terms].sum(axis=1) for terms in (shell, quiet))
        # With white noise this share has a beta distribution, whatever the noise's level.
        share, terms = np.mean(inner / (inner + outer + _TINY)), len(shell) + len(quiet)
        fair = len(shell) / terms
        if share > 1.02 * fair + 2 * math.sqrt(fair * (1 - fair) / (terms / 2 + 1) / len(powers)):
            return count
    return WITNESS


def _variances(
    powers: np.ndarray, passed: np.ndarray, shells: list[np.ndarray], usable: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each block's noise, the specimen's leak into it, and the last shell that it is from.

    A louder shell tells how much of the specimen the block holds, and the PSF how much of that
    leaks into the quiet ones. So a bright spot is measured in few shells, and haze in many.
    """
    counts = np.cumsum([len(shell) for shell in shells[:usable]])
    measured, passed_shares = (
        np.cumsum([one[..., shell].sum(axis=-1) for shell in shells[:usable]], axis=0).T / counts
        for one in (powers, passed)
    )
    witness = shells[WITNESS]
    # What chance explains is no leak, or the choice would favour blocks with much noise.
    chance = 1 + 3 * np.sqrt(2 / counts + 2 / len(witness))
    excess = np.maximum(powers[:, witness].mean(axis=1, keepdims=True) - chance * measured, 0)
    leaks = (
        excess * passed_shares / np.maximum(passed[witness].mean() - passed_shares, passed_shares)
    )
    errors = 2 / counts + np.square(constants.LEAK_ERROR * leaks / (measured + _TINY))
    own = np.arange(len(powers)), np.argmin(errors, axis=1)
    return measured[own], leaks[own], own[1]


def _without_leaks(
    powers: np.ndarray, shells: list[np.ndarray], levels: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances less what goes with the louder shells, and how much that is."""
    louder = [powers[:, np.concatenate(shells[n : n + 2])].mean(axis=1) for n in (1, 3)]
    design = np.stack([np.ones_like(levels), levels - levels.min(), *louder], axis=1)
    expected = np.maximum(variances, np.median(variances))
    for _ in range(FIT_STEPS):
        weights = 1 / (expected + louder[1])
        shares = scipy.optimize.nnls(design * weights[:, None], variances * weights)[0]
        expected = design @ shares + _TINY
    # The louder shells hold the noise too, which is no leak.
    noise = design[:, :2] @ shares[:2] / max(1 - shares[2:].sum(), _SOME)
    leaks = (expected - noise).clip(0)
    return np.maximum(variances - leaks, _SOME * variances), leaks


def _skew(
    spectra: np.ndarray, rows: np.ndarray, levels: np.ndarray, variances: np.ndarray
) -> tuple[float, float, float]:
    """Return the mean third cumulant of the blocks, its error, and the level that it belongs to."""
    noise, projection = spectra @ rows, rows.T @ rows
    efficiency = max(float(np.sum(projection**3)), _TINY)
    cubes = np.sum(noise**2 * noise, axis=1) - 3 * variances * (noise @ projection.diagonal())
    weights = (variances.min() / variances) ** 3
    skew = float(np.average(cubes, weights=weights)) / efficiency
    error = math.sqrt(6 * variances.min() ** 3 / (efficiency * weights.sum()))
    return (
        skew,
        math.hypot(error, constants.SKEW_ERROR * skew),
        float(np.average(levels, weights=weights)),
    )


def _darkest(means: np.ndarray, deviation: float) -> tuple[float, float]:
    """The lowest of many equal blocks is too low by its noise, so average all that are like it."""
    level = float(means.min())
    for _ in range(FIT_STEPS):
        alike = means[means <= level + 2.5 * deviation]
        level = float(alike.mean())
    return level, len(alike) / len(means)
