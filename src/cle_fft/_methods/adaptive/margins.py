"""How much is spent on the specimen outside the field of view, which only shines into it."""

from typing import NamedTuple

import numpy as np

from cle_fft._blur import reach
from cle_fft._blur.traits import core_sigmas, traits_of
from cle_fft._engines.interface import Triple, as_triple
from cle_fft._methods.adaptive import constants


class Margins(NamedTuple):
    """Beyond each end of the field. A source far outside gives it only a smooth glow."""

    # The planes that stand for all there are; see `Blur`.
    planes: int
    # How far the penalty goes. Further out, the voxels are only slowed down.
    penalised: Triple


def margins_for(psf: np.ndarray) -> Margins:
    sigmas = np.maximum(core_sigmas(psf), 1)
    penalised = np.rint(constants.PENALISED_PER_SIGMA * sigmas).astype(int).tolist()
    # A compact PSF's margins are narrow anyway, and `Blur` may drop an axis of one voxel.
    if not traits_of(psf).is_hazy or 1 in psf.shape:
        penalised = [max(psf.shape)] * 3
    return Margins(round(constants.PLANES_PER_SIGMA * float(sigmas[0])), as_triple(penalised))


def halo_for(psf: np.ndarray) -> tuple[int, ...]:
    """Return how far a window's edge shows in the result.

    The margins take up most of what shines in from the side, but not the haze along z.
    """
    count = reach.MIN_HALO_ITERATIONS
    halo = reach.deconvolution_halo(psf, count)
    if psf.ndim < 3:
        return halo
    return halo[0], *reach.deconvolution_halo(psf, count, constants.HALO_PER_REACH)[1:]
