"""From an image's noise to the camera's background and gain.

The noise's line reaches zero below the background, by the read noise. The darkest part of the field
lies above it, by the haze there. Either may be the closer, so each level between is weighed.
"""

import numpy as np

from cle_fft._methods.camera.noise import Noise

_CANDIDATES = 400
# The odds, before the noise is known: that there is no offset, and that the field has an empty
# place, each over those of all levels between. An empty place is likelier the larger it is.
_NO_OFFSET, _EMPTY_PLACE = 0.3, 3.0
_LARGE_PLACE = 0.3
# In photons, with their odds: counters, sCMOS cameras and CCDs.
_READ_NOISES = np.array([0, 0.5, 0.8, 1.1, 1.4, 1.7, 2, 2.4, 2.8, 3.3, 4, 5, 6, 8, 11, 15, 20, 30])
_READ_ODDS = np.array([3, 0.5, 0.7, 1, 1, 1, 1, 0.4, 0.3, 0.15, *[0.04] * 4, *[0.02] * 4])
# Zero lies at most so many times the image's range below it, as float32 must hold both.
_FARTHEST_ZERO = 3
# In errors.
_CLEAR_SLOPE = 4
_SOME_NOISE = 0.2


def background_of(noise: Noise) -> float:
    """Return the median of what the camera may show without light."""
    if noise.darkest <= 0:
        return noise.darkest
    # The candidates crowd towards the darkest level, where dim images need them.
    steps = np.linspace(1, 0, _CANDIDATES)
    backgrounds = noise.darkest * (1 - steps**3)
    # Haze of any order of magnitude is about as likely, from that of the noise up.
    odds = steps**2 / (noise.darkest - backgrounds + noise.variance**0.5)
    odds /= odds.sum()
    odds[[0, -1]] = _NO_OFFSET, _EMPTY_PLACE * min(noise.darkest_share / _LARGE_PLACE, 1)

    gains = _gains(noise, backgrounds[:, None])
    misses = _misses(noise, gains)
    if not noise.is_correlated:
        skews = gains**2 * (noise.skew_level - backgrounds[:, None])
        misses += ((skews - noise.skew) / noise.skew_error) ** 2
    return _median(backgrounds, odds * (np.exp((misses.min() - misses) / 2) @ _READ_ODDS))


def gain_of(noise: Noise, background: float, value_range: float) -> float:
    """Return the slope. Where the field is too even to show it, take a likely read noise."""
    gains, gain = _gains(noise, np.array(background)), noise.slope
    misses = _misses(noise, gains)
    is_flattened = noise.level_noise > _SOME_NOISE and not noise.is_dark_silent
    is_clear = noise.slope > _CLEAR_SLOPE * noise.slope_error and not is_flattened
    if not is_clear and noise.is_dark_silent:
        gain = float(_gains(noise, np.array(min(background, noise.darkest)))[0])
    elif not is_clear and misses.min() < _CLEAR_SLOPE**2:
        gain = _median(gains, _READ_ODDS * np.exp(-misses / 2))
    elif noise.level > background and misses[0] < 1:
        gain = float(gains[0])
    return max(gain, noise.variance / max(_FARTHEST_ZERO * value_range, noise.level - background))


def _gains(noise: Noise, background: np.ndarray) -> np.ndarray:
    """Return the gain that explains the variance, for each read noise."""
    light = np.maximum(noise.level - background, 1e-3 * noise.variance**0.5)
    return 2 * noise.variance / (light + np.sqrt(light**2 + 4 * _READ_NOISES**2 * noise.variance))


def _misses(noise: Noise, gains: np.ndarray) -> np.ndarray:
    slopes = gains * (1 - noise.level_noise * (_READ_NOISES * gains) ** 2 / noise.variance)
    return ((slopes - noise.slope) / noise.slope_error) ** 2


def _median(values: np.ndarray, odds: np.ndarray) -> float:
    shares = np.cumsum(odds)
    return float(values[np.searchsorted(shares, shares[-1] / 2)])
