"""Where a cle plugs in. Its adapters are in `cle_fft._cle`; without them all is cle-fft's own.

The `owner` has the queue that calls run on, and the type of their results. A `guest` has arrays
and contexts of its own, and takes over each public call that is given one of them.
"""

import functools
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, Protocol, TypeVar

import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.device_array import DeviceArray
from cle_fft._device.hardware import best_device, device_called

Parameters = ParamSpec("Parameters")
ResultT = TypeVar("ResultT")


class Owner(Hashable, Protocol):
    """A library that keeps a current device."""

    @property
    def array_type(self) -> type[cl_array.Array]: ...

    def queue(self) -> cl.CommandQueue:
        """Return the current queue, starting OpenCL if need be."""

    def select(self, device: cl.Device) -> None: ...


class Guest(Protocol):
    """A library whose arrays are not pyopencl's."""

    def queue(self) -> cl.CommandQueue | None:
        """Return our queue on its current context, if that is an OpenCL one."""

    def owns(self, context: cl.Context | None) -> bool: ...

    def call(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        """Call `function` with views of its arrays, and return the result as its array."""


class OwnQueue:
    """Opens a device on first use, unless the guest has one to share."""

    array_type = DeviceArray

    def __init__(self) -> None:
        self._queue: cl.CommandQueue | None = None
        self._lock = threading.RLock()

    def queue(self) -> cl.CommandQueue:
        with self._lock:
            if self._queue is not None:
                return self._queue
            wanted = os.environ.get("CLE_FFT_DEVICE")
            if not wanted and guest and (shared := guest.queue()):
                return shared
            self.select(device_called(wanted) if wanted else best_device())
            return self.queue()

    def select(self, device: cl.Device) -> None:
        with self._lock:
            if self._queue is None or self._queue.device != device:
                self._queue = cl.CommandQueue(cl.Context([device]))


owner: Owner = OwnQueue()
guest: Guest | None = None


def is_guests(context: cl.Context | None) -> bool:
    return guest is not None and guest.owns(context)


def array_type(context: cl.Context | None) -> type[cl_array.Array]:
    return DeviceArray if is_guests(context) else owner.array_type


def takes_cle_arrays(function: Callable[Parameters, ResultT]) -> Callable[Parameters, ResultT]:
    """Let a public function take and return the guest's arrays, on their context.

    A result is an array, a dataclass that holds arrays, or a generator of steps that have an
    `estimate()`. A method of a plan runs on the plan's `_device`.
    """

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> ResultT:
        if guest is None:
            return function(*arguments, **options)
        return guest.call(function, arguments, options)

    return call
