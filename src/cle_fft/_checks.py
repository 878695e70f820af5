"""Argument checks that the plans and operations share."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, as_array, on_host, require_numbers
from cle_fft._model.kinds import Number

EMPTY_PSF = "psf is empty: it has no positive value. Pass the image of a point source."


def image(device: Device, value: Any, name: str) -> AnyArray:
    array = as_array(device, value, name)
    require_image_dimensions(array, name)
    return array


def image_and_kernel(
    device: Device, source: Any, source_name: str, kernel: Any, kernel_name: str
) -> tuple[AnyArray, AnyArray]:
    source, kernel = image(device, source, source_name), image(device, kernel, kernel_name)
    _require_enough_axes(source.shape, kernel, kernel_name)
    return source, kernel


def finite_kernel(value: object, name: str) -> np.ndarray:
    """Return a copy on the host, in single precision."""
    kernel = on_host(value, name)
    require_numbers(kernel, name)
    require_image_dimensions(kernel, name)
    kernel = kernel.astype(np.complex64 if kernel.dtype.kind == "c" else np.float32)
    non_finite = np.count_nonzero(~np.isfinite(kernel))
    if non_finite:
        raise ValueError(
            f"{name} has {non_finite} values that are NaN or infinite as float32. Set them to zero."
        )
    return kernel


def require_image_dimensions(array: AnyArray, name: str) -> None:
    if not 1 <= array.ndim <= 3:
        remedy = "Pass an array." if array.ndim == 0 else "Loop over the extra axes."
        raise ValueError(
            f"{name} must have 1 to 3 dimensions, got {array.ndim} (shape {array.shape}). {remedy}"
        )


def require_real(array: AnyArray, name: str) -> None:
    if array.dtype.kind == "c":
        raise TypeError(
            f"{name} is complex, and deconvolution needs intensities. Pass abs({name}) or "
            f"{name}.real."
        )


def require_planned_shape(array: AnyArray, planned: tuple[int, ...], name: str) -> None:
    if array.shape != planned:
        raise ValueError(
            f"{name} has shape {array.shape}, but this plan was made for {planned}. "
            "Make a plan for each shape."
        )


def require_fitting_mask(mask_shape: Sequence[int], shape: Sequence[int]) -> None:
    pairs = zip(reversed(mask_shape), reversed(shape), strict=False)
    if len(mask_shape) > len(shape) or any(ours not in (1, theirs) for ours, theirs in pairs):
        raise ValueError(
            f"mask has shape {mask_shape}, which does not fit the image's {shape}. "
            "Pass a mask of the whole image, or of its last axes."
        )


def planned_shape(shape: Sequence[int], kernel: AnyArray, kernel_name: str) -> tuple[int, ...]:
    """Check the shape of a plan's images against its kernel."""
    require_image_dimensions(kernel, kernel_name)
    try:
        lengths = tuple(operator.index(length) for length in shape)
    except TypeError:
        raise TypeError(
            f"shape must be a sequence of integers, such as image.shape, got {shape!r}."
        ) from None
    if any(length < 1 for length in lengths):
        raise ValueError(f"shape is {lengths}. Every axis needs at least one element.")
    _require_enough_axes(lengths, kernel, kernel_name)
    return lengths


def _require_enough_axes(lengths: tuple[int, ...], kernel: AnyArray, kernel_name: str) -> None:
    if kernel.ndim > len(lengths):
        raise ValueError(
            f"{kernel_name} has {kernel.ndim} dimensions (shape {kernel.shape}), but the image has "
            f"only {len(lengths)} (shape {lengths}). Pass a {kernel_name} with at most as many "
            "dimensions as the image, such as its central plane."
        )


def non_negative(value: Any, name: str) -> float:
    return Number(least=0).checked(value, name)


def iteration_count(value: Any, name: str = "num_iterations", least: int = 1) -> int:
    """Accept whole floats too, which is how napari's widgets pass integers."""
    return Number(least=least, is_whole=True).checked(value, name)


def integers(value: Any, name: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, [value] if isinstance(value, numbers.Number) else value))  # type: ignore[arg-type]
    except TypeError:
        raise ValueError(
            f"{name} must be a scalar or iterable of integers, got {value!r}."
        ) from None


def distinct_axes(value: Any, ndim: int) -> tuple[int, ...]:
    given = integers(value, "axes")
    if not all(-ndim <= axis < ndim for axis in given):
        raise ValueError(f"axes exceeds dimensionality of input: got {given} for {ndim} axes.")
    axes = tuple(axis % ndim for axis in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"all axes must be unique, got {given}.")
    return axes
