"""The reusable deconvolution plan."""

import contextlib
import math
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._device import views
from cle_fft._device.context import current_device, require_current
from cle_fft._device.inputs import AnyArray, as_array, packed, packed_copy
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._device.outputs import check_destination, deliver, writable_in_place
from cle_fft._device.summary import summarise
from cle_fft._richardson_lucy.solver import Run, Solver

# From here on the penalty outweighs the data at every edge.
_LARGEST_REGULARIZATION = 0.2


class Iterate:
    """The state of a deconvolution after `iteration` iterations. It lasts until the next step."""

    def __init__(self, plan: "RichardsonLucy", run: Run) -> None:
        self._plan = plan
        self._run = run
        self.iteration = run.iteration

    def estimate(self) -> Any:
        """Return the restored image as a new cle array."""
        with self._plan._resuming(self._run, self.iteration) as solver:
            image = empty(current_device(), self._run.data.shape)
            solver.crop(self._run, image)
            return image

    def held_out_error(self) -> float:
        """Return how badly this iteration predicted the held-out voxels.

        It is their mean squared error, with each frame scaled to a peak of one.
        """
        with self._holding_out() as solver:
            return solver.held_out_error(self._run)

    def end_hold_out(self) -> None:
        """Let the held-out voxels count from the next step on."""
        with self._holding_out() as solver:
            solver.readmit_held_out(self._run)

    def _holding_out(self) -> contextlib.AbstractContextManager[Solver]:
        if not self._run.holds_out:
            raise RuntimeError("No voxels are held out. Start with steps(image, hold_out=True).")
        return self._plan._resuming(self._run, self.iteration)


class RichardsonLucy:
    """Deconvolve many images of one shape with one PSF.

    The method is non-circulant: it also estimates what lies just outside the field of view, so
    edges neither ring nor wrap. Results are float32, in the image's units.

    Parameters
    ----------
    psf : array of 1 to 3 dimensions
        Of any size, with its origin at ``K // 2``. Negative values count as zero, in the image too,
        and the PSF is normalised to sum to one.
    shape : sequence of int
        The images' shape. Leading axes beyond the PSF's are a batch of independent frames.
    accelerate : bool
        Add momentum. It reaches the result of 100 plain iterations in about 25.
    regularization : float
        The weight of total variation, which smooths noise and keeps edges. Try 0.002.
    background : float
        A constant that the camera added to every voxel. The result is free of it.

    Examples
    --------
    >>> from cle_fft import RichardsonLucy
    >>> restore = RichardsonLucy([1, 2, 1], shape=(7,), accelerate=True)
    >>> blurred = [0, 0, 25, 50, 25, 0, 0]
    >>> restore(blurred, num_iterations=100).get().round()
    array([  0.,   0.,   0., 100.,   0.,   0.,   0.], dtype=float32)
    >>> for step in restore.steps(blurred):
    ...     if step.estimate().get().max() > 80:
    ...         break
    >>> step.iteration
    5
    """

    def __init__(
        self,
        psf: Any,
        shape: Sequence[int],
        *,
        accelerate: bool = False,
        regularization: float = 0.0,
        background: float = 0.0,
    ) -> None:
        self._device = device = current_device()
        psf = as_array(device, psf, "psf")
        self._shape = _checks.planned_shape(shape, psf, "psf")
        self._psf_shape = psf.shape
        self._solver = Solver(
            device,
            self._shape,
            psf.shape,
            accelerate=bool(accelerate),
            regularization=checked_regularization(regularization),
            background=_checks.non_negative(background, "background"),
        )
        self._lock = threading.Lock()
        # Not the run itself, whose image a cached plan would keep alive.
        self._run_id: object = None
        image_bytes = 4 * math.prod(self._shape)
        self._needed_bytes = self.nbytes + 2 * image_bytes
        require_memory(device, [*self._solver.buffer_bytes, image_bytes, image_bytes])
        with self._on_device():
            self._solver.allocate()
        self.replace_psf(psf)

    @property
    def nbytes(self) -> int:
        """The device memory that the plan holds. A run adds only its output."""
        return sum(self._solver.buffer_bytes)

    def __call__(
        self, image: Any, num_iterations: int = 20, destination: Any = None, *, mask: Any = None
    ) -> Any:
        """Return the image after `num_iterations` iterations from a flat start.

        `mask` is true where a voxel counts, and broadcasts to the image's shape.
        """
        count = _checks.iteration_count(num_iterations)
        with self._on_device():
            image = self._checked(image, "image", self._shape)
            check_destination(self._device, destination, self._shape)
            run = self._start(image, mask, False, writable_in_place(destination, image))
            for _ in range(count):
                self._solver.iterate(run)
            # The data has served its purpose, and its memory becomes the result.
            self._solver.crop(run, run.data)
            return deliver(self._device, run.data, destination)

    def steps(
        self, image: Any, *, mask: Any = None, hold_out: bool = False
    ) -> Generator[Iterate, None, None]:
        """Iterate for as long as the caller likes, yielding an `Iterate` each time.

        With `hold_out`, a fixed random 5% of the voxels only judge the fit, for a stopping rule.
        A plan has one run at a time: using it for anything else ends this one.
        """
        with self._on_device():
            image = self._checked(image, "image", self._shape)
            run = self._start(image, mask, bool(hold_out), None)
            self._run_id = run.id
        return self._generate(run)

    def replace_psf(self, psf: Any) -> None:
        """Use another PSF of the same shape from now on, without planning again."""
        with self._on_device():
            values = packed(self._device, self._checked(psf, "psf", self._psf_shape))
            summary = summarise(self._device, values)
            totals = summary.totals()
            if totals.non_finite:
                raise ValueError(
                    f"psf has {totals.non_finite} values that are NaN or infinite as float32. "
                    "Set them to zero; a PSF takes no mask."
                )
            if not totals.mean > 0:
                raise ValueError(_checks.EMPTY_PSF)
            self._run_id = None
            self._solver.load_psf(values, summary.frames)

    @contextlib.contextmanager
    def _on_device(self) -> Iterator[None]:
        require_current(self._device)
        with self._lock, reporting_exhaustion(self._device, self._needed_bytes):
            yield

    def _checked(self, value: Any, name: str, shape: tuple[int, ...]) -> AnyArray:
        array = as_array(self._device, value, name)
        _checks.require_real(array, name)
        _checks.require_planned_shape(array, shape, name)
        return array

    def _start(
        self, image: AnyArray, mask: Any, hold_out: bool, data: cl_array.Array | None
    ) -> Run:
        """Check the values and start a run, whose data goes into `data` if that is given."""
        device, frames, mask_summaries = self._device, self._solver.frames, None
        if mask is None:
            values = packed(device, image)
        else:
            values, mask = packed_copy(device, image), self._mask_copy(mask)
            self._solver.apply_mask(mask, values)
            counted = summarise(device, mask, frames)
            if not counted.totals().peak:
                raise ValueError("mask leaves out every voxel. Make it true where a voxel counts.")
            mask_summaries = counted.frames
        summary = summarise(device, values, frames)
        non_finite = summary.totals().non_finite
        if non_finite:
            raise ValueError(
                f"The image has {non_finite} voxels that are NaN or infinite as float32. Leave "
                "them out with cle_fft.deconvolve(image, psf, mask=numpy.isfinite(image))."
            )
        if data is None:
            data = empty(device, self._shape) if values is image else values
        self._run_id = None
        run = Run(data, summary.frames, is_masked=mask is not None, holds_out=hold_out)
        self._solver.start(run, values, mask, mask_summaries)
        return run

    def _mask_copy(self, value: Any) -> cl_array.Array:
        mask = as_array(self._device, value, "mask")
        if isinstance(mask, np.ndarray):
            mask = np.asarray(mask != 0)  # A tiny value must not vanish in float32.
        _checks.require_fitting_mask(mask.shape, self._shape)
        return packed_copy(self._device, views.broadcast(mask, self._shape))

    def _generate(self, run: Run) -> Generator[Iterate, None, None]:
        while True:
            with self._resuming(run, run.iteration) as solver:
                solver.iterate(run)
            yield Iterate(self, run)

    @contextlib.contextmanager
    def _resuming(self, run: Run, iteration: int) -> Iterator[Solver]:
        with self._on_device():
            if self._run_id is not run.id:
                raise RuntimeError(
                    "This run has ended, because its plan was used for something else. "
                    "Give each concurrent run its own RichardsonLucy."
                )
            if run.iteration != iteration:
                raise RuntimeError(
                    f"Iteration {iteration} is gone: the run is at {run.iteration}. "
                    "Use each step before taking the next."
                )
            yield self._solver


def checked_regularization(value: Any) -> float:
    weight = _checks.non_negative(value, "regularization")
    if weight > _LARGEST_REGULARIZATION:
        raise ValueError(
            f"regularization is {value}, and above {_LARGEST_REGULARIZATION} it would overwhelm "
            "the data. Useful weights are near 0.002."
        )
    return weight
