"""Plain transforms along any axes, from VkFFT's in-place ones along the last three."""

import math

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import views
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, fill, packed
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.strided import real_type
from cle_fft._engines.interface import Fourier, as_triple
from cle_fft._engines.vkfft.transform import Layout, checked_transform


def transform(device: Device, fourier: Fourier, source: AnyArray) -> cl_array.Array:
    to_real = fourier.is_real and fourier.inverse
    # Only along a single axis is it plain which imaginary parts a real result ignores.
    together = 1 if to_real else 3
    if len(fourier.axes) > together:
        axes, lengths = fourier.axes, fourier.lengths
        last = fourier._replace(axes=axes[-together:], lengths=lengths[-together:])
        rest = fourier._replace(axes=axes[:-together], lengths=lengths[:-together], is_real=False)
        first, second = (rest, last) if to_real else (last, rest)
        return transform(device, second, transform(device, first, source))

    order = [axis for axis in range(source.ndim) if axis not in fourier.axes] + list(fourier.axes)
    result = _along_last_axes(device, fourier, views.transposed(source, order))
    return packed(device, views.transposed(result, np.argsort(order)), result.dtype)


def _along_last_axes(device: Device, fourier: Fourier, source: AnyArray) -> cl_array.Array:
    """Return a view of the result."""
    batch, (*outer, length) = source.shape[: -len(fourier.axes)], fourier.lengths
    real, bins = real_type(source.dtype), length // 2 + 1
    # VkFFT's real transforms are for even lengths.
    is_real = fourier.is_real and length % 2 == 0
    shape = (*batch, *outer, bins if is_real else length)
    spectrum = empty(device, shape, np.result_type(real, np.complex64))
    signal = views.view(spectrum, lambda z: z.view(real)[..., :length]) if is_real else spectrum

    gain = _gain(fourier)
    if not (fourier.is_real and fourier.inverse):
        _load(device, source, signal, spectrum, gain)
    elif is_real:
        _load(device, source, spectrum, spectrum, gain)
        ends = views.imaginary_part(views.sliced(spectrum, np.s_[..., :: bins - 1]))
        fill(device, ends, views.broadcast(zeroed(device, empty(device, (1,), real)), ends.shape))
    else:
        # Doubling the positive frequencies gives the same real part as mirroring them.
        _load(device, views.sliced(source, np.s_[..., :bins]), spectrum, spectrum, 2 * gain)
        mean = np.s_[..., :1]
        fill(device, views.sliced(spectrum, mean), views.sliced(source, mean), gain)

    # An axis of one element transforms to itself, and VkFFT refuses some of them.
    lengths = [n for n in fourier.lengths if n > 1]
    if lengths:
        layout = Layout(math.prod(batch), as_triple(lengths), is_real, real == np.float64)
        checked_transform(device, layout).apply(spectrum, inverse=fourier.inverse)
    if not fourier.is_real:
        return spectrum
    return views.real_part(signal) if fourier.inverse else views.sliced(spectrum, np.s_[..., :bins])


def _load(
    device: Device, source: AnyArray, target: cl_array.Array, whole: cl_array.Array, gain: float
) -> None:
    """Cut or pad `source` into `target`, which is a view of `whole`."""
    common = tuple(map(min, source.shape, target.shape))
    if common != target.shape:
        zeroed(device, whole)
    origin = [0] * len(common)
    fill(device, views.box(target, origin, common), views.box(source, origin, common), gain)


def _gain(fourier: Fourier) -> float:
    count = math.prod(fourier.lengths)
    if fourier.norm == "ortho":
        return count**-0.5
    return 1 / count if fourier.inverse == (fourier.norm == "backward") else 1.0
