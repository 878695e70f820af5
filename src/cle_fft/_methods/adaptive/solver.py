"""The adaptive method's buffers, and a run through them."""

import contextlib
import enum
import math
from collections.abc import Iterator

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.blur import Blur
from cle_fft._blur.passes import SOURCES, over_frames
from cle_fft._blur.varying import Psf, planes_of
from cle_fft._device.context import Device
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._device.programs import load_program, longs, vector_sweep, widest_lanes
from cle_fft._engines import select_engine
from cle_fft._engines.cache import cached_plan
from cle_fft._engines.interface import Formulas
from cle_fft._methods.adaptive.evidence import Prior
from cle_fft._methods.adaptive.penalty import Penalty
from cle_fft._methods.data import MARKS, Intake


class _Formula(enum.IntEnum):
    """As in formulas.cl."""

    IDLE = 0
    RATIO = 1
    UPDATE = 2


FORMULAS = Formulas(
    (MARKS, "_methods/adaptive/formulas.cl"),
    (np.int32(_Formula.IDLE), *[None] * 6, *[np.float32(0)] * 3),
)
_PASSES = ("_methods/adaptive/penalty.cl", "_methods/adaptive/passes.cl")
# The stencils keep a few segments in local memory.
_CPU_SEGMENT = 1024
_FIRST_REWEIGHINGS, _REWEIGH_EVERY = (2, 3, 5, 8), 16
_LARGEST_MOMENTUM = 0.98
_LEAST_SEEN = 0.1
_DRAG = 0.2


class Solver:
    """All the device memory for single frames of one shape. It serves one run at a time."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        psf_shape: tuple[int, ...],
        planes: tuple[float, ...] = (),
    ) -> None:
        self.blur = blur = Blur(device, shape, psf_shape, FORMULAS, planes)
        self.intake, self.penalty = Intake(blur), Penalty(blur)
        self._image_bytes = 4 * math.prod(shape)
        require_memory(device, [*self._buffer_bytes(), self._image_bytes, self._image_bytes])
        sweep = vector_sweep(widest_lanes(device), _CPU_SEGMENT) if device.is_cpu else None
        with self.reporting_exhaustion():
            self.program = load_program(device, *SOURCES, *FORMULAS.sources, *_PASSES, sweep=sweep)
            blur.allocate()
            self.intake.allocate()
            self.penalty.allocate(self.program)
            self.squares, self.latest = (empty(device, blur.extended_shape) for _ in range(2))

    @property
    def nbytes(self) -> int:
        return sum(self._buffer_bytes())

    def reporting_exhaustion(self) -> contextlib.AbstractContextManager[None]:
        return reporting_exhaustion(self.blur.device, self.nbytes + 2 * self._image_bytes)

    def _buffer_bytes(self) -> list[int]:
        parts = (self.blur, self.intake, self.penalty)
        own = [4 * self.blur.extended_size] * 2
        return own + [nbytes for part in parts for nbytes in part.buffer_bytes]


@contextlib.contextmanager
def cached_solver(device: Device, psf: Psf, shape: tuple[int, ...]) -> Iterator[Solver]:
    """Give sole access to a solver from the plan cache, with `psf` loaded."""
    layout = (shape, psf.shape, planes_of(psf))
    key = (Solver, select_engine(device).name, *layout)
    with (
        cached_plan(device, key, lambda: Solver(device, *layout)) as solver,
        solver.reporting_exhaustion(),
    ):
        solver.blur.load_psf(psf, solver.squares)
        yield solver


class Run:
    """One frame on its way through a solver.

    `photons` is the image on a scale on which its variance is its mean. `shift` of them are
    background, and the estimate is free of those.
    """

    def __init__(
        self,
        solver: Solver,
        prior: Prior,
        photons: np.ndarray,
        shift: float,
        mask: np.ndarray | None = None,
    ) -> None:
        self._solver, blur, intake = solver, solver.blur, solver.intake
        self.iteration, self._prior = 0, prior
        self.data = intake.take(photons, solver.squares, mask=mask)
        self._peak = max(float(intake.units.get()[0]), 1e-30)
        self._shift = np.float32(min(shift / self._peak, 1))
        blur.weigh(self.data.values, solver.squares, counts_all=self.data.counts_all)
        solver.penalty.start(prior)
        arguments = (intake.levels, self._shift, solver.squares, solver.latest)
        over_frames(solver.program, "start_roots", 1, blur.extended_size, *arguments)
        blur.start_cycles(solver.squares)

    def iterate(self) -> None:
        solver, blur, penalty = self._solver, self._solver.blur, self._solver.penalty
        self.iteration += 1
        # The first step is plain Richardson-Lucy, which forgets the level of the start.
        if self.iteration > 1:
            reweigh = self.iteration in _FIRST_REWEIGHINGS or self.iteration % _REWEIGH_EVERY == 0
            penalty.find_gradient(reweigh=reweigh, photons=self._peak)
        self._momentum = min((self.iteration - 1) / (self.iteration + 2), _LARGEST_MOMENTUM)
        arguments = (
            self.data.values,
            solver.squares,
            blur.inverse_weights,
            solver.latest,
            penalty.pull,
            penalty.stiffness,
            self._shift,
            np.float32(self._momentum),
            np.float32(_DRAG * self._prior.best_seen),
        )
        ratio, update = (np.int32(formula) for formula in (_Formula.RATIO, _Formula.UPDATE))
        blur.cycle(solver.squares, (ratio, *arguments), (update, *arguments))

    def change(self) -> tuple[float, float]:
        """Return the last relative change of x, and x's light-weighted mean in photons."""
        solver, blur = self._solver, self._solver.blur
        rows, width = math.prod(blur.frame_shape[:2]), blur.frame_shape[2]
        margin = [(e - n) // 2 for e, n in zip(blur.extended_shape, blur.frame_shape, strict=True)]
        shapes = (longs(*blur.frame_shape), longs(*blur.extended_shape), longs(*margin))
        with solver.penalty.lent_scratch((3, rows * solver.program.sweep.segments(width))) as sums:
            seen = (np.float32(_LEAST_SEEN * self._prior.best_seen), blur.inverse_weights)
            arguments = (*shapes, self._shift, *seen, solver.squares, solver.latest, sums)
            solver.program.over_rows("measure_change", rows, width, *arguments)
            light, power, change = sums.get().sum(axis=1, dtype=float)
        if not power:
            return 0.0, 0.0
        return math.sqrt(change / power) / self._momentum, self._peak * power / light

    def estimate(self) -> cl_array.Array:
        """Return the field of view as a new array, in photons."""
        blur = self._solver.blur
        return self._crop(empty(blur.device, blur.shape))

    def finish(self) -> cl_array.Array:
        """As `estimate`, but in the data's memory, which ends the run."""
        return self._crop(self.data.values)

    def _crop(self, image: cl_array.Array) -> cl_array.Array:
        solver, blur = self._solver, self._solver.blur
        with solver.penalty.lent_scratch(blur.extended_shape) as scratch:
            arguments = (self._shift, solver.latest, scratch)
            over_frames(solver.program, "square_roots", 1, blur.extended_size, *arguments)
            blur.crop(scratch, solver.intake.units, image)
        return image
