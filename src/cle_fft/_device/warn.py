"""Warnings that point at the user's line."""

import inspect
import warnings

_LIBRARY_MODULES = ("cle_fft", "pyclesperanto_prototype", "contextlib")


def warn(message: str) -> None:
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARY_MODULES:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)
