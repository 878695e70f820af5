"""Part of a float32 convolution, by the engines' fused step."""

import math
from collections.abc import Sequence

import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, packed, readable
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._engines import select_engine
from cle_fft._engines.cache import cached_plan
from cle_fft._engines.interface import Job, Step, as_triple

# The time for each element of source and kernel, in the unit of `transform_cost`.
FUSED_COST = 3.0
# A separate kernel for each of many signals pays only if each has this many elements.
MIN_SEPARATE_SIZE = 50_000


class _Plan:
    """A convolver with one step, whose kernel changes from call to call."""

    def __init__(self, device: Device, job: Job) -> None:
        (step,) = job.steps
        self.convolver = select_engine(device).convolver(job)
        images = [4 * job.frames * math.prod(one) for one in (step.source_shape, step.result_shape)]
        self.needed_bytes = self.nbytes + sum(images)
        require_memory(device, [*self.convolver.buffer_bytes, *images])
        with reporting_exhaustion(device, self.needed_bytes):
            self.convolver.allocate()

    @property
    def nbytes(self) -> int:
        return sum(self.convolver.buffer_bytes)


def convolve_fused(
    device: Device,
    source: AnyArray,
    kernel: AnyArray,
    starts: Sequence[int],
    lengths: Sequence[int],
) -> cl_array.Array:
    """Return the box at `starts`, which lie within the kernel's shape, of the full convolution.

    The kernel has 1 to 3 axes, and the source's further leading ones are a batch.
    """
    batch, frame = source.shape[: -kernel.ndim], source.shape[-kernel.ndim :]
    step = Step(as_triple(frame), as_triple(lengths), as_triple(starts, fill=0), correlate=False)
    job = Job(math.prod(batch), as_triple(kernel.shape), (step,))

    key = (job, select_engine(device).name)
    with (
        cached_plan(device, key, lambda: _Plan(device, job)) as plan,
        reporting_exhaustion(device, plan.needed_bytes),
    ):
        result = empty(device, (*batch, *lengths))
        plan.convolver.load_kernel(packed(device, kernel))
        plan.convolver.run(step, readable(device, source), result)
        return result
