"""Making our functions into cle operations."""

from collections.abc import Callable
from typing import Any, TypeVar

import pyclesperanto_prototype as cle
from pyclesperanto_prototype._tier0 import plugin_function

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def cle_operation(*categories: str) -> Callable[[FunctionT], FunctionT]:
    """Let cle's `plugin_function` mark a function as an operation, and attach it to cle.

    Its wrapper is left off. That would push each `Image` argument as float32, which drops imaginary
    parts and leaves a NumPy destination unfilled.
    """

    def decorate(function: FunctionT) -> FunctionT:
        plugin_function(function, categories=list(categories))
        # Pickles and saved workflows must name the public place.
        function.__module__ = "cle_fft"
        setattr(cle, function.__name__, function)
        cle.operations._all = None
        return function

    return decorate
