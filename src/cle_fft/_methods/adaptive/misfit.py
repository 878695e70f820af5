"""The model's own error, as the residual shows it, and what a run does about it.

With the right PSF, iterations bring the residual down to the noise. With another it levels off
above, and all that more iterations do is to invent structure that explains a little more of it. So
each of two bands is fitted only for as long as its residual still falls:

- The coarse band, smooth within each plane, holds haze that differs from the PSF's, and uneven
  brightness. Once it levels off it is taken out of the data, and the detail goes on. If the PSF
  has little haze, this band too is of its core, and ends the run.
- The fine band is the rest. Once that levels off too, the run is over.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._blur.traits import core_sigmas, traits_of
from cle_fft._engines.interface import Triple
from cle_fft._methods.adaptive import constants

# Of the smoothing. The farthest is as in misfit.cl.
_NEAREST, _FARTHEST = 5, 48


class Powers(NamedTuple):
    """Of the residual's bands, over those of the noise."""

    coarse: float
    fine: float


class Smoothing(NamedTuple):
    """A biweight along y and x, which splits the residual."""

    reach: Triple
    # One over the sum of its taps, and the share of white noise's power that it keeps.
    scale: float
    kept: float

    @classmethod
    def of(cls, psf: np.ndarray, frame_shape: Triple) -> "Smoothing":
        """`psf` has three axes."""
        wanted = np.rint(constants.REACH_PER_SIGMA * core_sigmas(psf)).clip(_NEAREST, _FARTHEST)
        _, y, x = np.minimum(wanted, np.subtract(frame_shape, 1)).astype(int).tolist()
        taps = np.outer(*((1 - (np.arange(-n, n + 1) / (n + 1)) ** 2) ** 2 for n in (y, x)))
        return cls((0, y, x), 1 / taps.sum(), np.sum(taps**2) / taps.sum() ** 2)


class Misfit:
    """Follows the residual through a run."""

    def __init__(self, psf: np.ndarray, smoothing: Smoothing) -> None:
        self._is_hazy = traits_of(psf).is_hazy
        self._absorptions_left: float = constants.MAX_ABSORPTIONS
        self._coarse_share = smoothing.kept
        self._iterations: list[int] = []
        self._lowest: list[Powers] = []
        self._plateau: Powers | None = None
        # The share of the coarse band that is to be taken out of the data.
        self.absorbed = 0.0
        self.is_final = self._was_level = False

    @property
    def excess(self) -> float:
        """The fine band's power over what the noise may have, and at least one."""
        return max(self._lowest[-1].fine / constants.FINE_DOUBT, 1)

    @property
    def dispersion(self) -> float:
        """The excess, once it is known to be the model's error and no want of iterations."""
        return self.excess**constants.DISPERSION_EXPONENT if self._plateau else 1.0

    @property
    def distrust(self) -> float:
        """The share of the run's change of the image to undo, if the residual ends it."""
        left = (self._lowest[-1].coarse - constants.DIM_DOUBT) / self._lowest[0].coarse
        return 0.0 if self._is_hazy else float(np.interp(left, *constants.DISTRUST))

    @property
    def deviations(self) -> float | None:
        """The whole residual's root mean square over the noise's, with what was absorbed."""
        if not self._lowest:
            return None
        coarse = (self._plateau or self._lowest[-1]).coarse
        return math.sqrt(self._lowest[-1].fine + self._coarse_share * coarse)

    def add(self, iteration: int, powers: Powers) -> None:
        # Momentum makes them swing, so the lowest so far counts.
        now = Powers(*np.min([powers, *self._lowest[-1:]], axis=0).clip(1e-30).tolist())
        self._iterations.append(iteration)
        self._lowest.append(now)
        if constants.FALL_SINCE * iteration < self._iterations[0]:
            return
        coarse_slope, fine_slope = (
            (band[-1] - np.interp(constants.FALL_SINCE * iteration, self._iterations, band))
            / math.log(constants.FALL_SINCE)
            for band in np.log(self._lowest).T
        )
        limit = constants.FINE_SLOPE_AT_12 * math.sqrt(12 / iteration)
        is_level = fine_slope < limit * (1 - constants.FINE_DOUBT / now.fine)
        if self._is_hazy:
            earliest = constants.EARLIEST_HAZY
            self._absorb(iteration, powers, coarse_slope)
        else:
            earliest = 0 if self.distrust else constants.EARLIEST_COMPACT
            doubt = np.interp(iteration, *constants.COMPACT_DOUBTS)
            is_level |= now.coarse > doubt and coarse_slope < max(constants.COMPACT_SLOPE, limit)
        # Once may be a swing.
        self.is_final = bool(self._was_level and is_level and iteration >= earliest)
        self._was_level = is_level

    def _absorb(self, iteration: int, powers: Powers, slope: float) -> None:
        now = self._lowest[-1]
        if (
            slope < constants.HAZY_SLOPE * (1 - constants.COARSE_DOUBT / now.coarse)
            and iteration >= constants.EARLIEST_ABSORBED
        ):
            self._plateau = self._plateau or now
        if self._plateau:
            wanted = 1 - constants.COARSE_DOUBT / max(powers.coarse, constants.COARSE_DOUBT)
            self.absorbed = min(wanted, self._absorptions_left)
            self._absorptions_left -= self.absorbed


def with_unexplained(
    estimate: np.ndarray,
    residuals: np.ndarray,
    predicted: np.ndarray,
    shift: float,
    psf: np.ndarray,
    distrust: float,
) -> np.ndarray:
    """Add the residuals that are no noise: detail that the PSF denies is passed on as it is.

    `shift` of the `predicted` photons are background. `distrust` is as in `Misfit`.
    """
    sigmas, smoothed = core_sigmas(psf) / 3, scipy.ndimage.gaussian_filter
    impulse = scipy.signal.unit_impulse([2 * math.ceil(4 * sigma) + 1 for sigma in sigmas], "mid")
    smooth = smoothed(residuals, sigmas)
    noise = np.float32(np.sum(smoothed(impulse, sigmas) ** 2)) * np.maximum(predicted, 1)
    power = smoothed(smooth**2 / noise, 3 * sigmas)
    share = 1 - constants.SIGNIFICANT_RESIDUAL / np.maximum(power, constants.SIGNIFICANT_RESIDUAL)
    undone = np.float32(distrust) * (predicted - np.float32(shift) - estimate)
    return (estimate + share * smooth + undone).clip(0)
