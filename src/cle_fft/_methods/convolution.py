"""Convolution as a method, so that it goes through tiles and files as deconvolution does."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cle_fft._blur import reach
from cle_fft._blur.blur import ENGINE_BYTES_PER_VOXEL
from cle_fft._convolution import convolve
from cle_fft._device.context import current_device
from cle_fft._engines.interface import Boundary
from cle_fft._methods.interface import Amount, Method, TileResult, Watcher
from cle_fft._model.tile import Tile


@dataclass(frozen=True, eq=False, kw_only=True)
class ConvolutionMethod(Method):
    """Its tiles share nothing, and it takes no mask."""

    correlate: bool
    extend_edges: bool

    option_names = ("correlate", "extend_edges")

    @classmethod
    def of(cls, psf: np.ndarray, *options: Any) -> Self:
        radii, (correlate, extends) = reach.reaches(np.abs(psf), reach.NEGLIGIBLE_SHARE), options
        return cls(reach.cropped(psf, radii), (*radii,), correlate=correlate, extend_edges=extends)

    def nbytes(self, grid_voxels: Amount) -> Amount:
        return ENGINE_BYTES_PER_VOXEL * grid_voxels

    def run(self, tile: Tile, watch: Watcher) -> TileResult:
        boundary: Boundary = "nearest" if self.extend_edges else "constant"
        result = convolve(current_device(), tile.image, self.kernel, None, boundary, self.correlate)
        return TileResult(result.get()[tile.core], {})
