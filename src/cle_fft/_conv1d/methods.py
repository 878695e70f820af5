"""Three ways to correlate channels, and the choice of the cheapest."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array
from numpy.lib.stride_tricks import sliding_window_view

from cle_fft._conv1d.geometry import Geometry
from cle_fft._device import views
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, fill, packed, padded, readable
from cle_fft._device.memory import empty, zeroed
from cle_fft._engines.cache import within_memory
from cle_fft._engines.interface import Fourier
from cle_fft._operators import products
from cle_fft._operators.fourier import fast_length, transform_cost, transform_on_device
from cle_fft._operators.fused import FUSED_COST, MIN_SEPARATE_SIZE, convolve_fused
from cle_fft.notes import tell_of

# In the unit of `transform_cost`.
_MIXING_COST = 0.8  # for each sample and pair of channels
_BLOCKS_OVERHEAD = 1e6


class _Task(NamedTuple):
    """The arguments that every method takes."""

    device: Device
    geometry: Geometry
    dtype: np.dtype
    signals: AnyArray
    weight: AnyArray


def correlate_channels(
    device: Device,
    geometry: Geometry,
    dtype: np.dtype,
    signals: AnyArray,
    weight: AnyArray,
    bias: AnyArray | None = None,
) -> cl_array.Array:
    if dtype == np.float64 and not device.has_doubles:
        dtype = np.dtype(np.float32)
        tell_of(
            "single_precision",
            f"{device.name} has no double precision, so conv1d computes and returns float32.",
        )
    task = _Task(device, geometry, dtype, signals, weight)
    costs = method_costs(device, geometry, dtype)
    method = min(costs, key=costs.__getitem__)

    def compute() -> cl_array.Array:
        output = method(task)
        if bias is not None:
            products.add(device, output, views.sliced(packed(device, bias, dtype), np.s_[:, None]))
        return output

    sizes = (signals.size, math.prod(geometry.output_shape))
    return within_memory(device, [dtype.itemsize * size for size in sizes] * 3, compute)


def method_costs(
    device: Device, g: Geometry, dtype: np.dtype
) -> dict[Callable[[_Task], cl_array.Array], float]:
    width = g.output_shape[2]
    product_cost = products.correlation_cost(device, dtype, width, is_strided=g.stride > 1)
    costs: dict[Callable[[_Task], cl_array.Array], float] = {
        _directly: math.prod(g.output_shape) * g.inputs * g.taps * product_cost,
        _in_blocks: min(_block_costs(g, dtype).values()),
    }
    is_long = g.batch * g.length >= MIN_SEPARATE_SIZE
    if g.inputs == 1 and dtype == np.float32 and is_long and max(g.before, g.after) < g.reach:
        samples = g.batch * (g.length + g.reach) + g.reach
        costs[_channel_by_channel] = g.groups * g.outputs * samples * 2 * FUSED_COST
    return costs


def _directly(task: _Task) -> cl_array.Array:
    device, g = task.device, task.geometry
    signals = _padded_signals(task, g.positions + g.reach - 1)

    def windows(values: np.ndarray) -> np.ndarray:
        """(batch, group, 1, position, input, tap)"""
        sliding = sliding_window_view(values, g.reach, -1)[..., :: g.stride, :: g.dilation]
        return sliding.swapaxes(2, 3)[:, :, None]

    weight = packed(device, task.weight, task.dtype)
    weight = views.reshaped(weight, (g.groups, g.outputs, 1, g.inputs, g.taps))
    output = products.correlate(device, views.view(signals, windows), weight, tap_axes=2)
    return views.reshaped(output, g.output_shape)


def _in_blocks(task: _Task) -> cl_array.Array:
    """Overlap-save, with the channels summed before the inverse transform."""
    device, g = task.device, task.geometry
    costs = _block_costs(g, task.dtype)
    length = min(costs, key=costs.__getitem__)
    hop = length - g.reach + 1
    count = -(-g.positions // hop)
    signals = _padded_signals(task, count * hop + g.reach - 1)
    blocks = views.view(
        signals, lambda values: sliding_window_view(values, length, -1)[..., ::hop, :]
    )

    def along_last(array: AnyArray, *, inverse: bool = False) -> cl_array.Array:
        fourier = Fourier((array.ndim - 1,), (length,), inverse, is_real=True)
        return transform_on_device(device, fourier, array)

    spectra, responses = along_last(blocks), along_last(_impulse_responses(task))
    # Both become (batch, group, block, output, frequency, input).
    spectra = views.view(spectra, lambda values: np.moveaxis(values, 2, -1)[:, :, :, None])
    responses = views.reshaped(responses, (g.groups, 1, g.outputs, g.inputs, -1))
    mixed = products.multiply_and_sum(device, spectra, views.transposed(responses, (0, 1, 2, 4, 3)))
    kept = views.view(
        along_last(mixed, inverse=True), lambda values: values[..., g.reach - 1 :].swapaxes(2, 3)
    )
    joined = views.reshaped(packed(device, kept, task.dtype), (*g.output_shape[:2], count * hop))
    return packed(device, views.sliced(joined, np.s_[..., : g.positions : g.stride]), task.dtype)


def _channel_by_channel(task: _Task) -> cl_array.Array:
    """With nothing to sum, the engines' fused step does each channel."""
    device, g = task.device, task.geometry
    responses, output = _impulse_responses(task), empty(device, g.output_shape)
    for group in range(g.groups):
        signals = readable(device, views.sliced(task.signals, np.s_[:, group]))
        for channel in range(group * g.outputs, (group + 1) * g.outputs):
            response = views.sliced(responses, (channel, 0))
            dense = convolve_fused(
                device, signals, response, [g.reach - 1 - g.before], [g.positions]
            )
            strided = views.sliced(dense, np.s_[:, :: g.stride])
            fill(device, views.sliced(output, np.s_[:, channel]), strided)
    return output


def _block_costs(g: Geometry, dtype: np.dtype) -> dict[int, float]:
    """Estimate the time for several block lengths, from one block down to very short ones."""
    pairs, costs = g.groups * g.inputs * g.outputs, {}
    for count in sorted({round(1.4**power) for power in range(40)}):
        length = fast_length(-(-g.positions // count) + g.reach - 1)
        blocks = g.batch * -(-g.positions // (length - g.reach + 1))
        transforms = blocks * g.groups * (g.inputs + g.outputs) + pairs
        mixing = blocks * pairs * length * _MIXING_COST
        costs[length] = _BLOCKS_OVERHEAD + transforms * transform_cost(length, dtype) + mixing
        if length < max(1.3 * g.reach, 512):
            break
    return costs


def _padded_signals(task: _Task, length: int) -> cl_array.Array:
    """Return (batch, group, input, length)."""
    g = task.geometry
    shape = (g.batch, g.groups * g.inputs, length)
    signals = padded(task.device, task.signals, (0, 0, g.before), shape, task.dtype)
    return views.reshaped(signals, (g.batch, g.groups, g.inputs, length))


def _impulse_responses(task: _Task) -> cl_array.Array:
    """Return the weight, dilated and reversed so that convolving with it correlates."""
    device, g = task.device, task.geometry
    responses = zeroed(device, empty(device, (*task.weight.shape[:2], g.reach), task.dtype))
    fill(device, views.sliced(responses, np.s_[..., :: -g.dilation]), task.weight)
    return responses
