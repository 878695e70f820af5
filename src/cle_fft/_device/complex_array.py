"""A device array of complex64 values."""

import enum
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import DTypeLike

from cle_fft._device import views
from cle_fft._device.context import Device, current_device
from cle_fft._device.convert import convert
from cle_fft._device.inputs import AnyArray, adopt, as_array, packed, packed_copy
from cle_fft._device.libraries import array_type, takes_cle_arrays
from cle_fft._device.memory import empty
from cle_fft._device.programs import load_program

_SOURCE = "_device/complex_array.cl"


class _Operation(enum.IntEnum):
    """Numbered as in complex_array.cl."""

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3


_BINARY_UFUNCS = {
    np.add: _Operation.ADD,
    np.subtract: _Operation.SUBTRACT,
    np.multiply: _Operation.MULTIPLY,
    np.true_divide: _Operation.DIVIDE,
}


class ComplexArray(cl_array.Array):
    """Gives complex arrays the arithmetic and slicing that cle's kernels have only for real ones.

    Operands are scalars or arrays, on either side, and broadcast as in NumPy. Everything runs on
    the device. As with cle's arrays, a slice is a copy; assigning to a slice changes the array.
    Each instance is also of the type that real results have; see `complex_type`.
    """

    @staticmethod
    def of(array: cl_array.Array) -> "ComplexArray":
        """Wrap a packed complex64 array without copying it."""
        kind = complex_type(array.context)
        return kind(array.queue, array.shape, array.dtype, data=array.data)

    @property
    @takes_cle_arrays
    def real(self) -> cl_array.Array:  # type: ignore[override]
        return packed_copy(self._checked_device(), views.real_part(self))

    @property
    @takes_cle_arrays
    def imag(self) -> cl_array.Array:  # type: ignore[override]
        return packed_copy(self._checked_device(), views.imaginary_part(self))

    @property
    def T(self) -> "ComplexArray":
        return self._copy_of(views.view(self, np.transpose))

    def conj(self) -> "ComplexArray":
        return ComplexArray.of(self._map("conjugate", np.complex64))

    conjugate = conj

    def copy(self, queue: object = None) -> "ComplexArray":
        return self._copy_of(self)

    def astype(self, dtype: DTypeLike, copy: bool | None = None) -> "ComplexArray":  # type: ignore[override]
        if np.dtype(dtype) != np.complex64:
            raise TypeError(
                f"A complex device array cannot become {np.dtype(dtype)}. Take .real, .imag or "
                "abs() first, or convert its .get() on the host."
            )
        return self.copy()

    def __abs__(self) -> cl_array.Array:  # type: ignore[override]
        return self._map("magnitude", np.float32)

    def __neg__(self) -> "ComplexArray":
        return _combine(_Operation.SUBTRACT, 0, self)

    def __add__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.ADD, self, other)

    def __radd__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.ADD, other, self)

    def __sub__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.SUBTRACT, self, other)

    def __rsub__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.SUBTRACT, other, self)

    def __mul__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.MULTIPLY, self, other)

    def __rmul__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.MULTIPLY, other, self)

    def __truediv__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.DIVIDE, self, other)

    def __rtruediv__(self, other: object) -> "ComplexArray":
        return _combine(_Operation.DIVIDE, other, self)

    def __iadd__(self, other: object) -> "ComplexArray":
        return self._assign(self + other)

    def __isub__(self, other: object) -> "ComplexArray":
        return self._assign(self - other)

    def __imul__(self, other: object) -> "ComplexArray":
        return self._assign(self * other)

    def __itruediv__(self, other: object) -> "ComplexArray":
        return self._assign(self / other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc in _BINARY_UFUNCS:
            return _combine(_BINARY_UFUNCS[ufunc], *inputs)
        unary = {np.absolute: self.__abs__, np.conjugate: self.conj, np.negative: self.__neg__}
        return unary[ufunc]() if ufunc in unary else NotImplemented

    def __getitem__(self, index: object) -> Any:
        selected = views.sliced(self, index)
        copy = self._copy_of(selected)
        return copy if copy.ndim else copy.get()[()]

    @takes_cle_arrays
    def __setitem__(self, index: object, value: object) -> None:
        device = self._checked_device()
        target = views.sliced(self, index)
        if target.size:
            # The copy keeps a value that overlaps the target from changing as it is read.
            values = packed_copy(device, as_array(device, value, "value"), np.complex64)
            convert(device, views.broadcast(values, target.shape), target)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def _repr_html_(self) -> None:
        """Have notebooks show the values, since cle cannot draw complex ones."""

    def _new_with_changes(self, *arguments: Any, **changes: Any) -> Any:
        changed: Any = super()._new_with_changes(*arguments, **changes)
        is_complex = changed.dtype == np.complex64
        changed.__class__ = type(self) if is_complex else array_type(self.context)
        return changed

    def _checked_device(self) -> Device:
        device = current_device()
        adopt(device, self, "spectrum")
        return device

    @takes_cle_arrays
    def _copy_of(self, part: cl_array.Array) -> "ComplexArray":
        return ComplexArray.of(packed_copy(self._checked_device(), part, np.complex64))

    @takes_cle_arrays
    def _assign(self, values: "ComplexArray") -> "ComplexArray":
        convert(self._checked_device(), views.broadcast(values, self.shape), self)
        return self

    @takes_cle_arrays
    def _map(self, kernel: str, dtype: DTypeLike) -> cl_array.Array:
        device = self._checked_device()
        values, result = packed(device, self, np.complex64), empty(device, self.shape, dtype)
        load_program(device, _SOURCE).over_rows(
            kernel, 1, self.size, np.int64(self.size), values, result
        )
        return result


def complex_type(context: cl.Context | None) -> type[ComplexArray]:
    return _also_complex(array_type(context))  # type: ignore[arg-type]


@functools.cache
def _also_complex(real_type: type) -> type[ComplexArray]:
    return type("ComplexArray", (ComplexArray, real_type), {"__module__": __name__})


@takes_cle_arrays
def _combine(operation: _Operation, left: object, right: object) -> ComplexArray:
    device = current_device()
    operands = [as_array(device, value, "operand") for value in (left, right)]
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    scalar = next((complex(value) for value in operands if _is_scalar(value)), 0j)  # type: ignore[arg-type]
    arrays = [None if _is_scalar(value) else _expanded(device, value, shape) for value in operands]
    result = empty(device, shape, np.complex64)
    load_program(device, _SOURCE).over_rows(
        "combine",
        1,
        result.size,
        np.int64(result.size),
        np.int32(operation),
        *arrays,
        np.float32(scalar.real),
        np.float32(scalar.imag),
        result,
    )
    return ComplexArray.of(result)


def _is_scalar(operand: AnyArray) -> bool:
    return isinstance(operand, np.ndarray) and operand.ndim == 0


def _expanded(device: Device, operand: AnyArray, shape: tuple[int, ...]) -> cl_array.Array:
    on_device = packed(device, operand, np.complex64)
    return packed(device, views.broadcast(on_device, shape), np.complex64)
