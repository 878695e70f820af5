"""How far a kernel really reaches, which may be much less than its array does."""

import math

import numpy as np

# Of a convolution kernel's weight; float32 rounds off as much.
NEGLIGIBLE_SHARE = 1e-7
# Of a PSF's light.
_FAINT_SHARE = 1e-5

_BRIGHT_REACH_SHARE = 0.02
_HALO_PER_REACH = 2.25
_HALO_PER_WIDTH = 10
# Up to this count the halo is at its narrowest. It then grows with the root, and at last in step.
MIN_HALO_ITERATIONS = 40
_ITERATIONS_PER_HALO = 100


def reaches(weights: np.ndarray, share: float) -> list[int]:
    """Return the distance from the origin, along each axis, beyond which only `share` lies."""
    return [
        int(np.count_nonzero(np.cumsum(profile[:0:-1]) > share * profile.sum()))
        for profile in _radial_profiles(weights)
    ]


def cropped(kernel: np.ndarray, radii: list[int]) -> np.ndarray:
    """Cut around the origin, which stays at `K // 2`."""
    box = (
        slice(taps // 2 - radius, taps // 2 + radius + 1)
        for taps, radius in zip(kernel.shape, radii, strict=True)
    )
    return kernel[tuple(box)].copy()


def without_faint_rim(psf: np.ndarray) -> np.ndarray:
    return cropped(psf, reaches(psf, _FAINT_SHARE))


def deconvolution_halo(
    psf: np.ndarray, num_iterations: int, per_reach: float = _HALO_PER_REACH
) -> tuple[int, ...]:
    """Return how far the edge of a tile disturbs its deconvolution.

    A hazy PSF disturbs about as far as it shines. A compact one passes the disturbance on from
    iteration to iteration, for several of its widths.
    """
    bright = cropped(psf, reaches(psf, _BRIGHT_REACH_SHARE))
    widths = [
        math.sqrt(np.average(np.arange(len(profile)) ** 2, weights=profile))
        for profile in _radial_profiles(bright.astype(float) ** 2)
    ]
    root = math.sqrt(num_iterations / MIN_HALO_ITERATIONS)
    growth = max(1, root, num_iterations / _ITERATIONS_PER_HALO)
    return tuple(
        math.ceil(growth * max(per_reach * (taps // 2), _HALO_PER_WIDTH * width))
        for taps, width in zip(bright.shape, widths, strict=True)
    )


def _radial_profiles(weights: np.ndarray) -> list[np.ndarray]:
    """Sum the weights by their distance from the origin along each axis."""
    profiles = []
    for axis, taps in enumerate(weights.shape):
        others = tuple(other for other in range(weights.ndim) if other != axis)
        distances = np.abs(np.arange(taps) - taps // 2)
        profiles.append(np.bincount(distances, weights.sum(others, dtype=float)))
    return profiles
