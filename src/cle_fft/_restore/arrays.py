"""`restore` for an image that fits in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cle_fft import _checks
from cle_fft._device.context import current_device
from cle_fft._device.inputs import as_array, on_host
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.outputs import placed_like
from cle_fft._device.warn import warn
from cle_fft._methods.adaptive.method import AdaptiveMethod
from cle_fft._methods.interface import FindingT, Tile, Watcher, surveyed_frames, unwatched
from cle_fft._methods.progress import progress_bar
from cle_fft._methods.stopping import StopReason
from cle_fft._restore.setup import method_for


@dataclass(frozen=True, eq=False)
class Restored:
    """What `restore` returns."""

    image: Any = field(repr=False)
    num_iterations: int
    stop_reason: StopReason
    history: tuple[float, ...] = field(repr=False)
    background: float
    gain: float
    num_masked: int
    masked: Mapping[str, int] = field(repr=False)
    misfit: float | None


@takes_cle_arrays
def restore(
    image: Any,
    psf: Any,
    *,
    background: float | str = "auto",
    gain: float | str = "auto",
    mask: Any = "auto",
    smoothness: float = 1.0,
    max_iterations: int = 250,
    progress: bool = False,
) -> Restored:
    """Restore a raw acquisition, working out the camera, the bad voxels and when to stop.

    It is Richardson-Lucy with a smoothness penalty whose weight at each voxel the data sets. It
    fits the image only as far as the PSF explains it, and returns one that is deconvolved already
    unchanged. It warns of that, and of an image that is interpolated or too coarsely sampled.

    Parameters
    ----------
    image : array
        As the camera gave it. Leading axes beyond the PSF's are frames of one channel, which share
        the estimates. Restore each channel by itself.
    psf : array of 1 to 3 dimensions
        Sampled like the image, with its origin at ``K // 2``; see `cle_fft.psf`. A raw bead is
        prepared first. For a single plane, the focal plane of a stack is taken.
    background : float or "auto", optional
        What the camera shows without light. The result is free of it.
    gain : float or "auto", optional
        The camera's counts for one photon. One that the noise contradicts is replaced, with a
        warning.
    mask : "auto", None or array, optional
        "auto" leaves out hot and dead pixels, saturated voxels, NaN and the wedges of deskewing,
        and steadies planes that flicker or jitter. An array is True where a voxel counts,
        broadcasts to the image, and is applied besides. With None every voxel counts as it is.
    smoothness : float, optional
        Scales the penalty. Try 2 for a calmer image, and 0.5 for a sharper one.
    max_iterations : int, optional
        The cap on each frame's count. Reaching it warns.
    progress : bool, optional
        Show a progress bar.

    Returns
    -------
    result
        ``image``: float32 in the input's units; a cle array if the input is on the device, and
        otherwise NumPy. ``num_iterations``, ``stop_reason`` ("plateau", "cap" or "unchanged") and
        ``history`` (how much the image still changed) of the frame that took longest.
        ``background`` and ``gain``: given back, they repeat the run. ``num_masked``: the voxels
        left out, which ``masked`` counts by kind. ``misfit``: what the model leaves of the image,
        in deviations of the noise; about 1 if the PSF is right.

    Examples
    --------
    >>> import numpy as np
    >>> import cle_fft
    >>> psf = cle_fft.psf.gaussian(sigma_um=0.2, voxel_size_um=(0.1, 0.1))
    >>> squares = np.kron(np.random.default_rng(0).random((8, 8)) > 0.7, np.full((24, 24), 50))
    >>> light = cle_fft.convolve_fft(squares, psf, extend_edges=True).get().clip(0)
    >>> image = 100 + 2 * np.random.default_rng(1).poisson(light + 3)
    >>> image[40, 50] = 4000
    >>> result = cle_fft.restore(image, psf)
    >>> round(result.background, -1), round(result.gain), result.masked["hot"]
    (100.0, 2, 1)
    """
    device = current_device()
    given = as_array(device, image, "image")
    _checks.require_real(given, "image")
    method, marks = method_for(psf, given.shape, background, gain, mask, smoothness, max_iterations)
    survey = _Frames(method, _tiles(on_host(given, "image"), marks, method.kernel.ndim))
    shared = method.choose_shared(survey)  # type: ignore[arg-type]
    method = method.with_shared(shared)
    restored = np.empty((len(survey.frames), *survey.frames[0].frame_shape), np.float32)
    records = []
    warnings: list[str] = []
    with progress_bar("Restoring", None, shown=progress) as bar:
        for target, tile in zip(restored, survey.frames, strict=True):
            target[...], record, messages = method.run(tile, lambda *_: bar.update())
            records.append(record)
            warnings.extend(messages)
    for message in dict.fromkeys(warnings):
        warn(message)
    summary = method.summary(shared, records)
    return Restored(
        placed_like(device, restored.reshape(given.shape), given),
        summary["iterations"],
        summary["stop_reason"],
        tuple(summary["history"]),
        summary["background"],
        summary["gain"],
        sum(summary["masked"].values()),
        summary["masked"],
        summary["misfit"],
    )


@dataclass(frozen=True)
class _Frames:
    """As much of a `Survey` as the method uses, with a tile for each frame."""

    method: AdaptiveMethod
    frames: Sequence[Tile]

    def scan(self, look: Callable[[AdaptiveMethod, Tile], FindingT]) -> list[FindingT]:
        return [look(self.method, self.frames[n]) for n in surveyed_frames(len(self.frames))]

    def probe(self, look: Callable[[AdaptiveMethod, Tile, Watcher], FindingT]) -> list[FindingT]:
        return [look(self.method, self.frames[0], unwatched)]


def _tiles(image: np.ndarray, mask: object, frame_axes: int) -> list[Tile]:
    marks = None
    if mask is not None:
        marks = on_host(as_array(current_device(), mask, "mask"), "mask") != 0
        _checks.require_fitting_mask(marks.shape, image.shape)
        if not marks.any():
            raise ValueError("mask leaves out every voxel. Make it true where a voxel counts.")
        marks = np.broadcast_to(marks, image.shape)
    shape = image.shape[-frame_axes:]
    whole = tuple(slice(0, length) for length in shape)
    return [
        Tile(image[frame], None if marks is None else marks[frame], whole, whole, shape)
        for frame in np.ndindex(image.shape[:-frame_axes])
    ]
