"""The twelve transforms, which differ only in direction, realness and how they name their axes."""

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cle_fft._checks import distinct_axes, integers
from cle_fft._device.context import current_device
from cle_fft._device.inputs import AnyArray, ArrayInput, as_array
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.outputs import placed_like
from cle_fft._engines.interface import Fourier
from cle_fft._operators.fourier import floating_type, transform

_NORMS = ("backward", "ortho", "forward")


def _along_one_axis(name: str) -> Callable[..., Any]:
    @takes_cle_arrays
    def function(
        x: ArrayInput,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> Any:
        array = _input(x, plan)
        if not -array.ndim <= operator.index(axis) < array.ndim:
            raise np.exceptions.AxisError(axis, array.ndim)
        if n is not None and operator.index(n) < 1:
            raise ValueError(f"invalid number of data points ({n}) specified. n must be positive.")
        return _run(name, array, None if n is None else [n], [axis], norm, workers)

    return _published(function, name)


def _along_axes(name: str, default_axes: tuple[int, ...] | None) -> Callable[..., Any]:
    @takes_cle_arrays
    def function(
        x: ArrayInput,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = default_axes,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> Any:
        return _run(name, _input(x, plan), s, axes, norm, workers)

    return _published(function, name)


def _published(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__module__ = "cle_fft.fft"
    function.__doc__ = (
        f"Compute `scipy.fft.{name}` on the OpenCL device. The result is where `x` is.\n\n"
        "`x` is never overwritten, and `workers` defaults to all cores."
    )
    return function


def _input(x: ArrayInput, plan: None) -> AnyArray:
    if plan is not None:
        raise NotImplementedError("plan must be None. Plans are cached without being asked for.")
    if isinstance(x, list | tuple):
        x = np.asarray(x)
    if isinstance(x, np.ndarray) and x.dtype == object:
        x = np.asarray(x, float)
    return as_array(current_device(), x, "x", may_be_empty=True)


def _run(
    name: str, x: AnyArray, s: object, axes: object, norm: str | None, workers: int | None
) -> Any:
    inverse, is_real = name.startswith("i"), "rfft" in name
    if is_real and not inverse and x.dtype.kind == "c":
        raise TypeError(f"x must be a real sequence, got {x.dtype}. Use fft, or pass x.real.")
    if norm is not None and norm not in _NORMS:
        raise ValueError(
            f'Invalid norm value {norm!r}, should be "backward", "ortho" or "forward".'
        )
    axes, lengths = _axes_and_lengths(x.shape, s, axes, halved=is_real and inverse)
    fourier = Fourier(axes, lengths, inverse, is_real, norm or "backward", _worker_count(workers))
    if not axes:
        if is_real:
            raise ValueError("at least 1 axis must be transformed.")
        return x
    device = current_device()
    return placed_like(device, transform(device, fourier, x) if x.size else _zeros(fourier, x), x)


def _axes_and_lengths(
    shape: tuple[int, ...], s: object, axes: object, *, halved: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    given = None if s is None else integers(s, "shape")
    if axes is not None:
        axes = distinct_axes(axes, len(shape))
    elif given is not None and len(given) > len(shape):
        raise ValueError(f"shape requires more axes than are present: s is {s}, x has {shape}.")
    else:
        axes = tuple(range(0 if given is None else len(shape) - len(given), len(shape)))
    lengths = [shape[axis] for axis in axes]
    if given is None:
        if halved and axes and lengths[-1]:
            lengths[-1] = 2 * (lengths[-1] - 1)
    elif len(given) != len(axes):
        raise ValueError(
            "when given, axes and shape arguments have to be of the same length, "
            f"got {axes} and {s}."
        )
    else:
        lengths = [old if new == -1 else new for old, new in zip(lengths, given, strict=True)]
    if any(length < 1 for length in lengths):
        raise ValueError(f"invalid number of data points ({lengths}) specified.")
    return axes, tuple(lengths)


def _worker_count(workers: int | None) -> int:
    if workers is None:
        return -1
    if operator.index(workers) == 0 or workers < -(os.cpu_count() or 1):
        raise ValueError(f"workers is {workers}. Give a number of cores, or -1 for all of them.")
    return workers


def _zeros(fourier: Fourier, x: AnyArray) -> np.ndarray:
    """The transform of an empty array, which padding may have made into zeros."""
    shape = fourier.signal_shape(x.shape)
    if fourier.is_real and not fourier.inverse:
        shape[fourier.axes[-1]] = fourier.lengths[-1] // 2 + 1
    zeros = np.zeros(shape, np.result_type(floating_type(x.dtype), np.complex64))
    return zeros.real.copy() if fourier.is_real and fourier.inverse else zeros


fft, ifft, rfft, irfft = map(_along_one_axis, ("fft", "ifft", "rfft", "irfft"))
fft2, ifft2, rfft2, irfft2 = (
    _along_axes(name, (-2, -1)) for name in ("fft2", "ifft2", "rfft2", "irfft2")
)
fftn, ifftn, rfftn, irfftn = (
    _along_axes(name, None) for name in ("fftn", "ifftn", "rfftn", "irfftn")
)
