"""Richardson-Lucy that stops by itself."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from cle_fft import _checks
from cle_fft._blur.varying import if_varying, typical
from cle_fft._device.context import current_device
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.outputs import placed_like
from cle_fft._device.warn import warn
from cle_fft._engines.cache import within_memory
from cle_fft._methods.progress import progress_bar
from cle_fft._methods.richardson_lucy.method import early_count, run_count, search_count
from cle_fft._methods.richardson_lucy.solver import Settings, cached_solver
from cle_fft._methods.stopping import StopReason


@dataclass(frozen=True, eq=False)
class Deconvolved:
    """What `deconvolve` returns."""

    image: Any = field(repr=False)
    num_iterations: int
    stop_reason: StopReason
    history: tuple[float, ...] = field(repr=False)


@takes_cle_arrays
def deconvolve(
    image: Any,
    psf: Any,
    *,
    num_iterations: int | None = None,
    regularization: float = 0.0,
    background: float = 0.0,
    mask: Any = None,
    progress: bool = False,
    max_iterations: int = 250,
) -> Deconvolved:
    """Restore a blurred image by accelerated Richardson-Lucy, and stop before noise takes over.

    To choose the count, a first run holds out a fixed random 5% of the voxels, and stops when it no
    longer gets much better at predicting them. In a large image it runs on the brightest band
    alone. The result is that of this count on all voxels.

    Parameters
    ----------
    image : array of 1 to 3 dimensions
        Leading axes beyond the PSF's are a batch, which gets one iteration count.
    psf : array or psf.DepthVaryingPsf
        Sampled like the image, with its origin at ``K // 2``; see `cle_fft.psf`.
    num_iterations : int, optional
        Run exactly this many iterations instead.
    regularization : float, optional
        The weight of total variation, which smooths noise and keeps edges. Try 0.002.
    background : float, optional
        The camera's offset. The result is free of it.
    mask : array, optional
        True where a voxel counts; it broadcasts to the image. Dead, NaN or saturated voxels that it
        leaves out are filled in from their surroundings.
    progress : bool, optional
        Show a progress bar.
    max_iterations : int, optional
        The cap on an automatic count. Reaching it warns.

    Returns
    -------
    result
        ``image``: float32 in the input's units; a cle array if the input is on the device, and
        otherwise NumPy. ``num_iterations``. ``stop_reason``: "plateau", "minimum", "cap" or
        "fixed". ``history``: the held-out error of each iteration but the last, or nothing for
        a fixed count.

    Examples
    --------
    >>> import numpy as np
    >>> import cle_fft
    >>> psf = cle_fft.psf.gaussian(sigma_um=0.2, voxel_size_um=(0.1, 0.1))
    >>> squares = np.kron(np.random.default_rng(0).random((16, 16)), np.full((8, 8), 500))
    >>> blurred = cle_fft.convolve_fft(squares, psf, extend_edges=True).get()
    >>> image = np.random.default_rng(1).poisson(blurred)
    >>> result = cle_fft.deconvolve(image, psf)
    >>> bool(np.std(result.image - squares) < 0.8 * np.std(image - squares))
    True
    """
    settings = Settings(num_iterations, regularization, background, max_iterations).checked()
    given = settings.num_iterations
    device = current_device()
    image, kernel = _checks.image_and_kernel(device, image, "image", typical(psf), "psf")
    psf = if_varying(psf) or kernel

    def attempt() -> Deconvolved:
        with contextlib.ExitStack() as stack:
            bar = stack.enter_context(
                progress_bar("Choosing the count", None, shown=progress and not given)
            )
            count = early_count(image, psf, settings, mask, lambda *_: bar.update())
            solver = stack.enter_context(
                cached_solver(device, psf, image.shape, settings, accelerate=True)
            )
            data = solver.take(image, settings, mask)
            for message in (*solver.blur.traits.warnings, *data.warnings):
                warn(message)
            count = count or search_count(solver, data, settings, lambda *_: bar.update())
            bar.close()
            bar = stack.enter_context(progress_bar("Deconvolving", given, shown=progress))
            restored = run_count(solver, data, settings, count, lambda *_: bar.update())
            for message in count.warnings:
                warn(message)
            return Deconvolved(placed_like(device, restored, image), *count)

    return within_memory(device, [4 * image.size], attempt)
