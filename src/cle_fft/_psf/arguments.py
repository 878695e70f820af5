"""Checks of the shapes, sizes and images that the PSF functions take."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cle_fft._device.inputs import on_host


def voxel_size(value: Any, name: str = "voxel_size_um", ndim: int | None = None) -> np.ndarray:
    sizes = np.asarray(value, float)
    if sizes.ndim != 1 or len(sizes) not in ((2, 3) if ndim is None else (ndim,)):
        expected = {None: "(z, y, x) or (y, x)", 2: "(y, x)", 3: "(z, y, x)"}[ndim]
        raise ValueError(f"{name} must be {expected}, got {value!r}.")
    if not np.all(np.isfinite(sizes) & (sizes > 0)):
        raise ValueError(f"{name} is {value!r}. Every voxel size must be above zero.")
    return sizes


def psf_shape(value: Sequence[int], ndim: int) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, value))
    except TypeError:
        lengths = ()
    if len(lengths) != ndim or min(lengths) < 1:
        raise ValueError(f"shape must be {ndim} whole numbers of at least 1, got {value!r}.")
    return lengths


def host_image(value: Any, name: str) -> np.ndarray:
    """Return a finite real image of 2 or 3 dimensions, in its own dtype."""
    image = on_host(value, name)
    if image.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, got dtype {image.dtype}.")
    if image.ndim not in (2, 3) or image.size == 0:
        raise ValueError(f"{name} must be a (y, x) or (z, y, x) image, got shape {image.shape}.")
    if not np.isfinite(image).all():
        raise ValueError(f"{name} has values that are NaN or infinite. Replace them first.")
    return image


def normalised(psf: np.ndarray) -> np.ndarray:
    return (psf / psf.sum()).astype(np.float32)
