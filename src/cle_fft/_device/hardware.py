"""The machine's OpenCL devices, numbered as `cle-fft doctor` lists them."""

import pyopencl as cl

from cle_fft._device import forking

NO_DEVICE = "No OpenCL device could be opened. Run `cle-fft doctor` to see which driver to install."


def all_devices() -> list[cl.Device]:
    forking.before_use()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    # A driver that is registered in two places is listed twice.
    return list(
        dict.fromkeys(device for platform in platforms for device in platform.get_devices())
    )


def is_cpu(device: cl.Device) -> bool:
    # Simulators claim every type; they stand in for GPUs.
    return bool(device.type & cl.device_type.CPU) and not device.type & cl.device_type.GPU


def shares_host_memory(device: cl.Device) -> bool:
    """Tell a CPU or an integrated GPU from a card with memory of its own."""
    return is_cpu(device) or bool(device.host_unified_memory)


def best_device() -> cl.Device:
    """Prefer a discrete GPU, then an integrated one, then a CPU; among equals, more memory."""

    def rank(device: cl.Device) -> tuple[bool, bool, bool, int]:
        is_gpu = bool(device.type & cl.device_type.GPU)
        is_discrete = is_gpu and not shares_host_memory(device)
        return is_discrete, is_gpu, is_cpu(device), device.global_mem_size

    devices = all_devices()
    if not devices:
        raise RuntimeError(NO_DEVICE)
    return max(devices, key=rank)


def device_called(wanted: str) -> cl.Device:
    """Return the device with this number, or the first with this in its name."""
    devices = all_devices()
    if wanted.isdecimal() and int(wanted) < len(devices):
        return devices[int(wanted)]
    # A long number is a model's, such as 4090.
    if not (wanted.isdecimal() and len(wanted) < 3):
        for device in devices:
            if wanted.lower() in device.name.lower():
                return device
    listed = ", ".join(f"{n} ({device.name.strip()})" for n, device in enumerate(devices))
    raise ValueError(f"No device is called {wanted!r}. Choose among: {listed or 'none found'}.")
