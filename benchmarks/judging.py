"""What `restore` is told of a simulated acquisition, and the peer that it is held against."""

import functools

import numpy as np

import cle_fft
from benchmarks.simulator.acquisition import Acquisition, error_of
from benchmarks.simulator.optics import Lens
from cle_fft._blur.reach import cropped

_MAX_ITERATIONS = 400


def nominal_psf(acquisition: Acquisition) -> np.ndarray:
    """Return the vectorial model of the stated optics, as far as it reaches within the field."""
    psf = _modelled(acquisition.stated)
    radii = np.minimum(np.array(psf.shape) // 2, np.array(acquisition.image.shape) - 1)
    return cropped(psf, radii.tolist())


@functools.cache
def _modelled(lens: Lens) -> np.ndarray:
    model = cle_fft.psf.confocal if lens.pinhole_au else cle_fft.psf.widefield
    return model(**lens.optics, vectorial=True)


def best_count_error(acquisition: Acquisition) -> float:
    """Return Richardson-Lucy's least error: with the true offset, at its best count."""
    light = (acquisition.image - acquisition.offset).clip(0)
    plan = cle_fft.RichardsonLucy(nominal_psf(acquisition), light.shape, accelerate=True)
    least, best_count = np.inf, 0
    for step in plan.steps(light):
        if step.iteration < 12 or step.iteration % 3 == 0:
            error = error_of(step.estimate().get(), acquisition.truth)
            least, best_count = min((least, best_count), (error, step.iteration))
        if step.iteration > min(1.5 * best_count + 10, _MAX_ITERATIONS):
            break
    return least
