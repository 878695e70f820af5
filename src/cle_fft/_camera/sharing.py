"""One estimate for several images from one camera and setting, so that their results compare."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cle_fft._camera import constants, levels
from cle_fft._camera.noise import Noise


class Estimate(NamedTuple):
    """A camera at one setting, in counts."""

    background: float
    gain: float
    # The deviation of the dark.
    read_noise: float

    @classmethod
    def of(cls, noise: Noise, background: float, gain: float) -> "Estimate":
        variance = noise.variance - gain * (noise.level - background)
        return cls(*map(rounded, (background, gain, math.sqrt(max(variance, 0)))))

    def explains(self, noise: Noise) -> bool:
        expected = self.gain * max(noise.level - self.background, 0) + self.read_noise**2
        # Read noise flattens the line of a dim and even image.
        slope = self.gain * (1 - noise.level_noise * min(self.read_noise**2 / noise.variance, 1))
        return (
            _is_near(noise.variance, expected, noise.variance_error, constants.SHARED_SLACK)
            and _is_near(noise.slope, slope, noise.slope_error, constants.SHARED_SLOPE_SLACK)
            and noise.darkest > self.background - max(self.read_noise, self.gain) / 2
        )


def estimates_for(noises: Iterable[Noise]) -> list[Estimate]:
    """Return one for each set of images that lie on one line, the largest set first."""
    sets: list[list[Noise]] = []
    for noise in sorted(noises):
        for members in sets:
            if all(map(_estimate_for([*members, noise]).explains, [*members, noise])):
                members.append(noise)
                break
        else:
            sets.append([noise])
    return [_estimate_for(one) for one in sorted(sets, key=len, reverse=True) if len(one) > 1]


def rounded(value: float) -> float:
    """So that a printed estimate, given back as an option, repeats the run."""
    return float(f"{value:.5g}")


def _estimate_for(noises: Sequence[Noise]) -> Estimate:
    noise = _pooled(noises)
    background = levels.background_of(noise)
    return Estimate.of(noise, background, levels.gain_of(noise, background, math.inf))


def _pooled(noises: Sequence[Noise]) -> Noise:
    """Fit one line to each image's point and slope. Unlike exposures pin it down far better."""
    points, variances, errors, slopes, slope_errors, level_noises = np.array(noises).T[:6]
    weights = errors**-2
    level, variance = (float(np.average(one, weights=weights)) for one in (points, variances))
    between, within = weights * (points - level), slope_errors**-2
    precision = between @ (points - level) + within.sum()
    darkest = min(noises, key=lambda one: one.darkest)
    return darkest._replace(
        level=level,
        variance=variance,
        variance_error=float(weights.sum() ** -0.5),
        slope=float((between @ variances + within @ slopes) / precision),
        slope_error=float(precision**-0.5),
        level_noise=float(within @ level_noises / precision),
        is_whole=all(noise.is_whole for noise in noises),
    )


def _is_near(value: float, expected: float, error: float, slack: float) -> bool:
    return abs(value - expected) < math.hypot(constants.SHARED_ERRORS * error, slack * expected)
