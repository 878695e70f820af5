"""How an image's noise grows with its level: variance = gain (level - zero)."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._methods.camera.blocks import basis, passed_by
from cle_fft._methods.camera.filtering import filter_in

# The spectrum is cut into so many shells, by how much of the specimen the PSF lets into them.
_SHELLS = 8
# This one shows how much of the specimen a block holds. Noise is measured in those before it.
_WITNESS = 6
_ORDERING_SIGMA = 0.7
_LEAK_ERROR = 5
_FEWEST_BLOCKS = 4
_FIT_STEPS = 10
# In deviations. Beyond it a block holds a bad pixel, or the specimen leaks into its noise.
_OUTLYING = 4
# No real camera follows the line more closely.
_SLOPE_ERROR = 0.015
_VARIANCE_ERROR = 0.005
_SKEW_ERROR = 0.1
# After a filter, which may not be linear.
_FILTERED_ERROR = 0.08
# Of the third shell's power over the first's. Raw data stays below it, unless it is very bright.
_RISING, _LEVELLING, _FEWEST_SAGGING = 1.4, 1.3, 30
# As `Filter.fall`. Raw data has up to 1.3, and linear interpolation 2.7.
_FILTERED = 2.0
# Of the third shell's power in the calmest blocks, and of the witness's, over the first's.
_TILTED, _LOUD = 1.9, 8
# Of the first in the most tilted blocks over the calmest: up to 5.8 after a filter.
_UNEVEN = 6.3
# With so many planes in a block, its noise is measured without what they have in common.
_FEWEST_PLANES = 3
# Of the noise's power at the highest frequencies over that at low ones. It is 1 in raw data, and
# 0.4 after linear interpolation by any fraction of a voxel.
_WHITE = 0.65
_FEWEST_TERMS = 100
_BEYOND_DOUBT = 5
_MOST = 0.6
_SOME = 0.1
_STEEP = 3
# Rounding to whole numbers adds a variance of 1/12.
_ROUNDING, _WELL_ABOVE_ROUNDING = 0.11, 0.5
_FILLED = 0.75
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
        return self.variance > _WELL_ABOVE_ROUNDING or not self.is_whole


def noise_in(blocks: np.ndarray, psf: np.ndarray) -> Noise | None:
    """Return None if there is no noise to be seen. The blocks are finite and not saturated."""
    shape, values = blocks.shape[1:], blocks.reshape(len(blocks), math.prod(blocks.shape[1:]))
    varies = np.ptp(values, axis=1) > 0
    level_blocks, values = values[~varies, 0], values[varies].astype(float)
    if len(values) < _FEWEST_BLOCKS or values.shape[1] <= _SHELLS:
        return None
    rows, passed, means = basis(shape), passed_by(psf, shape), values.mean(axis=1)
    spectra = (values - means[:, None]) @ rows.T
    powers = spectra**2
    # A measured PSF's own noise passes all frequencies alike, and would leave them in any order.
    smooth = passed_by(scipy.ndimage.gaussian_filter(np.pad(psf, 3), _ORDERING_SIGMA), shape)
    shells = np.array_split(1 + np.argsort(smooth[1:], kind="stable"), _SHELLS)
    # Scattered single photons have no even spectrum.
    is_filled = np.mean(values > values.min(axis=1, keepdims=True), axis=1) > _FILLED
    is_darker = is_filled & (means <= np.median(means))
    is_rounded = np.array_equal(values, values.round())
    if _is_noiseless(values, powers, shells, is_rounded=is_rounded):
        return None
    is_correlated = is_darker.sum() >= _FEWEST_BLOCKS and (
        _fades(powers[is_darker], passed, shells, shape) or _has_no_floor(powers[is_darker], shells)
    )

    shells = _without_pattern(shells, shape)
    has_floor = not is_correlated and np.median(_rises(powers, shells, 2)) < _RISING
    is_leaky = not has_floor and _is_leaky(powers, shells)
    is_correlated &= not is_leaky
    if not (has_floor or is_leaky) and is_filled.sum() >= _FEWEST_BLOCKS:
        spectrum = _calm_spectrum(powers[is_filled], shells)
        terms = np.concatenate(shells[: _WITNESS + 1])
        found = filter_in(spectrum, terms, passed, shape, is_rounded=is_rounded)
        is_steep = np.quantile(_rises(powers[is_filled], shells, 2), _SOME) > _STEEP
        is_correlated |= is_steep or found.fall > _FILTERED or _sags(powers[is_darker], shells)
        if is_correlated:
            powers, terms = powers / found.kept, np.concatenate(shells[:_WITNESS])
            shells[:_WITNESS] = np.array_split(terms[np.argsort(found.impurity[terms])], _WITNESS)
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
    line = _line(levels, variances, *others)
    if len(shape) < 3 or shape[0] < _FEWEST_PLANES:
        line = _straightened(line, levels, variances, others)
    if is_correlated:
        line = line._replace(
            variance_error=math.hypot(line.variance_error, _FILTERED_ERROR * line.variance),
            slope_error=math.hypot(line.slope_error, _FILTERED_ERROR * line.slope),
        )

    usual = np.bincount(chosen[line.is_kept]).argmax()
    some, terms = line.is_kept & (chosen >= usual), quiet[usual]
    skew = _skew(spectra[some][:, terms], rows[terms], levels[some], line.variances[some])
    # A level block holds no photon. Those with a bad pixel have no say.
    deviations = np.sqrt(line.variances / values.shape[1])
    is_sound = line.is_kept | (variances < line.variances)
    darkest = _darkest(np.append(means[is_sound], level_blocks), deviations[is_sound].min())
    is_rounding = line.variances.max() < _ROUNDING and is_rounded
    is_smoothed = is_rounding and is_filled.mean() > _SOME
    silent = level_blocks[level_blocks <= means.min()]
    if is_silent := len(silent) > _SOME * len(blocks):
        darkest = float(np.median(silent)), len(silent) / len(blocks)
    is_correlated = bool(is_correlated or is_smoothed)
    return Noise(*line[:6], *skew, *darkest, is_silent, is_correlated, bool(has_floor), is_rounded)


def _rises(powers: np.ndarray, shells: list[np.ndarray], shell: int) -> np.ndarray:
    """Return each block's power in that shell over its power in the first."""
    return powers[:, shells[shell]].mean(axis=1) / (powers[:, shells[0]].mean(axis=1) + _TINY)


def _is_leaky(powers: np.ndarray, shells: list[np.ndarray]) -> bool:
    """Tell whether bright points tilt most spectra. A filter would tilt all alike."""
    calm, tilted = np.quantile(_rises(powers, shells, 2), [_SOME, 1 - _SOME])
    return bool(
        calm < min(_TILTED, tilted / _UNEVEN)
        and np.median(_rises(powers, shells, _WITNESS)) > _LOUD
        and np.median(powers[:, shells[0]].mean(axis=1)) > _WELL_ABOVE_ROUNDING
    )


def _without_leaks(
    powers: np.ndarray, shells: list[np.ndarray], levels: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances less what goes with the louder shells, and how much that is."""
    louder = [powers[:, np.concatenate(shells[n : n + 2])].mean(axis=1) for n in (1, 3)]
    design = np.stack([np.ones_like(levels), levels - levels.min(), *louder], axis=1)
    expected = np.maximum(variances, np.median(variances))
    for _ in range(_FIT_STEPS):
        weights = 1 / (expected + louder[1])
        shares = scipy.optimize.nnls(design * weights[:, None], variances * weights)[0]
        expected = design @ shares + _TINY
    # The louder shells hold the noise too, which is no leak.
    noise = design[:, :2] @ shares[:2] / max(1 - shares[2:].sum(), _SOME)
    leaks = (expected - noise).clip(0)
    return np.maximum(variances - leaks, _SOME * variances), leaks


def _without_pattern(shells: list[np.ndarray], shape: tuple[int, ...]) -> list[np.ndarray]:
    """Pixels differ in gain and offset, which is the same in every plane, and is no shot noise."""
    if len(shape) < 3 or shape[0] < _FEWEST_PLANES:
        return shells
    varying = [shell[shell >= shape[1] * shape[2]] for shell in shells[:_WITNESS]]
    return varying + shells[_WITNESS:] if min(map(len, varying)) > 1 else shells


def _calm_spectrum(powers: np.ndarray, shells: list[np.ndarray]) -> np.ndarray:
    """Average the half of the blocks that hold the least of the specimen, each with one say."""
    loud, quiet, most = (
        powers[:, np.concatenate(some)].mean(axis=1) + _TINY
        for some in (shells[_WITNESS:][:1], shells[:3], shells[: _WITNESS - 1])
    )
    return np.average(powers, 0, (loud / quiet <= np.median(loud / quiet)) / most) + _TINY


def _white_shells(powers: np.ndarray, shells: list[np.ndarray]) -> int:
    """Count the shells, from the quietest on, before the specimen shows in the typical block."""
    for count in range(1, _WITNESS):
        quiet, shell = np.concatenate(shells[:count]), shells[count]
        inner, outer = (powers[:, terms].sum(axis=1) for terms in (shell, quiet))
        # With white noise this share has a beta distribution, whatever the noise's level.
        share, terms = np.mean(inner / (inner + outer + _TINY)), len(shell) + len(quiet)
        fair = len(shell) / terms
        if share > 1.02 * fair + 2 * math.sqrt(fair * (1 - fair) / (terms / 2 + 1) / len(powers)):
            return count
    return _WITNESS


def _variances(
    powers: np.ndarray, passed: np.ndarray, shells: list[np.ndarray], usable: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each block's noise, the specimen's leak into it, and the last shell that it is from.

    A louder shell tells how much of the specimen the block holds, and the PSF how much of that
    leaks into the quiet ones. So a bright spot is measured in few shells, and haze in many.
    """
    counts = np.cumsum([len(shell) for shell in shells[:usable]])
    heard, let_in = (
        np.cumsum([one[..., shell].sum(axis=-1) for shell in shells[:usable]], axis=0).T / counts
        for one in (powers, passed)
    )
    witness = shells[_WITNESS]
    # What chance explains is no leak, or the choice would favour blocks with much noise.
    chance = 1 + 3 * np.sqrt(2 / counts + 2 / len(witness))
    excess = np.maximum(powers[:, witness].mean(axis=1, keepdims=True) - chance * heard, 0)
    leaks = excess * let_in / np.maximum(passed[witness].mean() - let_in, let_in)
    errors = 2 / counts + np.square(_LEAK_ERROR * leaks / (heard + _TINY))
    own = np.arange(len(powers)), np.argmin(errors, axis=1)
    return heard[own], leaks[own], own[1]


def _sags(darker: np.ndarray, shells: list[np.ndarray]) -> bool:
    """Tell whether the spectrum droops at its end. A specimen's leak rises ever more steeply."""
    if len(darker) < _FEWEST_SAGGING:
        return False
    first, third, fourth = (darker[:, shells[n]].mean(axis=1) + _TINY for n in (0, 2, 3))
    return bool(np.median(fourth / third) < _LEVELLING and np.median(third / first) > _RISING)


def _has_no_floor(darker: np.ndarray, shells: list[np.ndarray]) -> bool:
    """Tell whether the spectrum falls to its very end, as after a filter or a deconvolution."""
    floor, *above = (darker[:, shell].mean(axis=1) for shell in shells[:3])
    return bool(np.mean(np.mean(above, axis=0) > _STEEP * floor) > _MOST)


def _fades(
    darker: np.ndarray, passed: np.ndarray, shells: list[np.ndarray], shape: tuple[int, ...]
) -> bool:
    """Tell whether the noise fades towards the highest frequency of an axis."""
    # Each block has the same say, whatever it holds.
    weights = 1 / darker.mean(axis=1)
    spectrum = np.average(darker, axis=0, weights=weights)
    # A specimen has no more power at high frequencies than at lower ones.
    specimen = min(spectrum[one].mean() / passed[one].mean() for one in shells[_WITNESS:])
    is_noise = spectrum > _BEYOND_DOUBT * passed * specimen
    is_noise[np.concatenate(shells[_SHELLS // 2 :])] = False
    for axis, side in enumerate(shape):
        terms = np.moveaxis(darker.reshape(-1, *shape), axis + 1, 1)
        # Degree zero has the camera's stripes, and its pattern that repeats in every plane.
        low = slice(1, min(math.ceil(0.6 * side), side - 1))
        counted = np.moveaxis(is_noise.reshape(shape), axis, 0)[low]
        within = tuple(range(1, terms.ndim))
        lows, highs = (np.sum(counted * one, axis=within) for one in (terms[:, low], terms[:, -1:]))
        margins = weights * (_WHITE * lows - highs)
        error = margins.std() / math.sqrt(len(margins))
        if len(darker) * counted.any(axis=0).sum() < _FEWEST_TERMS or margins.mean() < 2 * error:
            continue
        # A specimen that the PSF does not explain shows in a few terms, and filtering in most.
        typical = np.moveaxis(spectrum.reshape(shape), axis, 0)
        if np.mean((typical[-1] < _WHITE * typical[low])[counted]) > _MOST:
            return True
    return False


def _is_noiseless(
    values: np.ndarray, powers: np.ndarray, shells: list[np.ndarray], *, is_rounded: bool
) -> bool:
    """Noise puts a floor under the spectrum. Without it, the quietest shell is all but empty."""
    floor, loud = (powers[:, shells[n]].mean(axis=1) for n in (0, -1))
    is_rounding = floor < np.square(1e-6 * np.abs(values).max(axis=1))
    return bool(np.mean(is_rounding | ((floor < 1e-6 * loud) & (not is_rounded))) > 0.75)


class _Line(NamedTuple):
    """It starts as `Noise` does. For each block it has a variance, and whether that fitted."""

    level: float
    variance: float
    variance_error: float
    slope: float
    slope_error: float
    level_noise: float
    variances: np.ndarray
    is_kept: np.ndarray
    # The inverse squares of the blocks' errors.
    weights: np.ndarray


def _line(
    levels: np.ndarray,
    variances: np.ndarray,
    terms: np.ndarray,
    leaks: np.ndarray,
    in_level: np.ndarray,
    floor: float,
) -> _Line:
    """Fit by reweighted least squares, starting from medians.

    `in_level` is the share of a voxel's variance that is left in its block's level. No block is
    weighed as if its variance were below `floor`.
    """
    groups = np.array_split(np.argsort(levels, kind="stable"), min(len(levels) // 2, 16))
    knots = np.array([(np.median(levels[one]), np.median(variances[one])) for one in groups]).T
    least = max(0.5 * knots[1].min(), 1e-6 * np.median(variances), floor, _TINY)
    expected = np.maximum(np.interp(levels, *knots), least)
    # Few blocks may lie beyond the last median, and they matter most.
    expected *= np.maximum((levels - levels.min()) / max(knots[0, -1] - levels.min(), _TINY), 1)
    for _ in range(_FIT_STEPS):
        errors = np.sqrt(2 / terms + np.square(_LEAK_ERROR * leaks / expected))
        # Cube roots of variances are nearly normal.
        misses = 3 * np.abs(np.cbrt(variances / expected) - 1) / errors
        scatter = max(1.48 * float(np.median(misses)), 1)
        is_kept = misses <= _OUTLYING * scatter
        weights = is_kept * (least / expected / errors) ** 2
        level, variance = (float(np.average(one, weights=weights)) for one in (levels, variances))
        spread = max(float(np.sum(weights * (levels - level) ** 2)), _TINY)
        slope = float(np.sum(weights * (levels - level) * variances)) / spread
        expected = np.maximum(variance + max(slope, 0) * (levels - level), least)
    error = math.hypot(scatter * least / math.sqrt(spread), _SLOPE_ERROR * slope)
    level_noise = min(float(np.sum(weights * expected * in_level)) / spread, 1)
    weights = weights / (scatter * least) ** 2
    own_error = math.hypot(weights.sum() ** -0.5, _VARIANCE_ERROR * variance)
    return _Line(level, variance, own_error, slope, error, level_noise, expected, is_kept, weights)


def _straightened(line: _Line, levels: np.ndarray, variances: np.ndarray, others: tuple) -> _Line:
    """Take out what uneven gains add in a single plane: a share of the square of the light."""
    if line.slope < _OUTLYING * line.slope_error or line.is_kept.sum() < _FEWEST_TERMS:
        return line
    places, weights = (levels - line.level) * line.slope / line.variance, np.sqrt(line.weights)
    design = np.vander(places, 3) * weights[:, None]
    covariance = np.linalg.pinv(design.T @ design)
    square, slope, level = covariance @ design.T @ (weights * variances)
    if square < _OUTLYING * math.sqrt(covariance[0, 0]) or slope <= 0:
        return line
    # The parabola's zero, or its lowest point.
    zero = (math.sqrt(max(slope**2 - 4 * square * level, 0)) - slope) / (2 * square)
    if (share := square * (places - zero) ** 2 / (line.variances + _TINY)).max() < _SOME:
        return line
    straight = _line(levels, variances / (1 + share / np.maximum(1 - share, _SOME)), *others)
    return straight._replace(slope_error=3 * straight.slope_error)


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
    return skew, math.hypot(error, _SKEW_ERROR * skew), float(np.average(levels, weights=weights))


def _darkest(means: np.ndarray, deviation: float) -> tuple[float, float]:
    """The lowest of many equal blocks is too low by its noise, so average all that are like it."""
    level = float(means.min())
    for _ in range(_FIT_STEPS):
        alike = means[means <= level + 2.5 * deviation]
        level = float(alike.mean())
    return level, len(alike) / len(means)
