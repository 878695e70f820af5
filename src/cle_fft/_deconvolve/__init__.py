"""Deconvolution with nothing to tune."""

from typing import Any

from cle_fft import _checks
from cle_fft._deconvolve.loop import Deconvolved, Settings, restore, warn_of_cap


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

    A fixed random 5% of the voxels are held out, and it stops when it no longer gets much better at
    predicting them. The same input always gives the same result.

    Parameters
    ----------
    image : array of 1 to 3 dimensions
        Leading axes beyond the PSF's are a batch, which gets one iteration count.
    psf : array
        Sampled like the image, with its origin at ``K // 2``; see `cle_fft.psf`.
    num_iterations : int, optional
        Run exactly this many iterations instead, on all voxels.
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
    count = None if num_iterations is None else _checks.iteration_count(num_iterations)
    cap = _checks.iteration_count(max_iterations, "max_iterations", least=2)
    settings = Settings(count, regularization, background, cap)
    with _progress_bar(count, shown=progress) as bar:
        result = restore(image, psf, settings, mask, lambda _step, _history: bar.update())
    if result.stop_reason == "cap":
        warn_of_cap(cap)
    return result


def _progress_bar(total: int | None, *, shown: bool) -> Any:
    if shown:
        from tqdm.auto import tqdm  # It draws a widget in notebooks.
    else:
        from tqdm import tqdm
    return tqdm(total=total, desc="Deconvolving", disable=not shown)
