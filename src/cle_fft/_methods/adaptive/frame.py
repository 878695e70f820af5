"""The adaptive method on one frame, from start to stop."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cle_fft._blur.varying import Psf, typical
from cle_fft._device.context import current_device
from cle_fft._device.outputs import moved_to_host
from cle_fft._methods.adaptive import constants
from cle_fft._methods.adaptive.evidence import prior_for
from cle_fft._methods.adaptive.margins import margins_for
from cle_fft._methods.adaptive.misfit import Misfit, Smoothing, with_unexplained
from cle_fft._methods.adaptive.solver import AdaptiveRun, AdaptiveSolver, Check
from cle_fft._methods.interface import Watcher
from cle_fft._methods.richardson_lucy.stopping import Count
from cle_fft.notes import tell

_CHECK_EVERY, _EARLIEST = 4, 8
_STRIDE, _FAINTEST = 7, 1e-3


class Exposure(NamedTuple):
    """A frame on the scale on which its variance is its mean."""

    photons: np.ndarray
    # So many of them are background.
    shift: float = 0.0
    # True where a voxel counts, or None if all do.
    mask: np.ndarray | None = None
    # A voxel with fewer was cut off, and holds at most so many.
    black: float = 0.0

    @property
    def typical_light(self) -> float:
        """The light-weighted mean of the photons above the background."""
        # Neighbours share their light, and not their noise.
        values = self.photons.ravel()
        one, other = (some[::_STRIDE] - float(self.shift) for some in (values[1:], values[:-1]))
        light = np.sum(one * other.astype(float)) / max(one.sum(dtype=float), _FAINTEST)
        return max(float(light), _FAINTEST)


class Frame(NamedTuple):
    """A restored frame, in photons and free of the background."""

    image: np.ndarray
    # Its history has the share by which every fourth iteration changed the image.
    outcome: Count
    # As `Misfit.deviations`.
    misfit: float | None


def restore_frame(
    exposure: Exposure, psf: Psf, *, smoothness: float, max_iterations: int, watch: Watcher
) -> Frame:
    """The PSF is float32 with no negative values, and has as many axes as the frame."""
    kernel = typical(psf)
    with started(exposure, psf, smoothness) as run:
        tell(*run.data.notes)
        misfit = Misfit(kernel, run.smoothing)
        count, residuals = _iterate(run, misfit, max_iterations, watch)
        image = moved_to_host(current_device(), run.finish())
    if residuals is not None:
        # Where nothing was measured, the estimate stands in for its blur.
        is_measured = exposure.photons >= exposure.black
        is_measured &= True if exposure.mask is None else exposure.mask
        stand_in = np.minimum(image + np.float32(exposure.shift), exposure.black or np.inf)
        predicted = np.where(is_measured, exposure.photons - residuals, stand_in)
        rest = (exposure.shift, kernel, misfit.distrust)
        image = with_unexplained(image, residuals, predicted, *rest)
    return Frame(image, count, misfit.deviations)


@contextlib.contextmanager
def started(exposure: Exposure, psf: Psf, smoothness: float) -> Iterator[AdaptiveRun]:
    """Give a run before its first iteration."""
    kernel = typical(psf)
    with AdaptiveSolver.cached(psf, exposure.photons.shape, margins_for(kernel)) as solver:
        shape, kernel = solver.blur.frame_shape, kernel.reshape(solver.blur.taps)
        prior = prior_for(kernel, shape, smoothness, exposure.typical_light, exposure.shift)
        yield AdaptiveRun(solver, prior, Smoothing.of(kernel, shape), *exposure)


def _iterate(
    run: AdaptiveRun, misfit: Misfit, cap: int, watch: Watcher
) -> tuple[Count, np.ndarray | None]:
    """Also returns the residuals, if it is they that ended the run."""
    history: list[float] = []
    while run.iteration < cap:
        is_checked, is_over, residuals = (run.iteration + 1) % _CHECK_EVERY == 0, False, None
        run.iterate(dispersion=misfit.dispersion, keeps_residuals=is_checked)
        if is_checked:
            check = run.check(misfit.absorbed)
            history.append(check.change)
            misfit.add(run.iteration, check.misfit)
            # The model's error counts as noise.
            leeway = misfit.excess**0.5 * run.prior.shortfall
            leeway *= 1 + constants.TOLERANCE_PER_FREE_STIFFNESS * run.prior.free_stiffness
            is_over = misfit.is_final or _has_settled(check, run.iteration, leeway)
            residuals = run.residuals() if misfit.is_final else None
        watch(run, history)
        if is_over:
            return Count(run.iteration, "plateau", tuple(history)), residuals
    return Count(cap, "cap", tuple(history)), None


def _has_settled(check: Check, iteration: int, leeway: float) -> bool:
    tolerance = (
        constants.TOLERANCE_AT_100_PHOTONS
        * (max(check.photons, 1) / 100) ** constants.TOLERANCE_EXPONENT
    )
    tolerance *= leeway * (1 + (iteration / constants.LATE_ITERATION) ** 12)
    return check.change < tolerance and iteration >= _EARLIEST
