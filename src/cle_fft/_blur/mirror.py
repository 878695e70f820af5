"""The host's copy of a PSF that is on the device, so that a warm call need not read it back."""

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.passes import SOURCES, WEIGHTS, copy_into, over_frames
from cle_fft._device.context import Device, current_device
from cle_fft._device.inputs import as_array, on_host
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.programs import load_program
from cle_fft._device.summary import Summariser
from cle_fft._engines.cache import cached_plan


def psf_on_host(value: object, name: str) -> np.ndarray:
    if not isinstance(value, cl_array.Array) or value.dtype.kind == "c":
        return on_host(value, name)
    psf = as_array(device := current_device(), value, name)
    with cached_plan(device, (_Mirror, psf.shape), lambda: _Mirror(device, psf.shape)) as mirror:
        return mirror.values_of(value)


class _Mirror:
    def __init__(self, device: Device, shape: tuple[int, ...]) -> None:
        self._device, self._values = device, np.zeros(shape, np.float32)
        self._copy, self._changes = zeroed(device, empty(device, shape)), empty(device, shape)
        self._summariser = Summariser(device, [(1, self._values.size)])
        self._summariser.allocate()
        self.nbytes = 2 * self._values.nbytes

    def values_of(self, psf: cl_array.Array) -> np.ndarray:
        device, changes = self._device, self._changes
        program = load_program(device, *SOURCES, WEIGHTS, "_blur/blur.cl")
        copy_into(device, changes, psf)
        over_frames(program, "mark_changes", 1, changes.size, changes, self._copy, changes)
        if self._summariser.update(changes).totals().mean:
            self._values = copy_into(device, self._copy, psf).get()
        return self._values
