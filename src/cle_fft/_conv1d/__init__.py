"""Multichannel 1-D convolution with torch's meaning."""

import sys
from typing import Any

import numpy as np

from cle_fft._conv1d.geometry import checked_geometry
from cle_fft._conv1d.methods import correlate_channels
from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.inputs import ArrayInput, as_array
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.outputs import placed_like


@takes_cle_arrays
def conv1d(
    input: ArrayInput,
    weight: ArrayInput,
    bias: ArrayInput | None = None,
    stride: int | tuple[int] = 1,
    padding: int | tuple[int] | str = 0,
    dilation: int | tuple[int] = 1,
    groups: int = 1,
) -> Any:
    """Compute `torch.nn.functional.conv1d`, at a speed that holds for kernels of any length.

    Like torch's, it correlates: reverse an impulse response to convolve with it.

    Parameters
    ----------
    input : (batch, in_channels, length) or (in_channels, length) array
    weight : (out_channels, in_channels / groups, taps) array
    bias : (out_channels,) array, optional
    stride, dilation : int, optional
        The spacing of the outputs, and of the taps.
    padding : int, "valid" or "same", optional
        The number of zeros at each end.
    groups : int, optional
        Split the channels into this many independent groups.

    Returns
    -------
    output : (batch, out_channels, out_length) or (out_channels, out_length) array
        A torch tensor, with gradients, if an argument is one; a device array if an argument is on
        the device; otherwise NumPy. float64 if an argument is, and otherwise float32.

    Examples
    --------
    >>> from cle_fft import conv1d
    >>> stereo, mix = [[1, 2, 3, 4], [10, 20, 30, 40]], [[[1, 0], [0, 1]]]
    >>> conv1d(stereo, mix)
    array([[21., 32., 43.]], dtype=float32)
    """
    given = {"input": input, "weight": weight} | ({} if bias is None else {"bias": bias})
    options = (stride, padding, dilation, groups)
    torch = sys.modules.get("torch")
    if torch and any(isinstance(value, torch.Tensor) for value in given.values()):
        from cle_fft._conv1d.autograd import conv1d_of_tensors

        return conv1d_of_tensors(input, weight, bias, options)

    device = current_device()
    arrays = [as_array(device, value, name) for name, value in given.items()]
    for name, array in zip(given, arrays, strict=True):
        if array.dtype.kind == "c":
            raise TypeError(f"{name} is complex. Use cle_fft.signal.correlate for complex data.")
    geometry = checked_geometry([array.shape for array in arrays], *options)
    is_double = any(array.dtype.char in "dg" for array in arrays)
    signals = views.reshaped(arrays[0], (geometry.batch, *arrays[0].shape[-2:]))
    dtype = np.dtype(np.float64 if is_double else np.float32)
    output = correlate_channels(device, geometry, dtype, signals, *arrays[1:])
    return placed_like(device, output if arrays[0].ndim == 3 else views.sliced(output, 0), *arrays)
