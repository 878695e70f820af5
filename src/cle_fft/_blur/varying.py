"""A PSF that varies with depth."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cle_fft import _checks

_Other = TypeVar("_Other")


class DepthVaryingPsf:
    """A few PSFs, each for the sources in one plane of a stack, and blended linearly in between.

    `deconvolve`, `restore` and their tiled forms take it in place of a PSF. `depth_varying` makes
    one from the optics.

    Parameters
    ----------
    psfs : sequence of (z, y, x) arrays
        Of one shape, with their origins at ``K // 2``. Each is normalised to sum to one.
    planes : sequence of float
        The z index in the image at which each holds, rising. The first and the last hold beyond.

    Examples
    --------
    >>> from cle_fft import psf
    >>> options = {"voxel_size_um": (1, 1, 1), "shape": (9, 9, 9)}
    >>> sharp, soft = (psf.gaussian(sigma_um=sigma, **options) for sigma in (1, 2))
    >>> psf.DepthVaryingPsf([sharp, soft], planes=[0, 39]).psfs.shape
    (2, 9, 9, 9)
    """

    def __init__(self, psfs: Sequence[ArrayLike], planes: Sequence[float]) -> None:
        arrays = [_checks.finite_kernel(psf, "psfs") for psf in psfs]
        shapes = [array.shape for array in arrays]
        if len(set(shapes)) != 1 or arrays[0].ndim != 3 or shapes[0][0] < 2:
            raise ValueError(f"psfs must be z stacks of one shape, got shapes {shapes}.")
        values = np.stack(arrays)
        _checks.require_real(values, "psfs")
        values = values.clip(0)
        light = values.sum(axis=(1, 2, 3), keepdims=True, dtype=float)
        if not light.all():
            raise ValueError(_checks.EMPTY_PSF)
        places = np.asarray(planes, float)
        is_fitting = places.shape == (len(values),) and np.isfinite(places).all()
        if not is_fitting or np.any(np.diff(places) <= 0):
            raise ValueError(
                f"planes must be {len(values)} rising z indices, one for each PSF, got {planes!r}."
            )
        self.psfs: np.ndarray = (values / light).astype(np.float32)
        self.planes: tuple[float, ...] = tuple(places.tolist())

    @property
    def shape(self) -> tuple[int, ...]:
        """That of each PSF."""
        return self.psfs.shape[1:]


Psf = np.ndarray | DepthVaryingPsf


def typical(psf: _Other | DepthVaryingPsf) -> _Other | np.ndarray:
    """Return the one PSF that stands for all where only their reach or their width counts."""
    return psf.psfs.mean(axis=0) if isinstance(psf, DepthVaryingPsf) else psf


def if_varying(psf: object) -> DepthVaryingPsf | None:
    return psf if isinstance(psf, DepthVaryingPsf) else None


def planes_of(psf: object) -> tuple[float, ...]:
    """With its shape, these are what a plan for the PSF depends on."""
    return psf.planes if isinstance(psf, DepthVaryingPsf) else ()


def for_window(kernel: np.ndarray, varying: DepthVaryingPsf | None, window: Sequence[slice]) -> Psf:
    """Return the PSF of a window of a frame. `kernel` is the typical one, perhaps cropped."""
    if varying is None or kernel.ndim < 3 or len(kernel) < 2:
        return kernel
    starts = np.array(varying.shape) // 2 - np.array(kernel.shape) // 2
    box = tuple(map(slice, starts, starts + kernel.shape))
    planes = [plane - window[0].start for plane in varying.planes]
    return DepthVaryingPsf([psf[box] for psf in varying.psfs], planes)
