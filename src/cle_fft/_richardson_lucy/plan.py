"""The reusable deconvolution plan."""

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._device.context import current_device, require_current
from cle_fft._device.inputs import AnyArray, as_array, packed
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._device.outputs import check_destination, deliver, writable_in_place
from cle_fft._device.summary import read_totals, summarise
from cle_fft._richardson_lucy.solver import Solver

# From here on the penalty outweighs the data at every edge.
_LARGEST_REGULARIZATION = 0.2


@dataclass(frozen=True)
class Iterate:
    """The state of a deconvolution after `iteration` iterations."""

    iteration: int
    _read: Callable[[], Any] = field(repr=False)

    def estimate(self) -> Any:
        """Return the restored image as a new cle array. Call it before taking the next step."""
        return self._read()


@dataclass
class _Run:
    data: cl_array.Array
    summaries: cl_array.Array
    iteration: int = 0
    pending: cl.Event | None = None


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
            regularization=_checked_regularization(regularization),
            background=_checks.non_negative(background, "background"),
        )
        self._lock = threading.Lock()
        self._run: _Run | None = None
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

    def __call__(self, image: Any, num_iterations: int = 20, destination: Any = None) -> Any:
        """Return the image after `num_iterations` iterations from a flat start."""
        count = _checks.iteration_count(num_iterations)
        with self._on_device():
            image = self._checked(image, "image", self._shape)
            check_destination(self._device, destination, self._shape)
            self._run = None
            run = self._start(image, writable_in_place(destination, image))
            for _ in range(count):
                self._iterate(run)
            # The data has served its purpose, and its memory becomes the result.
            self._solver.crop(run.summaries, run.data)
            return deliver(self._device, run.data, destination)

    def steps(self, image: Any) -> Generator[Iterate, None, None]:
        """Iterate for as long as the caller likes, yielding an `Iterate` each time.

        A plan has one run at a time: using it for anything else ends this one.
        """
        with self._on_device():
            run = self._run = self._start(self._checked(image, "image", self._shape), None)
        return self._generate(run)

    def replace_psf(self, psf: Any) -> None:
        """Use another PSF of the same shape from now on, without planning again."""
        with self._on_device():
            values = packed(self._device, self._checked(psf, "psf", self._psf_shape))
            summary = summarise(self._device, values, frames=1)
            totals = read_totals(self._device, summary)
            if totals.non_finite:
                raise ValueError(
                    f"psf has {totals.non_finite} values that are NaN or infinite as float32. "
                    "Set them to zero; a PSF takes no mask."
                )
            if not totals.mean > 0:
                raise ValueError(
                    "psf is empty: it has no positive value. Pass the image of a point source."
                )
            self._run = None
            self._solver.load_psf(values, summary)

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

    def _start(self, image: AnyArray, data: cl_array.Array | None) -> _Run:
        values = packed(self._device, image)
        summaries = summarise(self._device, values, self._solver.frames)
        non_finite = read_totals(self._device, summaries).non_finite
        if non_finite:
            raise ValueError(
                f"The image has {non_finite} voxels that are NaN or infinite as float32, and "
                "deconvolution would spread them everywhere. Replace or mask them first."
            )
        if data is None:
            data = empty(self._device, self._shape) if values is image else values
        self._solver.start(values, summaries, data)
        return _Run(data, summaries)

    def _iterate(self, run: _Run) -> None:
        run.iteration += 1
        self._solver.iterate(run.data, run.iteration)
        # Staying one iteration ahead keeps the device busy, progress true and Ctrl-C prompt.
        previous, run.pending = run.pending, cl.enqueue_marker(self._device.queue)
        if previous is not None:
            previous.wait()

    def _generate(self, run: _Run) -> Generator[Iterate, None, None]:
        for iteration in itertools.count(1):
            with self._on_device():
                self._require_state(run, iteration - 1)
                self._iterate(run)
            yield Iterate(iteration, functools.partial(self._estimate, run, iteration))

    def _estimate(self, run: _Run, iteration: int) -> Any:
        with self._on_device():
            self._require_state(run, iteration)
            image = empty(self._device, self._shape)
            self._solver.crop(run.summaries, image)
            return image

    def _require_state(self, run: _Run, iteration: int) -> None:
        if self._run is not run:
            raise RuntimeError(
                "This run has ended, because its plan was used for something else. "
                "Give each concurrent run its own RichardsonLucy."
            )
        if run.iteration != iteration:
            raise RuntimeError(
                f"Iteration {iteration} is gone: the run is at {run.iteration}. "
                "Call estimate() before taking the next step."
            )


def _checked_regularization(value: Any) -> float:
    weight = _checks.non_negative(value, "regularization")
    if weight > _LARGEST_REGULARIZATION:
        raise ValueError(
            f"regularization is {value}, and above {_LARGEST_REGULARIZATION} it would overwhelm "
            "the data. Useful weights are near 0.002."
        )
    return weight
