"""Other views of a device array's memory, by NumPy's rules."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyopencl.array as cl_array

AnyArray = np.ndarray | cl_array.Array


def view(array: AnyArray, select: Callable[[np.ndarray], np.ndarray]) -> Any:
    """Apply a NumPy view operation, such as slicing, to a host or device array.

    NumPy works out the offset and strides on a stand-in, whose memory `select` must not read.
    """
    if isinstance(array, np.ndarray):
        return select(array)
    anchor = np.empty(1, array.dtype)
    selected = select(np.lib.stride_tricks.as_strided(anchor, array.shape, array.strides))
    return cl_array.Array(
        array.queue or array.context,
        selected.shape,
        selected.dtype,
        data=array.base_data,
        offset=array.offset + selected.ctypes.data - anchor.ctypes.data,
        strides=selected.strides,
    )


def sliced(array: AnyArray, index: object) -> Any:
    parts = index if isinstance(index, tuple) else (index,)
    for part in parts:
        is_basic = part is None or part is ... or isinstance(part, slice | int | np.integer)
        if not is_basic or isinstance(part, bool):
            raise IndexError(
                f"A complex device array takes integers and slices as indices, got "
                f"{type(part).__name__}. Multiply by a mask instead, or index its .get()."
            )
    # With an ellipsis NumPy returns a view even of a single element.
    parts = parts if ... in parts else (*parts, ...)
    return view(array, lambda values: values[parts])


def box(array: AnyArray, starts: Iterable[int], lengths: Iterable[int]) -> Any:
    bounds = zip(starts, lengths, strict=True)
    return sliced(array, tuple(slice(start, start + length) for start, length in bounds))


def transposed(array: AnyArray, order: Iterable[int]) -> Any:
    return view(array, lambda values: values.transpose(tuple(order)))


def reshaped(array: AnyArray, shape: Iterable[int]) -> Any:
    """Split, add or drop axes; a device array must be packed to have any joined."""
    return view(array, lambda values: values.reshape(tuple(shape)))


def broadcast(array: AnyArray, shape: tuple[int, ...]) -> Any:
    return view(array, lambda values: np.broadcast_to(values, shape))


def real_part(array: AnyArray) -> Any:
    return view(array, lambda values: values.real)


def imaginary_part(array: cl_array.Array) -> cl_array.Array:
    return view(array, lambda values: values.imag)
