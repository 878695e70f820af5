"""Turning a pattern without symmetry into voxels. Lengths are micrometres.

Light has no detail beyond the objective's limit. So a pattern is computed on a grid that is just
fine enough for that, and pixels of any size and place are interpolated from it.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from cle_fft._psf.radial import Pattern, legendre_nodes
from cle_fft._psf.widths import peak_position

_OVERSAMPLING = 1.1
# Of Lanczos's window, in samples.
_REACH = 5
# So many are computed at once, which bounds the memory.
_PLANES = 16


def finest_steps(pattern: Pattern) -> np.ndarray:
    """Return those along z, y and x that lose nothing."""
    lateral = pattern.optics.wavelength / (4 * pattern.optics.na)
    steps = np.array([pattern.axial_radius / 2, lateral, lateral])
    return steps / pattern.bandwidth / _OVERSAMPLING


def samples_within(reach: float, step: float) -> np.ndarray:
    """Return enough places to interpolate up to `reach` from zero."""
    count = math.ceil(reach / step) + _REACH
    return step * np.arange(-count, count + 1)


def interpolation(
    samples: np.ndarray, places: np.ndarray, pixel: float = 0.0, blur: float = 0.0
) -> np.ndarray:
    """Return the matrix from even `samples` to the means over a `pixel` around each place.

    `blur` is the sigma of a Gaussian that smooths them too.
    """
    step = samples[1] - samples[0]
    nodes, weights = legendre_nodes(pixel, 4 * step)
    offsets = nodes * pixel / 2
    if blur:
        nodes, shares = scipy.special.roots_hermitenorm(3 + 2 * math.ceil(2 * blur / step))
        offsets, weights = np.add.outer(offsets, blur * nodes), np.outer(weights, shares)
    distances = (places[:, None, None] + offsets.ravel() - samples[:, None]) / step
    taps = np.sinc(distances) * np.sinc(distances / _REACH) * (np.abs(distances) < _REACH)
    matrix = taps @ (weights.ravel() / weights.sum())
    return (matrix / matrix.sum(axis=1, keepdims=True).clip(0.5)).astype(np.float32)


def render(
    pattern: Pattern,
    voxel_size: np.ndarray,
    shape: Sequence[int],
    centre: Sequence[float],
    blur: Sequence[float] = (0, 0, 0),
) -> np.ndarray:
    """As `radial.render`, about a `centre` that is a defocus, y and x. `blur` has three sigmas."""
    sizes, lengths, steps = [0, *voxel_size][-3:], [1, *shape][-3:], finest_steps(pattern)
    z, y, x = (
        at + (np.arange(n) - n // 2) * size
        for at, n, size in zip(centre, lengths, sizes, strict=True)
    )
    reach = np.abs([*y, *x]).max() + max(sizes[1:]) / 2 + 3 * max(blur[1:])
    samples, depths = samples_within(reach, steps[1]), z
    rows, columns = (interpolation(samples, (y, x)[n], sizes[n + 1], blur[n + 1]) for n in (0, 1))
    if blur[0]:
        depths = centre[0] + samples_within(np.abs(z - centre[0]).max() + 3 * blur[0], steps[0])
    some_planes = np.array_split(depths, math.ceil(len(depths) / _PLANES))
    planes = np.concatenate([rows @ pattern.on_grid(z, samples) @ columns.T for z in some_planes])
    if blur[0]:
        planes = np.tensordot(interpolation(depths, z, 0, blur[0]), planes, 1)
    return planes.clip(0).reshape(shape)


def peak_of(pattern: Pattern) -> np.ndarray:
    """Return the defocus, y and x of the brightest point, which aberrations move."""
    optics, steps = pattern.optics, finest_steps(pattern) / 2
    spread = 1 + sum(abs(size) for _, size in optics.aberrations)
    z = optics.focus + samples_within(pattern.axial_radius * spread / 2, steps[0])
    samples = samples_within(optics.airy_radius * spread / 2, steps[1])
    return [z[0], samples[0], samples[0]] + steps * peak_position(
        pattern.on_grid(z, samples), smooths=False
    )
