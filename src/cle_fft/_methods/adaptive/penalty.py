"""The smoothness penalty on the device; see penalty.cl."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.blur import Blur
from cle_fft._blur.passes import copy_into, first_voxels
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.programs import Argument, Program, longs
from cle_fft._engines.interface import Triple, as_triple
from cle_fft._methods.adaptive.evidence import Prior

# As in formulas.cl and penalty.cl.
GUARD = 32
_STRIP = 4
_NONE = np.int64(-1)
_TABLE_SHAPE = (21, 33, 2)
# The planes and rows that share their energies, over the reach of G.
_BLOCK = 2
# A band of this size stays in the last-level cache through all passes.
_BAND_VOXELS_PER_CORE = 1 << 19


class Penalty:
    """Turns v, which `pull` holds, into the penalty's gradient there.

    Between the guards, `scratch` is free from one gradient to the next.
    """

    def __init__(self, blur: Blur, margins: Triple) -> None:
        """It acts on the field of view and up to `margins` around it."""
        self._blur, self._size = blur, blur.extended_size
        _, height, width = blur.extended_shape
        corner = np.maximum(np.subtract(blur.margins, margins), 0)
        self._shape = as_triple((blur.extended_shape - 2 * corner).tolist())
        self._layout = (int(corner @ (height * width, width, 1)), height * width, width)
        depth, height, width = self._shape
        coarse_size = -(-depth // _BLOCK) * -(-height // _BLOCK) * width
        guarded = self._size + 2 * GUARD
        # While the weights are being chosen, their memory holds the energies.
        roots = max(self._size, 2 * coarse_size + 2 * GUARD)
        sizes = (guarded, guarded, roots, -(-self._size // 2), coarse_size, math.prod(_TABLE_SHAPE))
        self.buffer_bytes = [4 * size for size in sizes]

    def allocate(self, program: Program) -> None:
        self._program = program
        self.pull, self.scratch, self._roots, self.stiffness, self._coarse_roots, self._table = (
            empty(self._blur.device, (nbytes // 4,)) for nbytes in self.buffer_bytes
        )

    def start(self, prior: Prior) -> None:
        """Take a prior, with no weights yet."""
        self._prior, device, shape = prior, self._blur.device, self._shape
        copy_into(device, self._table, prior.table)
        block: Triple = (_BLOCK * prior.reach[0], _BLOCK * prior.reach[1], 1)
        self._coarse = [-(-length // n) for length, n in zip(shape, block, strict=True)]
        self._lattice = longs(
            *shape, *prior.reach, *block, *self._coarse, prior.lean, *self._layout
        )
        for array in (self.pull, self.scratch, self._roots, self.stiffness):
            zeroed(device, array)

    def find_gradient(self, *, reweigh: bool, photons: float) -> None:
        """p = B (w1 Bv + B (w2 B²v)). `photons` is their number in one unit of v²."""
        pull, scratch, roots = self.pull, self.scratch, self._roots
        first, second = np.int64(0), np.int64(self._size)
        start, *rest = (
            (pull, scratch, roots, _NONE, _NONE),
            (scratch, pull, roots, second, _NONE),
            (pull, scratch, roots, _NONE, first),
            (scratch, pull, roots, _NONE, _NONE),
        )
        if reweigh:
            self._smooth("high_pass", start, (scratch, pull, roots, _NONE, _NONE))
            self._reweigh(photons)
            self._smooth("high_pass", *rest)
        else:
            self._smooth("high_pass", start, *rest)

    @contextlib.contextmanager
    def lent_scratch(self, shape: Sequence[int]) -> Iterator[cl_array.Array]:
        """Lend memory of up to the estimate's size, between two iterations."""
        yield first_voxels(self.scratch, shape)
        zeroed(self._blur.device, first_voxels(self.scratch, (GUARD,)))

    def _smooth(self, kernel: str, *passes: Sequence[Argument]) -> None:
        """Launch a kernel once with each set of arguments.

        A CPU takes a band of rows through all passes while it is in the cache. Each pass stays one
        span behind the last, which has then written what it reads, and read what it overwrites.
        A span is the rows of `reach` interleaved strips.
        """
        (depth, height, width), reach = self._shape, self._prior.reach[1]
        device, side = self._blur.device, _floats(*self._prior.side)
        spans = -(-height // (_STRIP * reach))
        # With a lean, a pass reads farther, and stays so many spans behind.
        gap = -(-(reach + abs(self._prior.lean) * self._prior.reach[0]) // (_STRIP * reach))
        band = end = spans + gap * (len(passes) - 1)
        if device.is_cpu:
            band = -(
                -_BAND_VOXELS_PER_CORE * device.compute_units * spans // math.prod(self._shape)
            )
        for start in range(0, end, band):
            for lag, arguments in zip(itertools.count(0, gap), passes):
                if own := range(max(start - lag, 0), min(start + band - lag, spans)):
                    first_strip, strips = np.uint32(own.start * reach), len(own) * reach * depth
                    self._program.over_rows(
                        kernel, strips, width, self._lattice, side, first_strip, *arguments
                    )

    def _reweigh(self, photons: float) -> None:
        program, blur, lattice, prior = self._program, self._blur, self._lattice, self._prior
        coarse_rows, width = math.prod(self._coarse[:2]), self._coarse[2]
        arrays = (self.scratch, self.pull, self._roots)
        program.over_rows("block_energies", coarse_rows, width, lattice, *arrays)
        program.over_rows(
            "look_up_weights",
            coarse_rows,
            width,
            lattice,
            np.float32(photons),
            self._table,
            self._roots,
            self._coarse_roots,
        )
        program.over_rows(
            "spread_weights",
            math.prod(self._shape[:2]),
            width,
            lattice,
            np.float32(prior.best_seen),
            np.int64(self._size),
            blur.inverse_weights,
            self._coarse_roots,
            self._roots,
            self.pull,
        )
        self._smooth("find_stiffness", (self.pull, self.stiffness))


def _floats(*values: float) -> np.void:
    return np.void(np.array(values, np.float32).tobytes())
