"""The ways of solving a convolution problem. Each returns a device array of the given dtype."""

import math

import numpy as np
import pyopencl.array as cl_array
from numpy.lib.stride_tricks import sliding_window_view

from cle_fft._device import views
from cle_fft._device.context import Device
from cle_fft._device.inputs import fill, packed, padded
from cle_fft._device.memory import empty
from cle_fft._engines.cache import within_memory
from cle_fft._engines.interface import Fourier
from cle_fft._operators import products
from cle_fft._operators.fourier import fast_length, transform_cost, transform_on_device
from cle_fft._operators.fused import FUSED_COST, MIN_SEPARATE_SIZE, convolve_fused
from cle_fft.signal._problem import Problem

# What a method costs before it touches an element, in the unit of `transform_cost`.
_FUSED_OVERHEAD = 2e5
_TRANSFORMS_OVERHEAD = 1e6


def by_fft(device: Device, problem: Problem, dtype: np.dtype) -> cl_array.Array:
    if _suits_fused_step(problem, dtype):
        return _fused(device, problem)
    grid_bytes = dtype.itemsize * math.prod(_grid_shape(problem))
    return within_memory(device, [grid_bytes] * 4, lambda: _by_transforms(device, problem, dtype))


def directly(device: Device, problem: Problem, dtype: np.dtype) -> cl_array.Array:
    signal, kernel = problem.signal, problem.kernel
    before = [taps - 1 - start for taps, start in zip(kernel.shape, problem.starts, strict=True)]
    shape = [n + taps - 1 for n, taps in zip(problem.lengths, kernel.shape, strict=True)]

    def compute() -> cl_array.Array:
        extended = padded(device, signal, before, shape, dtype)
        windows = views.view(extended, lambda values: sliding_window_view(values, kernel.shape))
        weights = packed(device, views.view(kernel, np.flip), dtype)
        return products.correlate(device, windows, weights, kernel.ndim)

    return within_memory(device, [dtype.itemsize * math.prod(shape)] * 3, compute)


def direct_is_faster(
    device: Device, problem: Problem, direct_type: np.dtype, fft_type: np.dtype
) -> bool:
    results = math.prod(problem.lengths)
    product_cost = products.correlation_cost(
        device, direct_type, problem.lengths[-1], is_strided=False
    )
    # The second term is for padding the signal.
    direct = results * (problem.kernel.size * product_cost + direct_type.itemsize / 4)
    grid = math.prod(_grid_shape(problem))
    if _suits_fused_step(problem, fft_type):
        return direct < _FUSED_OVERHEAD + FUSED_COST * grid
    return direct < _TRANSFORMS_OVERHEAD + 3 * transform_cost(grid, fft_type)


def _suits_fused_step(problem: Problem, dtype: np.dtype) -> bool:
    pairs = math.prod(problem.signal.shape[axis] for axis in problem.paired)
    is_worth_separating = pairs == 1 or problem.signal.size // pairs >= MIN_SEPARATE_SIZE
    return dtype == np.float32 and 1 <= len(problem.spread_axes) <= 3 and is_worth_separating


def _fused(device: Device, problem: Problem) -> cl_array.Array:
    paired, spread = list(problem.paired), problem.spread_axes
    batch = [axis for axis in range(problem.signal.ndim) if axis not in paired + spread]
    order = paired + batch + spread
    signals, kernels = (views.transposed(one, order) for one in (problem.signal, problem.kernel))
    box = [[values[axis] for axis in spread] for values in (problem.starts, problem.lengths)]

    def convolved(pair: tuple[int, ...]) -> cl_array.Array:
        kernel = views.sliced(kernels, pair + (0,) * len(batch))
        return convolve_fused(device, views.sliced(signals, pair), kernel, *box)

    if order == sorted(order) and not paired:
        return convolved(())
    result = empty(device, problem.lengths)
    for pair in np.ndindex(signals.shape[: len(paired)]):
        fill(device, views.sliced(views.transposed(result, order), pair), convolved(pair))
    return result


def _grid_shape(problem: Problem) -> list[int]:
    sizes = zip(
        problem.signal.shape, problem.kernel.shape, problem.starts, problem.lengths, strict=True
    )
    axes = problem.overlap_axes
    return [
        # What wraps around may land before the box, which is discarded anyway.
        fast_length(max(n + k - 1 - start, start + length, k)) if axis in axes else max(n, k)
        for axis, (n, k, start, length) in enumerate(sizes)
    ]


def _by_transforms(device: Device, problem: Problem, dtype: np.dtype) -> cl_array.Array:
    axes, grid = problem.overlap_axes, _grid_shape(problem)
    fourier = Fourier(axes, tuple(grid[axis] for axis in axes), is_real=dtype.kind != "c")
    factors = [packed(device, one, dtype) for one in (problem.signal, problem.kernel)]
    if axes:
        factors = [transform_on_device(device, fourier, factor) for factor in factors]
    full = products.multiply(device, *factors)
    del factors
    if axes:
        full = transform_on_device(device, fourier._replace(inverse=True), full)
    return packed(device, views.box(full, problem.starts, problem.lengths), dtype)
