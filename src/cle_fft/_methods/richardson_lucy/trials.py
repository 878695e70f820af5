"""Runs on a small region whose purpose is not a result, but to judge one."""

import numpy as np
import scipy

from cle_fft._blur.varying import Psf
from cle_fft._methods.richardson_lucy.solver import RichardsonLucyRun, Settings, cached_solver


def fitted_light(
    image: np.ndarray,
    psf: np.ndarray,
    mask: np.ndarray,
    settings: Settings,
    *,
    only_outside: bool = False,
) -> np.ndarray:
    """Fit a specimen to the image, and return its blurred light, without the background.

    With `only_outside`, the specimen is empty in the field of view, and only shines into it.
    """
    is_free = np.ones(np.add(image.shape, psf.shape) - 1, bool)
    axes = zip(image.shape, psf.shape, strict=True)
    is_free[tuple(slice((k - 1) // 2, (k - 1) // 2 + n) for n, k in axes)] = not only_outside
    with cached_solver(psf, image.shape, settings) as solver:
        run = RichardsonLucyRun(solver, solver.take(image, settings, mask), settings)
        assert solver.latest is not None
        if only_outside:
            start = solver.estimate.get() * is_free.reshape(solver.estimate.shape)
            solver.estimate.set(start)
            solver.latest.set(start)
            solver.blur.start_cycles(solver.estimate)
        for _ in range(settings.iterations or 0):
            run.iterate()
        specimen = solver.latest.get().reshape(is_free.shape) * solver.intake.units.get()[0]
    return scipy.signal.fftconvolve(specimen * is_free, psf / psf.sum(), "valid")


def held_out_errors(
    image: np.ndarray, psf: Psf, mask: np.ndarray, settings: Settings
) -> list[float]:
    """Return what the stopping rule would see after each iteration, without stopping."""
    errors = []
    with cached_solver(psf, image.shape, settings) as solver:
        run = RichardsonLucyRun(solver, solver.take(image, settings, mask), settings, hold_out=True)
        for _ in range(settings.iterations or 0):
            run.iterate()
            errors.append(run.held_out_error())
    return errors
