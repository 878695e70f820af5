"""Bringing a kernel to an image's voxel size."""

import math
from collections.abc import Sequence

import numpy as np

from cle_fft._psf.measured import resampled
from cle_fft._words import format_shape

# Sizes that differ by less were probably just rounded differently.
_SAME_SIZE = 0.02
_WIDEST_RATIO = 50

Sizes = Sequence[float | None]


def matched(
    kernel: np.ndarray, own_sizes: Sizes, image_sizes: Sizes, name: str
) -> tuple[np.ndarray, list[str]]:
    """Return the kernel, resampled if need be, and what the user should be told about it."""
    notes = []
    if kernel.ndim < len(image_sizes):
        notes.append(f"{name} is a single plane, so each z slice is processed on its own.")
    sizes = image_sizes[-kernel.ndim :]
    pairs = list(zip(sizes, own_sizes, strict=True))
    ratios = [size / own if size and own else 1 for size, own in pairs]
    steps = np.array([1 if abs(ratio - 1) < _SAME_SIZE else ratio for ratio in ratios], float)
    both = (
        f"{name} has voxels of {format_shape(own_sizes)} um, and the image {format_shape(sizes)} um"
    )
    if any(own and not size for size, own in pairs):
        notes.append(f"{both}. Unknown sizes are taken as equal; if not, give the voxel size.")
    if np.all(steps == 1):
        return kernel, notes
    if not 1 / _WIDEST_RATIO < steps.min() <= steps.max() < _WIDEST_RATIO:
        raise ValueError(f"{both}, which cannot both be right. Give the image's true voxel size.")
    return _stretched(kernel, steps), [*notes, f"{both}, so it is resampled."]


def _stretched(kernel: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Keep the origin and the weight."""
    origin = np.array(kernel.shape) // 2
    shape = [2 * math.ceil(reach) + 1 for reach in (origin + 0.5) / steps - 0.5]
    result = resampled(kernel.astype(float), origin, steps, shape)
    if kernel.min() >= 0 and result.max() > 0:
        return result.clip(0) * (kernel.sum(dtype=float) / result.clip(0).sum())
    # Planes are point samples, which stand for more or less depth now.
    return result * (steps[0] if kernel.ndim == 3 else 1)
