"""`cle-fft bench`."""

import json
import os
import platform
import subprocess
import sys
import time
from typing import Any

import cle_fft
from cle_fft._cli.command import add_command
from cle_fft.device import DeviceInfo
from cle_fft.notes import format_shape

_EXAMPLES = """\
examples:
  cle-fft bench
  cle-fft bench --device 1"""
# For all engines together, which leaves time to start and to stop within a minute.
_SECONDS = 54
_PSF_SHAPE, _HAZY_PSF_SHAPE = (17, 17, 17), (33, 65, 65)
_TOLERANCE = 1e-4
_COLUMNS = (
    "Engine",
    "First call",
    "Iteration",
    "Of copy speed",
    "20 iterations",
    "Answers",
    "restore: iteration",
    "restore: 20 iterations",
)


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "bench",
        run,
        _EXAMPLES,
        help="time each engine on this computer, and check its answers",
        description="Time deconvolve and restore on each engine, in under a minute. The table is "
        "Markdown, to paste into a bug report.",
    )
    parser.add_argument(
        "--device",
        dest="wanted",
        metavar="DEVICE",
        help="time this one: a number, or part of a name",
    )


def run(wanted: str | None) -> int:
    deadline = time.monotonic() + _SECONDS
    device = cle_fft.device.select(wanted) if wanted else cle_fft.device.current()
    shape, speed = stack_shape(device), cle_fft.device.copy_speed()
    print(
        f"cle-fft {cle_fft.__version__}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}\n"
        f"{device.name} ({device.compute_units} units, {device.memory_bytes / 2**30:.1f} GiB), "
        f"{device.platform} {device.driver}\n"
        f"Richardson-Lucy on {format_shape(shape)} with a PSF of {format_shape(_PSF_SHAPE)}, "
        f"and restore with a widefield one of {format_shape(_HAZY_PSF_SHAPE)}. "
        f"The device copies at {speed / 1e9:.0f} GB/s.\n"
    )
    _print_row(*_COLUMNS)
    _print_row(*["---"] * len(_COLUMNS))

    chosen, problems = cle_fft.device.engine(), cle_fft.device.engines()
    engines = sorted((name for name in problems if not problems[name]), key=chosen.__ne__)
    notes = [f"{chosen} is the engine in use."]
    notes += [f"{name} was left out: {problem}" for name, problem in problems.items() if problem]
    has_failed = False
    for done, engine in enumerate(engines):
        seconds = (deadline - time.monotonic()) / (len(engines) - done)
        measured = _measure(device, engine, shape, seconds)
        notes += [f"{engine}: {note}" for note in measured["notes"]]
        if "verdict" in measured:
            _print_row(engine, *[""] * (len(_COLUMNS) - 4), measured["verdict"], "", "")
            has_failed |= measured["verdict"] == "FAILED"
            continue
        is_right = measured["error"] < _TOLERANCE
        has_failed |= not is_right
        _print_row(
            engine,
            f"{measured['first_call']:.1f} s",
            f"{1000 * measured['iteration']:.1f} ms",
            f"{measured['bytes'] / measured['iteration'] / speed:.0%}",
            f"{measured['whole_call']:.2f} s",
            f"{'right' if is_right else 'WRONG'} (error {measured['error']:.0e})",
            *_restore_cells(measured),
        )
    print("", *notes, sep="\n")
    return int(has_failed)


def _restore_cells(measured: dict[str, Any]) -> tuple[str, str]:
    if "restore_call" not in measured:
        return "unfinished", ""
    return f"{1000 * measured['restore_iteration']:.1f} ms", f"{measured['restore_call']:.2f} s"


def stack_shape(device: DeviceInfo) -> tuple[int, int, int]:
    """Return a stack that overflows the caches, and that an old device still does in seconds."""
    is_card = not device.shares_host_memory and device.memory_bytes > 1500 << 20
    return (64, 512, 512) if is_card else (48, 256, 256)


def _measure(
    device: DeviceInfo, engine: str, shape: tuple[int, ...], seconds: float
) -> dict[str, Any]:
    """Use a process of its own, since a driver can crash, or compile for minutes."""
    job = json.dumps([device.number, shape, _PSF_SHAPE, _HAZY_PSF_SHAPE])
    command = [sys.executable, "-m", "cle_fft._cli.measuring", job]
    try:
        ended = subprocess.run(
            command,
            env=os.environ | {"CLE_FFT_ENGINE": engine},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired as overrun:
        note = "Drivers keep the kernels that they have compiled, so another run may get further."
        if lines := [line for line in (overrun.stdout or b"").splitlines() if line.endswith(b"}")]:
            measured = json.loads(lines[-1])
            return measured | {"notes": [*measured["notes"], note]}
        return {"verdict": f"unfinished after {seconds:.0f} s", "notes": [note]}
    if ended.returncode:
        last_words = ended.stderr.strip().splitlines()[-1:] or [f"exit status {ended.returncode}"]
        return {"verdict": "FAILED", "notes": last_words}
    return json.loads(ended.stdout.splitlines()[-1])


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
