"""Turning a pattern that is symmetric about the axis into voxels. Lengths are micrometres."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from cle_fft._psf.optics import Optics
from cle_fft._psf.zernike import MODES

# Linear interpolation at this step errs by about 1e-4 of the peak.
_STEPS_PER_AIRY_RADIUS = 64
_NODES_PER_AIRY_RADIUS = 5
# The default shape ends where the axis has dimmed to this share of the peak.
_DIMMEST_ON_AXIS = 0.0015
_AIRY_RADII_PER_RADIAN = 2
_COARSE_SAMPLING = 3
_ABSURD_SAMPLING = 60


@dataclass(frozen=True)
class Pattern:
    """A microscope's PSF, at any points.

    `intensity(defocus, radii)` takes radii that start at zero and rise evenly, and knows only the
    round aberrations. `on_grid(defocus, samples)` knows all, and takes even samples of y and x.
    """

    optics: Optics
    intensity: Callable[[np.ndarray, np.ndarray], np.ndarray]
    on_grid: Callable[[np.ndarray, np.ndarray], np.ndarray]
    # How many times finer its detail is than that of `optics`.
    bandwidth: float = 1.0
    # That of a light sheet, which may confine it more than `optics` do.
    thickness: float = math.inf

    @property
    def axial_radius(self) -> float:
        return min(self.optics.axial_radius, self.thickness)

    def radii(
        self, reach: float, steps_per_airy_radius: int = _STEPS_PER_AIRY_RADIUS
    ) -> np.ndarray:
        step = self.optics.airy_radius / steps_per_airy_radius
        return np.arange(math.ceil(reach / step) + 2) * step


def check_sampling(pattern: Pattern, voxel_size: np.ndarray) -> str | None:
    """Raise if the voxel size is absurd. Returns a warning if it is merely coarse."""
    optics = pattern.optics
    lateral = optics.wavelength / (4 * optics.na)
    nyquist = np.array([pattern.axial_radius / 2, lateral, lateral])[-len(voxel_size) :]
    nyquist /= pattern.bandwidth
    coarseness = voxel_size / nyquist
    finding = (
        f"voxel_size_um {tuple(voxel_size.tolist())} is {coarseness.max():.1f} times coarser than "
        f"Nyquist sampling, which is {tuple(nyquist.round(3).tolist())} for these optics."
    )
    if coarseness[-2:].max() > _ABSURD_SAMPLING * pattern.bandwidth:
        raise ValueError(f"{finding} Give it in micrometres, as measured in the specimen.")
    if coarseness.min() < 1 / _ABSURD_SAMPLING / 10:
        raise ValueError(
            f"voxel_size_um {tuple(voxel_size.tolist())} is far too small. Give it in micrometres."
        )
    if coarseness.max() > _COARSE_SAMPLING:
        return f"{finding} Deconvolution can remove haze, but not recover the finest detail."
    return None


def default_shape(pattern: Pattern, voxel_size: np.ndarray, share: float) -> tuple[int, ...]:
    """Return the odd shape whose planes hold `share` of their light."""
    optics, focus, depth = pattern.optics, pattern.optics.focus, 0.0
    if len(voxel_size) == 3:
        reach = 30 * pattern.axial_radius + abs(focus)
        offsets = np.arange(-reach, reach, pattern.axial_radius / 4)
        on_axis = pattern.intensity(focus + offsets, pattern.radii(0))[:, 0]
        depth = np.abs(offsets[on_axis > _DIMMEST_ON_AXIS * on_axis.max()]).max()
    radii = pattern.radii(
        depth * optics.cone_slope + 30 * optics.airy_radius, _NODES_PER_AIRY_RADIUS
    )
    planes = focus + np.linspace(-depth, depth, 33 if depth else 1)
    encircled = np.cumsum(pattern.intensity(planes, radii).sum(axis=0) * radii)
    radius = radii[np.searchsorted(encircled, share * encircled[-1])]
    # The profiles know nothing of the aberrations that are not round.
    spread = math.hypot(*(size for name, size in optics.aberrations if MODES[name][1]))
    radius += _AIRY_RADII_PER_RADIAN * spread * optics.airy_radius
    reaches = np.array([depth + spread * pattern.axial_radius, radius, radius])
    return tuple(2 * math.ceil(half) + 1 for half in reaches[-len(voxel_size) :] / voxel_size)


def render(pattern: Pattern, voxel_size: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Sample the planes about the focus, and integrate over each pixel as a camera does.

    A positive step along z moves the focus towards the coverslip, and a negative one away.
    """
    *outer, height, width = shape
    offsets = (np.arange(outer[0]) - outer[0] // 2) * voxel_size[0] if outer else np.zeros(1)
    # One quadrant has every distance.
    (y, y_weights), (x, x_weights) = (
        _pixel_nodes(length // 2 + 1, size, pattern.optics.airy_radius / pattern.bandwidth)
        for length, size in zip((height, width), voxel_size[-2:], strict=True)
    )
    distances = np.hypot(y[:, None, :, None], x[None, :, None, :]).reshape(len(y) * len(x), -1)
    radii = pattern.radii(distances.max())
    profiles = pattern.intensity(pattern.optics.focus + offsets, radii)
    means = weighted_means(profiles, distances / radii[1], np.outer(y_weights, x_weights))
    rows, columns = (np.abs(np.arange(length) - length // 2) for length in (height, width))
    return means.reshape(-1, len(y), len(x))[:, rows[:, None], columns].reshape(shape)


def weighted_means(profiles: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of fractional `positions`, average every profile over them."""
    below = positions.astype(np.intp)
    upper = (positions - below) * weights.ravel()
    values = np.concatenate([weights.ravel() - upper, upper], axis=1)
    columns = np.concatenate([below, below + 1], axis=1)
    starts = np.arange(len(values) + 1) * values.shape[1]
    matrix = scipy.sparse.csr_array(
        (values.ravel(), columns.ravel(), starts), shape=(len(values), profiles.shape[1])
    )
    matrix.sum_duplicates()
    return (matrix @ profiles.T).T / weights.sum()


def legendre_nodes(length: float, airy_radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes from -1 to 1, and their weights, for integrating a pattern along `length`."""
    return scipy.special.roots_legendre(
        2 + math.ceil(_NODES_PER_AIRY_RADIUS * length / airy_radius)
    )


def _pixel_nodes(count: int, size: float, airy_radius: float) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = legendre_nodes(size, airy_radius)
    return (np.arange(count)[:, None] + nodes / 2) * size, weights
