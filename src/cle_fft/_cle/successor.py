"""The adapter for pyclesperanto, the prototype's successor, which is written in C++.

DLPack shows us its OpenCL buffers, and we open a queue of our own on their context. The two queues
take turns: `__dlpack__` waits for its kernels, and a call waits for ours before it returns.
"""

import contextvars
import ctypes
import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Generator
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._cle import operations, toolbox
from cle_fft._device import forking, libraries
from cle_fft._device.complex_array import ComplexArray
from cle_fft._device.context import Device, current_device, running_on
from cle_fft._device.convert import convert
from cle_fft._device.cpu_name import name_unknown_cpu
from cle_fft._device.device_array import DeviceArray
from cle_fft._device.hardware import all_devices
from cle_fft._device.memory import reporting_exhaustion
from cle_fft.notes import tell_of

NAME = "pyclesperanto"
# Each of its back ends has classes of its own, and none has type stubs.
CleArray: TypeAlias = Any
CleDevice: TypeAlias = Any

_DTYPES = tuple(map(np.dtype, ("f4", "i1", "i2", "i4", "u1", "u2", "u4")))
_DLPACK_OPENCL = 4
_is_in_call = contextvars.ContextVar("is_in_call", default=False)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    """The start of DLPack's DLManagedTensorVersioned. On OpenCL, `data` is a cl_mem."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
    )


class _Step:
    """A step of a deconvolution that began with one of its arrays."""

    def __init__(self, step: Any, export: Callable[[cl_array.Array], CleArray]) -> None:
        self._step, self._export = step, export

    def estimate(self) -> CleArray:
        return self._export(self._step.estimate())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._step, name)


class Successor:
    """Runs the calls that are given its arrays, and knows its contexts."""

    def __init__(self, cle: ModuleType) -> None:
        self._cle = cle
        self._queues: dict[CleDevice, cl.CommandQueue | None] = {}

    def queue(self) -> cl.CommandQueue | None:
        return self._queue_on(self._cle.get_device())

    def owns(self, context: cl.Context | None) -> bool:
        return self._device_with(context) is not None

    def call(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        options: dict[str, Any],
        cle_device: CleDevice = None,
    ) -> Any:
        """Call `function` with views of its arrays, and return the result as its array.

        With `cle_device`, do so even if no argument is one of its arrays.
        """
        if _is_in_call.get():
            return function(*arguments, **options)
        forking.before_use()
        values = [*arguments, *options.values()]
        found = next(filter(None, map(self._device_of, values)), None)
        queue = self._queue_for(values, found or cle_device)
        # Where an array of the prototype takes part, results stay the prototype's.
        if cle_device or not any(map(self._is_owners, values)):
            cle_device = found or cle_device
        token = _is_in_call.set(True)
        try:
            with running_on(queue):
                if not (found or cle_device):
                    return function(*arguments, **options)
                return self._exchange(function, arguments, options, cle_device)
        finally:
            _is_in_call.reset(token)

    def _queue_for(self, values: list[Any], cle_device: CleDevice) -> cl.CommandQueue | None:
        """Follow what cannot be moved: a plan, or a pyopencl array. None is the usual queue."""
        plan_device = getattr(values[0], "_device", None) if values else None
        fixed = [one for one in (plan_device, *values) if isinstance(one, Device | cl_array.Array)]
        chosen = self._device_with(fixed[0].context) if fixed else cle_device
        return None if chosen is None else self._queue_on(chosen)

    def _exchange(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        options: dict[str, Any],
        cle_device: CleDevice,
    ) -> Any:
        device, values = current_device(), [*arguments, *options.values()]
        theirs = {id(value): value for value in values if _is_array(value)}
        views = {key: _view(device, array) for key, array in theirs.items()}
        try:
            result = function(
                *(views.get(id(value), value) for value in arguments),
                **{name: views.get(id(value), value) for name, value in options.items()},
            )
            for key, view in views.items():
                if result is view:  # It was the destination.
                    return theirs[key].set(view) if isinstance(view, np.ndarray) else theirs[key]
            if cle_device is None or any(result is value for value in values):
                return result
            image = next((value for value in values if hasattr(value, "shape")), None)
            is_from_host = isinstance(views.get(id(image)), np.ndarray)
            return self._exported(device, result, cle_device, is_from_host)
        finally:
            device.queue.finish()

    def _exported(
        self, device: Device, result: Any, cle_device: CleDevice, is_from_host: bool = False
    ) -> Any:
        """Return its array for a device result, or for a host one that only came by that way."""
        if isinstance(result, Generator):
            export = functools.partial(self._exported, device, cle_device=cle_device)
            return (_Step(step, export) for step in result)
        if dataclasses.is_dataclass(result) and not isinstance(result, type):
            fields = {
                name: self._exported(device, value, cle_device, is_from_host)
                for name, value in vars(result).items()
                if isinstance(value, np.ndarray | cl_array.Array)
            }
            return dataclasses.replace(result, **fields)
        is_wanted = isinstance(result, cl_array.Array) or (
            is_from_host and isinstance(result, np.ndarray)
        )
        if not (is_wanted and result.dtype in _DTYPES and 1 <= result.ndim <= 3 and result.size):
            return result
        with reporting_exhaustion(device, result.nbytes):
            array = self._cle.create(result.shape, result.dtype, device=cle_device)
            view = _shared_view(device, array)
            if view is None or isinstance(result, np.ndarray):
                _warn_of_host(device, array)
                return array.set(np.asarray(result))
            convert(device, result, view)
            device.queue.finish()
        return array

    def _device_of(self, value: object) -> CleDevice:
        """Return the device of its array, or of a spectrum that was made from one."""
        if isinstance(value, ComplexArray):
            return self._device_with(value.context)
        return value.device if _is_array(value) else None  # type: ignore[attr-defined]

    def _is_owners(self, value: object) -> bool:
        return isinstance(value, cl_array.Array) and not self.owns(value.context)

    def _device_with(self, context: cl.Context | None) -> CleDevice:
        known = list(self._queues.items())
        return next((key for key, queue in known if queue and queue.context == context), None)

    def _queue_on(self, cle_device: CleDevice) -> cl.CommandQueue | None:
        if cle_device not in self._queues:
            buffer = _buffer(self._cle.create((1,), device=cle_device))
            queue = None if buffer is None else cl.CommandQueue(buffer.context)
            self._queues.setdefault(cle_device, queue)
        return self._queues[cle_device]


def _is_array(value: object) -> bool:
    return type(value).__name__ == "_Array" and type(value).__module__.startswith(NAME)


def _buffer(array: CleArray) -> cl.Buffer | None:
    """Wait for the kernels that it has queued, and return the array's OpenCL buffer, if any."""
    is_exported = hasattr(array, "__dlpack__") and array.mtype == "buffer"
    if not (is_exported and array.__dlpack_device__()[0] == _DLPACK_OPENCL):
        return None
    capsule = array.__dlpack__()
    head = _TensorHead.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    return cl.Buffer.from_int_ptr(head.data)  # type: ignore[return-value]


def _shared_view(device: Device, array: CleArray) -> DeviceArray | None:
    buffer = _buffer(array)
    if buffer is None or buffer.context != device.context:
        return None
    return DeviceArray(device.queue, array.shape, array.dtype, data=buffer)


def _view(device: Device, array: CleArray) -> DeviceArray | np.ndarray:
    view = _shared_view(device, array)
    if view is None:
        _warn_of_host(device, array)
        return array.get()
    return view


def _warn_of_host(device: Device, array: CleArray) -> None:
    if _buffer(array) is None:
        reason = 'To share them, use select_backend("opencl") and the default mtype, "buffer".'
    else:
        reason = (
            f"This call runs on another OpenCL context ({device.name}). Keep its arrays on one "
            "device, and make a plan from a kernel that is one of them."
        )
    tell_of("slow_path", f"pyclesperanto's arrays go through the host, which is slow. {reason}")


def _as_its_operation(operation: Callable[..., Any]) -> Callable[..., CleArray]:
    """Like its own operations, these take a `device`, and return its arrays for any input."""

    @functools.wraps(operation)
    def call(*arguments: Any, device: CleDevice = None, **options: Any) -> CleArray:
        cle = importlib.import_module(NAME)
        if not isinstance(libraries.guest, Successor):
            raise RuntimeError(
                "pyclesperanto found no device when it was imported. It cannot see the PoCL that "
                "came with cle-fft: install a driver, such as `apt install pocl-opencl-icd`, or "
                f"call cle_fft.{operation.__name__}."
            )
        forking.before_use()
        return libraries.guest.call(operation, arguments, options, device or cle.get_device())

    signature = inspect.signature(operation)
    device = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(call).update(
        __signature__=signature.replace(parameters=[*signature.parameters.values(), device]),
        categories=list(operations.CATEGORIES[operation]),
    )
    call.__module__ = __name__  # Where pickle will look.
    return call


convolve_fft = _as_its_operation(operations.convolve_fft)
forward_fft = _as_its_operation(operations.forward_fft)
inverse_fft = _as_its_operation(operations.inverse_fft)
deconvolve_richardson_lucy = _as_its_operation(operations.deconvolve_richardson_lucy)
bandpass_fft = _as_its_operation(toolbox.bandpass_fft)
power_spectrum = _as_its_operation(toolbox.power_spectrum)
match_template_fft = _as_its_operation(toolbox.match_template_fft)
align_fft = _as_its_operation(toolbox.align_fft)


def attach(cle: ModuleType) -> None:
    for operation in operations.CATEGORIES:
        setattr(cle, operation.__name__, globals()[operation.__name__])
        vars(cle).get("__all__", []).append(operation.__name__)
    # Without a driver it imports all the same, but without its functions.
    if hasattr(cle, "get_device"):
        cle.operations._all = None
        libraries.guest = Successor(cle)
        forking.watch(lambda: True)  # Importing it opened a device.
        for device in all_devices():
            name_unknown_cpu(device)  # Its own kernels may run before any of ours.
