"""`cle-fft doctor`."""

import platform
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

import cle_fft
from cle_fft._cli import remedies
from cle_fft._cli.command import add_command
from cle_fft.device import DeviceInfo

_EXAMPLES = """\
examples:
  cle-fft doctor
  cle-fft doctor --device 1"""


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "doctor",
        run,
        _EXAMPLES,
        help="check the installation and say how to fix it",
        description="List the devices, run a self-test, and say how to fix what is missing.",
    )
    parser.add_argument(
        "--device",
        dest="wanted",
        metavar="DEVICE",
        help="test this one: a number, or part of a name",
    )


def run(wanted: str | None) -> int:
    print(
        f"cle-fft {cle_fft.__version__}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}"
    )
    if not (devices := cle_fft.device.devices()):
        _report("no OpenCL device was found.", remedies.DRIVER)
        return 1
    selected = cle_fft.device.select(wanted) if wanted else cle_fft.device.current()
    print("Devices (* is the one in use):")
    for device in devices:
        print(
            f"  {'*' if device == selected else ' '} {device.number}: {device.name} "
            f"({'CPU' if device.is_cpu else 'GPU'}, {device.memory_bytes / 2**30:.1f} GiB, "
            f"{device.platform})"
        )
    if all(device.is_cpu for device in devices) and shutil.which("nvidia-smi"):
        _report("NVIDIA's tools are installed, but OpenCL sees no GPU.", remedies.DRIVER, "Note")

    checks = [_check_pyvkfft(selected), _check_self_test(selected)]
    print("Everything works." if all(checks) else "Fix the above, then run `cle-fft doctor` again.")
    return 0 if all(checks) else 1


def _check_pyvkfft(device: DeviceInfo) -> bool:
    problem = cle_fft.device.engines()["vkfft"]
    try:
        engine = cle_fft.device.engine()
    except RuntimeError:
        engine = None
    print(f"Engine: {engine or 'none'}")
    if problem is None:
        print("pyvkfft: installed")
    elif engine is None:
        _report(f"pyvkfft cannot be loaded ({problem}).", remedies.PYVKFFT)
        return False
    elif device.is_cpu:
        print("pyvkfft: not available, and not needed on a CPU")
    else:
        _report(f"pyvkfft is optional, and cannot be loaded ({problem}).", remedies.PYVKFFT, "Note")
    return True


def _check_self_test(device: DeviceInfo) -> bool:
    print("Self-test:", flush=True)
    # A driver that cannot link aborts its process.
    command = [sys.executable, "-m", "cle_fft._cli.self_test", str(device.number)]
    test = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    print(textwrap.indent(test.stdout, "  "), end="")
    if test.returncode == 0:
        return True
    last_words = "\n".join(test.stderr.strip().splitlines()[-4:])
    print(textwrap.indent(last_words, "  "))
    is_pocl = device.platform == "Portable Computing Language"
    if is_pocl and any(sign in test.stderr for sign in ("linker", "ld: ", "Final linking")):
        _report("the driver cannot link kernels.", remedies.LINKER)
    else:
        _report("the self-test failed. A newer driver may cure it.", remedies.DRIVER)
    return False


def _report(finding: str, remedy: Mapping[str, str], level: str = "Problem") -> None:
    print(f"{level}: {finding}")
    print(textwrap.indent(remedy.get(platform.system(), remedy["Linux"]), "  "))
