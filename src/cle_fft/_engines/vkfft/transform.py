"""In-place VkFFT transforms, each checked once against a known answer."""

import math
import threading
from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import coalesced_sweep, load_program, longs
from cle_fft._device.summary import summarise
from cle_fft._engines.cache import with_plan
from cle_fft._engines.interface import Triple

# The root-mean-square error allowed, relative to the signal. Sound plans stay below 1e-6.
_TOLERANCE = 2e-5


class Layout(NamedTuple):
    """`frames` grids, each transformed along its axes of more than one element."""

    frames: int
    grid_shape: Triple
    is_real: bool
    is_double: bool = False

    @property
    def row_floats(self) -> int:
        """A real row is followed by room for the one more complex value that its spectrum has."""
        width = self.grid_shape[2]
        return width + 2 if self.is_real else 2 * width

    @property
    def rows(self) -> int:
        return self.frames * self.grid_shape[0] * self.grid_shape[1]

    @property
    def nbytes(self) -> int:
        return (8 if self.is_double else 4) * self.rows * self.row_floats


class Transform:
    """Unnormalised transforms of any buffer that has the layout. Threads may share one."""

    def __init__(self, device: Device, layout: Layout) -> None:
        from pyvkfft.opencl import VkFFTApp

        self._device = device
        outer = [length for length in layout.grid_shape[:2] if length > 1]
        width = layout.row_floats if layout.is_real else layout.grid_shape[2]
        batch = [layout.frames] if layout.frames > 1 else []
        self._shape = (*batch, *outer, width)
        real = np.dtype(np.float64 if layout.is_double else np.float32)
        self._complex = np.result_type(real, np.complex64)
        self._dtype = real if layout.is_real else self._complex
        self._lock = threading.Lock()
        self._app = VkFFTApp(
            self._shape,
            self._dtype,
            device.queue,
            ndim=len(outer) + 1,
            inplace=True,
            norm=0,
            r2c=layout.is_real,
            # Tables, because the fast sines of some GPUs are too coarse.
            useLUT=1,
        )
        self.nbytes = int(self._app.tmp_buffer_nbytes)

    def apply(self, values: cl_array.Array, *, inverse: bool) -> None:
        shape, dtype = self._shape, self._dtype
        if inverse and dtype != self._complex:
            shape, dtype = (*shape[:-1], shape[-1] // 2), self._complex
        # pyvkfft makes views of its argument, which cle's own arrays do not support.
        plain = cl_array.Array(self._device.queue, shape, dtype, data=values.base_data)
        with self._lock:
            (self._app.ifft if inverse else self._app.fft)(plain)


def checked_transform(
    device: Device, layout: Layout, scratch: cl_array.Array | None = None
) -> Transform:
    """Return the cached transform, or a new one that passed its check on `scratch`."""

    def build() -> Transform:
        transform = Transform(device, layout)
        buffer = empty(device, (layout.nbytes // 4,)) if scratch is None else scratch
        _check(device, layout, transform, buffer)
        return transform

    return with_plan(device, layout, build, lambda transform, _is_new: transform)


def _check(device: Device, layout: Layout, transform: Transform, buffer: cl_array.Array) -> None:
    """Take a signal with a known spectrum there, and that spectrum back; see known_answer.cl."""
    program = load_program(
        device,
        "_engines/vkfft/known_answer.cl",
        sweep=coalesced_sweep(device),
        IS_DOUBLE=int(layout.is_double),
    )
    grid = longs(*layout.grid_shape, layout.row_floats, layout.is_real)
    floats = cl_array.Array(device.queue, (layout.nbytes // 4,), np.float32, data=buffer.base_data)
    pairs = layout.row_floats // 2
    for inverse in (False, True):
        program.over_rows("write_question", layout.rows, pairs, grid, np.int32(inverse), floats)
        transform.apply(floats, inverse=inverse)
        program.over_rows("square_errors", layout.rows, pairs, grid, np.int32(inverse), floats)
        totals = summarise(device, floats).totals()
        error = math.nan if totals.non_finite else math.sqrt(totals.mean)
        if not error < _TOLERANCE:
            raise RuntimeError(
                f"pyvkfft gave a wrong answer (relative error {error:.1e}) on {device.name} for "
                f"the {'inverse' if inverse else 'forward'} transform of shape "
                f"{layout.grid_shape}. Update the OpenCL driver and pyvkfft, or set "
                "CLE_FFT_ENGINE=cpu."
            )
