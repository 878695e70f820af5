"""SciPy's convolution functions, on the OpenCL device.

They have the signatures, precision and errors of `scipy.signal`. The result is a device array if an
input is one, and otherwise NumPy. Real float32 input is by far the fastest.
"""

from cle_fft.signal._functions import convolve, correlate, fftconvolve, oaconvolve

__all__ = ["convolve", "correlate", "fftconvolve", "oaconvolve"]
