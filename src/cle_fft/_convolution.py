"""The reusable convolution plan."""

import dataclasses
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np
import pyopencl.array as cl_array

from cle_fft._checks import planned_shape, require_planned_shape
from cle_fft._device import views
from cle_fft._device.complex_array import ComplexArray
from cle_fft._device.context import Device, current_device, require_current
from cle_fft._device.convert import convert
from cle_fft._device.inputs import AnyArray, as_array, is_lendable, packed, readable
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._device.outputs import (
    check_destination,
    deliver,
    writable_in_place,
    written_by_kernels,
)
from cle_fft._device.programs import load_program
from cle_fft._engines import select_engine
from cle_fft._engines.cache import cached_plan, within_memory
from cle_fft._engines.interface import Boundary, Convolver, Job, Step, as_triple
from cle_fft._engines.placement import margin_before

_RealMap = Callable[[Convolver, cl_array.Array, cl_array.Array], None]


class Convolution:
    """Convolve many images of one shape with one kernel, which is transformed only once.

    Parameters
    ----------
    kernel : array of 1 to 3 dimensions
        Real or complex, of any size, with its origin at ``K // 2``. It is not normalised.
    shape : sequence of int
        The images' shape. Leading axes beyond the kernel's are a batch.
    boundary : {"constant", "nearest", "reflect", "wrap"}
        What lies outside the image, as in ``scipy.ndimage``. "constant" means zeros.
    correlate : bool
        Correlate instead, as ``scipy.ndimage.correlate`` does.

    Examples
    --------
    >>> from cle_fft import Convolution
    >>> blur = Convolution([1, 2, 4], shape=(5,))
    >>> blur([1, 1, 2, 1, 1]).get().round(3)
    array([ 3.,  8.,  9., 11.,  6.], dtype=float32)
    >>> blur.adjoint([1, 1, 2, 1, 1]).get().round(3)
    array([ 6., 11.,  9.,  8.,  3.], dtype=float32)
    """

    @takes_cle_arrays
    def __init__(
        self,
        kernel: Any,
        shape: Sequence[int],
        *,
        boundary: Boundary = "constant",
        correlate: bool = False,
    ) -> None:
        if boundary not in get_args(Boundary):
            raise ValueError(f"boundary must be one of {get_args(Boundary)}, got {boundary!r}.")
        self._device = device = current_device()
        kernel = as_array(device, kernel, "kernel")
        self._shape = planned_shape(shape, kernel, "kernel")
        self._kernel_shape = kernel.shape
        self._job = _describe_job(self._shape, kernel.shape, boundary, bool(correlate))
        self._lock = threading.Lock()
        self._host_kernel: np.ndarray | None = None

        # A complex kernel is two real ones.
        engine = select_engine(device)
        self._parts = [engine.convolver(self._job) for _ in range(1 + (kernel.dtype.kind == "c"))]
        image_bytes = 4 * math.prod(self._shape)
        self._needed_bytes = self.nbytes + 2 * image_bytes
        require_memory(device, [*self._buffer_bytes, image_bytes, image_bytes])
        with reporting_exhaustion(device, self._needed_bytes):
            for part in self._parts:
                part.allocate()
        self.replace_kernel(kernel)

    @property
    def nbytes(self) -> int:
        """The device memory that the plan holds."""
        return sum(self._buffer_bytes)

    @property
    def _buffer_bytes(self) -> list[int]:
        return [size for part in self._parts for size in part.buffer_bytes]

    @takes_cle_arrays
    def __call__(self, image: Any, destination: Any = None) -> Any:
        """Return the convolved image: float32, or complex64 if image or kernel is complex."""
        return self._apply(image, destination, adjoint=False)

    @takes_cle_arrays
    def adjoint(self, image: Any, destination: Any = None) -> Any:
        """Apply the conjugate transpose, so that ``<H x, y> == <x, H.adjoint(y)>``."""
        return self._apply(image, destination, adjoint=True)

    @takes_cle_arrays
    def replace_kernel(self, kernel: Any) -> None:
        """Use another kernel of the same shape from now on, without planning again."""
        device = self._device
        require_current(device)
        kernel = as_array(device, kernel, "kernel")
        require_planned_shape(kernel, self._kernel_shape, "kernel")
        if kernel.dtype.kind == "c" and len(self._parts) == 1:
            raise TypeError(
                "kernel is complex, but this plan was made for a real one. Make another."
            )
        with self._lock, reporting_exhaustion(device, self._needed_bytes):
            self._load(kernel)

    def _load(self, kernel: AnyArray) -> None:
        # Waiting for a kernel from the device would take longer than a new transform.
        on_host, loaded = kernel if isinstance(kernel, np.ndarray) else None, self._host_kernel
        if on_host is not None and loaded is not None and np.array_equal(on_host, loaded):
            return
        self._host_kernel = None
        values = [kernel] if len(self._parts) == 1 else self._real_and_imaginary(kernel)
        for part, real_kernel in zip(self._parts, values, strict=True):
            part.load_kernel(packed(self._device, real_kernel))
        self._host_kernel = None if on_host is None else on_host.copy()

    def _apply(self, image: Any, destination: Any, *, adjoint: bool) -> Any:
        device = self._device
        require_current(device)
        image = as_array(device, image, "image")
        require_planned_shape(image, self._shape, "image")
        with self._lock, reporting_exhaustion(device, self._needed_bytes):
            return self._map(image, destination, adjoint=adjoint)

    def _map(self, image: AnyArray, destination: Any, *, adjoint: bool) -> Any:
        device = self._device
        is_complex = image.dtype.kind == "c" or len(self._parts) == 2
        check_destination(device, destination, self._shape, is_complex=is_complex)
        real_map = self._adjoint if adjoint else self._forward
        if is_complex:
            conjugate = self._job.steps[adjoint].correlate
            return deliver(device, self._complex(real_map, image, conjugate), destination)
        if is_lendable(destination, device) and not _may_overlap(image, destination):
            source = readable(device, image)
            with written_by_kernels(device, destination) as lent:
                real_map(self._parts[0], source, lent)
            return destination
        result = writable_in_place(destination, image)
        if result is None:
            result = empty(device, self._shape)
        real_map(self._parts[0], readable(device, image), result)
        return deliver(device, result, destination)

    def _forward(self, part: Convolver, image: cl_array.Array, result: cl_array.Array) -> None:
        part.run(self._job.steps[0], image, result)

    def _adjoint(self, part: Convolver, image: cl_array.Array, result: cl_array.Array) -> None:
        forward, backward = self._job.steps
        if forward.boundary == "constant":
            part.run(backward, image, result)
            return
        shape = [self._job.frames, *backward.result_shape]
        extended = empty(self._device, shape)
        part.run(backward, image, extended)
        program = load_program(self._device, "_engines/placement.cl", "_convolution.cl")
        for axis, taps in enumerate(self._job.kernel_shape):
            length = shape[axis + 1] = forward.source_shape[axis]
            folded = result if axis == 2 else empty(self._device, shape)
            outer, inner = math.prod(shape[: axis + 1]), math.prod(shape[axis + 2 :])
            before = margin_before(forward, axis, taps)
            boundary = get_args(Boundary).index(forward.boundary)
            numbers = map(np.int64, (length, inner, before, taps - 1 - before, boundary))
            program.over_rows("fold_margins", outer, length * inner, *numbers, extended, folded)
            extended = folded

    def _complex(self, real_map: _RealMap, image: AnyArray, conjugate: bool) -> ComplexArray:
        device = self._device
        sources = [packed(device, part) for part in self._real_and_imaginary(image)]
        mapped_part = empty(device, self._shape)
        terms = []
        for part in self._parts:
            term = ComplexArray.of(empty(device, self._shape, np.complex64))
            for source, target in zip(sources, self._real_and_imaginary(term), strict=True):
                real_map(part, source, mapped_part)
                convert(device, mapped_part, target)
            terms.append(term)
        return terms[0] if len(terms) == 1 else terms[0] + (-1j if conjugate else 1j) * terms[1]

    def _real_and_imaginary(self, array: AnyArray) -> list[cl_array.Array]:
        values = packed(self._device, array, np.complex64)
        return [views.real_part(values), views.imaginary_part(values)]


def convolve(
    device: Device,
    image: AnyArray,
    kernel: AnyArray,
    destination: Any,
    boundary: Boundary,
    correlate: bool,
) -> Any:
    """Convolve arrays that are already checked, with a plan from the cache."""
    engine, is_complex = select_engine(device).name, kernel.dtype.kind == "c"
    key = (Convolution, engine, image.shape, kernel.shape, is_complex, boundary, correlate)

    def build() -> Convolution:
        return Convolution(kernel, image.shape, boundary=boundary, correlate=correlate)

    def apply() -> Any:
        # The plan's public methods would check all again, which shows in a small image's time.
        with (
            cached_plan(device, key, build) as plan,
            reporting_exhaustion(device, plan._needed_bytes),
        ):
            plan._load(kernel)
            return plan._map(image, destination, adjoint=False)

    return within_memory(device, [4 * image.size], apply)


def _may_overlap(image: AnyArray, destination: np.ndarray) -> bool:
    return isinstance(image, np.ndarray) and np.may_share_memory(image, destination)


def _describe_job(
    shape: tuple[int, ...], kernel_shape: tuple[int, ...], boundary: Boundary, correlate: bool
) -> Job:
    """Return the job whose steps are the convolution and, but for folding, its adjoint."""
    axes = list(zip(shape[-len(kernel_shape) :], kernel_shape, strict=True))
    # Leading axes that the kernel does not reach along are a batch too.
    while len(axes) > 1 and axes[0][1] == 1:
        del axes[0]
    axes = [axis for axis in axes if axis != (1, 1)]
    frame_shape = as_triple([length for length, _ in axes])
    taps = as_triple([count for _, count in axes])
    forward = Step(frame_shape, frame_shape, as_triple([n // 2 for n in taps]), correlate, boundary)
    backward = forward.transposed()
    if boundary != "constant":
        backward = dataclasses.replace(
            backward,
            result_shape=as_triple([n + k - 1 for n, k in zip(frame_shape, taps, strict=True)]),
            shift=as_triple([0 if correlate else k - 1 for k in taps]),
        )
    return Job(math.prod(shape) // math.prod(frame_shape), taps, (forward, backward))
