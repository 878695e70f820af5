"""From a specimen to the stack that a flawed microscope, or a facility's software, hands over."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from benchmarks.simulator.optics import Lens, psf_of
from benchmarks.simulator.specimens import SPECIMENS

LENSES = {
    "widefield": Lens(1.35, 0.52, 1.515, (0.25, 0.08, 0.08), (41, 129, 129)),
    "confocal": Lens(1.35, 0.52, 1.515, (0.15, 0.05, 0.05), (25, 41, 41), pinhole_au=1),
    "widefield, water": Lens(1.15, 0.6, 1.333, (0.3, 0.11, 0.11), (41, 109, 109)),
    "confocal, water": Lens(1.15, 0.6, 1.333, (0.22, 0.07, 0.07), (25, 37, 37), pinhole_au=1.2),
}
FIELD = (20, 56, 56)


@dataclass(frozen=True)
class Flaw:
    """How an acquisition differs from its description."""

    aberrations: tuple[tuple[str, float], ...] = ()
    # Factors on the NA: that with which the lens acts, and that which is stated.
    true_na: float = 1.0
    stated_na: float = 1.0
    scatter: float = 0.0
    # The share of each side that is left of the PSF.
    haze_reach: tuple[float, float, float] = (1, 1, 1)
    # Standard deviations: of each plane's brightness, its place in pixels, and each pixel's gain.
    flicker: float = 0.0
    jitter: float = 0.0
    pixel_gains: float = 0.0
    # The share of the brightness that is lost by the last plane.
    bleaching: float = 0.0
    offset: float = 100.0
    # The share of the voxels that a black level cuts off at zero.
    clipped: float = 0.0
    # A key of `PROCESSES`.
    process: str | None = None


RAW_FLAWS = {
    "spherical": Flaw(aberrations=(("spherical", 0.6),)),
    "coma and astigmatism": Flaw(aberrations=(("coma", 0.5), ("astigmatism", 0.5))),
    "NA overstated": Flaw(true_na=0.85),
    "NA understated": Flaw(stated_na=0.75),
    "more haze": Flaw(scatter=0.3),
    "less haze": Flaw(haze_reach=(0.75, 0.32, 0.32)),
    "negative dark level": Flaw(offset=-40),
    "clipped dark level": Flaw(clipped=0.3),
    "flicker": Flaw(flicker=0.03),
    "bleaching": Flaw(bleaching=0.25),
    "jitter": Flaw(jitter=0.4),
    "pixel gains": Flaw(pixel_gains=0.015),
}
PROCESSED_FLAWS = {
    name: Flaw(process=name)
    for name in ("smoothed", "smoothed in planes", "median", "registered", "rotated")
}
DECONVOLVED_FLAWS = {name: Flaw(process=name) for name in ("Richardson-Lucy", "Wiener")}
FLAWS = {"none": Flaw()} | RAW_FLAWS | PROCESSED_FLAWS | DECONVOLVED_FLAWS


class Acquisition(NamedTuple):
    """The stack, the specimen in its field, and the microscope that its metadata states."""

    image: np.ndarray
    truth: np.ndarray
    stated: Lens
    # The expected counts above the offset, before any flaw of the detector.
    light: np.ndarray
    # What the image shows without light, or zero where that is cut off.
    offset: float


def acquire(
    lens: str,
    specimen: str,
    flaw: Flaw | str,
    photons: float,
    seed: int,
    *,
    exposure: int = 0,
    gain: float = 2.0,
    read_noise: float = 1.5,
    field: tuple[int, int, int] = FIELD,
) -> Acquisition:
    """`photons` is the mean, weighted by light. Another `exposure` has only other noise."""
    flaw, nominal = FLAWS[flaw] if isinstance(flaw, str) else flaw, LENSES[lens]
    actual = dataclasses.replace(
        nominal, na=nominal.na * flaw.true_na, aberrations=flaw.aberrations, scatter=flaw.scatter
    )
    light, truth = _light(actual, flaw.haze_reach, specimen, field, seed)
    light = light * photons * light.sum() / np.sum(light**2)
    random, depth = np.random.default_rng([seed, 1]), field[0]
    seen = light * (1 + flaw.flicker * random.normal(size=(depth, 1, 1)))
    seen *= (1 - flaw.bleaching) ** np.linspace(-0.5, 0.5, depth)[:, None, None]
    if flaw.jitter:
        shifts = flaw.jitter * random.normal(size=(depth, 2))
        pairs = zip(seen, shifts - shifts.mean(axis=0), strict=True)
        seen = np.array([ndimage.shift(*pair, order=5, mode="nearest") for pair in pairs]).clip(0)
    gains = gain * (1 + flaw.pixel_gains * random.normal(size=field[1:]))
    noise = np.random.default_rng([seed, 2, exposure])
    counts = gains * noise.poisson(seen) + gain * read_noise * noise.normal(size=field)
    if flaw.clipped:
        image = np.rint(counts - np.quantile(counts, flaw.clipped)).clip(0)
    else:
        image = np.rint(counts + flaw.offset)
    if flaw.process:
        image = np.rint(PROCESSES[flaw.process](image - flaw.offset, psf_of(nominal)) + flaw.offset)
    stated = dataclasses.replace(nominal, na=nominal.na * flaw.stated_na)
    offset = 0.0 if flaw.clipped else flaw.offset
    return Acquisition(image.astype(np.float32), truth, stated, gain * light, offset)


def error_of(result: np.ndarray, truth: np.ndarray) -> float:
    """Return what is left of the truth after the best scale and pedestal."""
    correlation = np.corrcoef(result.ravel(), truth.ravel())[0, 1]
    return float(np.sqrt(1 - max(correlation, 0) ** 2))


@functools.lru_cache(8)
def _light(lens: Lens, reach: tuple, specimen: str, field: tuple, seed: int) -> tuple:
    psf = psf_of(lens)
    places = np.ix_(*(np.abs(np.arange(n) - n // 2) / (n / 2) for n in psf.shape))
    for place, share in zip(places, reach, strict=True):
        psf = psf * (place <= share)
    shape = tuple(np.add(field, psf.shape) - 1)
    scene = SPECIMENS[specimen](shape, field, lens.voxel, np.random.default_rng([seed, 0]))
    box = tuple(slice(taps // 2, taps // 2 + n) for taps, n in zip(psf.shape, field, strict=True))
    return signal.fftconvolve(scene, psf, "valid").clip(0), scene[box]


def _mirrored_otf(image: np.ndarray, psf: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple]:
    """Return the image with its mirror images, the transfer on that grid, and the image's box."""
    wide = np.pad(image, [(0, n) for n in image.shape], "symmetric")
    grid = np.zeros(wide.shape)
    places = (np.arange(taps) - taps // 2 for taps in psf.shape)
    np.add.at(grid, np.ix_(*(one % n for one, n in zip(places, wide.shape, strict=True))), psf)
    return wide, np.fft.rfftn(grid), tuple(slice(n) for n in image.shape)


def _richardson_lucy(image: np.ndarray, psf: np.ndarray) -> np.ndarray:
    wide, otf, box = _mirrored_otf(image.clip(0), psf)
    estimate = np.full(wide.shape, wide.mean())
    for _ in range(40):
        ratio = wide / _filtered(estimate, otf).clip(1e-9)
        estimate *= _filtered(ratio, otf.conj()).clip(0)
    return estimate[box]


def _wiener(image: np.ndarray, psf: np.ndarray) -> np.ndarray:
    wide, otf, box = _mirrored_otf(image, psf)
    damping = 0.3 * np.sum(psf**2) + 1 / np.mean(image) / 100
    return _filtered(wide, otf.conj() / (np.abs(otf) ** 2 + damping))[box].clip(0)


def _filtered(image: np.ndarray, transfer: np.ndarray) -> np.ndarray:
    return np.fft.irfftn(np.fft.rfftn(image) * transfer, image.shape, (0, 1, 2))


def _there_and_back(image: np.ndarray, _psf: np.ndarray) -> np.ndarray:
    for way in (1, -1):
        image = ndimage.shift(image, (0, 0.3 * way, 0.2 * way), order=1, mode="nearest")
    return image


def _rotated(image: np.ndarray, _psf: np.ndarray) -> np.ndarray:
    """By so little that the specimen stays in place, so only the interpolation shows."""
    for angle in (3, -3):
        image = ndimage.rotate(image, angle, (1, 2), False, order=3, mode="nearest")
    return image


PROCESSES = {
    "smoothed": lambda image, _: ndimage.gaussian_filter(image, 0.8),
    "smoothed in planes": lambda image, _: ndimage.gaussian_filter(image, (0, 1.2, 1.2)),
    "median": lambda image, _: ndimage.median_filter(image, (1, 3, 3)),
    "registered": _there_and_back,
    "rotated": _rotated,
    "Richardson-Lucy": _richardson_lucy,
    "Wiener": _wiener,
}
