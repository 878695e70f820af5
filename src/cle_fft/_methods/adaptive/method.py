"""The adaptive method as a `Method`: from a camera's counts to the specimen's light."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from cle_fft._blur import reach
from cle_fft._blur.varying import Psf, for_window, if_varying, typical
from cle_fft._camera import model
from cle_fft._camera.planes import Steadied, steadied
from cle_fft._camera.saturation import hollows_in
from cle_fft._camera.sharing import Estimate
from cle_fft._camera.spikes import neighbour_share
from cle_fft._methods.adaptive import constants
from cle_fft._methods.adaptive.frame import Exposure, restore_frame
from cle_fft._methods.adaptive.margins import halo_for, margins_for
from cle_fft._methods.adaptive.sharpness import excess_sharpness
from cle_fft._methods.adaptive.solver import solver_bytes
from cle_fft._methods.background import above_the_image
from cle_fft._methods.interface import Method, Survey, TileResult, Watcher
from cle_fft._methods.richardson_lucy.stopping import Count
from cle_fft._model.records import ChannelRecord
from cle_fft._model.stack import Stack
from cle_fft._model.tile import Tile
from cle_fft.notes import Note, tell

# On the host: the photons, the marks of what is left out, and copies that are steadied or smoothed.
_HOST_BYTES_PER_VOXEL = 16
_TOO_COARSE = Note(
    "psf_undersampled",
    "The pixels are too coarse for this PSF: a point's light falls almost wholly into one, so "
    "there is little to gain in y and x. Check {voxel_size}, or sample more finely.",
)
_DECONVOLVED = Note(
    "deconvolved_already",
    "The file says that it is already processed by a deconvolution, so it is passed on unchanged: "
    "a second one would only break it up. Restore the raw image instead.",
)
_SEEMS_DECONVOLVED = Note(
    "deconvolved_already",
    "The image is already processed, and sharper than this PSF allows, so it is passed on "
    "unchanged: it seems to be deconvolved, and a second time would only break it up. If it is "
    "not, the PSF is far too wide; check the optics.",
)
_STILL_CHANGING = (
    "The image was still changing after {cap} iterations, as it does with very little noise. For "
    "more, raise {max_iterations}."
)
# What a tile records of how the image differs from the model.
_FLAWS: tuple[Literal["misfit", "flicker", "jitter"], ...] = ("misfit", "flicker", "jitter")
_NOT_RAW = {
    "correlated": Note(
        "not_raw",
        "Neighbouring voxels share their noise, so the image was interpolated or is already "
        "processed (resampled, registered or denoised). That is allowed for, but the raw image "
        "would give a sharper result. If you have it, restore it first.",
    ),
    "none": Note(
        "no_noise",
        "The image shows no noise, so it is simulated or already processed (smoothed or "
        "deconvolved). Its background cannot be estimated; if it has one, give {background}.",
    ),
}


class AdaptiveSettings(NamedTuple):
    """The options of `cle_fft.restore` for one channel. None stands for an estimate."""

    background: float | None
    gain: float | None
    no_auto_mask: bool
    smoothness: float
    max_iterations: int


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptiveMethod(Method):
    """Tiles share the camera, and each stops by itself."""

    settings: AdaptiveSettings
    camera: model.Camera | None = None
    # Cameras that other images were taken with. This one may be among them.
    known: tuple[Estimate, ...] = ()
    # Whether the image's file says so.
    is_deconvolved: bool = False

    option_names = AdaptiveSettings._fields
    prepares_psf = True
    # Haze from where a PSF's array ends would be taken for a layer of the specimen.
    psf_depth = 1.4

    @classmethod
    def of(cls, psf: Psf, *options: Any) -> Self:
        kernel = reach.without_faint_rim(typical(psf).clip(0))
        if (
            neighbour_share(kernel) < constants.MIN_NEIGHBOUR_SHARE
            and kernel.max() > constants.LITTLE_HAZE * kernel.sum()
        ):
            tell(_TOO_COARSE)
        halo = tuple(max(voxels, model.MIN_HALO) for voxels in halo_for(kernel))
        return cls(kernel, halo, if_varying(psf), None, settings=AdaptiveSettings(*options))

    def for_stack(self, stack: Stack) -> Self:
        parameters = stack.record.get("parameters")
        command = parameters.get("command") if isinstance(parameters, dict) else None
        is_deconvolved = stack.is_deconvolved or command in ("restore", "deconvolve")
        return dataclasses.replace(self, is_deconvolved=is_deconvolved)

    def window_bytes(self, lengths: Sequence[Any]) -> Any:
        psfs = len(self.varying.planes) if self.varying else 0
        own = solver_bytes(lengths, self.kernel.shape, margins_for(self.kernel), psfs)
        return own + _HOST_BYTES_PER_VOXEL * math.prod(lengths)

    def measure(self, survey: Survey[Self]) -> model.Measurement:
        return model.measured(survey.scan(_sample_of), self.kernel)

    def choose_shared(self, survey: Survey[Self]) -> ChannelRecord:
        seen, given = self.measure(survey), self.settings
        camera = model.camera_from(seen, given.background, given.gain, self.known)
        if self.is_deconvolved or _seems_deconvolved(survey, seen, camera.noise):
            tell(_DECONVOLVED if self.is_deconvolved else _SEEMS_DECONVOLVED)
            return camera._replace(background=0.0, noise="deconvolved").record
        if given.background and seen.is_mostly_below(given.background):
            tell(above_the_image(given.background))
        if given.gain and camera.gain != given.gain:
            tell(_contradicted(given.gain, camera.gain))
        if camera.noise in _NOT_RAW:
            tell(_NOT_RAW[camera.noise])
        return camera.record

    def with_shared(self, shared: ChannelRecord) -> Self:
        return dataclasses.replace(self, camera=model.Camera.of(shared))

    def run(self, tile: Tile, watch: Watcher) -> TileResult:
        camera, settings, finds_faults = self.camera, self.settings, not self.settings.no_auto_mask
        assert camera
        if camera.noise == "deconvolved":
            return _unchanged(tile)
        photons = model.photons_of(tile, camera, self.kernel, finds_faults=finds_faults)
        if not photons.values.any():
            zeros = np.zeros(tile.image[tile.core].shape, np.float32)
            return TileResult(zeros, Count(0, "plateau").record | {"masked": photons.masked})
        shift, black = camera.background_photons, camera.black_photons
        planes = Steadied(photons.values, photons.mask)
        if finds_faults and not black:
            planes = steadied(photons.values, photons.mask, shift, self.kernel)
        psf, share = crop_to_field(self.kernel, tile.frame_shape)
        frame = restore_frame(
            Exposure(planes.photons, shift, planes.mask, black),
            for_window(psf, self.varying, tile.window),
            smoothness=settings.smoothness,
            max_iterations=settings.max_iterations,
            watch=watch,
        )
        image = _in_counts(frame.image, psf, share, camera, tile, photons)[tile.core]
        record = frame.outcome.record | {"masked": photons.masked}
        for name, flaw in zip(_FLAWS, (frame.misfit, planes.flicker, planes.jitter), strict=True):
            record[name] = None if flaw is None else round(flaw, 3)
        if frame.outcome.stop_reason == "cap":
            tell(Note("iteration_cap", _STILL_CHANGING, cap=frame.outcome.iterations))
        return TileResult(image, record)

    def summary(self, shared: ChannelRecord, tiles: Sequence[ChannelRecord]) -> ChannelRecord:
        """The count is that of the tile that took longest, and each flaw that of the worst."""
        if not tiles:
            return shared
        masked = {kind: sum(tile["masked"][kind] for tile in tiles) for kind in model.KINDS}
        longest = max(tiles, key=lambda one: (one["iterations"], one["history"]))
        summary = shared | longest | {"masked": masked}
        for name in _FLAWS:
            flaws = [flaw for tile in tiles if (flaw := tile.get(name)) is not None]
            summary[name] = max(flaws, default=None)
        return summary


def _sample_of(_method: AdaptiveMethod, tile: Tile) -> model.Sample:
    return model.sample_of(tile)


def _seems_deconvolved(survey: Survey[AdaptiveMethod], seen: model.Measurement, kind: str) -> bool:
    """The user's options have no say, so that the recorded ones repeat the run."""
    # With most of it cut off, its noise cannot show whether an image is raw.
    is_hidden = seen.noise and seen.black_level is not None and not seen.noise.has_floor
    if not (kind in _NOT_RAW or is_hidden):
        return False
    camera = model.camera_from(seen, None, None)
    sharpness = np.median(survey.probe(functools.partial(_sharpness_of, camera)))
    return bool(sharpness > (1 if kind in _NOT_RAW else constants.SURELY_DECONVOLVED))


def _sharpness_of(camera: model.Camera, method: AdaptiveMethod, tile: Tile, _: Watcher) -> float:
    """The noise of such an image tells little of its dark level, so its lowest value stands in."""
    values, mask = model.photons_of(tile, camera, method.kernel, finds_faults=True)[:2]
    light = values - values.min(where=True if mask is None else mask, initial=values.max())
    psf, _share = crop_to_field(method.kernel, tile.frame_shape)
    return excess_sharpness(light.clip(0), mask, psf)


def _in_counts(
    image: np.ndarray,
    psf: np.ndarray,
    share: float,
    camera: model.Camera,
    tile: Tile,
    photons: model.Photons,
) -> np.ndarray:
    """Convert a restored window in place."""
    image *= np.float32(camera.gain * share)
    if photons.is_saturated is not None:
        is_hollow = hollows_in(image, photons.is_saturated, psf)
        image[is_hollow] = np.maximum(image[is_hollow], tile.image[is_hollow] - camera.background)
    # What the fit took for darkness may lie above the background, or below a black level.
    if not camera.background_photons:
        np.maximum(image + np.float32(camera.zero - camera.background), 0, out=image)
    if photons.blank is not None:
        image[photons.blank] = 0
    return image


def _unchanged(tile: Tile) -> TileResult:
    image = np.array(tile.image[tile.core], np.float32)
    is_nan = ~np.isfinite(image)
    image[is_nan] = 0
    masked = dict.fromkeys(model.KINDS, 0) | {"nan": int(is_nan.sum())}
    return TileResult(image, Count(0, "unchanged").record | {"masked": masked})


def _contradicted(given: float, found: float) -> Note:
    return Note(
        "gain_contradicted",
        "The noise shows a gain of {found:.3g} counts per photon, so that is used, and not the "
        "{given:g} of {gain}. A camera's data sheet gives the inverse, in electrons per count.",
        found=found,
        given=given,
    )


def crop_to_field(psf: np.ndarray, frame_shape: Sequence[int]) -> tuple[np.ndarray, float]:
    """Return the part that carries light within the field, and the share of it in the stack.

    Each plane of a widefield PSF holds the same light, so the estimate grows with the array's
    depth. Times the share for a source in the middle plane, it does not.
    """
    radii = [min(taps // 2, n - 1) for taps, n in zip(psf.shape, frame_shape, strict=True)]
    if psf.ndim == 3 and frame_shape[0] <= constants.THIN_PLANES:
        radii[0] = min(radii[0], (frame_shape[0] - 1) // 2)
    if any(2 * radius + 1 < taps for radius, taps in zip(radii, psf.shape, strict=True)):
        psf = reach.cropped(psf, radii)
    if psf.ndim < 3:
        return psf, 1.0
    light = psf.sum(axis=(1, 2), dtype=float)
    # With an even depth, the middle lies between two planes.
    inside = (frame_shape[0] + 1) / 2 - np.abs(np.arange(len(light)) - len(light) // 2)
    return psf, float(light @ inside.clip(0, 1) / light.sum())
