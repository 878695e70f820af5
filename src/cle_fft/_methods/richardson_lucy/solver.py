"""Richardson-Lucy's buffers, and a run through them."""

import contextlib
import enum
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._blur.blur import Blur
from cle_fft._blur.passes import SOURCES, WEIGHTS, over_frames
from cle_fft._blur.varying import DepthVaryingPsf, planes_of
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray
from cle_fft._device.memory import empty, reporting_exhaustion, require_memory
from cle_fft._device.outputs import check_destination, deliver, writable_in_place
from cle_fft._device.programs import load_program, longs
from cle_fft._device.warn import warn
from cle_fft._engines import select_engine
from cle_fft._engines.cache import cached_plan
from cle_fft._engines.interface import Formulas
from cle_fft._methods.data import MARKS, Data, Intake
from cle_fft._words import Message

# From here on the penalty outweighs the data at every edge.
_LARGEST_REGULARIZATION = 0.2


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
    """The options of `cle_fft.deconvolve`."""

    num_iterations: int | None = None
    regularization: float = 0.0
    background: float = 0.0
    max_iterations: int = 250

    def checked(self) -> Self:
        count = self.num_iterations
        return self._replace(
            num_iterations=None if count is None else _checks.iteration_count(count),
            regularization=checked_regularization(self.regularization),
            background=_checks.non_negative(self.background, "background"),
            max_iterations=_checks.iteration_count(self.max_iterations, "max_iterations", least=2),
        )


def checked_regularization(value: object) -> float:
    weight = _checks.non_negative(value, "regularization")
    if weight > _LARGEST_REGULARIZATION:
        raise ValueError(
            Message(
                "{regularization} is {value}, and above {largest} it would overwhelm the data. "
                "Useful weights are near 0.002.",
                value=value,
                largest=_LARGEST_REGULARIZATION,
            )
        )
    return weight


def grids(*, accelerate: bool, regularize: bool) -> dict[str, np.dtype]:
    """Name the arrays of the estimate's shape that a solver holds beside its blur."""
    needed = [
        ("estimate", "f4", True),
        ("latest", "f4", accelerate),
        ("curvature", "i2", regularize),
    ]
    return {name: np.dtype(dtype) for name, dtype, is_needed in needed if is_needed}


class Solver:
    """All the device memory for images of one shape. It serves one run at a time."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        psf_shape: tuple[int, ...],
        accelerate: bool,
        regularize: bool,
        planes: tuple[float, ...] = (),
    ) -> None:
        self.blur = blur = Blur(device, shape, psf_shape, FORMULAS, planes, shortens_weights=True)
        self.intake = Intake(blur)
        self._dtypes = grids(accelerate=accelerate, regularize=regularize)
        self._image_bytes = 4 * math.prod(shape)
        self.nbytes = sum(self._buffer_bytes())
        require_memory(device, [*self._buffer_bytes(), self._image_bytes, self._image_bytes])
        with self.reporting_exhaustion():
            self.allocate()
        self.nbytes = sum(self._buffer_bytes())

    def allocate(self) -> None:
        blur, passes = self.blur, "_methods/richardson_lucy/passes.cl"
        self.program = load_program(blur.device, *SOURCES, *FORMULAS.sources, passes)
        blur.allocate()
        self.intake.allocate()
        shape = (blur.frames, *blur.extended_shape)
        arrays = {name: empty(blur.device, shape, dtype) for name, dtype in self._dtypes.items()}
        # Until a run starts, the estimate's memory is scratch.
        self.estimate = arrays["estimate"]
        self.latest, self.curvature = arrays.get("latest"), arrays.get("curvature")

    def reporting_exhaustion(self) -> contextlib.AbstractContextManager[None]:
        return reporting_exhaustion(self.blur.device, self.nbytes + 2 * self._image_bytes)

    def load_psf(self, psf: AnyArray | DepthVaryingPsf) -> None:
        if not isinstance(psf, DepthVaryingPsf):
            _checks.require_real(psf, "psf")
        self.blur.load_psf(psf, self.estimate)

    def take(
        self,
        image: AnyArray,
        settings: Settings,
        mask: object = None,
        sample: np.ndarray | None = None,
        into: cl_array.Array | None = None,
    ) -> Data:
        _checks.require_real(image, "image")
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
        run = Run(self, data, settings)
        for _ in range(settings.num_iterations or 0):
            run.iterate()
        result = deliver(device, run.finish(), destination)
        for message in data.warnings:
            warn(message)
        return result

    def _buffer_bytes(self) -> list[int]:
        own = [dtype.itemsize * self.blur.extended_size for dtype in self._dtypes.values()]
        return [*own, *self.intake.buffer_bytes, *self.blur.buffer_bytes]


@contextlib.contextmanager
def cached_solver(
    device: Device,
    psf: AnyArray | DepthVaryingPsf,
    shape: tuple[int, ...],
    settings: Settings,
    *,
    accelerate: bool,
) -> Iterator[Solver]:
    """Give sole access to a solver from the plan cache, with `psf` loaded."""
    layout = (shape, psf.shape, bool(accelerate), settings.regularization > 0, planes_of(psf))
    key = (Solver, select_engine(device).name, *layout)
    with cached_plan(device, key, lambda: Solver(device, *layout)) as solver:  # noqa: SIM117
        with solver.reporting_exhaustion():
            solver.load_psf(psf)
            yield solver


class Run:
    """One image on its way through a solver, from a flat start."""

    def __init__(
        self, solver: Solver, data: Data, settings: Settings, *, hold_out: bool = False
    ) -> None:
        self._solver, self.data, self._regularization = solver, data, settings.regularization
        self.iteration = 0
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

    def end_hold_out(self) -> None:
        """Go on from the present estimate, with all voxels."""
        solver, blur, data = self._solver, self._solver.blur, self.data
        solver.intake.readmit(data)
        # As for a mask, whose weights need scratch of only the image's size.
        blur.weigh(data.values, empty(blur.device, blur.shape), counts_all=False)
        blur.start_cycles(solver.estimate)

    def estimate(self) -> cl_array.Array:
        """Return the field of view as a new array, in the image's units."""
        blur = self._solver.blur
        return self._crop(empty(blur.device, blur.shape))

    def finish(self) -> cl_array.Array:
        """As `estimate`, but in the data's memory, which ends the run."""
        return self._crop(self.data.values)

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
