"""Averaging the beads in an image into a PSF."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from cle_fft._psf import arguments
from cle_fft._psf.bead_finder import Spots, find_spots
from cle_fft._psf.measured import resampled, trimmed, without_background
from cle_fft._psf.widths import peak_position

# Windows reach this many bead widths from their centre: at least, and at most along (z, y, x).
_MIN_REACH = 1.5
_MAX_REACHES = (6, 12, 12)
# A default window gives up this share of the usable beads in order to be larger.
_CROWDED_SHARE = 0.2
# A spot this much wider than most is several beads.
_MAX_BEAD = 1.25


class BeadAverage(np.ndarray):
    """A PSF that tells how it was made.

    `num_beads` were averaged. `dropped` counts the others as "saturated", "touching" or "cut".
    """

    num_beads: int
    dropped: dict[str, int]

    def __array_wrap__(self, array: np.ndarray, *_context: Any) -> Any:
        # What is computed from the PSF is an ordinary array or number.
        return array.view(np.ndarray)[()]


def from_beads(
    image: Any, *, shape: Sequence[int] | None = None, saturation: float | None = None
) -> BeadAverage:
    """Find the beads in an image, align them to a fraction of a voxel, and average them.

    Beads that are saturated, cut by an edge or touching another are dropped, and the background is
    removed. The beads should be smaller than the microscope resolves.

    Parameters
    ----------
    image : (z, y, x) or (y, x) array
        One or more beads on a dark background.
    shape : sequence of int, optional
        The PSF's shape, which must fit around a bead. By default, as large as the beads' spacing
        allows, and trimmed to their light.
    saturation : float, optional
        The value at which the camera clips. By default a bead is saturated if it reaches the top
        of a range of 8 to 16 bits, or is flat on top.

    Returns
    -------
    psf
        An array with two more attributes: `num_beads`, and `dropped`, a count for each reason.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import ndimage
    >>> from cle_fft import psf
    >>> beads = np.zeros((100, 100))
    >>> beads[[25, 30, 75, 1], [25, 70, 50, 50]] = 1e5
    >>> point = psf.from_beads(100 + ndimage.gaussian_filter(beads, 2))
    >>> point.num_beads, point.dropped
    (3, {'saturated': 0, 'touching': 0, 'cut': 1})
    """
    raw = arguments.host_image(image, "image")
    lengths = None if shape is None else arguments.psf_shape(shape, raw.ndim)
    signal, spots, saturated, width = _surveyed(raw, saturation)
    window = lengths or _default_window(spots, saturated, width, raw.shape)
    usable, dropped = _sort_out(spots, saturated, width, np.array(window) // 2, raw.shape)
    _require_some(usable, dropped, window, ", or pass a smaller shape")

    psf = without_background(_aligned_mean(signal, spots.peaks[usable], width, window))
    result = arguments.normalised(psf if lengths else trimmed(psf)).view(BeadAverage)
    result.num_beads, result.dropped = int(usable.sum()), dropped
    return result


class SortedBeads(NamedTuple):
    """The peaks of all spots and of those that are single, whole beads; and why others are not."""

    peaks: np.ndarray
    usable: np.ndarray
    dropped: dict[str, int]
    # Of a typical one, in voxels.
    widths: np.ndarray


def sorted_beads(raw: np.ndarray) -> SortedBeads:
    """Raise unless some are usable."""
    _, spots, saturated, width = _surveyed(raw, None)
    reach = np.ceil(width)
    usable, dropped = _sort_out(spots, saturated, width, reach, raw.shape)
    _require_some(usable, dropped, tuple(2 * int(half) + 1 for half in reach))
    return SortedBeads(spots.peaks, spots.peaks[usable], dropped, width)


def _surveyed(
    raw: np.ndarray, saturation: float | None
) -> tuple[np.ndarray, Spots, np.ndarray, np.ndarray]:
    """Return the light, its spots, which of them are saturated, and a bead's widths."""
    if min(raw.shape) < 3:
        raise ValueError(f"image has shape {raw.shape}, too thin for beads. Pass one plane as 2-D.")
    signal = raw.astype(np.float32) - np.float32(np.median(raw))
    spots = find_spots(signal, faintest=float(raw.dtype.kind != "f"))
    if not len(spots.peaks):
        raise ValueError(
            "No beads were found: nothing in the image stands out from its noise. Pass an image of "
            "sparse beads on a dark background."
        )
    saturated = np.array([_is_saturated(raw, peak, saturation) for peak in spots.peaks])
    return signal, spots, saturated, _typical_width(spots, saturated, raw.shape)


def _require_some(
    usable: np.ndarray, dropped: dict[str, int], window: tuple[int, ...], remedy: str = ""
) -> None:
    if not usable.any():
        reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items() if count)
        raise ValueError(
            f"No beads are usable in a window of shape {window}: {reasons}. Record sparser, dimmer "
            f"beads with room around them{remedy}."
        )


def _around(peak: np.ndarray, reach: Any) -> tuple[slice, ...]:
    bounds = zip(peak - reach, peak + reach + 1, strict=True)
    return tuple(slice(max(start, 0), stop) for start, stop in bounds)


def _is_saturated(raw: np.ndarray, peak: np.ndarray, saturation: float | None) -> bool:
    core = raw[_around(peak, 2)]
    top = core.max()
    if saturation is not None:
        return bool(top >= saturation)
    # A symmetric peak between voxels has two equal ones along an axis, but never three.
    is_flat = any((core == top).sum(axis).max() >= 3 for axis in range(core.ndim))
    is_full_scale = float(top) in [2.0**bits - 1 for bits in (8, 10, 12, 14, 16)]
    return bool((is_flat or is_full_scale) and top == raw.max())


def _typical_width(spots: Spots, saturated: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
    whole = ~saturated & ~np.isnan(spots.widths).any(axis=1)
    if not whole.any():
        return np.array(image_shape, float)
    # Clumps only ever widen a spot.
    return np.quantile(spots.widths[whole], 0.3, axis=0)


def _room(spots: Spots, image_shape: tuple[int, ...]) -> np.ndarray:
    return np.minimum(spots.peaks, np.subtract(image_shape, 1) - spots.peaks)


def _clearance(spots: Spots, width: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """By what factor each window could grow before it takes in another bead's light."""
    factors = np.empty(len(spots.peaks))
    for number, peak in enumerate(spots.peaks):
        gaps = np.abs(np.delete(spots.peaks, number, axis=0) - peak) - width
        factors[number] = (gaps / np.maximum(reach, 1)).max(axis=1).min(initial=np.inf)
    return factors


def _sort_out(
    spots: Spots,
    saturated: np.ndarray,
    width: np.ndarray,
    reach: np.ndarray,
    image_shape: tuple[int, ...],
) -> tuple[np.ndarray, dict[str, int]]:
    faults = {
        "saturated": saturated,
        "touching": (_clearance(spots, width, reach) < 1)
        | np.any(spots.widths > _MAX_BEAD * width, axis=1),
        "cut": np.any((_room(spots, image_shape) < reach) | np.isnan(spots.widths), axis=1),
    }
    usable, dropped = np.ones(len(spots.peaks), bool), {}
    for reason, has_fault in faults.items():
        dropped[reason] = int((usable & has_fault).sum())
        usable &= ~has_fault
    return usable, dropped


def _default_window(
    spots: Spots, saturated: np.ndarray, width: np.ndarray, image_shape: tuple[int, ...]
) -> tuple[int, ...]:
    """Return the largest window that fits around most of the usable beads."""
    smallest = reach = np.ceil(_MIN_REACH * width)
    usable, _ = _sort_out(spots, saturated, width, smallest, image_shape)
    if usable.any():
        room = np.quantile(_room(spots, image_shape)[usable], _CROWDED_SHARE, 0, method="lower")
        reach = np.minimum(np.floor(width * _MAX_REACHES[-len(width) :]), room)
        fits = usable & np.all(_room(spots, image_shape) >= reach, axis=1)
        clearances = _clearance(spots, width, reach)[fits if fits.any() else usable].clip(max=1)
        shrunk = np.floor(reach * np.quantile(clearances, _CROWDED_SHARE, method="lower"))
        reach = np.maximum(shrunk, smallest)
        if not _sort_out(spots, saturated, width, reach, image_shape)[0].any():
            reach = smallest
    return tuple(2 * int(half) + 1 for half in reach)


def _aligned_mean(
    signal: np.ndarray, peaks: np.ndarray, width: np.ndarray, window: tuple[int, ...]
) -> np.ndarray:
    """Align the beads by their cores' centroids, which noise barely moves, and centre the peak."""
    core_reach = np.ceil(width).astype(int)
    beads = []
    for peak in peaks:
        box = _around(peak, np.array(window) // 2 + core_reach)
        bead, origin = signal[box].astype(float), np.array([part.start for part in box])
        core_box = _around(peak - origin, core_reach)
        core = scipy.ndimage.gaussian_filter(bead[core_box], 0.7)
        centroid = scipy.ndimage.center_of_mass((core - core.max() / 3).clip(0))
        beads.append((bead, np.add(centroid, [part.start for part in core_box])))

    def mean(offset: Any) -> np.ndarray:
        steps = np.ones(signal.ndim)
        aligned = (resampled(bead, centre + offset, steps, window) for bead, centre in beads)
        return sum(aligned, np.zeros(window)) / len(beads)

    return mean(peak_position(mean(0)) - np.array(window) // 2)
