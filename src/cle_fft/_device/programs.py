"""Building the package's .cl files and launching their kernels."""

import dataclasses
import functools
import threading
from importlib import resources
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.cpu_name import UNKNOWN_CPU
from cle_fft._device.linker import require_linker

Argument = cl_array.Array | np.generic | cl.LocalMemory | None


@dataclasses.dataclass(frozen=True)
class Sweep:
    """How work-items share out the rows of an array; see voxels.cl."""

    lanes: int
    group: int
    segment: int

    def segments(self, width: int) -> int:
        return -(-width // self.segment)


def vector_sweep(lanes: int = 8, segment: int = 8192) -> Sweep:
    return Sweep(lanes, group=1, segment=segment)


def widest_lanes(device: Device) -> int:
    """Return 16 for a CPU with AVX-512, and otherwise 8, even for narrower vectors."""
    return 16 if device.has_avx512 else 8


def coalesced_sweep(device: Device) -> Sweep:
    return Sweep(lanes=1, group=64 if device.largest_group >= 64 else 1, segment=512)


class Program:
    """Compiled kernels. Threads may share it."""

    def __init__(self, device: Device, source: str, sweep: Sweep) -> None:
        require_linker(device)
        self.sweep = sweep
        self._queue = device.queue
        # -w: CPU compilers remark on the calling convention of every vector function.
        options = ["-w"]
        if device.is_simulated:
            # The simulator cannot run what LLVM leaves behind when it inlines.
            options += ["-cl-opt-disable", "-DSIMULATED"]
        try:
            self._program = cl.Program(device.context, source).build(options=options)
        except cl.RuntimeError as error:
            if "unknown target CPU" in str(error):
                raise RuntimeError(UNKNOWN_CPU) from error
            raise
        self._kernels: dict[str, cl.Kernel] = {}
        self._lock = threading.Lock()

    def largest_group(self) -> int:
        """Return the most items that all its kernels take. The device may take more."""
        asked = (cl.kernel_work_group_info.WORK_GROUP_SIZE, self._queue.device)
        return min(kernel.get_work_group_info(*asked) for kernel in self._program.all_kernels())

    def over_rows(self, name: str, rows: int, width: int, *arguments: Argument) -> None:
        """Enqueue a kernel with one work-group for each segment of each row."""
        self.launch(name, rows * self.sweep.segments(width), *arguments)

    def launch(self, name: str, groups: int, *arguments: Argument) -> None:
        """Enqueue a kernel. Arrays are passed as their buffers, without their offsets."""
        values: list[Any] = [
            value.base_data if isinstance(value, cl_array.Array) else value for value in arguments
        ]
        # The group size never varies, because PoCL compiles again for each one.
        group = self.sweep.group
        with self._lock:
            kernel = self._kernels.get(name) or self._make_kernel(name, arguments)
            kernel(self._queue, (groups * group,), (group,), *values)

    def _make_kernel(self, name: str, arguments: tuple[Argument, ...]) -> cl.Kernel:
        kernel = cl.Kernel(self._program, name)
        # Declared types make each launch several times cheaper.
        kernel.set_scalar_arg_dtypes(
            [value.dtype if isinstance(value, np.generic) else None for value in arguments]
        )
        self._kernels[name] = kernel
        return kernel


@functools.lru_cache(maxsize=256)
def load_program(
    device: Device, *paths: str, sweep: Sweep | None = None, **definitions: str | int
) -> Program:
    """Compile voxels.cl followed by `paths`, which are relative to the package."""
    sweep = sweep or (vector_sweep() if device.is_cpu else coalesced_sweep(device))
    macros = {"LANES": sweep.lanes, "GROUP": sweep.group, "SEGMENT": sweep.segment, **definitions}
    # Prefetching into the first-level cache pays on AMD's processors; others get the second.
    macros["LOCALITY"] = 3 if "AMD" in device.name else 2
    parts = [f"#define {name} {value}" for name, value in macros.items()]
    for path in ("_device/voxels.cl", *paths):
        parts.append(f'#line 1 "{path}"')
        parts.append(resources.files("cle_fft").joinpath(path).read_text(encoding="utf-8"))
    program = Program(device, "\n".join(parts), sweep)
    if sweep.group > 1 and (most := program.largest_group()) < sweep.group:
        # Sums over a group halve it step by step.
        smaller = dataclasses.replace(sweep, group=1 << most.bit_length() - 1)
        return load_program(device, *paths, sweep=smaller, **definitions)
    return program


def in_parts(groups: int, most: int) -> list[range]:
    """Share out the work-groups of a long launch, since a display's driver ends it after 2 s."""
    return [range(first, min(first + most, groups)) for first in range(0, groups, most)]


def longs(*values: int) -> np.void:
    """Pack a kernel argument that is a struct of longs."""
    return np.void(np.array(values, np.int64).tobytes())
