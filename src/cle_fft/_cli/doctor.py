"""`cle-fft doctor`."""

import argparse
import platform
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from cle_fft import __version__
from cle_fft._cli import remedies
from cle_fft._cli.command import add_command
from cle_fft._device.context import Device, current_device
from cle_fft._device.hardware import all_devices, is_cpu
from cle_fft._device.selection import select_device
from cle_fft._engines import select_engine
from cle_fft._engines.vkfft.library import import_problem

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
    parser.add_argument("--device", help="test this one: a number, or part of a name")


def run(options: argparse.Namespace) -> int:
    print(
        f"cle-fft {__version__}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}"
    )
    devices = all_devices()
    if not devices:
        _report("no OpenCL device was found.", remedies.DRIVER)
        return 1
    if options.device:
        select_device(options.device)
    selected = current_device()
    print("Devices (* is the one in use):")
    for number, device in enumerate(devices):
        print(
            f"  {'*' if device == selected.queue.device else ' '} {number}: {device.name.strip()} "
            f"({'CPU' if is_cpu(device) else 'GPU'}, {device.global_mem_size / 2**30:.1f} GiB, "
            f"{device.platform.name})"
        )
    if all(map(is_cpu, devices)) and shutil.which("nvidia-smi"):
        _report("NVIDIA's tools are installed, but OpenCL sees no GPU.", remedies.DRIVER, "Note")

    checks = [
        _check_pyvkfft(selected),
        _check_self_test(selected, devices.index(selected.queue.device)),
    ]
    print("Everything works." if all(checks) else "Fix the above, then run `cle-fft doctor` again.")
    return 0 if all(checks) else 1


def _check_pyvkfft(device: Device) -> bool:
    problem = import_problem()
    try:
        engine = select_engine(device).name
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


def _check_self_test(device: Device, number: int) -> bool:
    print("Self-test:", flush=True)
    # A driver that cannot link aborts its process.
    command = [sys.executable, "-m", "cle_fft._cli.self_test", str(number)]
    test = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    print(textwrap.indent(test.stdout, "  "), end="")
    if test.returncode == 0:
        return True
    last_words = "\n".join(test.stderr.strip().splitlines()[-4:])
    print(textwrap.indent(last_words, "  "))
    if device.is_pocl and any(sign in test.stderr for sign in ("linker", "ld: ", "Final linking")):
        _report("the driver cannot link kernels.", remedies.LINKER)
    else:
        _report("the self-test failed. A newer driver may cure it.", remedies.DRIVER)
    return False


def _report(finding: str, remedy: Mapping[str, str], level: str = "Problem") -> None:
    print(f"{level}: {finding}")
    print(textwrap.indent(remedy.get(platform.system(), remedy["Linux"]), "  "))
