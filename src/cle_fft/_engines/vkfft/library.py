"""Loading pyvkfft, which is optional."""

import functools
import importlib


@functools.cache
def import_problem() -> str | None:
    """Return why pyvkfft's OpenCL back end cannot be used, or None if it can."""
    try:
        importlib.import_module("pyvkfft.opencl")
    # It raises OSError when its library cannot find an OpenCL loader, and RuntimeError when it was
    # built without one.
    except (ImportError, OSError, RuntimeError) as error:
        return str(error) or type(error).__name__
    return None
