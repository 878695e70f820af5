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

# These are fitted to benchmarks/simulator; `python -m benchmarks.flaws` tries them on other scenes.
# Of the smoothing, over the sigma of the PSF's core. The farthest is as in misfit.cl.
_REACH_PER_SIGMA, _NEAREST, _FARTHEST = 5.5, 5, 48
# A band has levelled off if its power falls more slowly than this power of the count. The later
# the fine band does, the less is wrong with the model, so its slope goes as one over the root.
_HAZY_SLOPE, _COMPACT_SLOPE, _FINE_SLOPE_AT_12 = 1.0, 1.2, 1.5
# The fall is measured from this share of the count on.
_SINCE = 0.6
# Of the noise's power: so much may be chance, or an error in the gain.
_COARSE_DOUBT, _FINE_DOUBT = 3.0, 1.2
# Early on, an error in a dim image's background leaves so much too. Then by count.
_DIM_DOUBT = 15
_COMPACT_DOUBTS = ((40, 44, 60), (_DIM_DOUBT, 4, 2))
# Through a hazy PSF the residual starts to fall late. No compact one fails before the last count,
# unless it fails grossly.
_EARLIEST_ABSORBED, _EARLIEST_HAZY, _EARLIEST_COMPACT = 20, 40, 24
# Without a limit, the stray light would go on to cancel ever more invented light.
_MOST_ABSORPTIONS = 8
# The shares of the coarse band's first power that a compact PSF may leave, from which on it has
# failed grossly; and how much of the run's change of the image is then undone.
_DISTRUST = ((0.06, 0.15), (0, 0.75))
# Of the residual's local power, over the noise's.
_SIGNIFICANT = 3
# The model's error is alike in neighbours, so it weighs more than noise of its power would.
_DISPERSION = 1.5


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
        wanted = np.rint(_REACH_PER_SIGMA * core_sigmas(psf)).clip(_NEAREST, _FARTHEST)
        _, y, x = np.minimum(wanted, np.subtract(frame_shape, 1)).astype(int).tolist()
        taps = np.outer(*((1 - (np.arange(-n, n + 1) / (n + 1)) ** 2) ** 2 for n in (y, x)))
        return cls((0, y, x), 1 / taps.sum(), np.sum(taps**2) / taps.sum() ** 2)


class Misfit:
    """Follows the residual through a run."""

    def __init__(self, psf: np.ndarray, smoothing: Smoothing) -> None:
        self._is_hazy = traits_of(psf).is_hazy
        self._absorptions_left: float = _MOST_ABSORPTIONS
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
        return max(self._lowest[-1].fine / _FINE_DOUBT, 1)

    @property
    def dispersion(self) -> float:
        """The excess, once it is known to be the model's error and no want of iterations."""
        return self.excess**_DISPERSION if self._plateau else 1.0

    @property
    def distrust(self) -> float:
        """The share of the run's change of the image to undo, if the residual ends it."""
        left = (self._lowest[-1].coarse - _DIM_DOUBT) / self._lowest[0].coarse
        return 0.0 if self._is_hazy else float(np.interp(left, *_DISTRUST))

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
        if _SINCE * iteration < self._iterations[0]:
            return
        coarse_slope, fine_slope = (
            (band[-1] - np.interp(_SINCE * iteration, self._iterations, band)) / math.log(_SINCE)
            for band in np.log(self._lowest).T
        )
        limit = _FINE_SLOPE_AT_12 * math.sqrt(12 / iteration)
        is_level = fine_slope < limit * (1 - _FINE_DOUBT / now.fine)
        if self._is_hazy:
            earliest = _EARLIEST_HAZY
            self._absorb(iteration, powers, coarse_slope)
        else:
            earliest = 0 if self.distrust else _EARLIEST_COMPACT
            doubt = np.interp(iteration, *_COMPACT_DOUBTS)
            is_level |= now.coarse > doubt and coarse_slope < max(_COMPACT_SLOPE, limit)
        # Once may be a swing.
        self.is_final = bool(self._was_level and is_level and iteration >= earliest)
        self._was_level = is_level

    def _absorb(self, iteration: int, powers: Powers, slope: float) -> None:
        now = self._lowest[-1]
        if (
            slope < _HAZY_SLOPE * (1 - _COARSE_DOUBT / now.coarse)
            and iteration >= _EARLIEST_ABSORBED
        ):
            self._plateau = self._plateau or now
        if self._plateau:
            wanted = 1 - _COARSE_DOUBT / max(powers.coarse, _COARSE_DOUBT)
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
    impulse = scipy.signal.unit_impulse([2 * math.ceil(4 * one) + 1 for one in sigmas], "mid")
    smooth = smoothed(residuals, sigmas)
    noise = np.float32(np.sum(smoothed(impulse, sigmas) ** 2)) * np.maximum(predicted, 1)
    power = smoothed(smooth**2 / noise, 3 * sigmas)
    share = 1 - _SIGNIFICANT / np.maximum(power, _SIGNIFICANT)
    undone = np.float32(distrust) * (predicted - np.float32(shift) - estimate)
    return (estimate + share * smooth + undone).clip(0)
