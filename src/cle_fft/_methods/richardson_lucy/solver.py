"""Richardson-Lucy's buffers, and a run through them."""

import enum
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.blur import Blur
from cle_fft._blur.passes import SOURCES, WEIGHTS, over_frames
from cle_fft._blur.varying import DepthVaryingPsf
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray
from cle_fft._device.memory import empty
from cle_fft._device.outputs import check_destination, deliver, writable_in_place
from cle_fft._device.programs import load_program, longs
from cle_fft._engines.interface import Formulas
from cle_fft._methods.data import MARKS, Data
from cle_fft._methods.solver import Solver, SolverRun
from cle_fft.notes import tell
from cle_fft.options import MAX_ITERATIONS


class _Formula(enum.IntEnum):
    """As in formulas.cl."""

    IDLE = 0
    RATIO = 1
    JUDGED_RATIO = 2
    UPDATE = 3


FORMULAS = Formulas(
    (MARKS, WEIGHTS, "_methods/richardson_lucy/formulas.cl"),
    (np.int32(_Formula.IDLE), *[None] * 6, np.float32(0), None, np.float32(0)),
)


class Settings(NamedTuple):
    """The options of `cle_fft.deconvolve` for one channel."""

    iterations: int | None = None
    regularization: float = 0.0
    background: float = 0.0
    max_iterations: int = MAX_ITERATIONS


class RichardsonLucySolver(Solver):
    """Beside the estimate it holds the one before, for momentum, and the curvature, for TV."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        psf_shape: tuple[int, ...],
        planes: tuple[float, ...],
        accelerate: bool,
        regularize: bool,
    ) -> None:
        self._accelerate, self._regularize = accelerate, regularize
        super().__init__(Blur(device, shape, psf_shape, FORMULAS, planes, shortens_weights=True))

    def own_bytes(self) -> list[int]:
        size = self.blur.extended_size
        return [4 * size] * self._accelerate + [2 * size] * self._regularize

    def allocate(self) -> None:
        device, shape = self.blur.device, self.estimate.shape
        passes = "_methods/richardson_lucy/passes.cl"
        self.program = load_program(device, *SOURCES, *FORMULAS.sources, passes)
        self.latest = empty(device, shape) if self._accelerate else None
        self.curvature = empty(device, shape, np.int16) if self._regularize else None

    def take(
        self,
        image: AnyArray,
        settings: Settings,
        mask: object = None,
        sample: np.ndarray | None = None,
        into: cl_array.Array | None = None,
    ) -> Data:
        level = settings.background
        return self.intake.take(
            image, self.estimate, mask=mask, background=level, sample=sample, into=into
        )

    def solve(
        self, image: AnyArray, settings: Settings, destination: Any, mask: object = None
    ) -> Any:
        """Run a fixed count, and deliver the result as the cle operations do."""
        device = self.blur.device
        check_destination(device, destination, self.blur.shape)
        data = self.take(image, settings, mask, into=writable_in_place(destination, image))
        run = RichardsonLucyRun(self, data, settings)
        for _ in range(settings.iterations or 0):
            run.iterate()
        result = deliver(device, run.finish(), destination)
        tell(*data.notes)
        return result


def cached_solver(
    psf: AnyArray | DepthVaryingPsf,
    shape: tuple[int, ...],
    settings: Settings,
    *,
    accelerate: bool = True,
) -> AbstractContextManager[RichardsonLucySolver]:
    return RichardsonLucySolver.cached(psf, shape, bool(accelerate), settings.regularization > 0)


class RichardsonLucyRun(SolverRun):
    """It starts flat."""

    def __init__(
        self,
        solver: RichardsonLucySolver,
        data: Data,
        settings: Settings,
        *,
        hold_out: bool = False,
    ) -> None:
        super().__init__(solver, data)
        self._solver, self._regularization = solver, settings.regularization
        self.id = object()
        blur, intake, estimate = solver.blur, solver.intake, solver.estimate
        if hold_out:
            intake.hold_out(data, estimate)
        elif data.holds_out:
            intake.readmit(data)
        blur.weigh(data.values, estimate, counts_all=data.counts_all, spare=solver.latest)
        arguments = (intake.levels, estimate, solver.latest)
        over_frames(solver.program, "start_flat", blur.frames, estimate.size, *arguments)
        blur.start_cycles(estimate)

    def iterate(self) -> None:
        solver, blur = self._solver, self._solver.blur
        self.iteration += 1
        if solver.curvature is not None:
            self._find_curvature()
        momentum = (self.iteration - 1) / (self.iteration + 2)
        arguments = (
            self.data.values,
            solver.intake.levels,
            solver.estimate,
            blur.inverse_weights,
            blur.weight_offsets,
            solver.latest,
            np.float32(momentum),
            solver.curvature,
            np.float32(self._regularization),
        )
        ratio = _Formula.JUDGED_RATIO if self.data.holds_out else _Formula.RATIO
        blur.cycle(
            solver.estimate, (np.int32(ratio), *arguments), (np.int32(_Formula.UPDATE), *arguments)
        )

    def held_out_error(self) -> float:
        return self._solver.intake.held_out_error(self.data)

    def _crop(self, image: cl_array.Array) -> cl_array.Array:
        solver = self._solver
        newest = solver.estimate if solver.latest is None else solver.latest
        solver.blur.crop(newest, solver.intake.units, image)
        return image

    def _find_curvature(self) -> None:
        solver, blur = self._solver, self._solver.blur
        # The smallest softness at which the step is stable, with momentum too.
        softness = np.float32(4 * blur.dimensions * self._regularization)
        width = blur.extended_shape[2]
        solver.program.over_rows(
            "find_curvature",
            blur.extended_size // width,
            width,
            longs(*blur.extended_shape),
            softness,
            solver.estimate,
            solver.curvature,
        )
