"""Small blocks of an image, and their spectra, in which noise can be told from the specimen.

The basis is that of orthogonal polynomials. Unlike cosines, those of high degree ignore any smooth
slope, however bright.
"""

import functools
import math

import numpy as np

from cle_fft._blur.traits import once_for_each_psf
from cle_fft._engines.sizes import next_smooth
from cle_fft._model.tile import Tile

MAX_SIDE = 16
_SIDES = {1: (MAX_SIDE,), 2: (8, 8), 3: (4, 8, 8)}
_MAX_VOXELS = 1 << 19


def blocks_in(tile: Tile, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers and the values of the sampled blocks that start in the tile's core.

    They lie on a lattice that depends only on the frame's shape, so tiles agree with the whole.
    """
    sides = np.minimum(_SIDES[values.ndim], tile.frame_shape)
    counts = np.array(tile.frame_shape) // sides
    while counts.prod() * sides.prod() > _MAX_VOXELS:
        counts[counts.argmax()] = counts.max() * 0.9
    numbers, corners = [], []
    for length, side, count, window, core in zip(
        tile.frame_shape, sides, counts, tile.window, tile.core, strict=True
    ):
        starts = np.linspace(0, length - side, count).astype(int) - window.start
        numbers.append(np.flatnonzero((starts >= core.start) & (starts < core.stop)))
        corners.append(starts[numbers[-1]])
    blocks = np.lib.stride_tricks.sliding_window_view(values, tuple(sides))[np.ix_(*corners)]
    places = np.ravel_multi_index(np.ix_(*numbers), tuple(counts))
    return places.ravel(), blocks.reshape(-1, *sides)


@functools.cache
def basis(shape: tuple[int, ...]) -> np.ndarray:
    """Return a row for each product of polynomials, with the degrees in C order."""
    vanders = (np.polynomial.legendre.legvander(np.linspace(-1, 1, n), n - 1) for n in shape)
    return functools.reduce(np.kron, (np.linalg.qr(vander)[0].T for vander in vanders))


@once_for_each_psf
def passed_by(psf: np.ndarray, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    """Return the power that each row of the basis gets from a white specimen through the PSF.

    A second row has it for the PSF smoothed by a Gaussian of `sigma`.
    """
    radius = round(4 * sigma)
    taps = np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
    taps = np.convolve(taps, taps) / taps.sum() ** 2
    lags = [np.arange(1 - n - 2 * radius, n + 2 * radius) for n in shape]
    lengths = [
        next_smooth(k + int(lag[-1]), (2, 3, 5)) for k, lag in zip(psf.shape, lags, strict=True)
    ]
    values = psf.astype(float) / psf.sum()
    spectrum = np.fft.rfftn(values, lengths, range(psf.ndim))
    correlation = spectrum.real**2 + spectrum.imag**2
    correlation[..., 1 : (lengths[-1] + 1) // 2] *= 2
    # Only a few lags are wanted, so sums are faster than the inverse transform.
    for length, lag in zip(lengths[::-1], lags[::-1], strict=True):
        angles = 2 * np.pi / length * np.outer(lag, np.arange(correlation.shape[-1]))
        correlation = np.tensordot(np.exp(1j * angles) / length, correlation, (1, -1))
    smooth = correlation = correlation.real
    for axis in range(psf.ndim):
        smooth = np.apply_along_axis(np.convolve, axis, smooth, taps, "same")
    centre = np.array(correlation.shape)[:, None, None] // 2
    places, rows = np.indices(shape).reshape(len(shape), math.prod(shape)), basis(shape)
    pairs = tuple(places[:, :, None] - places[:, None] + centre)
    return np.array(
        [
            np.maximum(np.sum(rows @ values[pairs] * rows, axis=1), 1e-14 * values.max())
            for values in (correlation, smooth)
        ]
    )
