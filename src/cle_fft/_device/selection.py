"""Choosing among the devices, which are numbered as `cle-fft doctor` lists them."""

import pyclesperanto_prototype as cle
import pyopencl as cl

from cle_fft._device import forking
from cle_fft._device.context import current_device, is_cpu


def all_devices() -> list[cl.Device]:
    forking.before_use()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    return [device for one in platforms for device in one.get_devices()]


def select_device(wanted: str) -> int:
    """Make cle use the device with this number or this part of a name, and return its number."""
    devices = all_devices()
    if wanted.isdecimal() and int(wanted) < len(devices):
        matches = [int(wanted)]
    elif wanted.isdecimal() and len(wanted) < 3:
        matches = []
    else:
        matches = [n for n, one in enumerate(devices) if wanted.lower() in one.name.lower()]
    if not matches:
        listed = ", ".join(f"{n} ({one.name.strip()})" for n, one in enumerate(devices))
        raise ValueError(f"No device is called {wanted!r}. Choose among: {listed or 'none found'}.")
    # cle's own choice by name cannot tell two equal cards apart.
    cle.select_device(score_key=lambda device: device == devices[matches[0]])
    return matches[0]


def working_devices() -> list[int]:
    """Number cle's device and the GPUs of the same driver. A slower device would hold them up."""
    chosen, devices = current_device().queue.device, all_devices()
    return [
        number
        for number, device in enumerate(devices)
        if device == chosen or (device.platform == chosen.platform and not is_cpu(device))
    ]
