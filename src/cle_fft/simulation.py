"""A simulated specimen and its microscope image, for demonstrations."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, signal

from cle_fft import psf as models
from cle_fft.io import Channel, Stack

__all__ = ["blurred_cells", "relative_error"]


def blurred_cells(shape: tuple[int, int, int]) -> tuple[Stack, Stack, Stack]:
    """Return a widefield stack in photons, its PSF, and the specimen."""
    optics: dict[str, Any] = {
        "na": 1.4,
        "immersion_index": 1.515,
        "voxel_size_um": (0.16, 0.065, 0.065),
    }
    psf = models.widefield(**optics, wavelength_nm=520, shape=(25, 49, 49))
    channels = (Channel(wavelength_nm=520, mode="WideField"),)
    image, truth = simulate(shape, psf)
    return (
        Stack(image, "ZYX", channels=channels, name="cells", **optics),
        Stack(psf, "ZYX", channels=channels, name="PSF", **optics),
        Stack(truth, "ZYX", channels=channels, name="truth", **optics),
    )


class Simulation(NamedTuple):
    image: np.ndarray
    truth: np.ndarray


def simulate(shape: tuple[int, int, int], psf: np.ndarray, photons: float = 200.0) -> Simulation:
    """Image a specimen that continues past the field of view."""
    random = np.random.default_rng(0)
    return observe(cells(tuple(np.add(shape, psf.shape) - 1), random), psf, photons, random)


def cells(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Return a volume of shells, filaments and beads."""
    scene = np.zeros(shape)
    for _ in range(1 + scene.size // 150_000):
        _add_shell(scene, random)
    for _ in range(1 + scene.size // 60_000):
        _add_filament(scene, random)
    beads = random.integers(0, shape, (1 + scene.size // 15_000, 3))
    scene[tuple(beads.T)] += 60
    return ndimage.gaussian_filter(scene, 0.9) + 0.01


def observe(
    scene: np.ndarray, psf: np.ndarray, photons: float, random: np.random.Generator
) -> Simulation:
    """Image the middle of a scene, with shot noise. `photons` is the mean count in a voxel.

    SciPy computes the blur in float64, so that it shares nothing with what is being demonstrated.
    """
    blurred = signal.fftconvolve(scene, psf / psf.sum(), "valid").clip(0)
    gain = photons / blurred.mean()
    starts = [taps - 1 - taps // 2 for taps in psf.shape]
    truth = scene[tuple(slice(s, s + n) for s, n in zip(starts, blurred.shape, strict=True))]
    return Simulation(
        random.poisson(gain * blurred).astype(np.float32), (gain * truth).astype(np.float32)
    )


def relative_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Return the norm of their difference, over that of the truth."""
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def _add_shell(scene: np.ndarray, random: np.random.Generator) -> None:
    centre = random.uniform(0, scene.shape)
    radii = random.uniform(9, 20) * np.array([0.5, 1, random.uniform(0.7, 1.3)])
    box = tuple(
        slice(max(int(middle - 1.5 * radius), 0), min(int(middle + 1.5 * radius), length))
        for middle, radius, length in zip(centre, radii, scene.shape, strict=True)
    )
    axes = zip(np.ogrid[box], centre, radii, strict=True)
    distance = np.sqrt(sum(((axis - middle) / radius) ** 2 for axis, middle, radius in axes))
    scene[box] += random.uniform(0.6, 1.4) * np.exp(-(((distance - 1) * radii[1]) ** 2) / 2)


def _add_filament(scene: np.ndarray, random: np.random.Generator) -> None:
    steps = 300
    heading = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.04, steps))
    climb = np.full(steps, random.normal(0, 0.1))
    moves = np.stack([climb, np.sin(heading), np.cos(heading)], axis=1) / 2
    points = np.rint(random.uniform(0, scene.shape) + np.cumsum(moves, axis=0)).astype(int)
    inside = points[np.all((points >= 0) & (points < scene.shape), axis=1)]
    np.add.at(scene, tuple(inside.T), random.uniform(2, 5))
