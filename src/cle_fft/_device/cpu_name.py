"""Letting the PoCL from PyPI compile for a processor that is newer than itself.

Its LLVM 14 calls a processor that it does not know, such as AMD's Zen 5, "generic", and then
refuses that name (PoCL issue 1049). Later versions go by the processor's features instead, and take
a name from POCL_LLVM_CPU_NAME. This one has no setting, so we write the name into its device.
"""

import ctypes
from pathlib import Path

import pyopencl as cl

# The one build whose `struct _cl_device_id` we know, and the place of `llvm_cpu` in it.
_BUILD = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
_OFFSET = 0x280
# The newest first, each with what its code needs. PoCL has built-in functions for all three.
_TARGETS = {
    b"skylake-avx512": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    b"haswell": {"avx2", "fma", "f16c", "bmi1", "bmi2", "movbe"},
    b"x86-64": set(),
}

UNKNOWN_CPU = (
    "This PoCL, the OpenCL driver for the CPU, is older than the processor and cannot compile for "
    "it. Select another of the devices that `cle-fft doctor` lists, or install a current PoCL: "
    "`conda install -c conda-forge pocl`."
)


def name_unknown_cpu(device: cl.Device) -> None:
    """Do so before the first kernel is built. Any other driver or processor is left alone."""
    name = _name_in(device)
    if name is None or name.value != b"generic":
        return
    features = set(Path("/proc/cpuinfo").read_text(encoding="ascii", errors="replace").split())
    target = next(target for target, needs in _TARGETS.items() if needs <= features)
    # The driver may outlive Python's objects.
    duplicate = ctypes.CDLL(None).strdup
    duplicate.restype = ctypes.c_void_p
    name.value = duplicate(target)


def _name_in(device: cl.Device) -> ctypes.c_char_p | None:
    if device.platform.version != _BUILD or "x86_64" not in device.version:
        return None
    return ctypes.c_char_p.from_address(device.int_ptr + _OFFSET)
