"""From an image's noise to the camera's background and gain.

The noise's line reaches zero below the background, by the read noise. The darkest part of the field
lies above it, by the haze there. Either may be the closer, so each level between is weighed.
"""

import numpy as np

from cle_fft._camera import constants
from cle_fft._camera.noise import Noise

_CANDIDATES = 400
# In photons, with their odds: counters, sCMOS cameras and CCDs.
_READ_NOISES = np.array([0, 0.5, 0.8, 1.1, 1.4, 1.7, 2, 2.4, 2.8, 3.3, 4, 5, 6, 8, 11, 15, 20, 30])
_READ_ODDS = np.array([3, 0.5, 0.7, 1, 1, 1, 1, 0.4, 0.3, 0.15, *[0.04] * 4, *[0.02] * 4])
# Zero lies at most so many times the image's range below it, as float32 must hold both.
_MAX_ZERO = 3
# In errors.
_SOME_SLOPE, _CLEAR_SLOPE = 2, 4
_SOME_NOISE = 0.2
_FAR, _CONCEIVABLE = 3 * constants.OFFSET_SCATTER, 1e-3


def background_of(noise: Noise) -> float:
    """Return what the camera shows without light."""
    if noise.is_whole and not noise.is_dark_silent and _counts_photons(noise):
        return 0.0
    lowest = 0.0
    # Only raw noise, well above that of rounding, can show an offset below zero.
    if noise.has_floor and noise.exceeds_rounding and _is_clear(noise):
        zero = noise.level - noise.variance / (noise.slope - _SOME_SLOPE * noise.slope_error)
        lowest = min(2 * zero - noise.darkest, noise.darkest - noise.variance**0.5)
    if noise.darkest <= lowest or (noise.is_dark_silent and noise.darkest <= 0):
        return noise.darkest
    # The candidates crowd towards the darkest level, where dim images need them.
    steps = np.linspace(1, 0, _CANDIDATES)
    backgrounds = noise.darkest - (noise.darkest - lowest) * steps**3
    # Haze of any order of magnitude is about as likely, from that of the noise up.
    odds = steps**2 / (noise.darkest - backgrounds + noise.variance**0.5)
    odds /= odds.sum()
    odds[0] = 0 if lowest else constants.NO_OFFSET_ODDS
    odds[-1] = constants.EMPTY_PLACE_ODDS * min(noise.darkest_share / constants.LARGE_PLACE, 1)

    gains = _gains(noise, backgrounds[:, None])
    residuals = _squared_residuals(noise, gains)
    if not noise.is_correlated:
        skews = gains**2 * (noise.skew_level - backgrounds[:, None])
        residuals += ((skews - noise.skew) / noise.skew_error) ** 2
    odds *= np.exp((residuals.min() - residuals) / 2) @ _READ_ODDS
    background = _median(backgrounds, odds)
    if noise.slope > _SOME_SLOPE * noise.slope_error:
        is_open = odds[backgrounds <= constants.USUAL_OFFSET].sum() > _CONCEIVABLE * odds.sum()
        background = _steadied(background, noise, is_open=is_open)
    return 0.0 if 0 < -background < constants.NEGLIGIBLE_OFFSET * noise.darkest else background


def _steadied(background: float, noise: Noise, *, is_open: bool) -> float:
    """Where haze hides the offset, its estimate follows the noise. The usual one does not.

    It `is_open` if the noise leaves room for the usual offset, as unknown read noise may.
    """
    error = (noise.level - background) * noise.slope_error / noise.slope
    is_vague = error > constants.OFFSET_SCATTER or (
        is_open and background > constants.USUAL_OFFSET + _FAR
    )
    if (
        not is_vague
        or noise.darkest - constants.USUAL_OFFSET < _SOME_SLOPE * constants.OFFSET_SCATTER
    ):
        return background
    # In errors of the slope, with the read noise that suits it best.
    likely = _READ_ODDS[1] <= _READ_ODDS
    residual = (
        _squared_residuals(noise, _gains(noise, np.array(constants.USUAL_OFFSET)))[likely].min()
        ** 0.5
    )
    return float(
        np.interp(
            residual,
            (constants.AGREES, constants.CONTRADICTS),
            (constants.USUAL_OFFSET, background),
        )
    )


def _counts_photons(noise: Noise) -> bool:
    """Tell whether the variance is the level itself."""
    errors = (noise.variance_error, noise.slope_error)
    residuals = np.abs([noise.variance - noise.level, noise.slope - 1]) / errors
    return bool(residuals.max() < constants.AGREES and not noise.is_correlated)


def gain_of(noise: Noise, background: float, value_range: float) -> float:
    """Return the slope. Where the field is too even to show it well, take a likely read noise."""
    if noise.is_whole and noise.is_dark_silent and _counts_photons(noise):
        return 1.0
    gains, gain = _gains(noise, np.array(background)), noise.slope
    residuals, is_clear = _squared_residuals(noise, gains), _is_clear(noise)
    if not is_clear and noise.is_dark_silent:
        gain = float(_gains(noise, np.array(min(background, noise.darkest)))[0])
    elif residuals.min() < constants.CONTRADICTS**2 and not (
        is_clear and noise.slope_error < constants.PRECISE_SLOPE * gain
    ):
        gain = _median(gains, _READ_ODDS * np.exp((residuals.min() - residuals) / 2))
    elif noise.level > background and residuals[0] < 1:
        gain = float(gains[0])
    return max(gain, noise.variance / max(_MAX_ZERO * value_range, noise.level - background))


def zero_of(noise: Noise, background: float, gain: float) -> float:
    """Return the level with no variance. Only a background far too low lies below it."""
    zero = noise.level - noise.variance / gain
    doubt = constants.CONTRADICTS * noise.slope_error / gain * (noise.level - background)
    is_too_low = zero - background > doubt and background < background_of(noise) - doubt
    return zero if is_too_low else min(zero, background)


def contradicts(noise: Noise, gain: float) -> bool:
    """Tell whether raw noise shows beyond doubt that a gain is harmfully wrong."""
    if noise.is_correlated or not (_is_clear(noise) and noise.has_floor):
        return False
    margin = _CLEAR_SLOPE * noise.slope_error
    return (
        not (noise.slope - margin) / constants.HARMLESS_GAIN_ERROR
        < gain
        < (noise.slope + margin) * constants.HARMLESS_GAIN_ERROR
    )


def _is_clear(noise: Noise) -> bool:
    is_flattened = noise.level_noise > _SOME_NOISE and not noise.is_dark_silent
    return noise.slope > _CLEAR_SLOPE * noise.slope_error and not is_flattened


def _gains(noise: Noise, background: np.ndarray) -> np.ndarray:
    """Return the gain that explains the variance, for each read noise."""
    light = np.maximum(noise.level - background, 1e-3 * noise.variance**0.5)
    return 2 * noise.variance / (light + np.sqrt(light**2 + 4 * _READ_NOISES**2 * noise.variance))


def _squared_residuals(noise: Noise, gains: np.ndarray) -> np.ndarray:
    slopes = gains * (1 - noise.level_noise * (_READ_NOISES * gains) ** 2 / noise.variance)
    return ((slopes - noise.slope) / noise.slope_error) ** 2


def _median(values: np.ndarray, odds: np.ndarray) -> float:
    shares = np.cumsum(odds)
    return float(values[np.searchsorted(shares, shares[-1] / 2)])
