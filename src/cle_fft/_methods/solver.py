"""What the iterative methods share on the device: a blur, its data, and the memory for both."""

import contextlib
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Self

import pyopencl.array as cl_array

from cle_fft._blur.blur import Blur
from cle_fft._blur.passes import first_voxels
from cle_fft._blur.varying import DepthVaryingPsf, planes_of
from cle_fft._device.context import current_device
from cle_fft._device.inputs import AnyArray
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._engines import select_engine
from cle_fft._engines.cache import cached_plan
from cle_fft._methods.data import Data, Intake


class Solver:
    """All the device memory for images of one shape. It serves one run at a time.

    A subclass takes the device, the shapes of the image and the PSF, the planes of a PSF that
    varies, and its own arguments. Once it knows its buffers, it passes its blur to this class.
    """

    # The estimate. Until a run starts, its memory is scratch.
    estimate: cl_array.Array

    def __init__(self, blur: Blur) -> None:
        self.blur, self.intake = blur, Intake(blur)
        self._image_bytes = [4 * math.prod(blur.shape)] * 2
        require_memory(blur.device, self._buffer_bytes() + self._image_bytes)
        with self.reporting_exhaustion():
            blur.allocate()
            self.intake.allocate()
            scratch = empty(blur.device, (blur.scratch_size,))
            self.estimate = first_voxels(scratch, (blur.frames, *blur.extended_shape))
            self.allocate()

    @classmethod
    @contextlib.contextmanager
    def cached(
        cls, psf: AnyArray | DepthVaryingPsf, shape: tuple[int, ...], *own: Hashable
    ) -> Iterator[Self]:
        """Give sole access to a solver from the plan cache, with `psf` loaded."""
        device = current_device()
        arguments: tuple[Any, ...] = (device, shape, psf.shape, planes_of(psf), *own)
        key = (cls, select_engine(device).name, *arguments[1:])
        with cached_plan(device, key, lambda: cls(*arguments)) as plan, plan.reporting_exhaustion():
            plan.blur.load_psf(psf, plan.estimate)
            yield plan

    def allocate(self) -> None:
        """Load the subclass's program, and take its `own_bytes`."""
        raise NotImplementedError

    def own_bytes(self) -> Sequence[int]:
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        return sum(self._buffer_bytes())

    def reporting_exhaustion(self) -> contextlib.AbstractContextManager[None]:
        return reporting_exhaustion(self.blur.device, self.nbytes + sum(self._image_bytes))

    def _buffer_bytes(self) -> list[int]:
        shared = [4 * self.blur.scratch_size, *self.blur.buffer_bytes, *self.intake.buffer_bytes]
        return [*shared, *self.own_bytes()]


class SolverRun:
    """One image on its way through a solver."""

    def __init__(self, solver: Solver, data: Data) -> None:
        self._blur, self.data, self.iteration = solver.blur, data, 0

    def estimate(self) -> cl_array.Array:
        """Return the field of view as a new array, in the image's units."""
        return self._crop(empty(self._blur.device, self._blur.shape))

    def finish(self) -> cl_array.Array:
        """As `estimate`, but in the data's memory, which ends the run."""
        return self._crop(self.data.values)

    def _crop(self, image: cl_array.Array) -> cl_array.Array:
        raise NotImplementedError
