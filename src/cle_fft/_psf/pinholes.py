"""The share of a point's emission that passes a pinhole, or a spinning disk's many."""

import math

import numpy as np
import scipy

from cle_fft._psf import gridded, radial
from cle_fft._psf.optics import Optics


def through_a_pinhole(
    emission: Optics, pinhole_au: float, defocus: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    pinhole, step = pinhole_au * emission.airy_radius, radii[1]
    # Points that cover half of the pinhole; the other half mirrors them.
    rings, ring_weights = radial.legendre_nodes(pinhole, emission.airy_radius)
    rings = (rings + 1) / 2
    spokes = 2 * len(rings)
    points = pinhole * np.outer(rings, np.exp(1j * np.pi * (np.arange(spokes) + 0.5) / spokes))
    weights = np.outer(rings * ring_weights, np.ones(spokes))

    wider = np.arange(len(radii) + math.ceil(pinhole / step) + 1) * step
    positions = np.abs(radii[:, None] - points.ravel()) / step
    return radial.weighted_means(emission.intensity(defocus, wider), positions, weights)


def through_a_disk(
    emission: Optics, pinhole_au: float, spacing_au: float, defocus: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Sum over an endless hexagonal lattice of pinholes, and average over its turning.

    That is a Fourier series, which ends at the objective's highest frequency.
    """
    airy = emission.airy_radius
    lowest, highest = 1 / (math.sqrt(3) * spacing_au * airy), 2 * emission.na / emission.wavelength
    steps = np.arange(-math.ceil(1.2 * highest / lowest), math.ceil(1.2 * highest / lowest) + 1)
    squares = np.add.outer(steps**2, steps**2) + np.outer(steps, steps)
    squares, counts = np.unique(squares[squares < (highest / lowest) ** 2], return_counts=True)
    frequencies = 2 * np.pi * lowest * np.sqrt(squares)

    # Beyond the cone of rays and some rings, the light is faint.
    farthest = np.abs(defocus - emission.focus).max() + abs(emission.focus)
    reach = emission.cone_slope * farthest + 30 * airy
    nodes, weights = radial.legendre_nodes(reach, airy)
    rings = reach * (nodes + 1) / 2
    light = emission.intensity(defocus, rings) * (rings * weights * reach)
    transfer = light @ scipy.special.j0(np.outer(rings, frequencies))
    cell = 2 * math.sqrt(3) * (spacing_au * airy) ** 2
    pinhole = np.pi / cell * counts * _disc(frequencies * pinhole_au * airy)
    return ((transfer * pinhole) @ scipy.special.j0(np.outer(frequencies, radii))).clip(0)


def through_a_pinhole_on_grid(
    emission: Optics, pinhole_au: float, defocus: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    pinhole = pinhole_au * emission.airy_radius
    # The emission alone has half the detail of its product with the laser.
    step = 0.9 * emission.wavelength / (4 * emission.na)
    wider = gridded.samples_within(samples[-1] + pinhole, step)
    sides = (scipy.fft.next_fast_len(len(wider), real=True),) * 2
    frequencies = scipy.fft.fftfreq(sides[0], step)[:, None], scipy.fft.rfftfreq(sides[0], step)
    disc = _disc(2 * np.pi * pinhole * np.hypot(*frequencies)).astype(np.float32)
    light = scipy.fft.irfft2(scipy.fft.rfft2(emission.on_grid(defocus, wider), sides) * disc, sides)
    matrix = gridded.interpolation(wider, samples)
    return matrix @ light[:, : len(wider), : len(wider)] @ matrix.T


def through_a_disk_on_grid(
    emission: Optics, pinhole_au: float, spacing_au: float, defocus: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    """Only its own pinhole shows a pattern's shape. The others circle it, and see it as round."""
    step = emission.airy_radius / 8
    places = np.hypot(samples[:, None], samples).reshape(-1, 1) / step
    radii = step * np.arange(places.max() + 2)
    others = through_a_disk(emission, pinhole_au, spacing_au, defocus, radii)
    others -= through_a_pinhole(emission, pinhole_au, defocus, radii)
    own = through_a_pinhole_on_grid(emission, pinhole_au, defocus, samples)
    return own + radial.weighted_means(others, places, np.ones(1)).reshape(own.shape)


def _disc(phase: np.ndarray) -> np.ndarray:
    """Return the mean of a wave over a disc, at whose rim it has this phase."""
    return np.divide(2 * scipy.special.j1(phase), phase, out=np.ones_like(phase), where=phase > 0)
