"""Sections and curves, small enough to lie in the page."""

import base64
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

_WHITE_QUANTILE = 0.999
# Where the scale bends, by the section's mean. Both are shares of the range.
_MEANS, _KNEES = (0.003, 0.05, 0.5), (0.001, 0.02, 1)
_QUALITIES = (90, 75, 55, 35)
_MAX_BAR = 0.3
RESIDUAL_RANGE = 4
_BLUE, _WHITE, _RED, _MASKED = (33, 102, 172), (247, 247, 247), (178, 24, 43), (40, 40, 40)
_CURVE_POINTS = 40


class Picture(NamedTuple):
    """A section. Its lengths are in the specimen's proportions, whatever its number of pixels."""

    view: str
    address: str
    height_per_width: float
    bar_share: float
    bar_label: str


class Figure(NamedTuple):
    """The sections of one volume, on one scale."""

    title: str
    pictures: list[Picture]
    scale: str


class Curve(NamedTuple):
    """A line in a square of side 100, on a logarithmic scale if it can be."""

    title: str
    points: str
    low: float
    high: float
    last_iteration: int
    # Where the run stopped.
    stop: float


class Painter:
    """Draws the sections of one channel, with at most `bytes_per_pixel` in the page."""

    def __init__(self, voxel_size_um: Sequence[float | None], bytes_per_pixel: float) -> None:
        """The voxel has three sizes. Where one is unknown, pixels are drawn as squares."""
        self._bytes_per_pixel = bytes_per_pixel
        depth, height, self._width = voxel_size_um
        self.stretches = {
            view: size / self._width if size and self._width else 1.0
            for view, size in (("xy", height), ("xz", depth))
        }

    def light(self, title: str, sections: dict[str, np.ndarray], black: float | None) -> Figure:
        """From `black` or the darkest values to the brightest.

        The scale is linear up to about the mean and logarithmic beyond, since a sharp image has
        its light in few voxels and would otherwise look empty.
        """
        values = np.concatenate([section[np.isfinite(section)] for section in sections.values()])
        quantiles = [1 - _WHITE_QUANTILE, _WHITE_QUANTILE]
        low, high = np.quantile(values, quantiles).tolist() if values.size else (0, 0)
        low = black if black is not None and black < high else low
        span = high - low or 1
        mean = np.mean(((values.astype(float) - low) / span).clip(0, 1)) if values.size else 1
        knee = float(np.interp(mean, _MEANS, _KNEES))
        white = math.asinh(1 / knee)
        greys = {
            view: _bytes(np.arcsinh((section.astype(float) - low) / span / knee) / white)
            for view, section in sections.items()
        }
        grey = low + (high - low) * knee * math.sinh(white / 2)
        scale = f"asinh, {number(low)} to {number(high)}; mid-grey {number(grey)}"
        return self._panel(title, greys, scale)

    def kernel(self, title: str, sections: dict[str, np.ndarray]) -> Figure:
        """The root shows the faint rings and cones."""
        peak = max(float(np.abs(section).max()) for section in sections.values()) or 1
        greys = {view: _bytes(np.sqrt(np.abs(one) / peak)) for view, one in sections.items()}
        return self._panel(title, greys, "square root, enlarged")

    def residual(self, sections: dict[str, np.ndarray]) -> Figure:
        colours = {view: _diverging(one / RESIDUAL_RANGE) for view, one in sections.items()}
        scale = f"blue -{RESIDUAL_RANGE}, red +{RESIDUAL_RANGE}, black masked"
        return self._panel("Residual / noise", colours, scale)

    def _panel(self, title: str, sections: dict[str, np.ndarray], scale: str) -> Figure:
        return Figure(title, [self._picture(*item) for item in sections.items()], scale)

    def _picture(self, view: str, pixels: np.ndarray) -> Picture:
        rows, columns = pixels.shape[:2]
        width = columns * (self._width or 1)
        bar = _round_length(_MAX_BAR * width)
        return Picture(
            view,
            _address(pixels, self._bytes_per_pixel * rows * columns),
            rows * self.stretches[view] / columns,
            bar / width,
            f"{bar:g} {'µm' if self._width else 'px'}",
        )


def curve(title: str, values: Sequence[float], last_iteration: int, stop: int) -> Curve | None:
    """The values are evenly spaced, up to `last_iteration`."""
    every = np.array(values, float)
    if len(every) < 2 or not np.isfinite(every).all():
        return None
    low, high = float(every.min()), float(every.max())
    heights = np.log(every) if low > 0 else every
    heights = (heights.max() - heights) / (np.ptp(heights) or 1)
    kept = np.unique(np.linspace(0, len(every) - 1, _CURVE_POINTS).round().astype(int))
    end = max(last_iteration, stop)
    step = 100 * last_iteration / len(every) / end
    points = " ".join(f"{(n + 1) * step:.0f},{100 * heights[n]:.1f}" for n in kept)
    return Curve(title, points, low, high, end, 100 * stop / end)


def number(value: float) -> str:
    """Write three digits, or all before the point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)


def _diverging(shares: np.ndarray) -> np.ndarray:
    ramps = [np.interp(shares, (-1, 0, 1), one) for one in zip(_BLUE, _WHITE, _RED, strict=True)]
    return np.where(np.isnan(shares)[..., None], _MASKED, np.stack(ramps, -1)).astype(np.uint8)


def _round_length(longest: float) -> float:
    power = 10.0 ** math.floor(math.log10(longest))
    return next((step * power for step in (5, 2) if step * power <= longest), power)


def _address(pixels: np.ndarray, most_bytes: float) -> str:
    """Encode without loss if there is room, and otherwise as well as there is room for."""
    image = Image.fromarray(pixels)
    for quality in (None, *_QUALITIES):
        file = io.BytesIO()
        image.save(file, "webp", lossless=quality is None, quality=quality or 30, method=2)
        text = base64.b64encode(file.getvalue()).decode()
        if len(text) <= most_bytes:
            break
    return f"data:image/webp;base64,{text}"
