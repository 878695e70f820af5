"""What an engine offers: plain transforms, and the whole convolution step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.inputs import AnyArray
from cle_fft._device.programs import Argument

Triple = tuple[int, int, int]
Boundary = Literal["constant", "nearest", "reflect", "wrap"]


class WrongAnswerError(RuntimeError):
    """A new plan failed its check against a known answer, which a faulty driver causes."""


def as_triple(values: Sequence[int], fill: int = 1) -> Triple:
    """Extend the values for up to three axes with leading ones."""
    z, y, x = (fill,) * (3 - len(values)) + tuple(values)
    return z, y, x


@dataclass(frozen=True)
class Step:
    """One linear map from source frames to result frames. Per axis, with kernel k:

        result[j] = sum over m of k[m] * source[j - m + shift]     when convolving
        result[j] = sum over m of k[m] * source[j + m - shift]     when correlating

    where 0 <= shift < len(k), and `boundary` says what lies outside the source.
    """

    source_shape: Triple
    result_shape: Triple
    shift: Triple
    correlate: bool
    boundary: Boundary = "constant"

    def transposed(self) -> "Step":
        """Return the adjoint of a step with zeros outside its source."""
        return Step(self.result_shape, self.source_shape, self.shift, not self.correlate)


@dataclass(frozen=True)
class Formulas:
    """Per-voxel work that an engine fuses into the end of each step.

    The .cl files in `sources` define:

        #define FORMULA_PARAMETERS , <parameters>
        #define FORMULA_ARGUMENTS , <their names>
        voxels apply_formula(voxels value, place at, voxels *partial_sum FORMULA_PARAMETERS)

    `at` locates `value` in the result, and what the function returns is stored there.
    What it adds to `partial_sum` in the first step of a cycle ends up in `Convolver.partial_sums`.
    With `idle_arguments` it returns `value` unchanged.
    """

    sources: tuple[str, ...]
    idle_arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Job:
    """All the steps that one kernel will be used for.

    A job that `cycles` has two: a convolution that keeps only whole overlaps, and its transpose.

    A job with `runs` has one frame, and such a pair of steps with zeros outside. Its arrays hold
    only one plane for each run of the convolution's source planes, which are all equal. The
    transpose gives the sum of each run.
    """

    frames: int
    kernel_shape: Triple
    steps: tuple[Step, ...]
    formulas: Formulas = Formulas(("_engines/identity.cl",), ())
    cycles: bool = False
    runs: tuple[int, ...] = ()


class Convolver(Protocol):
    """Pads, transforms, multiplies, inverts and crops. All arrays are packed float32.

    Making one only plans; `allocate` takes the memory. No other method allocates or reads back.
    One thread uses it at a time.
    """

    @property
    def grid_shape(self) -> Triple:
        """The size of the transforms."""

    @property
    def buffer_bytes(self) -> list[int]:
        """The sizes of the buffers that `allocate` makes. They change if it has to fall back."""

    @property
    def partial_sums(self) -> cl_array.Array:
        """Partial sums of the last cycle's partial_sum, in an order that never varies."""

    def allocate(self) -> None: ...

    def load_kernel(self, kernel: cl_array.Array) -> None: ...

    def run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument] = (),
    ) -> None:
        """Apply one of the job's steps. The arrays must not overlap.

        A value that is not finite makes its whole frame so, unless the job cycles.
        """

    def start_cycles(self, state: cl_array.Array) -> None:
        """Announce the array for `cycle`; needed again after any other call or change to it."""

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        """Replace `state` by the second step of its first step, each with its formula.

        This lets an engine go from one inverse transform to the next forward one in cache.
        """


class Fourier(NamedTuple):
    """A plain transform, with the meaning of `scipy.fft.fftn`, `ifftn`, `rfftn` or `irfftn`.

    `lengths` are those of the signal along `axes`; input is cut or padded with zeros to suit.
    """

    axes: tuple[int, ...]
    lengths: tuple[int, ...]
    inverse: bool = False
    is_real: bool = False
    norm: str = "backward"
    workers: int = -1

    def signal_shape(self, input_shape: Sequence[int]) -> list[int]:
        lengths = dict(zip(self.axes, self.lengths, strict=True))
        return [lengths.get(axis, length) for axis, length in enumerate(input_shape)]


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    def convolver(self, job: Job) -> Convolver: ...

    def computes(self, dtype: np.dtype) -> bool:
        """Tell whether `transform` takes this floating-point type."""

    def transform(self, fourier: Fourier, source: AnyArray) -> AnyArray:
        """Transform a floating-point array into a new packed one, on the host or the device."""
