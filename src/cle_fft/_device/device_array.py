"""The array that results come in where the prototype of cle does not supply one."""

from typing import Any, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import DTypeLike

from cle_fft._device import forking


class DeviceArray(cl_array.Array):
    """A pyopencl array that NumPy can read. Arithmetic with a NumPy array runs on the host."""

    __array_priority__ = -1

    def get(self, *arguments: Any, **options: Any) -> np.ndarray:
        """Return a copy on the host."""
        forking.before_use()
        if self.flags.forc or arguments or options or not self.size:
            return super().get(*arguments, **options)
        # pyopencl cannot read a slice with gaps.
        buffer = cast(cl.Buffer, self.base_data)
        whole = np.empty(buffer.size, np.uint8)
        cl.enqueue_copy(cast(cl.CommandQueue, self.queue), whole, buffer, wait_for=self.events)
        return np.ndarray(self.shape, self.dtype, whole, self.offset, self.strides).copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A device array reaches NumPy only as a copy. Leave out copy=False.")
        return np.asarray(self.get(), dtype)
