"""A pytest plugin that points SciPy's own tests at cle-fft; test_scipy_suite.py loads it.

Arrays are sent to the device and fetched back, because the CPU engine hands host arrays straight to
SciPy. With CLE_FFT_ENGINE=vkfft, NumPy stands in for VkFFT itself, which on PoCL would compile for
hours; all that arranges, pads and scales around it is the real code.
"""

import functools
import os
import warnings

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl.array as cl_array
import pytest
import scipy.fft
import scipy.signal

import cle_fft
from stand_in import stand_in_for_vkfft

REDIRECTED = []


def through_the_device(ours, array_count):
    def moved(value):
        if type(value) is not np.ndarray or not (value.size and value.ndim):
            return value
        if value.dtype.char in "OgG" or not value.dtype.isnative:
            return value
        return cl_array.to_device(cle.get_device().queue, np.ascontiguousarray(value))

    @functools.wraps(ours)
    def function(*arguments, **options):
        REDIRECTED.append(ours.__name__)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*so SciPy does it on the host")
            result = ours(*map(moved, arguments[:array_count]), *arguments[array_count:], **options)
        return result.get() if isinstance(result, cl_array.Array) else result

    return function


if os.environ["CLE_FFT_ENGINE"] == "vkfft":
    stand_in_for_vkfft(setattr)

OURS = {
    name: through_the_device(getattr(cle_fft.signal, name), 2) for name in cle_fft.signal.__all__
}
OURS |= {
    name: through_the_device(getattr(cle_fft.fft, name), 1)
    for name in cle_fft.fft.__all__
    if getattr(cle_fft.fft, name).__module__.startswith("cle_fft")
}


class Namespace:
    """SciPy's module, with our functions in place of its own."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        return (
            OURS[name]
            if name in OURS and hasattr(self._module, name)
            else getattr(self._module, name)
        )


def redirected(value):
    if value is scipy.fft or value is scipy.signal:
        return Namespace(value)
    name = getattr(value, "__name__", None)
    is_scipys = str(getattr(value, "__module__", "")).startswith("scipy.")
    if isinstance(value, functools.partial) and value.func.__module__.startswith("scipy."):
        is_scipys = True
    return OURS[name] if is_scipys and callable(value) and name in OURS else value


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    for scope in (vars(pyfuncitem.module), pyfuncitem.funcargs):
        scope.update({name: redirected(value) for name, value in scope.items()})
    before = len(REDIRECTED)
    result = yield
    pyfuncitem.config.reached = getattr(pyfuncitem.config, "reached", 0) + (
        len(REDIRECTED) > before
    )
    return result


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(f"{getattr(config, 'reached', 0)} passing tests reached cle-fft")
