"""Blurring a region of the result again, and saying what its difference from the image means."""

import math
from typing import Literal, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cle_fft._blur import reach
from cle_fft._camera.model import Camera, photons_of
from cle_fft._methods.richardson_lucy.solver import Settings
from cle_fft._methods.richardson_lucy.trials import fitted_light
from cle_fft._model.records import ChannelRecord
from cle_fft._model.tile import Tile
from cle_fft._pipeline.findings import blankness_in_words, saturation_in_words
from cle_fft._psf.falloff import Sharpness
from cle_fft._report.detail import Detail, detail_in, sigmas_of
from cle_fft._tiled.inspection import inspected

Level = Literal["good", "unknown", "doubtful"]

# The least sides of the region, by its number of axes, and of the PSF in it.
_SIDES = {2: (192, 192), 3: (24, 64, 64)}
_RADII = {2: (24, 24), 3: (12, 15, 15)}
_SIDE_PER_SIGMA, _RADIUS_PER_SIGMA = 14, 4
_REACH_PER_SIDE = 0.6
_MAX_GRID_VOXELS = 1 << 21
_BYTES_PER_GRID_VOXEL = 80
_MIN_VOXELS = 1000
_CLOSEST_FIT_ITERATIONS, _OUTSIDE_ITERATIONS = 100, 40
# In photons. Below this, counts are too skewed to be measured in deviations.
_MIN_VARIANCE = 0.5
_CLOSE, _OVERFITTED = 1.3, 0.8
_OUTLYING, _FEW = 4, 0.004
# A misfit matters if it is large beside both the noise and the specimen's contrast.
_POOR, _POOR_SHARE = 2.0, 0.15
_NOT_RAW = {
    "correlated": "Neighbouring voxels share their noise, as after interpolation or denoising.",
    "none": "The image shows no noise.",
}


class Verdict(NamedTuple):
    """A few words for the table, and the reasons."""

    level: Level
    title: str
    text: str
    # (image - blurred result) / noise, with NaN where a voxel does not count; its root mean square.
    residual: np.ndarray | None = None
    rms: float | None = None
    # How much or when, for the table.
    extent: str = ""


TOO_NARROW = Verdict(
    "doubtful",
    "The PSF is too narrow",
    "The image's detail ends well short of what this PSF lets through. Unless the specimen has no "
    "edge or grain at all, the microscope blurs more than the PSF says, and the result stays "
    "blurred. Check the voxel size, the NA, the immersion and the correction collar, or measure "
    "the PSF.",
)


def faults_in(record: ChannelRecord, times: int) -> list[Verdict]:
    """Return what the run found wrong with a channel of so many time points."""
    faults = []
    if extent := saturation_in_words(record, times):
        text = (
            "The true brightness was not recorded there. Do not measure it, or the shapes nearby."
        )
        faults.append(Verdict("doubtful", "Saturated", text, extent=extent))
    if (extent := blankness_in_words(record, times)) is not None:
        text = "The image holds only noise, or one value. Any structure in its result is noise."
        faults.append(Verdict("doubtful", "Blank", text, extent=extent))
    return faults + [TOO_NARROW] * bool(record.get("is_psf_too_narrow"))


def no_verdict(reason: str) -> Verdict:
    return Verdict("unknown", "No verdict", reason)


def judged_sides(psf: np.ndarray, budget: int) -> list[int]:
    """Return the sides of a region that can be judged within so many bytes."""
    sides = np.maximum(_SIDES[psf.ndim], _SIDE_PER_SIGMA * sigmas_of(psf))
    most = min(_MAX_GRID_VOXELS, budget / _BYTES_PER_GRID_VOXEL)
    while np.prod(sides + trimmed(psf, sides).shape) > most and sides.prod() > 8 * _MIN_VOXELS:
        sides = 0.9 * sides
    return [math.ceil(side) for side in sides]


def trimmed(psf: np.ndarray, sides: ArrayLike = 0) -> np.ndarray:
    """Cut off the far haze, but let light from outside reach the middle of a region of `sides`."""
    radii = np.maximum(_RADII[psf.ndim], _RADIUS_PER_SIGMA * sigmas_of(psf))
    radii = np.ceil(np.maximum(radii, np.multiply(sides, _REACH_PER_SIDE)))
    return reach.cropped(psf, np.minimum(radii, np.array(psf.shape) // 2).astype(int).tolist())


def judge(
    tile: Tile, result: np.ndarray, psf: np.ndarray, camera: Camera, subtracted: float
) -> Verdict:
    """`psf` is scaled so that the blurred result, plus the level `subtracted`, is the image."""
    if camera.noise != "white":
        reason = _NOT_RAW.get(camera.noise, "The image is blank here.")
        return no_verdict(f"{reason} So there is no noise to measure the residual by.")
    # Haze matters to the result, but a specimen that is fitted afresh makes up for it.
    hazy, psf = trimmed(psf, result.shape), trimmed(psf)
    photons, mask, *_ = photons_of(tile, camera, psf, finds_faults=True)
    mask = np.ones(photons.shape, bool) if mask is None else mask
    if mask.sum() < _MIN_VOXELS:
        return no_verdict("Too few voxels count to measure a residual.")

    # An estimated background may include haze, which no specimen could then take away.
    floor = max(camera.background - camera.zero, 0) / camera.gain / 2
    closely = Settings(_CLOSEST_FIT_ITERATIONS, 0, floor)
    closest = floor + fitted_light(photons, psf, mask, closely)
    deviation = np.sqrt(np.maximum(closest, _MIN_VARIANCE))

    before = [taps // 2 for taps in hazy.shape]
    field = tuple(slice(n, n + side) for n, side in zip(before, result.shape, strict=True))
    blurred = scipy.signal.fftconvolve(result.astype(float), hazy)[field]
    rest = mask * (photons - (blurred + subtracted - camera.zero) / camera.gain)
    # The result lacks what lies outside the region and shines into it.
    offset = max(-float(rest.min()), 0) + 1
    settings = Settings(_OUTSIDE_ITERATIONS, 0, offset)
    rest -= fitted_light(rest + offset, hazy, mask, settings, only_outside=True)

    residual = np.where(mask, rest / deviation, np.nan)
    rms = _rms(residual[mask])
    misfit = (photons - closest)[mask]
    is_poor = _rms(misfit / deviation[mask]) > _POOR
    is_poor &= _rms(misfit) > _POOR_SHARE * float(photons[mask].std())
    detail = detail_in(photons, closest, deviation, mask, psf)
    if detail and detail.is_too_fine and hazy.shape != psf.shape:
        # Around a lone bright object, no specimen makes up for the haze that was trimmed.
        closest = floor + fitted_light(photons, hazy, mask, closely)
        detail = detail_in(photons, closest, deviation, mask, psf)
    is_far = rms > _POOR and _rms(rest[mask]) > 3 * _POOR_SHARE * float(photons[mask].std())
    is_close = rms < _CLOSE and np.mean(np.abs(residual[mask]) > _OUTLYING) < _FEW
    # A hot pixel would hide the finest detail in its own power.
    calm = np.where(mask, photons, closest)
    is_known = scipy.ndimage.binary_closing(mask, np.ones((1,) * (mask.ndim - 2) + (2, 2))) | mask
    sharpness = inspected(Tile.whole(calm, is_known), hazy, tests_psf=True).get("sharpness")
    is_tested = bool(detail and detail.is_telling) and sharpness == "alike"
    verdict = _doubt(detail, sharpness, is_poor, is_far)
    verdict = verdict or _approval(rms, is_close=bool(is_close), is_tested=is_tested)
    return verdict._replace(residual=residual, rms=rms)


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.mean(np.square(values, dtype=float)))


def _doubt(
    detail: Detail | None, sharpness: Sharpness | None, is_poor: bool, is_far: bool
) -> Verdict | None:
    if sharpness == "blurrier":
        return TOO_NARROW
    if sharpness == "sharper" or (detail and detail.is_too_fine):
        return Verdict(
            "doubtful",
            "The PSF is too wide",
            "The image holds finer detail than any specimen could give through this PSF. "
            "Structures will come out too thin, with dark rims. Check the voxel size, the NA, the "
            "wavelength and the kind of microscope, or measure the PSF on smaller beads.",
        )
    if is_poor:
        return Verdict(
            "doubtful",
            "The PSF does not fit",
            "No specimen, seen through this PSF, gives this image. Check the PSF, and whether the "
            "specimen moved or the light flickered between planes.",
        )
    if is_far:
        return Verdict(
            "doubtful",
            "Far from the image",
            "The PSF can explain the image, but the result, blurred again, does not. It has too "
            "few iterations, too much smoothing or too high a background.",
        )
    return None


def _approval(rms: float, *, is_close: bool, is_tested: bool) -> Verdict:
    if not is_close:
        fit = (
            "Blurred again, the result gives the image but for some detail, which the residual "
            "shows. Stopping early and smoothing do that, as do small errors in the PSF."
        )
    elif rms < _OVERFITTED:
        fit = "The result follows even the noise, so its finest grain is not the specimen's."
    else:
        fit = "Blurred again, the result gives the image to within its noise."
    if is_tested:
        return Verdict("good", "Fits", f"{fit} The PSF passes all the detail that is there.")
    return Verdict(
        "unknown",
        "Fits; PSF not tested",
        f"{fit} The image is too dim, smooth or coarsely sampled to test the PSF's width.",
    )
