"""The public plan, for many images of one shape or for a loop of one's own."""

import contextlib
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from cle_fft import _checks
from cle_fft._blur.varying import if_varying, planes_of, typical
from cle_fft._device.context import current_device, require_current
from cle_fft._device.inputs import AnyArray, as_array
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._methods.richardson_lucy.solver import (
    RichardsonLucyRun,
    RichardsonLucySolver,
    Settings,
)
from cle_fft.notes import tell
from cle_fft.options import DeconvolveOptions


class Iterate:
    """The state of a deconvolution after `iteration` iterations. It lasts until the next step."""

    def __init__(self, plan: "RichardsonLucy", run: RichardsonLucyRun) -> None:
        self._plan = plan
        self._run = run
        self.iteration = run.iteration

    def estimate(self) -> Any:
        """Return the restored image as a new cle array."""
        with self._plan._resuming(self._run, self.iteration):
            return self._run.estimate()

    def held_out_error(self) -> float:
        """Return how badly this iteration predicted the held-out voxels.

        It is their mean squared error, with each frame scaled to a peak of one.
        """
        if not self._run.data.holds_out:
            raise RuntimeError("No voxels are held out. Start with steps(image, hold_out=True).")
        with self._plan._resuming(self._run, self.iteration):
            return self._run.held_out_error()


class RichardsonLucy:
    """Deconvolve many images of one shape with one PSF.

    The method is non-circulant: it also estimates what lies just outside the field of view, so
    edges neither ring nor wrap. Results are float32, in the image's units.

    Parameters
    ----------
    psf : array of 1 to 3 dimensions, or psf.DepthVaryingPsf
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

    @takes_cle_arrays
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
        kernel = as_array(device, typical(psf), "psf")
        shape = _checks.planned_shape(shape, kernel, "psf")
        weight = DeconvolveOptions.checked("regularization", regularization)
        self._settings = Settings(None, weight, _checks.non_negative(background, "background"))
        self._planes = planes_of(psf)
        self._solver = RichardsonLucySolver(
            device, shape, kernel.shape, self._planes, bool(accelerate), weight > 0
        )
        self._lock = threading.Lock()
        # Not the run itself, whose image the plan would keep alive.
        self._run_id: object = None
        self.replace_psf(psf)

    @property
    def nbytes(self) -> int:
        """The device memory that the plan holds. A run adds only its output."""
        return self._solver.nbytes

    @takes_cle_arrays
    def __call__(
        self, image: Any, num_iterations: int = 20, destination: Any = None, *, mask: Any = None
    ) -> Any:
        """Return the image after `num_iterations` iterations from a flat start.

        `mask` is true where a voxel counts, and broadcasts to the image's shape.
        """
        settings = self._settings._replace(iterations=_checks.iteration_count(num_iterations))
        with self._on_device():
            image = self._checked(image, "image", self._solver.blur.shape)
            self._run_id = None
            return self._solver.solve(image, settings, destination, mask)

    @takes_cle_arrays
    def steps(
        self, image: Any, *, mask: Any = None, hold_out: bool = False
    ) -> Generator[Iterate, None, None]:
        """Iterate for as long as the caller likes, yielding an `Iterate` each time.

        With `hold_out`, a fixed random 5% of the voxels only judge the fit, for a stopping rule,
        and hot pixels are left out. A plan has one run at a time: any other use ends this one.
        """
        with self._on_device():
            image = self._checked(image, "image", self._solver.blur.shape)
            self._run_id = None
            data = self._solver.take(image, self._settings, mask)
            run = RichardsonLucyRun(self._solver, data, self._settings, hold_out=bool(hold_out))
            self._run_id = run.id
        tell(*data.notes)
        return self._generate(run)

    @takes_cle_arrays
    def replace_psf(self, psf: Any) -> None:
        """Use another PSF of the same shape from now on, without planning again."""
        with self._on_device():
            kernel = self._checked(typical(psf), "psf", self._solver.blur.psf_shape)
            if planes_of(psf) != self._planes:
                raise ValueError("psf varies at other planes than this plan's. Make a new plan.")
            self._run_id = None
            self._solver.blur.load_psf(if_varying(psf) or kernel, self._solver.estimate)

    @contextlib.contextmanager
    def _on_device(self) -> Iterator[None]:
        require_current(self._device)
        with self._lock, self._solver.reporting_exhaustion():
            yield

    def _checked(self, value: Any, name: str, shape: tuple[int, ...]) -> AnyArray:
        array = as_array(self._device, value, name)
        _checks.require_planned_shape(array, shape, name)
        return array

    def _generate(self, run: RichardsonLucyRun) -> Generator[Iterate, None, None]:
        while True:
            with self._resuming(run, run.iteration):
                run.iterate()
            yield Iterate(self, run)

    @contextlib.contextmanager
    def _resuming(self, run: RichardsonLucyRun, iteration: int) -> Iterator[None]:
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
            yield
