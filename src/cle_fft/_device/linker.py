"""Finding out that PoCL cannot link kernels, before it aborts the process over that."""

import functools
import glob
import os
import shutil
import subprocess
import sys

from cle_fft._device.context import Device

# PoCL runs `ld ... -lgcc -lc`. These are the places of those libraries on the common systems.
_LIBRARIES = (("/usr/lib*/libc.so", "/usr/lib/*/libc.so"), ("/usr/lib*/gcc/*/*/libgcc.a",))
_TRIAL = """
import sys, pyopencl as cl
from cle_fft._device.cpu_name import name_unknown_cpu
platform = next(one for one in cl.get_platforms() if one.version == sys.argv[1])
queue = cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.CPU)[:1]))
name_unknown_cpu(queue.device)
cl.Program(queue.context, "kernel void nothing() {}").build().nothing(queue, (1,), (1,)).wait()
"""


def require_linker(device: Device) -> None:
    """Raise RuntimeError if launching a kernel would abort the process."""
    if not (device.is_pocl and device.is_cpu and sys.platform == "linux"):
        return
    complaint = _complaint(device.queue.device.platform.version)
    if complaint:
        raise RuntimeError(
            f"PoCL, the OpenCL driver for this CPU, cannot link kernels ({complaint}). It needs "
            "the linker `ld` on the PATH, and the development files of libc and libgcc: "
            "`apt install binutils libc6-dev gcc`, or `dnf install binutils glibc-devel gcc`."
        )


@functools.cache
def _complaint(platform_version: str) -> str | None:
    if shutil.which("ld") and all(any(map(glob.glob, places)) for places in _LIBRARIES):
        return None
    # Other builds of PoCL bring their own linker, so only a trial can tell. It takes a second.
    trial = subprocess.run(
        [sys.executable, "-c", _TRIAL, platform_version],
        env={**os.environ, "POCL_KERNEL_CACHE": "0"},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    return trial.stderr.strip().splitlines()[0] if "Final linking" in trial.stderr else None
