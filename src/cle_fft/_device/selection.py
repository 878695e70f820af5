"""Choosing the devices that do the work."""

from cle_fft._device import libraries
from cle_fft._device.context import current_device
from cle_fft._device.hardware import all_devices, device_called, is_cpu


def select_device(wanted: str) -> int:
    """Use the device with this number or this part of a name from now on; return its number."""
    device = device_called(wanted)
    libraries.owner.select(device)
    return all_devices().index(device)


def working_devices() -> list[int]:
    """Number the current device and its driver's other GPUs. A slower device would hold them up."""
    chosen, devices = current_device().queue.device, all_devices()
    return [
        number
        for number, device in enumerate(devices)
        if device == chosen or (device.platform == chosen.platform and not is_cpu(device))
    ]
