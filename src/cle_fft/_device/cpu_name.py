"""The processor that PoCL compiles for, which its LLVM may be too old to know.

The PoCL from PyPI has LLVM 14. That calls AMD's Zen 5 "generic", and then refuses the name (PoCL
issue 1049). It takes a Zen 4 for a Zen 3, which has no AVX-512. Later versions go by the features
instead, and take a name from POCL_LLVM_CPU_NAME. This one has no setting, so we write the name into
its device. The kernel cache keeps the names apart.
"""

import ctypes
import re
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
_WITH_AVX512 = re.compile(
    "(avx512|(cannon|cascade|cooper|tiger|rocket)lake|icelake-[a-z]+|rapids|znver[4-9])$"
)

UNKNOWN_CPU = (
    "This PoCL, the OpenCL driver for the CPU, is older than the processor and cannot compile for "
    "it. Select another of the devices that `cle-fft doctor` lists, or install a current PoCL: "
    "`conda install -c conda-forge pocl`."
)


def name_unknown_cpu(device: cl.Device) -> None:
    """Do so before the first kernel is built. Any other driver or processor is left alone."""
    name = _name_in(device)
    if name is None:
        return
    is_zen4 = name.value == b"znver3" and device.native_vector_width_float >= 16
    if name.value != b"generic" and not is_zen4:
        return
    features = set(Path("/proc/cpuinfo").read_text(encoding="ascii", errors="replace").split())
    target = next(target for target, needs in _TARGETS.items() if needs <= features)
    # The driver may outlive Python's objects.
    duplicate = ctypes.CDLL(None).strdup
    duplicate.restype = ctypes.c_void_p
    name.value = duplicate(target)


def compiles_avx512(device: cl.Device) -> bool:
    """Tell whether this is a PoCL that targets AVX-512.

    It reports the processor's vector width and links built-in functions for that, whatever it
    targets. If the two differ, a call with 16 floats makes an invalid program.
    """
    name = _name_in(device)
    target = device.version if name is None else (name.value or b"").decode()
    is_wide = "PoCL" in device.version and device.native_vector_width_float >= 16
    return is_wide and _WITH_AVX512.search(target) is not None


def _name_in(device: cl.Device) -> ctypes.c_char_p | None:
    if device.platform.version != _BUILD or "x86_64" not in device.version:
        return None
    return ctypes.c_char_p.from_address(device.int_ptr + _OFFSET)
