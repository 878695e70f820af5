"""The old names of the methods."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from cle_fft._deconvolve import Deconvolved
from cle_fft._methods.interface import Tile, unwatched
from cle_fft._methods.richardson_lucy import RichardsonLucyMethod
from cle_fft._tiled.convolution import ConvolutionMethod
from cle_fft._tiled.driver import default_budget as default_budget
from cle_fft._tiled.tiles import own_device


class Convolve(ConvolutionMethod):
    def __call__(self, frame: np.ndarray) -> np.ndarray:
        with own_device():
            return super().run(Tile(frame, None, (), ()), unwatched).image


@dataclass(frozen=True, eq=False)
class Deconvolve(RichardsonLucyMethod):
    watch: Any = unwatched

    def counting(self, count: int) -> "Deconvolve":
        settings = self.settings._replace(num_iterations=count)
        return dataclasses.replace(self, settings=settings, num_iterations=count)

    def run(self, frame: Any) -> Any:  # type: ignore[override]
        with own_device():
            result = super().run(Tile(frame, None, (), ()), self.watch)
        return Deconvolved(result.image, *(result.record.values() or (0, "fixed", ())))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return self.run(frame).image


Work = Convolve | Deconvolve
