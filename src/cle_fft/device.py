"""The OpenCL devices, and the one that cle-fft runs on."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import pyopencl as cl

from cle_fft._cle import prototype
from cle_fft._device import hardware, libraries
from cle_fft._device.context import current_device
from cle_fft._device.host_memory import available_host_bytes
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.selection import select_device
from cle_fft._engines import select_engine, takes_cpu_kernels
from cle_fft._engines.vkfft.library import import_problem

__all__ = [
    "DeviceInfo",
    "available_host_bytes",
    "copy_speed",
    "current",
    "devices",
    "engine",
    "engines",
    "fastest",
    "select",
    "without_cle",
]
_COPIED_BYTES = 256 << 20


class DeviceInfo(NamedTuple):
    """A device, with its number in `cle-fft doctor`'s list."""

    number: int
    name: str
    platform: str
    driver: str
    is_cpu: bool
    shares_host_memory: bool
    memory_bytes: int
    compute_units: int


def devices() -> list[DeviceInfo]:
    """List all that the installed drivers offer."""
    return [
        DeviceInfo(
            number,
            device.name.strip(),
            device.platform.name,
            device.driver_version,
            hardware.is_cpu(device),
            hardware.shares_host_memory(device),
            device.global_mem_size,
            device.max_compute_units,
        )
        for number, device in enumerate(hardware.all_devices())
    ]


def current() -> DeviceInfo:
    """Return the device in use, starting OpenCL if need be."""
    return devices()[hardware.all_devices().index(current_device().queue.device)]


def select(wanted: int | str) -> DeviceInfo:
    """Use the device with this number or this part of a name from now on, in the prototype too."""
    return devices()[select_device(str(wanted))]


def engine() -> str:
    """Name the engine in use."""
    return select_engine(current_device()).name


def engines() -> dict[str, str | None]:
    """Name those that suit the device in use, each with the reason if it cannot be loaded."""
    own = ["cpu", "gpu"] if takes_cpu_kernels(current_device()) else ["gpu"]
    return dict.fromkeys(own) | {"vkfft": import_problem()}


def fastest(call: Callable[[], object], rounds: int) -> float:
    """Return the fewest seconds that a call took, with all that it left the device to do."""
    best, queue = math.inf, current_device().queue
    for _ in range(rounds):
        queue.finish()
        started = time.perf_counter()
        call()
        queue.finish()
        best = min(best, time.perf_counter() - started)
    return best


def copy_speed() -> float:
    """Measure the bytes that the device reads and writes in a second; a CPU, with all cores."""
    device = current_device()
    count = min(_COPIED_BYTES, device.memory_bytes // 8) // 4
    if device.is_cpu:
        parts = [np.array_split(np.ones(count, np.float32), device.compute_units) for _ in range(2)]
        with ThreadPoolExecutor(device.compute_units) as pool:
            return 8 * count / fastest(lambda: list(pool.map(np.copyto, *parts)), 8)
    target, source = (
        cast(cl.Buffer, zeroed(device, empty(device, (count,))).data) for _ in range(2)
    )
    return 8 * count / fastest(lambda: cl.enqueue_copy(device.queue, target, source), 8)


@contextlib.contextmanager
def without_cle() -> Iterator[None]:
    """Spare a program that needs no cle arrays the import of the prototype, which is slow."""
    owner = libraries.owner
    prototype.bypass()
    try:
        yield
    finally:
        libraries.owner = owner
