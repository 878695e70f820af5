"""SciPy's FFT functions, on the OpenCL device.

They have the signatures, precision and errors of `scipy.fft`. NumPy in gives NumPy out, and a cle
or pyopencl array gives a device array. `workers` matters only on a CPU, and defaults to all cores.

The module is also a back end for SciPy:

>>> import scipy.fft
>>> import cle_fft.fft
>>> with scipy.fft.set_backend(cle_fft.fft):
...     scipy.fft.rfft([3, 1, 3, 1]).real.round(3)
array([8., 0., 4.])
"""

from collections.abc import Callable
from typing import Any

from scipy.fft import fftfreq, next_fast_len, prev_fast_len, rfftfreq

from cle_fft.fft._shifts import fftshift, ifftshift
from cle_fft.fft._transforms import (
    fft,
    fft2,
    fftn,
    ifft,
    ifft2,
    ifftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "irfft",
    "irfft2",
    "irfftn",
    "next_fast_len",
    "prev_fast_len",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

__ua_domain__ = "numpy.scipy.fft"


def __ua_function__(method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Take a call from SciPy. Those that are not offered here, such as `dct`, go back to it."""
    if method.__name__ not in __all__:
        return NotImplemented
    return globals()[method.__name__](*args, **kwargs)
