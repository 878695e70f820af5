"""In-place VkFFT transforms, each checked once against a known answer."""

import threading

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._engines.cache import cached_plan
from cle_fft._engines.interface import WrongAnswerError
from cle_fft._engines.plain import Layout, require_right_answer


class HiddenBufferError(RuntimeError):
    """VkFFT needs a buffer that was not counted when the job was found to fit."""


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
            # Otherwise two real rows share a complex transform. Along a single axis those are
            # separate frames, and each would get the other's NaN and rounding errors.
            forceCallbackVersionRealTransforms=1 if layout.is_real and not outer else -1,
        )
        self.fault: str | None = None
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
    """Return the cached transform, or a new one that passed its check.

    A convolution lends its `scratch` for the check, and has counted on no other memory.
    """

    def build() -> Transform:
        transform = Transform(device, layout)
        if scratch is not None and transform.nbytes:
            raise HiddenBufferError(
                f"pyvkfft needs {transform.nbytes} more bytes on {device.name} for a grid of shape "
                f"{layout.grid_shape}, because an axis is too long for its local memory."
            )
        try:
            require_right_answer(device, layout, transform, "pyvkfft", scratch)
        except WrongAnswerError as error:
            # It stays in the cache, or every call would compile it again.
            transform.fault = str(error)
        return transform

    with cached_plan(device, ("vkfft", layout, scratch is None), build) as transform:
        if transform.fault:
            raise WrongAnswerError(transform.fault)
        return transform
