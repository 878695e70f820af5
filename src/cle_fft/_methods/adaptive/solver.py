"""The adaptive method's buffers, and a run through them."""

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.blur import Blur, blur_bytes
from cle_fft._blur.passes import SOURCES, first_voxels, over_frames
from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import (
    coalesced_sweep,
    load_program,
    longs,
    vector_sweep,
    widest_lanes,
)
from cle_fft._engines.interface import Formulas
from cle_fft._methods.adaptive import constants
from cle_fft._methods.adaptive.evidence import Prior
from cle_fft._methods.adaptive.margins import Margins
from cle_fft._methods.adaptive.misfit import Powers, Smoothing
from cle_fft._methods.adaptive.penalty import GUARD, Penalty
from cle_fft._methods.data import MARKS
from cle_fft._methods.solver import Solver, SolverRun


class _Formula(enum.IntEnum):
    """As in formulas.cl."""

    IDLE = 0
    RATIO = 1
    UPDATE = 2


FORMULAS = Formulas(
    (MARKS, "_methods/adaptive/formulas.cl"),
    (np.int32(_Formula.IDLE), *[None] * 7, *[np.float32(0)] * 8),
)
_PASSES = [f"_methods/adaptive/{name}.cl" for name in ("penalty", "passes", "misfit")]
# The stencils keep a few segments in local memory.
_CPU_SEGMENT = 1024
# As in formulas.cl.
_DARKEST = 1e-8
# Four arrays of floats and three of shorts, and the coarse weights, beside the blur.
_BYTES_PER_VOXEL = 24
_SUMS = 6


def solver_bytes(
    lengths: Sequence[Any], psf_shape: Sequence[int], margins: Margins, blended: int = 0
) -> Any:
    """Return at most what an `AdaptiveSolver` holds. The arguments are as for `blur_bytes`."""
    return blur_bytes(lengths, psf_shape, margins.planes, blended, _BYTES_PER_VOXEL)


class Check(NamedTuple):
    """How a run stands."""

    # The last iteration's relative change of x, and x's light-weighted mean.
    change: float
    photons: float
    misfit: Powers


class AdaptiveSolver(Solver):
    """For single frames. Its estimate holds squares, and `latest` the roots of the one before."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        psf_shape: tuple[int, ...],
        planes: tuple[float, ...],
        margins: Margins,
    ) -> None:
        blur = Blur(device, shape, psf_shape, FORMULAS, planes, outer_planes=margins.planes)
        self.penalty, self._sweep = Penalty(blur, margins.penalised), coalesced_sweep(device)
        if device.is_cpu:
            self._sweep = vector_sweep(widest_lanes(device), _CPU_SEGMENT)
        *rows, width = blur.frame_shape
        self._sums = (_SUMS, math.prod(rows) * self._sweep.segments(width))
        super().__init__(blur)

    def own_bytes(self) -> list[int]:
        own = [self.blur.extended_size, math.prod(self._sums), _SUMS]
        return [*(4 * size for size in own), *self.penalty.buffer_bytes]

    def allocate(self) -> None:
        device, sources = self.blur.device, (*SOURCES, *FORMULAS.sources, *_PASSES)
        self.program = load_program(device, *sources, sweep=self._sweep)
        self.penalty.allocate(self.program)
        self.latest, self.sums = empty(device, self.blur.extended_shape), empty(device, self._sums)
        self.totals = empty(device, (_SUMS,))


class AdaptiveRun(SolverRun):
    """One frame on its way through a solver.

    `photons` is the image on a scale on which its variance is its mean. `shift` of them are
    background, and the estimate is free of those. A voxel below `black` holds at most that.
    """

    def __init__(
        self,
        solver: AdaptiveSolver,
        prior: Prior,
        smoothing: Smoothing,
        photons: np.ndarray,
        shift: float,
        mask: np.ndarray | None = None,
        black: float = 0.0,
    ) -> None:
        self._solver, blur, intake = solver, solver.blur, solver.intake
        super().__init__(solver, intake.take(photons, solver.estimate, mask=mask))
        self.prior, self.smoothing, self._dispersion = prior, smoothing, 1.0
        self._peak = max(float(intake.units.get()[0]), 1e-30)
        self._shift = np.float32(min(shift / self._peak, 1))
        self._floor = np.float32(math.sqrt(self._shift + _DARKEST))
        self._black = np.float32(black / self._peak)
        blur.weigh(self.data.values, solver.estimate, counts_all=self.data.counts_all)
        solver.penalty.start(prior)
        start = np.float32(constants.DARK_START if black else 1)
        arguments = (intake.levels, start, self._shift, solver.estimate, solver.latest)
        over_frames(solver.program, "start_roots", 1, blur.extended_size, *arguments)
        blur.start_cycles(solver.estimate)

    def iterate(self, *, dispersion: float = 1.0, keeps_residuals: bool = False) -> None:
        """With `dispersion`, the penalty takes the noise's variance as so many times larger."""
        solver, blur, penalty = self._solver, self._solver.blur, self._solver.penalty
        self.iteration += 1
        # The first step is plain Richardson-Lucy, which forgets the level of the start.
        if self.iteration > 1:
            reweigh = (
                self.iteration in constants.FIRST_REWEIGHINGS
                or self.iteration % constants.REWEIGH_EVERY == 0
            )
            if reweigh := reweigh or dispersion > 2 * self._dispersion:
                self._dispersion = dispersion
            penalty.find_gradient(reweigh=reweigh, photons=self._peak / dispersion)
        self._momentum = min((self.iteration - 1) / (self.iteration + 2), constants.MAX_MOMENTUM)
        arguments = (
            self.data.values,
            solver.estimate,
            blur.inverse_weights,
            solver.latest,
            penalty.pull,
            penalty.stiffness,
            penalty.scratch if keeps_residuals else None,
            self._floor,
            np.float32(self._momentum),
            np.float32(constants.OVERSHOOT * self._momentum),
            np.float32(constants.DRAG * self.prior.best_seen),
            self._black,
            np.float32(1 / self._peak),
            np.float32(self.prior.free_stiffness * (self.iteration >= constants.FIRST_LONG_STEP)),
            np.float32(constants.OUTER_STIFFNESS * self.prior.best_seen * (self.iteration > 1)),
        )
        ratio, update = (np.int32(formula) for formula in (_Formula.RATIO, _Formula.UPDATE))
        blur.cycle(solver.estimate, (ratio, *arguments), (update, *arguments))

    def check(self, absorbed: float = 0.0) -> Check:
        """Measure the last iteration, which kept its residuals.

        The share `absorbed` of their coarse band is taken out of the data.
        """
        solver, blur, smoothing = self._solver, self._solver.blur, self.smoothing
        rows, width = math.prod(blur.frame_shape[:2]), blur.frame_shape[2]
        size, run = longs(*blur.frame_shape), solver.program.over_rows
        shapes = (size, longs(*blur.extended_shape), longs(*blur.margins))
        seen = (np.float32(constants.MIN_SEEN * self.prior.best_seen), blur.inverse_weights)
        arrays = (solver.estimate, solver.latest, solver.sums)
        run("measure_change", rows, width, *shapes, self._shift, *seen, *arrays)
        factors = (np.float32(smoothing.scale), np.float32(absorbed), self._shift, self._black)
        arrays = (solver.penalty.scratch, self.data.values, solver.sums)
        run("weigh_misfit", rows, width, size, longs(*smoothing.reach), *factors, *arrays)
        solver.program.launch(
            "add_up", _SUMS, np.int64(solver.sums.shape[1]), solver.sums, solver.totals
        )
        light, power, change, predicted, coarse, fine = solver.totals.get().tolist()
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

    def _crop(self, image: cl_array.Array) -> cl_array.Array:
        solver, blur = self._solver, self._solver.blur
        with solver.penalty.lent_scratch(blur.extended_shape) as scratch:
            arguments = (self._shift, self._floor, solver.latest, scratch)
            over_frames(solver.program, "square_roots", 1, blur.extended_size, *arguments)
            blur.crop(scratch, solver.intake.units, image)
        return image
