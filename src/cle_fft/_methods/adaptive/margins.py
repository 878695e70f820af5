"""How far the estimate goes past the field of view, and what stands in for the rest.

A source far outside gives the field only a smooth glow. So along z the estimate holds a few planes
for all that shine into the field (`Blur`). Along y and x it ends well before a wide PSF does, and
its outer voxels start so much brighter as the specimen beyond them would add.
"""

import numpy as np

from cle_fft._blur import reach
from cle_fft._blur.blur import Blur
from cle_fft._blur.traits import core_sigmas
from cle_fft._methods.adaptive import constants


def margins_for(psf: np.ndarray) -> tuple[int, ...]:
    """Return them for each of the PSF's axes. It has no negative values."""
    sigmas = np.maximum(core_sigmas(psf), 1)
    lit = np.maximum(reach.reaches(psf, constants.SHARE_BEYOND_MARGIN), constants.MIN_MARGIN)
    margins = np.minimum(constants.MARGIN_PER_SIGMA * sigmas, lit)
    if psf.ndim == 3 and min(psf.shape[1:]) > 1:
        margins[0] = min(constants.PLANES_PER_SIGMA * sigmas[0], lit[0])
    elif psf.ndim > 1:
        # This may be z too. There a cut would leave slabs, where the outermost sources' haze ends.
        first = np.argmax(np.greater(psf.shape, 1))
        margins[first] = lit[first]
    return tuple(margins.round().astype(int).tolist())


def halo_for(psf: np.ndarray) -> tuple[int, ...]:
    """Return how far a window's edge shows in the result.

    The margins take up most of what shines in from the side, but not the haze along z.
    """
    count = reach.MIN_HALO_ITERATIONS
    halo = reach.deconvolution_halo(psf, count)
    if psf.ndim < 3:
        return halo
    return halo[0], *reach.deconvolution_halo(psf, count, constants.HALO_PER_REACH)[1:]


def stand_in_counts(psf: np.ndarray, blur: Blur) -> np.ndarray:
    """Return for how many voxels each of the estimate's stands: along y, and then along x."""
    counts = []
    for axis in (1, 2):
        profile, margin = psf.sum((0, 3 - axis), dtype=float), blur.margins[axis]
        # How much of each place's light falls in the field.
        seen = np.convolve(np.ones(blur.frame_shape[axis]), profile[::-1])
        own, first = np.ones(blur.extended_shape[axis]), (len(profile) - 1) // 2 - margin
        # A gentle rise, which the penalty lets be.
        rise = np.linspace(1, 0, margin, endpoint=False) ** 2
        for way, cut in ((1, first), (-1, len(seen) - len(own) - first)):
            beyond, inside = np.split(seen[::way][: cut + margin], [cut])
            own[::way][:margin] += rise * beyond.sum() / max(inside @ rise, 1e-30)
        counts.append(np.minimum(own, len(profile)))
    return np.concatenate(counts).astype(np.float32)
