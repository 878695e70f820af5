"""The blur H of a PSF, and its adjoint H', on the device."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._blur.blend import OWN_BYTES_PER_VOXEL, OWN_BYTES_WITHOUT_SUMS, Blend
from cle_fft._blur.passes import SOURCES, WEIGHTS, copy_into, first_voxels, over_frames
from cle_fft._blur.short_planes import ShortPlanes
from cle_fft._blur.traits import Traits, traits_of
from cle_fft._blur.varying import DepthVaryingPsf, typical
from cle_fft._device import summary
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, is_packed
from cle_fft._device.memory import empty
from cle_fft._device.programs import Argument, load_program, longs
from cle_fft._engines import select_engine
from cle_fft._engines.interface import Formulas, Job, Step, as_triple
from cle_fft._engines.sizes import fast_lengths

# At most what an engine holds, for each voxel of its grid.
ENGINE_BYTES_PER_VOXEL = 9.6
# With the weights.
BYTES_PER_VOXEL = ENGINE_BYTES_PER_VOXEL + 4
_RUN_GROWTH = 2.5


def blending_bytes_per_voxel(psf: DepthVaryingPsf | None) -> float:
    """Return at most what a PSF that varies adds to `BYTES_PER_VOXEL`."""
    return OWN_BYTES_PER_VOXEL + (len(psf.planes) - 1) * ENGINE_BYTES_PER_VOXEL if psf else 0


def blur_bytes(
    lengths: Sequence[Any], psf_shape: Sequence[int], outer_planes: int, blended: int, own: int
) -> Any:
    """Return at most what a blur with `outer_planes` holds, for `blended` PSFs or none.

    Arrays of lengths broadcast. A method adds its `own` bytes for each voxel of the estimate.
    """
    extended = [length + taps - 1 for length, taps in zip(lengths, psf_shape, strict=True)]
    depth, *sides = map(fast_lengths, extended)
    if blended:
        # A PSF's grid is as deep as its sources and the field. Neighbours share those in the field.
        depth = np.minimum(blended * depth, depth + (blended + 1) * lengths[0])
    if len(psf_shape) == 3 and min(psf_shape[1:]) > 1:
        extended[0] = lengths[0] + min(psf_shape[0] - 1, 2 * outer_planes)
    own += 4 + (OWN_BYTES_WITHOUT_SUMS if blended else 0)
    return own * math.prod(extended) + ENGINE_BYTES_PER_VOXEL * depth * math.prod(sides)


def _runs(planes: int, count: int) -> list[int]:
    """Share out the planes beyond an end of the field, from the inside out."""
    extra = (planes - count) * np.linspace(0, 1, count + 1) ** _RUN_GROWTH
    return sorted((1 + np.diff(extra.round())).astype(int).tolist())


class Blur:
    """H takes an estimate of shape N + K - 1 to the field of view, of shape N, and H' back.

    So the estimate covers all that shines into the field, and nothing wraps. The axes of `shape`
    beyond the PSF's are frames. A method's `formulas` are fused into the end of H and of H'.
    A PSF that varies with depth needs its `planes` to be planned for. A method that
    `shortens_weights` reads them with `read_weights`.

    A single stack may have at most `outer_planes` in its estimate beyond each end of the field.
    They stand for ever longer runs of equal planes, which together reach as far as the PSF.

    Making one only plans; `allocate` takes the memory, and nothing else does. Where a call needs
    `scratch`, that is a packed float32 array of `scratch_size` voxels, whose values are lost.
    """

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        psf_shape: tuple[int, ...],
        formulas: Formulas,
        planes: Sequence[float] = (),
        *,
        outer_planes: int | None = None,
        shortens_weights: bool = False,
    ) -> None:
        self.device, self.shape, self.psf_shape = device, shape, psf_shape
        axes = list(zip(shape[-len(psf_shape) :], psf_shape, strict=True))
        self.dimensions = len(axes) - axes.count((1, 1))
        axes = [axis for axis in axes if planes or axis != (1, 1)]
        self.frame_shape = as_triple([length for length, _ in axes])
        self.taps = as_triple([taps for _, taps in axes])
        whole = as_triple([length + taps - 1 for length, taps in axes])
        runs: tuple[int, ...] = ()
        if outer_planes and 2 * outer_planes < self.taps[0] - 1:
            before, after = (_runs((self.taps[0] - n) // 2, outer_planes) for n in (1, 0))
            runs = (*before[::-1], *[1] * self.frame_shape[0], *after)
        self.extended_shape = depth, height, width = (len(runs) or whole[0], whole[1], whole[2])
        # Where the field starts in the estimate.
        lengths = zip(self.extended_shape, self.frame_shape, strict=True)
        self.margins = as_triple([(extended - length) // 2 for extended, length in lengths])
        self.frames = math.prod(shape) // math.prod(self.frame_shape)
        self.extended_size = self.frames * math.prod(self.extended_shape)
        self.scratch_size = max(self.extended_size, math.prod(psf_shape))

        shift = as_triple([taps - 1 for taps in self.taps])
        self._forward = Step(whole, self.frame_shape, shift, correlate=False)
        steps = (self._forward, self._forward.transposed())
        job = Job(self.frames, self.taps, steps, formulas, cycles=True, runs=runs)
        self._convolver = (
            Blend(device, job, planes) if planes else select_engine(device).convolver(job)
        )
        self._summarised = [
            (self.frames, math.prod(self.extended_shape)),
            (1, math.prod(psf_shape)),
        ]
        self.summariser = summary.Summariser(device, self._summarised)

        short = ShortPlanes.if_useful(device, (self.frames * depth, height, width), self.taps[1])
        self._short = short if shortens_weights else None
        self._has_psf = self._weights_count_all = False
        self._pending: cl.Event | None = None
        self._host_psf: np.ndarray | None = None
        self._traits: Traits | None = None

    @property
    def buffer_bytes(self) -> list[int]:
        """Exact after `allocate`, in which an engine may hand over to another."""
        own = [4 * self.extended_size, 4 * math.prod(self.psf_shape)]
        own += [self._short.nbytes] if self._short else []
        return [*own, *self.summariser.buffer_bytes, *self._convolver.buffer_bytes]

    def allocate(self) -> None:
        device = self.device
        self._program = load_program(device, *SOURCES, WEIGHTS, "_blur/blur.cl")
        self._convolver.allocate()
        # 1 / H'M, negated where a voxel is barely seen.
        self.inverse_weights = empty(device, (self.frames, *self.extended_shape))
        if self._short:
            self._short.allocate(device)
        self._psf = empty(device, self.psf_shape)
        partial_sums = (1, self._convolver.partial_sums.size)
        self.summariser = summary.Summariser(device, [*self._summarised, partial_sums])
        self.summariser.allocate()

    def load_psf(self, psf: AnyArray | DepthVaryingPsf, scratch: cl_array.Array) -> None:
        """Normalise and transform a real PSF, unless it has the values of the last one."""
        if isinstance(psf, DepthVaryingPsf):
            self._load_varying(psf, scratch)
            return
        assert not isinstance(self._convolver, Blend)
        _checks.require_real(psf, "psf")
        scratch = first_voxels(scratch, self.psf_shape)
        host_psf = np.array(psf, np.float32, order="C") if isinstance(psf, np.ndarray) else None
        values = psf if host_psf is None else host_psf
        if self._is_loaded(values, scratch):
            return
        totals = self.summariser.update(copy_into(self.device, scratch, values)).totals()
        if totals.non_finite:
            raise ValueError(
                f"psf has {totals.non_finite:.0f} values that are NaN or infinite as float32. "
                "Set them to zero; a PSF takes no mask."
            )
        if not totals.mean > 0:
            raise ValueError(_checks.EMPTY_PSF)
        self._has_psf = self._weights_count_all = False
        # Copies are kept, since the PSF's owner may change it in place.
        self._host_psf, self._traits = host_psf, None
        copy_into(self.device, self._psf, scratch)
        self._pass("normalise_psf", 1, scratch.size, self.summariser.frames, self._psf, scratch)
        self._convolver.load_kernel(scratch)
        self._has_psf = True

    @property
    def traits(self) -> Traits:
        """Those of the loaded PSF. One that came from the device is read back, once."""
        if self._traits is None:
            self._traits = traits_of(self._psf.get() if self._host_psf is None else self._host_psf)
        return self._traits

    @property
    def weight_offsets(self) -> cl_array.Array | None:
        return self._short.offsets if self._short and self._weights_count_all else None

    def weigh(
        self,
        data: cl_array.Array,
        scratch: cl_array.Array,
        *,
        counts_all: bool,
        spare: cl_array.Array | None = None,
    ) -> None:
        """Find H'M: how much of each voxel's light reaches the voxels of `data` that count.

        Those that do not are negative. The weights for `counts_all` last as long as the PSF.
        `spare` is more scratch, which leaves the unused memory of short weights untouched.
        """
        if counts_all and self._weights_count_all:
            return
        marks, weights = scratch, self.borrow_weights()
        if short := self._short if counts_all else None:
            marks, weights = weights if spare is None else spare, scratch
        self._pass("mark_counted", 1, data.size, data, marks)
        self.adjoint(marks, weights)
        summaries = self.summariser.update(weights, self.frames).frames
        self._pass("invert_weights", self.frames, weights.size, summaries, weights)
        if short:
            short.copy(self.device, weights, self.inverse_weights)
        self._weights_count_all = counts_all

    def borrow_weights(self) -> cl_array.Array:
        """Return the weights' memory, for any use until the next `weigh`."""
        self._weights_count_all = False
        return self.inverse_weights

    def adjoint(self, image: cl_array.Array, estimate: cl_array.Array) -> None:
        self._convolver.run(self._forward.transposed(), image, estimate)

    def start_cycles(self, estimate: cl_array.Array) -> None:
        """Announce the array for `cycle`; needed again after any change to it, or after `weigh`."""
        self._convolver.start_cycles(estimate)

    def cycle(
        self, estimate: cl_array.Array, forward: Sequence[Argument], back: Sequence[Argument]
    ) -> None:
        """Replace x by g(H' f(H x)). f and g are the formulas, with these arguments."""
        self._convolver.cycle(estimate, forward, back)
        # Staying one cycle ahead keeps the device busy, progress true and Ctrl-C prompt.
        previous, self._pending = self._pending, cl.enqueue_marker(self.device.queue)
        if previous is not None:
            previous.wait()

    def total(self) -> float:
        """Read back the sum that f made in the last cycle. Its terms must not be negative."""
        partial_sums = self._convolver.partial_sums
        return self.summariser.update(partial_sums).totals().mean * partial_sums.size

    def crop(self, estimate: cl_array.Array, units: cl_array.Array, image: cl_array.Array) -> None:
        """Write the estimate's field of view to `image`, each frame times its unit."""
        width = self.frame_shape[2]
        self._program.over_rows(
            "crop",
            image.size // width,
            width,
            longs(*self.frame_shape),
            longs(*self.extended_shape),
            longs(*self.margins),
            units,
            estimate,
            self.inverse_weights,
            self.weight_offsets,
            image,
        )

    def _load_varying(self, psf: DepthVaryingPsf, scratch: cl_array.Array) -> None:
        assert isinstance(self._convolver, Blend)
        if (
            self._has_psf
            and self._host_psf is not None
            and np.array_equal(psf.psfs, self._host_psf)
        ):
            return
        self._has_psf = self._weights_count_all = False
        self._host_psf, self._traits = psf.psfs.copy(), traits_of(typical(psf))
        self._convolver.load_kernels(psf.psfs, scratch)
        self._has_psf = True

    def _is_loaded(self, psf: AnyArray, scratch: cl_array.Array) -> bool:
        if not self._has_psf:
            return False
        if isinstance(psf, np.ndarray):
            return self._host_psf is not None and np.array_equal(psf, self._host_psf)
        if not is_packed(psf):
            psf = copy_into(self.device, scratch, psf)
        self._pass("mark_changes", 1, scratch.size, psf, self._psf, scratch)
        return not self.summariser.update(scratch).totals().mean

    def _pass(self, kernel: str, frames: int, size: int, *arguments: Argument) -> None:
        over_frames(self._program, kernel, frames, size, *arguments)
