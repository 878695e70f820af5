"""NumPy in the place of VkFFT, which on PoCL compiles for seconds per shape."""

import functools

import numpy as np
import pyopencl.array as cl_array

from cle_fft._engines import vkfft
from cle_fft._engines.vkfft import spectral


class NumpyTransform:
    def __init__(self, device, layout, _scratch=None, *, is_plain=False):
        self.queue, self.layout, self.is_plain = device.queue, layout, is_plain

    def apply(self, values, *, inverse):
        layout, axes = self.layout, (1, 2, 3)
        shape = (layout.frames, *layout.grid_shape[:2], layout.row_floats // 2)
        dtype = np.complex128 if layout.is_double else np.complex64
        used = cl_array.Array(self.queue, shape, dtype, data=values.base_data)
        host = used.get()
        floats = host.view(host.real.dtype)[..., :-2]
        if not layout.is_real:
            host[...] = (
                np.fft.ifftn(host, axes=axes, norm="forward")
                if inverse
                else np.fft.fftn(host, axes=axes)
            )
        elif inverse:
            # A plain transform must not rely on these being ignored.
            assert not (self.is_plain and host.imag[..., [0, -1]].any())
            floats[...] = np.fft.irfftn(host, layout.grid_shape, axes, "forward")
        else:
            host[...] = np.fft.rfftn(floats, axes=axes)
        used.set(host)


def stand_in_for_vkfft(assign):
    """`assign` is `setattr`, or monkeypatch's."""
    assign(vkfft, "checked_transform", functools.partial(NumpyTransform, is_plain=True))
    assign(spectral, "checked_transform", NumpyTransform)
