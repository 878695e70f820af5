"""Specimens, in voxels of a known size in micrometres. Each fills an array around the field."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

Shape = Sequence[int]


def organelles(shape: Shape, field: Shape, voxel: Sequence[float], random) -> np.ndarray:
    """Shells, fibres and granules that go on past the field."""
    scene, size = np.zeros(shape), np.multiply(shape, voxel)
    volume = size.prod()
    for _ in range(int(volume / 45) + 1):
        box, distance = _around(shape, voxel, random.random(3) * size, 1.7)
        radius = random.uniform(0.6, 1.3)
        scene[box] += random.uniform(0.3, 0.8) * np.exp(-(((distance - radius) / 0.13) ** 2) / 2)
    thin = np.zeros(shape)
    for _ in range(int(volume / 30) + 1):
        turns = np.cumsum(random.normal(size=(300, 3)) * 0.04, axis=0)
        steps = (random.normal(size=3) + turns) * (0.35, 1, 1)
        steps *= 0.02 / np.linalg.norm(steps, axis=1, keepdims=True)
        _deposit(thin, voxel, random.random(3) * size + np.cumsum(steps, axis=0), 4.5e-4)
    count = int(volume / 4) + 1
    _deposit(thin, voxel, random.random((count, 3)) * size, random.uniform(0.01, 0.04, count))
    return scene + ndimage.gaussian_filter(thin, 0.07 / np.array(voxel)) + 0.005


def nucleus(shape: Shape, field: Shape, voxel: Sequence[float], random) -> np.ndarray:
    """One mottled body in the dark, inside the field."""
    axes = np.ix_(*((np.arange(n) - (n - 1) / 2) / m for n, m in zip(shape, field, strict=True)))
    radius = np.sqrt(sum((one / random.uniform(0.28, 0.38)) ** 2 for one in axes))
    mottle = ndimage.gaussian_filter(random.normal(size=shape), 0.13 / np.array(voxel))
    return np.exp(0.5 * mottle / mottle.std()) * np.clip((1 - radius) * 12, 0, 1)


def spots(shape: Shape, field: Shape, voxel: Sequence[float], random) -> np.ndarray:
    """Granules about as small as the PSF, of any brightness, in a faint glow."""
    scene, size = np.zeros(shape), np.multiply(shape, voxel)
    count = int(25 * np.prod(shape) / np.prod(field))
    _deposit(scene, voxel, random.random((count, 3)) * size, random.uniform(0.2, 1, count))
    scene = ndimage.gaussian_filter(scene, 0.08 / np.array(voxel))
    return scene + 0.2 * scene.mean()


def sphere(shape: Shape, field: Shape, voxel: Sequence[float], random) -> np.ndarray:
    """One even ball in the middle."""
    radius = 0.3 * min(np.multiply(field, voxel))
    box, distance = _around(shape, voxel, np.subtract(shape, 1) / 2 * voxel, 2 * radius)
    scene = np.zeros(shape)
    scene[box] = np.clip((radius - distance) / voxel[1] + 0.5, 0, 1)
    return scene


SPECIMENS = {one.__name__: one for one in (organelles, nucleus, spots, sphere)}


def _around(shape: Shape, voxel: Sequence[float], centre: np.ndarray, reach: float) -> tuple:
    """Return a box around a point, and its voxels' distances from it."""
    box = tuple(
        slice(max(int((at - reach) / size), 0), min(int((at + reach) / size) + 1, n))
        for at, size, n in zip(centre, voxel, shape, strict=True)
    )
    axes = zip(np.ogrid[box], voxel, centre, strict=True)
    return box, np.sqrt(sum((index * size - at) ** 2 for index, size, at in axes))


def _deposit(scene: np.ndarray, voxel: Sequence[float], points: np.ndarray, light) -> None:
    """Share each point's light among the eight voxels around it."""
    below, share = np.divmod(points / voxel, 1)
    for corner in np.ndindex(2, 2, 2):
        index = (below + corner).astype(int)
        weights = np.where(corner, share, 1 - share).prod(axis=1) * light / np.prod(voxel)
        inside = ((index >= 0) & (index < scene.shape)).all(axis=1)
        np.add.at(scene, tuple(index[inside].T), weights[inside])
