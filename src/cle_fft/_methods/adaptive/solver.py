"""The adaptive method's buffers, and a run through them."""

import contextlib
import enum
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.blur import Blur
from cle_fft._blur.passes import SOURCES, first_voxels, over_frames
from cle_fft._blur.varying import Psf, planes_of
from cle_fft._device.context import Device
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._device.programs import (
    coalesced_sweep,
    load_program,
    longs,
    vector_sweep,
    widest_lanes,
)
from cle_fft._engines import select_engine
from cle_fft._engines.cache import cached_plan
from cle_fft._engines.interface import Formulas
from cle_fft._methods.adaptive.evidence import Prior
from cle_fft._methods.adaptive.misfit import Powers, Smoothing
from cle_fft._methods.adaptive.penalty import GUARD, Penalty
from cle_fft._methods.data import MARKS, Intake


class _Formula(enum.IntEnum):
    """As in formulas.cl."""

    IDLE = 0
    RATIO = 1
    UPDATE = 2


FORMULAS = Formulas(
    (MARKS, "_methods/adaptive/formulas.cl"),
    (np.int32(_Formula.IDLE), *[None] * 7, *[np.float32(0)] * 6),
)
_PASSES = [f"_methods/adaptive/{name}.cl" for name in ("penalty", "passes", "misfit")]
# The stencils keep a few segments in local memory.
_CPU_SEGMENT = 1024
_FIRST_REWEIGHINGS, _REWEIGH_EVERY = (2, 3, 5, 8), 16
_LARGEST_MOMENTUM = 0.98
_LEAST_SEEN = 0.1
_DRAG = 0.2
# Of the mean, where the dark is cut off.
_DARK_START = 0.01
# Each step is taken so much further, as in Kim and Fessler's optimised gradient method (2016).
# It saves a fifth of the iterations. At 1, the coarsest errors would never die down.
_OVERSHOOT = 0.7


class Check(NamedTuple):
    """How a run stands."""

    # The last iteration's relative change of x, and x's light-weighted mean.
    change: float
    photons: float
    misfit: Powers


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
        sweep = coalesced_sweep(device)
        if device.is_cpu:
            sweep = vector_sweep(widest_lanes(device), _CPU_SEGMENT)
        self._sums = (6, math.prod(blur.frame_shape[:2]) * sweep.segments(blur.frame_shape[2]))
        require_memory(device, [*self._buffer_bytes(), self._image_bytes, self._image_bytes])
        with self.reporting_exhaustion():
            self.program = load_program(device, *SOURCES, *FORMULAS.sources, *_PASSES, sweep=sweep)
            blur.allocate()
            self.intake.allocate()
            self.penalty.allocate(self.program)
            self.squares, self.latest = (empty(device, blur.extended_shape) for _ in range(2))
            self.sums = empty(device, self._sums)

    @property
    def nbytes(self) -> int:
        return sum(self._buffer_bytes())

    def reporting_exhaustion(self) -> contextlib.AbstractContextManager[None]:
        return reporting_exhaustion(self.blur.device, self.nbytes + 2 * self._image_bytes)

    def _buffer_bytes(self) -> list[int]:
        parts = (self.blur, self.intake, self.penalty)
        own = [4 * self.blur.extended_size] * 2 + [4 * math.prod(self._sums)]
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
    background, and the estimate is free of those. A voxel below `black` holds at most that.
    """

    def __init__(
        self,
        solver: Solver,
        prior: Prior,
        smoothing: Smoothing,
        photons: np.ndarray,
        shift: float,
        mask: np.ndarray | None = None,
        black: float = 0.0,
    ) -> None:
        self._solver, blur, intake = solver, solver.blur, solver.intake
        self.iteration, self.prior, self.smoothing = 0, prior, smoothing
        self._dispersion = 1.0
        self.data = intake.take(photons, solver.squares, mask=mask)
        self._peak = max(float(intake.units.get()[0]), 1e-30)
        self._shift = np.float32(min(shift / self._peak, 1))
        self._black = np.float32(black / self._peak)
        blur.weigh(self.data.values, solver.squares, counts_all=self.data.counts_all)
        solver.penalty.start(prior)
        # Nothing would pull a bright start down where the dark is cut off.
        start = np.float32(_DARK_START if black else 1)
        arguments = (intake.levels, start, self._shift, solver.squares, solver.latest)
        over_frames(solver.program, "start_roots", 1, blur.extended_size, *arguments)
        blur.start_cycles(solver.squares)

    def iterate(self, *, dispersion: float = 1.0, keeps_residuals: bool = False) -> None:
        """With `dispersion`, the penalty takes the noise's variance as so many times larger."""
        solver, blur, penalty = self._solver, self._solver.blur, self._solver.penalty
        self.iteration += 1
        # The first step is plain Richardson-Lucy, which forgets the level of the start.
        if self.iteration > 1:
            reweigh = self.iteration in _FIRST_REWEIGHINGS or self.iteration % _REWEIGH_EVERY == 0
            if reweigh := reweigh or dispersion > 2 * self._dispersion:
                self._dispersion = dispersion
            penalty.find_gradient(reweigh=reweigh, photons=self._peak / dispersion)
        self._momentum = min((self.iteration - 1) / (self.iteration + 2), _LARGEST_MOMENTUM)
        arguments = (
            self.data.values,
            solver.squares,
            blur.inverse_weights,
            solver.latest,
            penalty.pull,
            penalty.stiffness,
            penalty.scratch if keeps_residuals else None,
            self._shift,
            np.float32(self._momentum),
            np.float32(_OVERSHOOT * self._momentum),
            np.float32(_DRAG * self.prior.best_seen),
            self._black,
            np.float32(1 / self._peak),
        )
        ratio, update = (np.int32(formula) for formula in (_Formula.RATIO, _Formula.UPDATE))
        blur.cycle(solver.squares, (ratio, *arguments), (update, *arguments))

    def check(self, absorbed: float = 0.0) -> Check:
        """Measure the last iteration, which kept its residuals.

        The share `absorbed` of their coarse band is taken out of the data.
        """
        solver, blur, smoothing = self._solver, self._solver.blur, self.smoothing
        rows, width = math.prod(blur.frame_shape[:2]), blur.frame_shape[2]
        margin = [(e - n) // 2 for e, n in zip(blur.extended_shape, blur.frame_shape, strict=True)]
        size, run = longs(*blur.frame_shape), solver.program.over_rows
        shapes = (size, longs(*blur.extended_shape), longs(*margin))
        seen = (np.float32(_LEAST_SEEN * self.prior.best_seen), blur.inverse_weights)
        arrays = (solver.squares, solver.latest, solver.sums)
        run("measure_change", rows, width, *shapes, self._shift, *seen, *arrays)
        factors = (np.float32(smoothing.scale), np.float32(absorbed), self._shift, self._black)
        arrays = (solver.penalty.scratch, self.data.values, solver.sums)
        run("weigh_misfit", rows, width, size, longs(*smoothing.reach), *factors, *arrays)
        light, power, change, predicted, coarse, fine = solver.sums.get().sum(axis=1, dtype=float)
        noise = max(predicted, 1e-30) / self._peak
        powers = Powers(coarse / noise / smoothing.kept, fine / noise)
        if not power:
            return Check(0.0, 0.0, powers)
        return Check(math.sqrt(change / power) / self._momentum, self._peak * power / light, powers)

    def residuals(self) -> np.ndarray:
        """Return the data less its prediction, in photons, after an iteration that kept that."""
        shape = self._solver.blur.shape
        kept = first_voxels(self._solver.penalty.scratch, (GUARD + math.prod(shape),)).get()
        return np.float32(self._peak) * kept[GUARD:].reshape(shape)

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
