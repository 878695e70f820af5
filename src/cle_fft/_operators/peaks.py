"""The peak of a periodic correlation, to a fraction of a pixel; see peaks.cl.

The values are those of the upsampled DFT (Guizar-Sicairos et al. 2008). Within a pixel of the peak
they span few dimensions, so the device projects onto those, whatever the upsampling factor.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import strided, views
from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty
from cle_fft._operators.survey import program_of_reals, survey

# As in peaks.cl. It leaves an error of 1e-11 within `_REACH` pixels.
_RANK = 16
_REACH = 0.75
_SEGMENT = 512
_COARSE_STEPS = 20


class Peak(NamedTuple):
    shift: np.ndarray  # Within half of each axis.
    value: complex


def find_peak(device: Device, surface: cl_array.Array, upsample_factor: float = 1) -> Peak:
    """Find the largest magnitude of a packed array, on a grid that is finer by the factor."""
    shape = np.array(surface.shape)
    index = np.unravel_index(survey(device, surface).peak_index, surface.shape)
    shift = np.where(index > shape // 2, index - shape, index).astype(float)
    if upsample_factor == 1:
        highest = packed_copy(device, views.sliced(surface, index), surface.dtype)
        return Peak(shift, complex(highest.get()))
    count = math.ceil(2 * _REACH * upsample_factor)
    nearest = np.round(shift * upsample_factor) / upsample_factor
    steps = (np.arange(count) - count // 2) / upsample_factor
    weights = [_weights(n, tuple(x + steps)) for n, x in zip(shape, nearest - shift, strict=True)]
    best, value = _climb(_projected(device, surface, index), weights)
    return Peak(np.where(shape > 1, nearest + steps[best], 0.0), value)


def _climb(coordinates: np.ndarray, weights: list[np.ndarray]) -> tuple[list[int], complex]:
    """Search a coarse grid and then around its best, since a fine one in 3-D outweighs an image."""
    count = len(weights[0])
    stride = -(-count // _COARSE_STEPS)
    grid, highest = [np.arange(0, count, stride)] * len(weights), -1.0
    while True:
        values = coordinates
        for matrix, steps in zip(weights, grid, strict=True):
            values = np.einsum("i...,ji->...j", values, matrix[steps])
        place = np.unravel_index(np.abs(values).argmax(), values.shape)
        best = [int(steps[number]) for steps, number in zip(grid, place, strict=True)]
        value = complex(values[place])
        if not abs(value) > highest:
            return best, value
        highest = abs(value)
        grid = [np.arange(max(step - stride, 0), min(step + stride + 1, count)) for step in best]


def _projected(device: Device, surface: cl_array.Array, index: tuple[np.intp, ...]) -> np.ndarray:
    real = strided.real_type(surface.dtype)
    program = program_of_reals(device, "_operators/peaks.cl", real, _SEGMENT)
    shape, parts = list(surface.shape), 1 + (surface.dtype.kind == "c")
    bases = [np.roll(_basis(n), at, axis=0) for n, at in zip(shape, index, strict=True)]
    # The kernel's lanes lie along the last axis, so the few lines that remain are the host's.
    for axis, basis in enumerate(bases[:-1] or bases):
        length, inner = shape[axis], parts * math.prod(shape[axis + 1 :])
        shape[axis] = _RANK
        values, surface = surface, empty(device, shape, surface.dtype)
        arguments = np.int64(length), np.int64(inner), packed_copy(device, basis, real)
        program.over_rows("project", math.prod(shape[:axis]), inner, *arguments, values, surface)
    return np.einsum("...i,ij", surface.get(), bases[-1]) if len(bases) > 1 else surface.get()


def _interpolators(length: int, offsets: np.ndarray) -> np.ndarray:
    """Return the weights of a periodic line's samples for its value at each offset from 0."""
    return np.fft.fft(np.exp(2j * np.pi * np.outer(offsets, np.fft.fftfreq(length)))) / length


@functools.lru_cache(maxsize=32)
def _basis(length: int) -> np.ndarray:
    """Return orthonormal real columns that span the interpolators. A short line's end in zeros."""
    rows = _interpolators(length, _REACH * np.cos(np.linspace(0, np.pi, _RANK + 1)))
    columns = np.linalg.svd(np.vstack([rows.real, rows.imag]).T, full_matrices=False)[0][:, :_RANK]
    return np.pad(columns, [(0, 0), (0, _RANK - columns.shape[1])])


@functools.lru_cache(maxsize=32)
def _weights(length: int, offsets: tuple[float, ...]) -> np.ndarray:
    return _interpolators(length, np.array(offsets)) @ _basis(length)
