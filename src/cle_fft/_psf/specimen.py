"""Fitting a pupil to the specimen: which crops are looked at, and what of the fit is kept."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from cle_fft._camera.model import Camera, photons_of
from cle_fft._methods.richardson_lucy.solver import Settings
from cle_fft._methods.richardson_lucy.trials import held_out_errors
from cle_fft._model.tile import Tile, box_around
from cle_fft._psf import constants
from cle_fft._psf.patterns import model_of
from cle_fft._psf.zernike import scaled

# A crop's sides in the PSF's radii, and at most and at least in voxels.
_SIDES, _MAX_SIDES, _MIN_SIDE = (12, 32, 32), (40, 160, 160), 24
# Of all crops together.
_MAX_VOXELS = 1 << 20
_BLOCK, _PIXELS_PER_RADIUS = 8, 4
# The iterations of a trial, and how far its PSF reaches, in its radii.
_TRIED, _TRIED_REACH = 40, (3.5, 6, 6)


class Crop(NamedTuple):
    """Photons, with NaN at the bad voxels, and how far their detail stands out of the noise."""

    contrast: float
    photons: np.ndarray


def crops_in(
    tile: Tile, camera: Camera, psf: np.ndarray, arguments: Mapping[str, Any], plane: float | None
) -> list[Crop]:
    """Return the most detailed parts of a tile's core; about `plane`, if the PSF varies."""
    image, model = tile.image[tile.core], model_of(**arguments)
    if image.ndim < 2 or min(image.shape[-2:]) < _MIN_SIDE:
        return []
    radii = (model.radii[-image.ndim :] / np.abs(model.steps)).clip(1.5)
    sides = np.minimum(_SIDES[-image.ndim :] * radii, _MAX_SIDES[-image.ndim :]).astype(int)
    if image.ndim == 2:
        sides *= 3
    blocks = np.array([1, _BLOCK, _BLOCK][-image.ndim :])
    contrasts = _contrasts(image, camera, round(radii[-1]))
    contrasts = scipy.ndimage.uniform_filter(contrasts, sides // blocks, mode="constant")
    if plane is not None:
        planes = np.arange(len(image)) + tile.window[0].start + tile.core[0].start
        contrasts[np.abs(planes - plane) > 1] = 0

    crops: list[Crop] = []
    while contrasts.max() > 0 and sum(crop.photons.size for crop in crops) < _MAX_VOXELS:
        middle = np.array(np.unravel_index(contrasts.argmax(), contrasts.shape))
        box = box_around(middle * blocks + blocks // 2, sides.tolist(), image.shape)
        mask = None if tile.mask is None else tile.mask[tile.core][box]
        photons = photons_of(Tile.whole(image[box], mask), camera, psf, finds_faults=True)
        crops.append(Crop(float(contrasts.max()), photons.with_nans().astype(np.float32)))
        # A voxel that counted twice would feign certainty.
        contrasts[np.ix_(*map(_overlapping, box, image.shape, blocks, contrasts.shape))] = 0
    return crops


def fitted_aberrations(crops: Iterable[Crop], arguments: Mapping[str, Any]) -> dict[str, float]:
    """Return the modes that the crops show beyond doubt. Mostly there are none."""
    from cle_fft._psf.skewness import FITTED, Skewness  # SciPy's transforms are slow to import.

    best = sorted(crops, key=lambda crop: -crop.contrast)
    voxels = np.cumsum([crop.photons.size for crop in best])
    chosen = [crop.photons for crop in best[: max(int(np.sum(voxels <= _MAX_VOXELS)), 1)]]
    if not chosen:
        return {}
    chosen, arguments = _binned(chosen, arguments)
    sizes, errors = Skewness(arguments, chosen).estimate()
    margins = np.abs(sizes) / errors.clip(constants.LEAST_ERROR)
    is_rare = np.array([name.startswith(("trefoil", "secondary")) for name in FITTED])
    margins[is_rare] /= constants.RARE_MODE
    if not margins.max() > constants.CERTAIN:
        return {}
    # A lens with one aberration is likely to have more.
    kept = zip(FITTED, sizes.round(3).tolist(), margins > constants.LIKELY, strict=True)
    found = {name: size for name, size, is_kept in kept if is_kept}
    return found if _explains(found, chosen[0], arguments) else {}


def _explains(found: dict[str, float], crop: np.ndarray, arguments: Mapping[str, Any]) -> bool:
    """Tell a lopsided PSF from a lopsided specimen, such as a cell that lies flat on the glass.

    Richardson-Lucy predicts held-out voxels through three PSFs. The fitted one has to beat its own
    opposite, which is just as sharp, and by more than it loses to the sharper, nominal one.
    """
    models = [model_of(**arguments, aberrations=scaled(found.items(), n)) for n in (1, -1, 0)]
    reach = (_TRIED_REACH * models[0].radii)[-crop.ndim :] / np.abs(models[0].steps)
    shape = np.minimum(2 * reach.astype(int) + 1, 2 * np.array(crop.shape) - 1).tolist()
    counts = np.isfinite(crop)
    fitted, opposite, nominal = (
        min(held_out_errors(np.nan_to_num(crop), model.render(shape), counts, Settings(_TRIED)))
        for model in models
    )
    return fitted < opposite and fitted**2 < opposite * nominal


def _binned(
    crops: list[np.ndarray], arguments: Mapping[str, Any]
) -> tuple[list[np.ndarray], Mapping[str, Any]]:
    """Join pixels that are far finer than the microscope resolves."""
    *depth, height, width = arguments["voxel_size_um"]
    factor = int(model_of(**arguments).radii[-1] / _PIXELS_PER_RADIUS / max(height, width))
    if not 2 <= factor <= min(min(crop.shape[-2:]) for crop in crops) / _MIN_SIDE:
        return crops, arguments
    binned = []
    for crop in crops:
        rows, columns = (length // factor for length in crop.shape[-2:])
        crop = crop[..., : rows * factor, : columns * factor]
        binned.append(crop.reshape(*crop.shape[:-2], rows, factor, columns, factor).sum((-3, -1)))
    return binned, {**arguments, "voxel_size_um": (*depth, factor * height, factor * width)}


def _overlapping(span: slice, length: int, block: int, count: int) -> np.ndarray:
    """Tell around which blocks a crop would overlap this one by over a quarter."""
    side = span.stop - span.start
    starts = np.clip(np.arange(count) * block + block // 2 - side // 2, 0, length - side)
    return np.abs(starts - span.start) < 0.75 * side


def _contrasts(image: np.ndarray, camera: Camera, step: int) -> np.ndarray:
    """Return the detail's power over the noise's, in blocks of each plane.

    Neighbouring rows share their detail, and neither their noise nor a hot pixel.
    """
    height, width = (length - length % _BLOCK for length in image.shape[-2:])
    with np.errstate(over="ignore", invalid="ignore"):
        rows = [image[..., row:height:4, :width].astype(np.float32) for row in (1, 2)]
        power = np.multiply(*(row - np.roll(row, step, axis=-1) for row in rows))
        power[..., :step] = 0
        power /= np.maximum(rows[0] + rows[1] - 2 * np.float32(camera.zero), camera.gain)
    blocks = power.reshape(*power.shape[:-2], height // _BLOCK, -1, width // _BLOCK, _BLOCK)
    return np.nan_to_num(blocks.sum(axis=(-3, -1)), posinf=0, neginf=0) / camera.gain
