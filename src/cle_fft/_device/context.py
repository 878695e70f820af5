"""The device that cle has selected."""

import functools
from dataclasses import dataclass

import pyclesperanto_prototype as cle
import pyopencl as cl
from pyclesperanto_prototype._tier0._backends import Backend
from pyclesperanto_prototype._tier0._device import _current_device
from pyclesperanto_prototype._tier0._opencl_backend import OpenCLBackend

from cle_fft._device import forking

forking.watch(lambda: _current_device._instance is not None)


@dataclass(frozen=True, eq=False)
class Device:
    """One of cle's queues. There is one instance per queue, so it serves as a cache key."""

    queue: cl.CommandQueue
    context: cl.Context
    name: str
    platform: str
    is_cpu: bool
    has_doubles: bool
    compute_units: int
    largest_group: int
    memory_bytes: int
    largest_buffer_bytes: int
    local_bytes: int
    shares_host_memory: bool

    @property
    def is_pocl(self) -> bool:
        return self.platform == "Portable Computing Language"

    @property
    def is_simulated(self) -> bool:
        return self.platform == "Oclgrind"


def current_device() -> Device:
    """Return cle's current device, starting OpenCL if need be."""
    forking.before_use()
    if not isinstance(Backend.get_instance().get(), OpenCLBackend):
        raise RuntimeError(
            "cle is using its CuPy back end, and cle-fft runs on OpenCL. Start again and pass "
            "cle.select_device() a name from cle.available_device_names() that is not CuPy's."
        )
    try:
        selected = cle.get_device()
    except (cl.Error, IndexError) as error:
        raise RuntimeError(
            "No OpenCL device could be opened. Run `cle-fft doctor` to see which driver to install."
        ) from error
    return _describe(selected.queue)


def require_current(device: Device) -> None:
    """Refuse a plan that was made before cle changed devices."""
    if device.queue != current_device().queue:
        raise RuntimeError(
            f"This plan was made for an earlier OpenCL context ({device.name}), which "
            "cle.select_device() has since replaced. Make the plan again."
        )


def is_cpu(device: cl.Device) -> bool:
    # Simulators claim every type; they stand in for GPUs.
    return bool(device.type & cl.device_type.CPU) and not device.type & cl.device_type.GPU


def shares_host_memory(device: cl.Device) -> bool:
    """Tell a CPU or an integrated GPU from a card with memory of its own."""
    return is_cpu(device) or bool(device.host_unified_memory)


@functools.lru_cache(maxsize=4)
def _describe(queue: cl.CommandQueue) -> Device:
    device = queue.device
    return Device(
        queue=queue,
        context=queue.context,
        name=device.name.strip(),
        platform=device.platform.name,
        is_cpu=is_cpu(device),
        has_doubles="cl_khr_fp64" in device.extensions,
        compute_units=device.max_compute_units,
        largest_group=device.max_work_group_size,
        memory_bytes=device.global_mem_size,
        largest_buffer_bytes=device.max_mem_alloc_size,
        local_bytes=device.local_mem_size,
        shares_host_memory=shares_host_memory(device),
    )
