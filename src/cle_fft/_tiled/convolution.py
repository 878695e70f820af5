"""Convolution as a method, so that it goes through tiles and files as deconvolution does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cle_fft import _checks
from cle_fft._blur import reach
from cle_fft._blur.blur import ENGINE_BYTES_PER_VOXEL
from cle_fft._cle.operations import convolve_fft
from cle_fft._methods.interface import Amount, Record, Result, Survey, Tile, Watcher


@dataclass(frozen=True, eq=False)
class ConvolutionMethod:
    """`convolve_fft` as a `Method`. Its tiles share nothing, and it takes no mask."""

    kernel: np.ndarray
    halo: tuple[int, ...]
    correlate: bool
    extend_edges: bool

    needs_sample = False
    num_iterations = 0
    revision = revision_in_tiles = 1

    @classmethod
    def of(cls, kernel: object, *, correlate: bool, extend_edges: bool) -> Self:
        values = _checks.finite_kernel(kernel, "kernel")
        radii = reach.reaches(np.abs(values), reach.NEGLIGIBLE_SHARE)
        return cls(reach.cropped(values, radii), tuple(radii), correlate, extend_edges)

    @property
    def parameters(self) -> Record:
        return {
            "command": "convolve",
            "correlate": self.correlate,
            "extend_edges": self.extend_edges,
        }

    def nbytes(self, grid_voxels: Amount) -> Amount:
        return ENGINE_BYTES_PER_VOXEL * grid_voxels

    def choose_shared(self, survey: Survey[Self]) -> Record:
        return {}

    def with_shared(self, shared: Record) -> Self:
        return self

    def run(self, tile: Tile, watch: Watcher) -> Result:
        result = convolve_fft(tile.image, self.kernel, None, self.correlate, self.extend_edges)
        return Result(result.get()[tile.core], {})

    def summary(self, shared: Record, tiles: Sequence[Record]) -> Record:
        return {}
