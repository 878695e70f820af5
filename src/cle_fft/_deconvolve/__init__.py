"""Deconvolution with nothing to tune."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cle_fft import _checks
from cle_fft._deconvolve.stopping import StopReason, haze_of, reason_to_stop
from cle_fft._device.context import current_device
from cle_fft._device.inputs import packed
from cle_fft._device.outputs import placed_like
from cle_fft._device.summary import summarise
from cle_fft._device.warn import warn
from cle_fft._richardson_lucy import Iterate, RichardsonLucy, with_cached_plan


@dataclass(frozen=True, eq=False)
class Deconvolved:
    """What `deconvolve` returns."""

    image: Any = field(repr=False)
    num_iterations: int
    stop_reason: StopReason
    history: tuple[float, ...] = field(repr=False)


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
    device = current_device()
    image, psf = _checks.image_and_kernel(device, image, "image", psf, "psf")
    cap = _checks.iteration_count(max_iterations, "max_iterations", least=2)
    count = None if num_iterations is None else _checks.iteration_count(num_iterations)

    def run(plan: RichardsonLucy) -> Deconvolved:
        history: list[float] = []
        reason: StopReason = "fixed"
        with _progress_bar(count, shown=progress) as bar:
            steps = _counted(plan.steps(image, mask=mask, hold_out=count is None), bar)
            if count is None:
                haze = haze_of(summarise(device, packed(device, psf)).totals())
                last, reason = _iterate_until_flat(steps, haze, cap, history)
            else:
                *_, last = itertools.islice(steps, count)
        restored = placed_like(device, last.estimate(), image)
        return Deconvolved(restored, last.iteration, reason, tuple(history))

    result = with_cached_plan(
        device,
        psf,
        image.shape,
        run,
        accelerate=True,
        regularization=regularization,
        background=background,
    )
    if result.stop_reason == "cap":
        warn(
            f"The fit was still improving at the cap of {cap} iterations, as it does on data with "
            "very little noise. Raise max_iterations, or choose the number of iterations yourself."
        )
    return result


def _iterate_until_flat(
    steps: Iterator[Iterate], haze: float, cap: int, history: list[float]
) -> tuple[Iterate, StopReason]:
    """Fill `history`. One last iteration follows, in which the held-out voxels count too."""
    reason = None
    while reason is None:
        step = next(steps)
        history.append(step.held_out_error())
        reason = reason_to_stop(history, haze)
        if reason is None and step.iteration + 1 >= cap:
            reason = "cap"
    step.end_hold_out()
    return next(steps), reason


def _progress_bar(total: int | None, *, shown: bool) -> Any:
    if shown:
        from tqdm.auto import tqdm  # It draws a widget in notebooks.
    else:
        from tqdm import tqdm
    return tqdm(total=total, desc="Deconvolving", disable=not shown)


def _counted(steps: Iterator[Iterate], bar: Any) -> Iterator[Iterate]:
    for step in steps:
        bar.update()
        yield step
