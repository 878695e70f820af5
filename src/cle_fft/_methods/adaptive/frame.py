"""The adaptive method on one frame, from start to stop."""

from typing import NamedTuple

import numpy as np

from cle_fft._blur import reach
from cle_fft._blur.blur import BYTES_PER_VOXEL as BLUR_BYTES_PER_VOXEL
from cle_fft._blur.varying import Psf, typical
from cle_fft._device.context import current_device
from cle_fft._device.outputs import moved_to_host
from cle_fft._engines.cache import within_memory
from cle_fft._methods.adaptive.evidence import prior_for
from cle_fft._methods.adaptive.solver import Run, cached_solver
from cle_fft._methods.interface import Watcher
from cle_fft._methods.stopping import Count
from cle_fft._words import Message

# Four arrays of floats and three of shorts, beside the blur.
BYTES_PER_VOXEL = BLUR_BYTES_PER_VOXEL + 22
_CHECK_EVERY, _EARLIEST = 4, 8
# It stops when an iteration changes x by less than this share. The more photons, the finer the
# detail that they determine, and the slower it emerges.
_TOLERANCE_AT_100_PHOTONS, _TOLERANCE_EXPONENT = 2.7e-3, -0.2


class Frame(NamedTuple):
    """A restored frame, in photons and free of the background."""

    image: np.ndarray
    # Its history has the share by which every fourth iteration changed the image.
    outcome: Count
    warnings: tuple[Message, ...]


def halo_for(psf: np.ndarray) -> tuple[int, ...]:
    return reach.deconvolution_halo(psf, 40)


def restore_frame(
    photons: np.ndarray,
    psf: Psf,
    *,
    shift: float,
    mask: np.ndarray | None,
    smoothness: float,
    max_iterations: int,
    watch: Watcher,
) -> Frame:
    """Restore a frame whose variance equals its mean, of which `shift` is background.

    The PSF is float32 with no negative values, and has as many axes as the frame.
    """
    device = current_device()

    def attempt() -> Frame:
        with cached_solver(device, psf, photons.shape) as solver:
            blur = solver.blur
            prior = prior_for(
                typical(psf).reshape(np.subtract(blur.extended_shape, blur.frame_shape) + 1),
                blur.frame_shape,
                smoothness,
            )
            run = Run(solver, prior, photons, shift, mask)
            count = _iterate(run, max_iterations, watch)
            return Frame(moved_to_host(device, run.finish()), count, run.data.warnings)

    return within_memory(device, [4 * photons.size], attempt)


def _iterate(run: Run, cap: int, watch: Watcher) -> Count:
    history: list[float] = []
    while run.iteration < cap:
        run.iterate()
        has_converged = False
        if run.iteration % _CHECK_EVERY == 0:
            change, photons = run.change()
            history.append(change)
            tolerance = _TOLERANCE_AT_100_PHOTONS * (max(photons, 1) / 100) ** _TOLERANCE_EXPONENT
            has_converged = change < tolerance and run.iteration >= _EARLIEST
        watch(run, history)
        if has_converged:
            return Count(run.iteration, "plateau", tuple(history))
    return Count(cap, "cap", tuple(history))
