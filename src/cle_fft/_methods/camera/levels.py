"""From an image's noise to the camera's background and gain.

The noise's line reaches zero below the background, by the read noise. The darkest part of the field
lies above it, by the haze there. Either may be the closer, so each level between is weighed.
"""

import numpy as np

from cle_fft._methods.camera.noise import Noise

_CANDIDATES = 400
# The odds, before the noise is known: that there is no offset, and that the field has an empty
# place, each over those of any level between.
_NO_OFFSET, _EMPTY_PLACE = 1.0, 1.0
# In photons, with their odds: counters, sCMOS cameras and CCDs.
_READ_NOISES = np.array([0, 0.5, 0.8, 1.1, 1.4, 1.7, 2, 2.4, 2.8, 3.3, 4, 5, 6, 8, 11, 15, 20, 30])
_READ_ODDS = np.array([3, 1, 1, 1, 1, 1, 1, 0.7, 0.6, 0.5, *[0.2] * 4, *[0.1] * 4])
# Zero lies at most so many times the image's range below it, as float32 must hold both.
_FARTHEST_ZERO = 3


def background_of(noise: Noise) -> float:
    """Return the median of what the camera may show without light."""
    if noise.darkest <= 0:
        return noise.darkest
    # The candidates crowd towards the darkest level, where dim images need them.
    steps = np.linspace(1, 0, _CANDIDATES)
    backgrounds = noise.darkest * (1 - steps**3)
    odds = 3 * steps**2 / _CANDIDATES
    odds[[0, -1]] = _NO_OFFSET, _EMPTY_PLACE

    # Each pair of a background and a read noise has one gain that explains the variance.
    light = np.maximum(noise.level - backgrounds, 1e-9 * noise.darkest)[:, None]
    gains = 2 * noise.variance / (light + np.sqrt(light**2 + 4 * _READ_NOISES**2 * noise.variance))
    skews = gains**2 * (noise.skew_level - backgrounds)[:, None]
    misses = ((gains - noise.slope) / noise.slope_error) ** 2
    if not noise.is_correlated:
        misses += ((skews - noise.skew) / noise.skew_error) ** 2
    shares = np.cumsum(odds * (np.exp((misses.min() - misses) / 2) @ _READ_ODDS))
    return float(backgrounds[np.searchsorted(shares, shares[-1] / 2)])


def gain_of(noise: Noise, background: float, lowest: float, highest: float) -> float:
    """Return the slope, within what the image's lowest and highest values allow."""
    gain = noise.slope
    if noise.level > background:
        # Where the field is too even to show a slope, take it that there is no read noise.
        without_read_noise = noise.variance / (noise.level - background)
        if abs(without_read_noise - noise.slope) < 2 * noise.slope_error:
            gain = without_read_noise
    least = noise.variance / max(_FARTHEST_ZERO * (highest - lowest), noise.level - background)
    most = noise.variance / max(noise.level - lowest, 1e-3 * (highest - lowest))
    return min(max(gain, least), most)
