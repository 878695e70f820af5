"""Moving the zero frequency to the centre and back."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.convert import convert
from cle_fft._device.inputs import ArrayInput, as_array
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.memory import empty
from cle_fft._device.outputs import placed_like


@takes_cle_arrays
def fftshift(x: ArrayInput, axes: int | Sequence[int] | None = None) -> Any:
    """Compute `scipy.fft.fftshift`. A device array stays on the device."""
    return _rolled(x, axes, 1) if isinstance(x, cl_array.Array) else np.fft.fftshift(x, axes)


@takes_cle_arrays
def ifftshift(x: ArrayInput, axes: int | Sequence[int] | None = None) -> Any:
    """Compute `scipy.fft.ifftshift`. A device array stays on the device."""
    return _rolled(x, axes, -1) if isinstance(x, cl_array.Array) else np.fft.ifftshift(x, axes)


def _rolled(x: cl_array.Array, axes: int | Sequence[int] | None, direction: int) -> Any:
    device = current_device()
    as_array(device, x, "x")
    shifts = [0] * x.ndim
    for axis in range(x.ndim) if axes is None else np.atleast_1d(axes):
        shifts[axis] = (shifts[axis] + direction * (x.shape[axis] // 2)) % x.shape[axis]
    # Along each axis, the (source, target) slices of the one or two pieces that change places.
    pieces = [
        [(np.s_[:-shift], np.s_[shift:]), (np.s_[-shift:], np.s_[:shift])]
        if shift
        else [(np.s_[:], np.s_[:])]
        for shift in shifts
    ]
    result = empty(device, x.shape, x.dtype)
    for block in itertools.product(*pieces):
        source, target = (tuple(pair[side] for pair in block) for side in (0, 1))
        convert(device, views.sliced(x, source), views.sliced(result, target))
    return placed_like(device, result, x)
