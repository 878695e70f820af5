"""Finding the shift between two views of a scene that are not periodic, and undoing it."""

import math
from collections.abc import Sequence

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty
from cle_fft._device.programs import Program, load_program, longs
from cle_fft._engines.interface import as_triple
from cle_fft._operators.fourier import fast_length
from cle_fft._operators.peaks import find_peak
from cle_fft._operators.spectra import Spectrum, correlation, spectrum_of
from cle_fft._operators.survey import finite_survey, survey

# The share of the overlap, at each end, over which its weight falls to zero.
_TAPER = 0.125
_UPSAMPLE_FACTOR = 50
_MAX_ROUNDS = 8


def find_shift(device: Device, source: cl_array.Array, reference: cl_array.Array) -> np.ndarray:
    """Return the shift, in pixels, that takes a packed float32 source onto a reference.

    Their edges would correlate best with no shift at all, so both are tapered. A taper pulls toward
    its own place too, so it follows the estimate until both hold the same part of the scene.
    """
    images = {"source": source, "reference": reference}
    peaks = [finite_survey(device, image, name).peak for name, image in images.items()]
    grid = [fast_length(length) if length > 1 else 1 for length in source.shape]
    shift = np.zeros(source.ndim)
    for _ in range(_MAX_ROUNDS):
        moving, fixed = (
            _overlap_spectrum(device, image, sign * shift, grid, peak)
            for image, sign, peak in zip(images.values(), (-1, 1), peaks, strict=True)
        )
        surface = correlation(device, fixed, moving, "half", overwrite_first=True)
        earlier, shift = shift, find_peak(device, surface, _UPSAMPLE_FACTOR).shift
        if np.abs(shift - earlier).max() < 0.5 / _UPSAMPLE_FACTOR:
            break
    return shift


def shifted(device: Device, source: cl_array.Array, shift: np.ndarray) -> cl_array.Array:
    """Interpolate linearly, with zeros where the nearest voxel lies outside the source."""
    shape, back = as_triple(source.shape), np.pad(-shift, (3 - len(shift), 0))
    moved, whole = empty(device, source.shape), np.floor(back)
    _program(device).over_rows(
        "translate",
        shape[0] * shape[1],
        shape[2],
        longs(*shape),
        longs(*whole.astype(int)),
        *map(np.float32, back - whole),
        source,
        moved,
    )
    inside = [
        np.abs(np.arange(length) - offset - (length - 1) / 2) <= length / 2
        for length, offset in zip(source.shape, shift, strict=True)
    ]
    return tapered(device, moved, inside)


def tapered(
    device: Device, source: cl_array.Array, weights: Sequence[np.ndarray], level: float = 0.0
) -> cl_array.Array:
    """Return `source - level` times each axis's weights. Longer ones must end in zeros, and pad."""
    result = empty(device, [len(line) for line in weights])
    *outer, width = shape = as_triple(result.shape)
    lines = np.concatenate([np.ones(3 - len(weights)), *weights])
    _program(device).over_rows(
        "taper",
        math.prod(outer),
        width,
        longs(*as_triple(source.shape)),
        longs(*shape),
        np.float32(level),
        packed_copy(device, lines),
        source,
        result,
    )
    return result


def _overlap_spectrum(
    device: Device, image: cl_array.Array, offset: np.ndarray, grid: Sequence[int], peak: float
) -> Spectrum:
    """Transform the part of `image` that is covered by another, which starts at `offset`."""
    weights = [_tukey(*axis) for axis in zip(image.shape, offset, grid, strict=True)]
    area = math.prod(line.sum() for line in weights)
    level = survey(device, tapered(device, image, weights)).total / area
    weights[0] = weights[0] / max(peak, 1e-30)  # Whatever the units, products stay in range.
    return spectrum_of(device, tapered(device, image, weights, level))


def _tukey(length: int, offset: float, padded_length: int) -> np.ndarray:
    start, end = max(offset, 0) - 0.5, min(offset, 0) + length - 0.5
    positions = np.arange(padded_length)
    depth = np.minimum(positions - start, end - positions) / max(_TAPER * (end - start), 2)
    return np.sin(np.pi / 2 * np.clip(depth, 0, 1)) ** 2


def _program(device: Device) -> Program:
    return load_program(device, "_operators/alignment.cl")
