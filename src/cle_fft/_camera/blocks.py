"""Small blocks of an image, and their spectra, in which noise can be told from the specimen.

The basis is that of orthogonal polynomials. Unlike cosines, those of high degree ignore any smooth
slope, however bright.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy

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


def passed_by(psf: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return the power that each row of the basis gets from a white specimen through the PSF."""
    lengths = [scipy.fft.next_fast_len(taps + n) for taps, n in zip(psf.shape, shape, strict=True)]
    correlation = scipy.fft.irfftn(
        np.abs(scipy.fft.rfftn(psf.astype(float) / psf.sum(), lengths)) ** 2, lengths
    )
    places = np.indices(shape).reshape(len(shape), math.prod(shape))
    covariance = correlation[tuple(places[:, :, None] - places[:, None])]
    rows = basis(tuple(shape))
    return np.maximum(np.sum(rows @ covariance * rows, axis=1), 1e-14 * correlation.flat[0])
