"""Making our functions into cle operations."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import pyclesperanto_prototype as cle
from pyclesperanto_prototype._tier0 import Image, plugin_function

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass
class _Sealed:
    """Hides an argument from cle."""

    value: Any


def cle_operation(*categories: str) -> Callable[[FunctionT], FunctionT]:
    """Decorate with cle's `plugin_function`, and attach the result to cle.

    `plugin_function` would push each `Image` argument as float32, which drops imaginary parts and
    leaves a NumPy destination unfilled. So those arguments pass through it sealed.
    """

    def decorate(function: FunctionT) -> FunctionT:
        signature = inspect.signature(function)
        images = [name for name, value in signature.parameters.items() if value.annotation is Image]

        @functools.wraps(function)
        def unsealing(*arguments: Any) -> Any:
            return function(*(one.value if isinstance(one, _Sealed) else one for one in arguments))

        registered = plugin_function(unsealing, categories=list(categories))

        @functools.wraps(registered)
        def operation(*arguments: Any, **keywords: Any) -> Any:
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            for name in images:
                bound.arguments[name] = _Sealed(bound.arguments[name])
            return registered(*bound.args)

        operation.fullargspec = inspect.getfullargspec(function)  # type: ignore[attr-defined]
        # cle claims the function as its own, where a fresh process could not unpickle it.
        operation.__module__ = "cle_fft"
        setattr(cle, function.__name__, operation)
        cle.operations._all = None
        return cast(FunctionT, operation)

    return decorate
