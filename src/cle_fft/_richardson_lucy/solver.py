"""The device buffers and launches of a deconvolution, for arguments that are already checked."""

import enum
import math
from dataclasses import dataclass, field

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device import summary
from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Argument, load_program, longs
from cle_fft._engines import select_engine
from cle_fft._engines.interface import Formulas, Job, Step, as_triple

_FORMULAS = "_richardson_lucy/formulas.cl"
_PASSES = ("_richardson_lucy/passes.cl", "_richardson_lucy/total_variation.cl")
_HELD_OUT_SHARE = 0.05


class _Formula(enum.IntEnum):
    IDLE = 0
    RATIO = 1
    JUDGED_RATIO = 2
    UPDATE = 3


_IDLE = (np.int32(_Formula.IDLE), None, None, None, None, None, np.float32(0), None, np.float32(0))


@dataclass
class Run:
    """One image on its way through a solver."""

    data: cl_array.Array  # Normalised, with masked and held-out voxels marked.
    summaries: cl_array.Array
    is_masked: bool
    holds_out: bool
    iteration: int = 0
    pending: cl.Event | None = None
    id: object = field(default_factory=object)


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
        self._weight_summary = summary.Summariser(device, self._inverse_weights, self.frames)
        self._tally_summary = summary.Summariser(device, self._convolver.tallies)

    def load_psf(self, psf: cl_array.Array, psf_summary: cl_array.Array) -> None:
        # Until a run starts, the estimate's memory is free for other things.
        self._over_frames("normalise_psf", 1, psf.size, psf_summary, psf, self._estimate)
        self._convolver.load_kernel(self._estimate)
        self._weights_count_all = False

    def apply_mask(self, mask: cl_array.Array, image: cl_array.Array) -> None:
        self._over_frames("apply_mask", 1, image.size, mask, image)

    def start(
        self,
        run: Run,
        image: cl_array.Array,
        mask: cl_array.Array | None,
        mask_summaries: cl_array.Array | None,
    ) -> None:
        """Fill the run's data from `image`, which may be the same array, and start flat."""
        self._over_frames(
            "normalise_data",
            self.frames,
            image.size,
            run.summaries,
            np.float32(self._background),
            np.float32(_HELD_OUT_SHARE * run.holds_out),
            mask,
            image,
            run.data,
            self._backgrounds,
        )
        self._weigh(run, scratch=self._estimate)
        self._over_frames(
            "start_flat",
            self.frames,
            self._estimate.size,
            run.summaries,
            mask_summaries,
            self._estimate,
            self._latest,
        )
        self._convolver.start_cycles(self._estimate)

    def readmit_held_out(self, run: Run) -> None:
        run.holds_out = False
        self._over_frames("readmit_held_out", 1, run.data.size, run.data)
        self._weigh(run, scratch=empty(self._device, run.data.shape))
        self._convolver.start_cycles(self._estimate)

    def held_out_error(self, run: Run) -> float:
        total = self._tally_summary.update().totals().mean * self._convolver.tallies.size
        return total / (_HELD_OUT_SHARE * run.data.size)

    def iterate(self, run: Run) -> None:
        run.iteration += 1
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
            run.data,
            # Without it the first step forgets the level of the start, so all tiles start alike.
            self._backgrounds if run.iteration > 1 else None,
            self._estimate,
            self._inverse_weights,
            self._latest,
            np.float32((run.iteration - 1) / (run.iteration + 2)),
            self._curvature,
            np.float32(self._regularization),
        )
        self._convolver.cycle(
            self._estimate,
            (np.int32(_Formula.JUDGED_RATIO if run.holds_out else _Formula.RATIO), *arguments),
            (np.int32(_Formula.UPDATE), *arguments),
        )
        # Staying one iteration ahead keeps the device busy, progress true and Ctrl-C prompt.
        previous, run.pending = run.pending, cl.enqueue_marker(self._device.queue)
        if previous is not None:
            previous.wait()

    def crop(self, run: Run, image: cl_array.Array) -> None:
        """Write the newest iterate's field of view to `image`."""
        width = self._frame_shape[2]
        self._program.over_rows(
            "crop",
            image.size // width,
            width,
            longs(*self._frame_shape),
            longs(*self._extended_shape),
            longs(*(taps - 1 - taps // 2 for taps in self._taps)),
            run.summaries,
            self._estimate if self._latest is None else self._latest,
            self._inverse_weights,
            image,
        )

    def _weigh(self, run: Run, scratch: cl_array.Array) -> None:
        """Find how much of each voxel's light reaches voxels that count."""
        counts_all = not (run.is_masked or run.holds_out)
        if counts_all and self._weights_count_all:
            return
        self._weights_count_all = False
        weights = self._inverse_weights
        self._over_frames("mark_counted", 1, run.data.size, run.data, scratch)
        self._convolver.run(self._spread, scratch, weights)
        summaries = self._weight_summary.update().frames
        self._over_frames("invert_weights", self.frames, weights.size, summaries, weights)
        self._weights_count_all = counts_all

    def _over_frames(self, kernel: str, frames: int, size: int, *arguments: Argument) -> None:
        frame_size = size // frames
        self._program.over_rows(kernel, frames, frame_size, np.int64(frame_size), *arguments)
