"""PSFs as the Fourier transform of a vectorial pupil on a square grid. Lengths are micrometres."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, interpolate, signal, special

# Zernike polynomials with a root mean square of one, of the pupil's radius and angle.
_MODES = {
    "spherical": lambda r, a: 5**0.5 * (6 * r**4 - 6 * r**2 + 1),
    "coma": lambda r, a: 8**0.5 * (3 * r**3 - 2 * r) * np.cos(a),
    "astigmatism": lambda r, a: 6**0.5 * r**2 * np.sin(2 * a),
    "trefoil": lambda r, a: 8**0.5 * r**3 * np.cos(3 * a),
}
# Each pixel is summed from so many points along each side.
_POINTS = 3


@dataclass(frozen=True)
class Lens:
    """A widefield microscope, or with a pinhole a confocal one."""

    na: float
    wavelength: float
    index: float
    voxel: tuple[float, float, float]
    shape: tuple[int, int, int]
    pinhole_au: float | None = None
    # Pairs of a mode's name and its root mean square in radians.
    aberrations: tuple[tuple[str, float], ...] = ()
    # The share of the light that is scattered into a halo about a micrometre wide.
    scatter: float = 0.0

    @property
    def laser(self) -> float:
        return self.wavelength / 1.08

    @property
    def optics(self) -> dict[str, Any]:
        """What a user would give to a PSF model."""
        optics = {"na": self.na, "wavelength_nm": 1000 * self.wavelength}
        optics |= {"immersion_index": self.index, "voxel_size_um": self.voxel}
        if self.pinhole_au:
            optics |= {"pinhole_au": self.pinhole_au, "excitation_nm": 1000 * self.laser}
        return optics


def image_of_beads(
    lens: Lens, places: np.ndarray, diameter: float, shape: tuple[int, int, int]
) -> np.ndarray:
    """Return the light of balls at `places`, with a peak of about one.

    A ball is three discs. A place is that of the PSF's brightest point. The stack is square, and
    its light wraps around.
    """
    side, step = shape[1], lens.voxel[1] / _POINTS
    # Fine enough to interpolate between, and deep enough for any place.
    depths = np.arange(-shape[0] - 3, shape[0] + 4, 0.5) * lens.voxel[0]
    planes = fft.fft2(_detected(lens, depths, side))
    spline = interpolate.make_interp_spline(depths, planes, 3)
    ky, kx = np.meshgrid(*[fft.fftfreq(_POINTS * side, step)] * 2, indexing="ij")
    spectrum, middle = 0, np.array([0, 1, 1]) * (side // 2) * lens.voxel[1]
    for offset, weight in zip(*np.polynomial.legendre.leggauss(3), strict=True):
        radius = diameter / 2 * np.sqrt(1 - offset**2)
        phase = 2 * np.pi * radius * np.hypot(ky, kx) + 1e-9
        disc = weight * radius**2 * special.j1(phase) / phase
        for z, y, x in places - peak_of(lens) - middle:
            defocus = np.arange(shape[0]) * lens.voxel[0] - z - offset * diameter / 2
            spectrum += spline(defocus) * (disc * np.exp(-2j * np.pi * (ky * y + kx * x)))
    light = fft.ifft2(spectrum).real.reshape(-1, side, _POINTS, side, _POINTS).sum(axis=(2, 4))
    return light.clip(0) / light.max()


@functools.cache
def peak_of(lens: Lens) -> np.ndarray:
    """Return the defocus, y and x of the brightest point."""
    steps, side = np.array([0.04, *[lens.voxel[1] / _POINTS] * 2]), 48
    light = _detected(lens, steps[0] * np.arange(-20, 21), side)
    top = np.array(np.unravel_index(light.argmax(), light.shape))
    for_axes = [
        (light[tuple(top - unit)], light[tuple(top + unit)]) for unit in np.eye(3, dtype=int)
    ]
    rest = [(b - a) / (2 * (2 * light.max() - a - b)) for a, b in for_axes]
    return (top + rest - [20, *[_POINTS * (side // 2) + _POINTS // 2] * 2]) * steps


@functools.lru_cache(8)
def psf_of(lens: Lens) -> np.ndarray:
    """Return it with a sum of one, and with its brightest voxel in the middle."""
    depth, height, width = lens.shape
    # Aberrations move the focus, so there are planes and pixels to spare.
    spare = 6 if lens.aberrations else 0
    side = fft.next_fast_len(max(height, width) + 32)
    defocus = (np.arange(depth + 2 * spare) - depth // 2 - spare) * lens.voxel[0]
    light = _detected(lens, defocus, side)
    light = light.reshape(-1, side, _POINTS, side, _POINTS).sum(axis=(2, 4), dtype=float).clip(0)
    peak = np.unravel_index(light.argmax(), light.shape)
    box = (slice(at - n // 2, at - n // 2 + n) for at, n in zip(peak, lens.shape, strict=True))
    psf = light[tuple(box)] / light[peak]
    psf /= psf.sum()
    if lens.scatter:
        axes = [
            (np.arange(n) - n // 2) * size for n, size in zip(lens.shape, lens.voxel, strict=True)
        ]
        z, y, x = np.ix_(*axes)
        halo = (1 + (z / 2) ** 2 + y**2 + x**2) ** -2.0
        psf = (1 - lens.scatter) * psf + lens.scatter * halo / halo.sum()
    return psf


def _detected(lens: Lens, defocus: np.ndarray, side: int) -> np.ndarray:
    light = _intensity(lens, lens.wavelength, defocus, side)
    if lens.pinhole_au:
        radius = lens.pinhole_au * 0.61 * lens.wavelength / lens.na / lens.voxel[1] * _POINTS
        y, x = np.ogrid[-int(radius) - 1 : int(radius) + 2, -int(radius) - 1 : int(radius) + 2]
        pinhole = np.clip(radius + 0.5 - np.hypot(y, x), 0, 1)[None].astype(np.float32)
        light = signal.fftconvolve(light, pinhole, "same", axes=(1, 2))
        light *= _intensity(lens, lens.laser, defocus, side)
    return light


def _intensity(lens: Lens, wavelength: float, defocus: np.ndarray, side: int) -> np.ndarray:
    """Return planes of `_POINTS * side` points, with the axis amid the middle pixel."""
    points = _POINTS * side
    frequencies = fft.fftfreq(points, lens.voxel[1] / _POINTS)
    ky, kx = np.meshgrid(frequencies, frequencies, indexing="ij")
    limit = lens.na / wavelength
    radius, angle = np.hypot(ky, kx) / limit, np.arctan2(ky, kx)
    aperture = np.clip((1 - radius) * limit / frequencies[1] + 0.5, 0, 1)
    sine = np.minimum(radius, 1) * lens.na / lens.index
    cosine = np.sqrt(1 - sine**2)
    phase = sum(
        size * _MODES[name](np.minimum(radius, 1), angle) for name, size in lens.aberrations
    )
    centre = (_POINTS * (side // 2) + _POINTS // 2) * lens.voxel[1] / _POINTS
    pupil = aperture / np.sqrt(cosine) * np.exp(1j * (phase - 2 * np.pi * centre * (ky + kx)))
    # What dipoles along x, y and z send into the two polarisations.
    c, s = np.cos(angle), np.sin(angle)
    mixed = 2**0.5 * (cosine - 1) * c * s
    fields = np.array([cosine * c * c + s * s, cosine * s * s + c * c, mixed, sine * c, sine * s])
    fields = (fields * pupil).astype(np.complex64)
    advance = (2 * np.pi * lens.index / wavelength * cosine).astype(np.float32)
    return np.array(
        [
            np.sum(np.abs(fft.ifft2(fields * np.exp(1j * z * advance))) ** 2, 0)
            for z in defocus.tolist()
        ]
    )
