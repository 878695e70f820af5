"""Whether a processed image is sharper than the PSF allows, as one is that is deconvolved already.

No specimen gives such an image, so a second deconvolution only breaks it up. A denoised image,
which is no sharper than the raw one, still gains.
"""

import numpy as np
import scipy

from cle_fft._blur import reach
from cle_fft._blur.traits import core_sigmas, traits_of
from cle_fft._methods.adaptive import constants
from cle_fft._methods.adaptive.frame import Exposure, started
from cle_fft._model.tile import box_around

_SIDES = {1: (256,), 2: (96, 96), 3: (16, 48, 48)}
_ITERATIONS = 48
# Those of the brightest voxel: so many that the penalty hardly holds the fit back.
_PHOTONS = 1e4


def excess_sharpness(values: np.ndarray, mask: np.ndarray | None, psf: np.ndarray) -> float:
    """Return what the closest fit leaves of the brightest region, over the most that it should.

    `values` are the light, and zero where a voxel does not count.
    """
    coarse = scipy.ndimage.uniform_filter(values[(np.s_[::2],) * values.ndim], 5)
    centre = 2 * np.array(np.unravel_index(coarse.argmax(), coarse.shape))
    sides = np.minimum(_SIDES[values.ndim], values.shape)
    box = box_around(centre.tolist(), sides.tolist(), values.shape)
    counts = np.ones(sides, bool) if mask is None else mask[box]
    if not (peak := values[box].max()):
        return 0.0
    photons = values[box] * np.float32(_PHOTONS / peak)
    limit = max(constants.UNEXPLAINED, constants.UNEXPLAINED_PER_HAZE * traits_of(psf).haze)
    psf = reach.cropped(psf, np.minimum(np.array(psf.shape) // 2, sides - 1).tolist())
    with started(Exposure(photons, mask=None if counts.all() else counts), psf, 1.0) as run:
        for _ in range(_ITERATIONS - 1):
            run.iterate()
        run.iterate(keeps_residuals=True)
        residuals = run.residuals()
    contrast = counts * (photons - photons[counts].mean())
    left, whole = (
        np.sum(scipy.ndimage.gaussian_filter(one, core_sigmas(psf)) ** 2, dtype=float)
        for one in (residuals, contrast)
    )
    return float(left / (limit * whole)) if whole else 0.0
