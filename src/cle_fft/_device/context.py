"""The device that a call runs on."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import pyopencl as cl

from cle_fft._device import forking, libraries
from cle_fft._device.cpu_name import compiles_avx512, name_unknown_cpu
from cle_fft._device.hardware import is_cpu, shares_host_memory

_queue_of_call = contextvars.ContextVar[cl.CommandQueue | None]("queue_of_call", default=None)


@dataclass(frozen=True, eq=False)
class Device:
    """A queue, and its device's traits. There is one per queue, so it serves as a cache key."""

    queue: cl.CommandQueue
    context: cl.Context
    name: str
    platform: str
    is_cpu: bool
    has_doubles: bool
    compute_units: int
    has_avx512: bool
    largest_group: int
    memory_bytes: int
    largest_buffer_bytes: int
    shares_host_memory: bool

    @property
    def is_pocl(self) -> bool:
        return self.platform == "Portable Computing Language"

    @property
    def is_simulated(self) -> bool:
        return self.platform == "Oclgrind"


def current_device() -> Device:
    """Return the device of the present call, starting OpenCL if need be."""
    forking.before_use()
    return _describe(_queue_of_call.get() or libraries.owner.queue())


@contextlib.contextmanager
def running_on(queue: cl.CommandQueue | None) -> Iterator[None]:
    """Have this thread use `queue`, or with None the usual one."""
    token = _queue_of_call.set(queue)
    try:
        yield
    finally:
        _queue_of_call.reset(token)


def require_current(device: Device) -> None:
    """Refuse a plan that was made before a change of devices."""
    forking.before_use()
    if not libraries.is_guests(device.context) and device.queue != libraries.owner.queue():
        raise RuntimeError(
            f"This plan was made for an earlier OpenCL context ({device.name}), which selecting "
            "a device has since replaced. Make the plan again."
        )


@functools.lru_cache(maxsize=4)
def _describe(queue: cl.CommandQueue) -> Device:
    device = queue.device
    name_unknown_cpu(device)
    return Device(
        queue=queue,
        context=queue.context,
        name=device.name.strip(),
        platform=device.platform.name,
        is_cpu=is_cpu(device),
        has_doubles="cl_khr_fp64" in device.extensions,
        compute_units=device.max_compute_units,
        has_avx512=compiles_avx512(device),
        largest_group=device.max_work_group_size,
        memory_bytes=device.global_mem_size,
        largest_buffer_bytes=device.max_mem_alloc_size,
        shares_host_memory=shares_host_memory(device),
    )
