"""The device buffers and launches of a deconvolution, for arguments that are already checked."""

import enum
import math

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import summary
from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Argument, load_program, longs
from cle_fft._engines import select_engine
from cle_fft._engines.interface import Formulas, Job, Step, as_triple

_FORMULAS = "_richardson_lucy/formulas.cl"
_PASSES = ("_richardson_lucy/passes.cl", "_richardson_lucy/total_variation.cl")


class _Formula(enum.IntEnum):
    IDLE = 0
    RATIO = 1
    UPDATE = 2


_IDLE = (np.int32(_Formula.IDLE), None, None, None, None, None, np.float32(0), None, np.float32(0))


class Solver:
    """The estimate extends beyond the field of view to all that can shine into it."""

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        psf_shape: tuple[int, ...],
        *,
        accelerate: bool,
        regularization: float,
        background: float,
    ) -> None:
        self._device = device
        self._accelerate = accelerate
        self._regularization = regularization
        self._background = background
        axes = list(zip(shape[-len(psf_shape) :], psf_shape, strict=True))
        axes = [axis for axis in axes if axis != (1, 1)]
        self._dimensions = len(axes)
        self._frame_shape = as_triple([length for length, _ in axes])
        self._taps = as_triple([taps for _, taps in axes])
        self._extended_shape = as_triple([length + taps - 1 for length, taps in axes])
        self.frames = math.prod(shape) // math.prod(self._frame_shape)

        reach = as_triple([taps - 1 for taps in self._taps])
        blur = Step(self._extended_shape, self._frame_shape, reach, correlate=False)
        self._spread = blur.transposed()
        formulas = Formulas((_FORMULAS,), _IDLE)
        job = Job(self.frames, self._taps, (blur, self._spread), formulas, cycles=True)
        self._convolver = select_engine(device).convolver(job)

    @property
    def buffer_bytes(self) -> list[int]:
        voxels = self.frames * math.prod(self._extended_shape)
        bytes_per_voxel = [4, 4] + [4] * self._accelerate + [2] * (self._regularization > 0)
        own = [voxels * size for size in bytes_per_voxel]
        return [*own, 4 * self.frames, *self._convolver.buffer_bytes]

    def allocate(self) -> None:
        device, shape = self._device, (self.frames, *self._extended_shape)
        self._program = load_program(device, summary.SOURCE, _FORMULAS, *_PASSES)
        self._convolver.allocate()
        self._estimate, self._inverse_weights = empty(device, shape), empty(device, shape)
        self._latest = empty(device, shape) if self._accelerate else None
        self._curvature = empty(device, shape, np.int16) if self._regularization else None
        self._backgrounds = empty(device, (self.frames,))

    def load_psf(self, psf: cl_array.Array, psf_summary: cl_array.Array) -> None:
        # Until a run starts, the estimate's memory is free for other things.
        scratch, weights = self._estimate, self._inverse_weights
        self._over_frames("normalise_psf", 1, psf.size, psf_summary, psf, scratch)
        self._convolver.load_kernel(scratch)
        self._over_frames("fill_with_ones", 1, self.frames * math.prod(self._frame_shape), scratch)
        self._convolver.run(self._spread, scratch, weights)
        summaries = summary.summarise(self._device, weights, self.frames)
        self._over_frames("invert_weights", self.frames, weights.size, summaries, weights)

    def start(self, image: cl_array.Array, summaries: cl_array.Array, data: cl_array.Array) -> None:
        """Begin a run. `data`, which may be `image`, receives the normalised image."""
        background = np.float32(self._background)
        self._over_frames(
            "normalise_data",
            self.frames,
            image.size,
            summaries,
            background,
            image,
            data,
            self._backgrounds,
        )
        self._over_frames(
            "start_flat",
            self.frames,
            self._estimate.size,
            summaries,
            self._estimate,
            self._latest,
        )
        self._convolver.start_cycles(self._estimate)

    def iterate(self, data: cl_array.Array, iteration: int) -> None:
        """Enqueue an iteration; the first is number 1."""
        if self._curvature is not None:
            # The smallest softness at which the step is stable, with momentum too.
            softness = np.float32(4 * self._dimensions * self._regularization)
            width = self._extended_shape[2]
            self._program.over_rows(
                "find_curvature",
                self._estimate.size // width,
                width,
                longs(*self._extended_shape),
                softness,
                self._estimate,
                self._curvature,
            )
        arguments = (
            data,
            self._backgrounds,
            self._estimate,
            self._inverse_weights,
            self._latest,
            np.float32((iteration - 1) / (iteration + 2)),
            self._curvature,
            np.float32(self._regularization),
        )
        self._convolver.cycle(
            self._estimate,
            (np.int32(_Formula.RATIO), *arguments),
            (np.int32(_Formula.UPDATE), *arguments),
        )

    def crop(self, summaries: cl_array.Array, image: cl_array.Array) -> None:
        """Write the newest iterate's field of view to `image`."""
        width = self._frame_shape[2]
        self._program.over_rows(
            "crop",
            image.size // width,
            width,
            longs(*self._frame_shape),
            longs(*self._extended_shape),
            longs(*(taps - 1 - taps // 2 for taps in self._taps)),
            summaries,
            self._estimate if self._latest is None else self._latest,
            self._inverse_weights,
            image,
        )

    def _over_frames(self, kernel: str, frames: int, size: int, *arguments: Argument) -> None:
        frame_size = size // frames
        self._program.over_rows(kernel, frames, frame_size, np.int64(frame_size), *arguments)
