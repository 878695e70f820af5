"""FFT convolution and deconvolution for pyclesperanto-prototype, on its own OpenCL queue.

Importing this package adds `convolve_fft`, `forward_fft`, `inverse_fft` and
`deconvolve_richardson_lucy` to cle. It does not start OpenCL.
"""

from cle_fft._convolution import Convolution
from cle_fft._engines.cache import cache_info, clear_cache, set_cache_limit
from cle_fft._operations import convolve_fft, deconvolve_richardson_lucy, forward_fft, inverse_fft
from cle_fft._richardson_lucy import RichardsonLucy

__version__ = "0.1.0"

__all__ = [
    "Convolution",
    "RichardsonLucy",
    "cache_info",
    "clear_cache",
    "convolve_fft",
    "deconvolve_richardson_lucy",
    "forward_fft",
    "inverse_fft",
    "set_cache_limit",
]
