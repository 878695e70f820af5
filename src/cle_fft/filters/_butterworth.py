import math
from typing import Any

import numpy as np

from cle_fft import _checks
from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.inputs import ArrayInput, as_array, readable
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._engines.cache import within_memory
from cle_fft._operators import spectra
from cle_fft._operators.fourier import on_the_host
from cle_fft._operators.results import returned_like


@takes_cle_arrays
def butterworth(
    image: ArrayInput,
    cutoff_frequency_ratio: float = 0.005,
    high_pass: bool = True,
    order: float = 2.0,
    channel_axis: int | None = None,
    *,
    squared_butterworth: bool = True,
    npad: int = 0,
) -> Any:
    """Keep the high or the low frequencies of an image, as ``skimage.filters.butterworth`` does.

    The image counts as periodic, so its edges wrap unless it is padded.

    Parameters
    ----------
    image : array
        Any number of dimensions, real or complex.
    cutoff_frequency_ratio : float
        The limit, from 0 to 0.5 cycles per pixel.
    high_pass : bool
        Keep what lies above the limit, or else what lies below.
    order : float
        A higher one is steeper, and rings more.
    channel_axis : int, optional
        An axis along which nothing is filtered.
    squared_butterworth : bool
        Pass half of the amplitude at the limit, or else half of the power.
    npad : int
        First repeat the edges by so many pixels, on the host.

    Returns
    -------
    array
        Shaped like `image`, and on the device if that is. It has single precision for float16,
        float32 and complex64, and otherwise double.

    Examples
    --------
    >>> from cle_fft.filters import butterworth
    >>> butterworth([6, 5, 4, 5], cutoff_frequency_ratio=0.25, high_pass=False).round(3)
    array([5.5, 5. , 4.5, 5. ])
    """
    device = current_device()
    source = as_array(device, image, "image")
    if not 0 <= cutoff_frequency_ratio <= 0.5:
        raise ValueError(
            "cutoff_frequency_ratio must be from 0 to 0.5 cycles per pixel, got "
            f"{cutoff_frequency_ratio}."
        )
    order = _checks.non_negative(order, "order")
    npad = _checks.iteration_count(npad, "npad", least=0)
    channels = () if channel_axis is None else _checks.distinct_axes(channel_axis, source.ndim)
    spatial = [axis for axis in range(source.ndim) if axis not in channels]
    if not spatial:
        raise ValueError(f"image has shape {source.shape}, which leaves no axis to filter along.")

    values = views.transposed(source, [*channels, *spatial])
    shape, margins = values.shape, [0] * len(channels) + [npad] * len(spatial)
    if npad:
        values = np.pad(on_the_host(values, device), np.transpose([margins] * 2), "edge")
    dtype = spectra.working_type(device, source.dtype)
    period = 1 / float(cutoff_frequency_ratio) if cutoff_frequency_ratio else math.inf

    def attempt() -> Any:
        result = spectra.butterworth(
            device,
            readable(device, values, dtype),
            len(spatial),
            order,
            shortest_period=0 if high_pass else period,
            longest_period=period if high_pass else 0,
            is_squared=bool(squared_butterworth),
        )
        axes = np.argsort([*channels, *spatial])
        wanted = views.transposed(views.box(result, margins, shape), axes)
        return returned_like(device, wanted, source)

    return within_memory(device, [values.size * dtype.itemsize] * 3, attempt)
