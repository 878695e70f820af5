"""Warnings that point at the user's line."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_LIBRARY_MODULES = ("cle_fft", "pyclesperanto_prototype", "contextlib")
_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def warn(message: str) -> None:
    if listener := _listener.get():
        listener(message)
        return
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARY_MODULES:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)


@contextlib.contextmanager
def warnings_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass this thread's warnings to `listener`. `warnings.catch_warnings` is not thread-safe."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
