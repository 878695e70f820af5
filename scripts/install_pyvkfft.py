"""Build pyvkfft for OpenCL into the running environment, without root."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
REQUIREMENT = "pyvkfft>=2025.1.1"
# Khronos's headers, which no other package on PyPI carries.
HEADERS_PACKAGE = "nvidia-cuda-opencl-cu12"


def succeeds(code: str) -> bool:
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def borrowed_sdk(folder: Path) -> dict[str, str]:
    """Return settings that compile against downloaded headers and pyopencl's own loader."""
    pyopencl = Path(importlib.util.find_spec("pyopencl").origin).parent
    loaders = [
        *pyopencl.glob(".libs/libOpenCL*"),
        *pyopencl.parent.glob("pyopencl.libs/libOpenCL*"),
    ]
    if not loaders:
        return {}
    subprocess.run([*PIP_INSTALL, "--no-deps", "--target", folder, HEADERS_PACKAGE], check=True)
    (folder / "libOpenCL.so").symlink_to(loaders[0])
    return {
        "CPATH": str(folder / "nvidia" / "cuda_opencl" / "include"),
        "LDFLAGS": f'-L"{folder}" -Wl,-rpath,"{loaders[0].parent}"',
    }


def has_system_sdk() -> bool:
    probe = "#include <CL/cl.h>\nint main() { return clGetPlatformIDs(0, 0, 0); }"
    command = ["g++", "-x", "c++", "-", "-lOpenCL", "-o", os.devnull]
    return subprocess.run(command, input=probe, text=True, capture_output=True).returncode == 0


def build() -> None:
    print("Building pyvkfft, which takes about a minute.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        # Left to itself it also builds for CUDA wherever it finds nvcc.
        settings = {"VKFFT_BACKEND": "opencl"}
        if sys.platform == "linux" and not has_system_sdk():
            settings |= borrowed_sdk(Path(folder))
        # A cached wheel may be linked to another environment's loader.
        options = ["--no-cache-dir", "--force-reinstall", "--no-deps"]
        subprocess.run([*PIP_INSTALL, *options, REQUIREMENT], env=os.environ | settings, check=True)


def main() -> str | None:
    if succeeds("import pyvkfft.opencl"):
        return None
    try:
        build()
    except (OSError, subprocess.CalledProcessError) as error:
        return f"pyvkfft could not be built ({error}). It needs a C++ compiler such as g++."
    if not succeeds("import pyvkfft.opencl"):
        return "pyvkfft was built but does not load. Run `cle-fft doctor` to see why."
    return None


if __name__ == "__main__":
    sys.exit(main())
