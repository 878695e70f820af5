"""Specimens that move: past a tilted light sheet, or with a drifting stage.

Each is a cloud of points, whose images are summed in Fourier space. So no place is rounded to
the voxels. Lengths are micrometres. The camera has gain 2 and offset 100.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import fft, interpolate

NA, WAVELENGTH, INDEX, SHEET, PIXEL = 1.0, 0.52, 1.333, 1.2, 0.11
OPTICS = {"na": NA, "wavelength": 1000 * WAVELENGTH, "immersion": INDEX, "vectorial": False}
OPTICS |= {"mode": "light_sheet", "sheet_thickness": SHEET}
_AXIAL_FWHM, _LATERAL_FWHM = 0.79, 0.28
# In pixels; a point's light ends within it.
_MARGIN = 24
# The depths at which the transfer function is known, and one of how many is not interpolated.
_DEPTH_STEP, _DEPTHS, _COMPUTED = 0.01, 200, 5


def sphere(centre, radius, count=4000):
    """Return points that cover its surface evenly."""
    heights = np.linspace(-1, 1, 2 * count + 1)[1::2]
    turns, rings = np.arange(count) * np.pi * (3 - 5**0.5), np.sqrt(1 - heights**2)
    return centre + radius * np.transpose([heights, rings * np.cos(turns), rings * np.sin(turns)])


def cell(size, seed, density=1.0):
    """Return the points of vesicles, fibres and granules in a box of that size."""
    random, parts = np.random.default_rng(seed), []
    for _ in range(max(round(density * np.prod(size) / 40), 2)):
        radius = random.uniform(0.3, 0.9)
        parts.append(sphere(random.random(3) * size, radius, int(500 * radius**2)))
        heading = random.normal(size=3) + np.cumsum(random.normal(0, 0.05, (120, 3)), axis=0)
        steps = 0.04 * heading / np.linalg.norm(heading, axis=1, keepdims=True)
        parts.append(random.random(3) * size + np.cumsum(steps, axis=0))
        parts += [random.random(3) * size + random.normal(0, 0.06, (20, 3)) for _ in range(2)]
    return np.concatenate(parts)


@functools.cache
class Sheet:
    """A Gaussian sheet, and a camera of so many rows and columns that looks at it."""

    def __init__(self, rows, columns):
        self._field, self._grid = (rows, columns), np.add((rows, columns), 2 * _MARGIN)
        # On a grid twice as fine, so that what the pixels alias is there too.
        self._ky, self._kx = (fft.fftfreq(2 * n, PIXEL / 2) for n in self._grid)
        radii = np.hypot(self._ky[:, None], self._kx)
        pupil = np.clip((NA / WAVELENGTH - radii) / self._ky[1] + 0.5, 0, 1)
        axial = np.sqrt(np.clip((INDEX / WAVELENGTH) ** 2 - radii**2, 0, None))
        pupil /= np.sqrt(np.maximum(axial * WAVELENGTH / INDEX, 0.1))
        area = np.sinc(self._ky[:, None] * PIXEL) * np.sinc(self._kx * PIXEL)
        self._passed = np.ix_(*(np.abs(k) <= 2 * NA / WAVELENGTH for k in (self._ky, self._kx)))
        transfers = []
        for depth in np.arange(0, _DEPTHS + 1, _COMPUTED) * _DEPTH_STEP:
            light = np.abs(fft.ifft2(pupil * np.exp(2j * np.pi * depth * axial))) ** 2
            transfer = fft.fft2(light).real * area / light.sum() * 0.5 ** ((2 * depth / SHEET) ** 2)
            transfers.append(transfer[self._passed].astype(np.float32))
        # A few of their singular vectors stand for all depths.
        left, sizes, right = np.linalg.svd(np.reshape(transfers, (len(transfers), -1)), False)
        shares = interpolate.CubicSpline(range(0, _DEPTHS + 1, _COMPUTED), left[:, :6] * sizes[:6])
        self._shares, self._modes = np.float32(shares(range(_DEPTHS + 1))), right[:6]

    def plane(self, points):
        """Take each point's distance from the focal plane, and its place along y and x."""
        middle = np.subtract(self._field, 1) * PIXEL / 2
        is_seen = np.all(np.abs(points[:, 1:] - middle) < middle + _MARGIN * PIXEL / 2, axis=1)
        depth, y, x = points[is_seen & (np.abs(points[:, 0]) < _DEPTHS * _DEPTH_STEP)].T
        along_y, along_x = (
            np.exp(np.complex64(-2j * np.pi) * np.outer(place, k[passed]).astype(np.float32))
            for place, k, passed in zip((y, x), (self._ky, self._kx), self._passed, strict=True)
        )
        shares = self._shares[np.rint(np.abs(depth) / _DEPTH_STEP).astype(int)]
        spectrum = np.zeros(2 * self._grid, np.complex64)
        for share, mode in zip(shares.T, self._modes, strict=True):
            spectrum[self._passed] += (
                (along_y.T * share) @ along_x * mode.reshape(len(along_y.T), -1)
            )
        return fft.ifft2(spectrum).real[: 2 * self._field[0] : 2, : 2 * self._field[1] : 2].clip(0)

    def stack(self, points, planes, step):
        """Focus through them, along their first axis."""
        return np.array([self.plane(points - [n * step, 0, 0]) for n in range(planes)])


@dataclass(frozen=True)
class StageScan:
    """The stage carries the specimen along y, through a sheet that is tilted by `degrees`.

    A point has a depth below the sheet's last row, a place along the travel, and x. The first row
    of the camera is the lowest, as in cle's `deskew_y`, whose voxels `volume` has.
    """

    shape: tuple[int, int, int]
    step: float
    degrees: float

    @property
    def volume(self):
        angle, (planes, rows, columns) = np.radians(abs(self.degrees)), self.shape
        length = planes * self.step / PIXEL + rows * np.cos(angle)
        return round(rows * np.sin(angle)), round(length), columns

    def light(self, points):
        sin, cos = np.sin(np.radians(abs(self.degrees))), np.cos(np.radians(self.degrees))
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        sheet, bottom = Sheet(*self.shape[1:]), (self.volume[0] - 1) * PIXEL
        travel = np.arange(self.shape[0])[:: 1 if self.degrees > 0 else -1] * self.step
        return np.array([sheet.plane((points - [bottom, y, 0]) @ turn) for y in travel])

    def truth(self, points):
        """Return the points on the voxels of `volume`, each shared among the eight around it."""
        volume, places = np.zeros(self.volume), points / PIXEL
        for corner in np.ndindex(2, 2, 2):
            voxels = np.floor(places).astype(int) + corner
            is_inside = np.all((voxels >= 0) & (voxels < self.volume), axis=1)
            shares = np.prod(1 - np.abs(voxels - places), axis=1)
            np.add.at(volume, tuple(voxels[is_inside].T), shares[is_inside])
        return volume

    def error(self, result, truth, where):
        """Return what the best scale and pedestal leave. Both are blurred by half the PSF."""
        z, y, x = np.ix_(*(fft.fftfreq(n, PIXEL) for n in truth.shape))
        angle = np.radians(abs(self.degrees))
        axial = (z * np.cos(angle) + y * np.sin(angle)) ** 2
        spread = _AXIAL_FWHM**2 * axial + _LATERAL_FWHM**2 * (z**2 + y**2 + x**2 - axial)
        transfer = np.exp(-(np.pi**2) * spread / (16 * np.log(2)))
        pair = [fft.ifftn(fft.fftn(values) * transfer).real[where] for values in (result, truth)]
        return float(np.sqrt(1 - np.corrcoef(pair)[0, 1] ** 2))


def counts(light, photons, seed=0):
    """The brightest thousandth of the voxels gets so many photons."""
    random = np.random.default_rng(seed)
    detected = random.poisson(light * photons / np.quantile(light, 0.999))
    return np.rint(100 + 2 * detected + random.normal(0, 2, light.shape)).astype(np.uint16)


def wandering(count, seed):
    """Return a drift from the first time point, in voxels: a creep and a random walk."""
    steps = np.random.default_rng(seed).normal((0.02, 0.08, -0.06), (0.1, 0.3, 0.3), (count, 3))
    return np.cumsum(steps, axis=0) - steps[0]
