"""The shift at which the valid pixels of two images correlate best (Padfield 2012)."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, on_host, padded
from cle_fft._device.outputs import moved_to_host
from cle_fft._engines.cache import within_memory
from cle_fft._operators.fourier import fast_length, on_the_host
from cle_fft._operators.spectra import Spectrum, correlation, spectrum_of, working_type
from cle_fft._operators.survey import program_of_reals, survey

# Six spectra, six sums, and a transform's input.
_BUFFERS = 13


class _Powers(NamedTuple):
    """The spectra of an image's powers 0 to 2, with zeros where it is not valid."""

    mask: Spectrum
    values: Spectrum
    squares: Spectrum


def masked_shift(
    device: Device,
    reference: AnyArray,
    moving: AnyArray,
    reference_mask: Any,
    moving_mask: Any,
    overlap_ratio: float,
) -> np.ndarray:
    """Return it in whole pixels, between the images' centres."""
    if reference.ndim != moving.ndim:
        raise ValueError(
            f"The images must have equally many axes, got {reference.shape} and {moving.shape}."
        )
    if "c" in (reference.dtype.kind, moving.dtype.kind):
        raise ValueError("With masks, the images must be real. Pass their abs() or .real.")
    dtype = np.result_type(*(working_type(device, image.dtype) for image in (reference, moving)))
    if moving_mask is None:
        moving_mask = reference_mask
    if reference_mask is None:
        reference_mask = np.ones(reference.shape, bool)
    fixed = _valid_pixels(on_the_host(reference, device), reference_mask, "reference", dtype)
    moved = _valid_pixels(on_the_host(moving, device), moving_mask, "moving", dtype)
    lengths = np.add(reference.shape, moving.shape) - 1
    grid = [fast_length(length) if length > 1 else 1 for length in lengths.tolist()]
    # With the reference so far in, no shift lies at a negative index.
    origin = np.subtract(moving.shape, 1)

    def attempt() -> np.ndarray:
        first = _powers(device, *fixed, origin.tolist(), grid)
        second = _powers(device, *moved, [0] * moving.ndim, grid)
        return _coefficients(device, first, second, overlap_ratio)[tuple(map(slice, lengths))]

    scores = within_memory(device, [math.prod(grid) * dtype.itemsize] * _BUFFERS, attempt)
    best = np.unravel_index(np.flatnonzero(scores == scores.max()), scores.shape)
    return np.mean(best, axis=1) - origin + np.subtract(moving.shape, reference.shape) / 2


def _valid_pixels(
    image: np.ndarray, mask: Any, role: str, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask, and the image less its mean and at unit size, which spares precision."""
    valid = on_host(mask, f"{role}_mask").astype(bool)
    if valid.shape != image.shape:
        raise ValueError(
            f"{role}_image has shape {image.shape}, but its mask has {valid.shape}. "
            f"Pass a {role}_mask of the image's shape."
        )
    if not valid.any():
        raise ValueError(f"{role}_mask leaves no pixel. It must be True where pixels are valid.")
    values = np.where(valid, image, 0).astype(dtype, copy=False)
    if not np.isfinite(values).all():
        raise ValueError(f"{role}_image has NaN or infinite values that {role}_mask keeps.")
    values -= values.sum(dtype=float) / np.count_nonzero(valid)
    values *= valid
    values /= np.abs(values).max() or 1
    return valid, values


def _powers(
    device: Device, valid: np.ndarray, values: np.ndarray, starts: list[int], grid: list[int]
) -> _Powers:
    images = (padded(device, x, starts, grid, values.dtype) for x in (valid, values, values**2))
    return _Powers(*(spectrum_of(device, image) for image in images))


def _coefficients(
    device: Device, first: _Powers, second: _Powers, overlap_ratio: float
) -> np.ndarray:
    """Return the correlation coefficient at each shift. The spectra of `first` are used up."""
    sums = functools.partial(correlation, device)
    counts = sums(first.mask, second.mask)
    first_sums, second_sums = sums(first.values, second.mask), sums(first.mask, second.values)
    squares = [
        sums(first.squares, second.mask, overwrite_first=True),
        sums(first.mask, second.squares, overwrite_first=True),
    ]
    scores = sums(first.values, second.values, overwrite_first=True)
    largest_norm = math.prod(math.sqrt(survey(device, array).peak) for array in squares)
    program_of_reals(device, "registration/_masked.cl", scores.dtype).over_rows(
        "score_masked",
        1,
        scores.size,
        np.int64(scores.size),
        scores.dtype.type(overlap_ratio * round(survey(device, counts).peak)),
        scores.dtype.type(1000 * np.finfo(scores.dtype).eps * largest_norm),
        *(counts, first_sums, second_sums, *squares, scores),
    )
    return moved_to_host(device, scores)
