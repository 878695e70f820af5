"""Finding the shift between two views of a scene that are not periodic, and undoing it."""

import math
from collections.abc import Sequence

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import views
from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy, padded
from cle_fft._device.memory import empty
from cle_fft._device.programs import Program, coalesced_sweep, load_program, longs, vector_sweep
from cle_fft._engines.interface import as_triple
from cle_fft._operators.fourier import fast_length
from cle_fft._operators.fused import convolve_fused
from cle_fft._operators.spectra import correlation, spectrum_of
from cle_fft._operators.survey import finite_survey, survey

# Scores that differ by less are equal but for rounding.
_ROUNDING = 1e-5
# Detail below this share of an image's largest value is rounding too.
_FLAT = 1e-6
# The filter's radius is a small part of each axis, since so much is lost at both ends.
_PER_RADIUS, _MAX_RADIUS = 12, 32


def find_shift(device: Device, source: cl_array.Array, reference: cl_array.Array) -> np.ndarray:
    """Return the shift, to a hundredth of a pixel, that takes a packed source onto a reference.

    It is where their overlap has the highest correlation coefficient. Edges have no part in that,
    whereas a periodic or tapered correlation is pulled toward no shift, most of all in thin stacks.
    """
    moving, fixed = _filtered(device, source, "source"), _filtered(device, reference, "reference")
    shape = fixed.shape
    reach = [(length - 1) // 2 for length in shape]
    grid = [fast_length(n + more) if n > 1 else 1 for n, more in zip(shape, reach, strict=True)]
    spectra = (
        spectrum_of(device, padded(device, x, (0, 0, 0), grid, "f4")) for x in (fixed, moving)
    )
    products = correlation(device, next(spectra), next(spectra), overwrite_first=True)
    scores, ranks = (empty(device, [2 * more + 1 for more in reach]) for _ in range(2))
    _program(device).over_rows(
        "score_overlaps",
        math.prod(scores.shape[:2]),
        scores.shape[2],
        *(longs(*lengths) for lengths in (shape, reach, grid)),
        products,
        *(_overlap_sums(device, image, reach) for image in (fixed, moving)),
        scores,
        ranks,
    )
    best = survey(device, ranks)
    if not best.peak:
        return np.zeros(source.ndim)
    summit = _summit(device, scores, np.array(np.unravel_index(best.peak_index, scores.shape)))
    return np.round(summit - reach, 2)[-source.ndim :]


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
    return weighted(device, moved, inside)


def weighted(
    device: Device, source: cl_array.Array, weights: Sequence[np.ndarray], level: float = 0.0
) -> cl_array.Array:
    """Return `source - level` times each axis's weights."""
    result = empty(device, source.shape)
    *outer, width = shape = as_triple(result.shape)
    lines = np.concatenate([np.ones(3 - len(weights)), *weights])
    _program(device).over_rows(
        "weigh",
        math.prod(outer),
        width,
        longs(*shape),
        np.float32(level),
        packed_copy(device, lines),
        source,
        result,
    )
    return result


def _filtered(device: Device, image: cl_array.Array, name: str) -> cl_array.Array:
    """Filter without reaching past an edge. The result has three axes, and a norm of 1 or 0."""
    found, shape = finite_survey(device, image, name), as_triple(image.shape)
    ones = [np.ones(length) for length in shape]
    ones[0] /= max(found.peak, 1e-30)  # Whatever the units, squares stay in range.
    centred = weighted(device, views.reshaped(image, shape), ones, found.total / image.size)
    kernel = _band_kernel(shape)
    starts = [taps - 1 for taps in kernel.shape]
    lengths = [length - start for length, start in zip(shape, starts, strict=True)]
    axes = 3 if starts[0] else 2 if starts[1] else 1  # The others are a batch.
    kernel = kernel.reshape(kernel.shape[-axes:])
    smooth = convolve_fused(device, centred, kernel, starts[-axes:], lengths[-axes:])
    detail = survey(device, smooth)
    gain = detail.squares**-0.5 if detail.peak > _FLAT else 0
    return weighted(device, smooth, [np.full(length, np.cbrt(gain)) for length in lengths])


def _band_kernel(shape: Sequence[int]) -> np.ndarray:
    """Return a binomial against noise, less a box against uneven light, as far as they fit."""
    radii = [min(length // _PER_RADIUS, _MAX_RADIUS) for length in shape]
    lines = [[math.comb(2 * min(r, 2), k) for k in range(2 * min(r, 2) + 1)] for r in radii]
    binomial = np.asarray(math.prod(np.ix_(*lines)), np.float32)
    binomial /= binomial.sum()
    if max(radii) < 4:
        return binomial
    kernel = np.pad(binomial, [(max(r - 2, 0),) * 2 for r in radii])
    return kernel - np.float32(1 / kernel.size)


def _overlap_sums(device: Device, image: cl_array.Array, reach: Sequence[int]) -> cl_array.Array:
    shape, sums = list(image.shape), image
    for axis in (2, 1, 0) if shape[0] > 1 else (2, 1):
        length, inner = shape[axis], math.prod(shape[axis + 1 :])
        lines = math.prod(shape) // length
        shape[axis] = 2 * reach[axis] + 1
        inputs = (sums, None) if sums is image else (None, sums)
        sums, numbers = (
            empty(device, (*shape, 2)),
            map(np.int64, (lines, length, inner, reach[axis])),
        )
        _program(device).over_rows("sum_overlaps", 1, lines, *numbers, *inputs, sums)
    return sums


def _summit(device: Device, scores: cl_array.Array, place: np.ndarray) -> np.ndarray:
    """Climb to the nearest maximum, and return that of the quadric through its neighbours."""
    sides = np.minimum(scores.shape, 3)
    while True:
        corner = np.clip(place - 1, 0, scores.shape - sides)
        near = packed_copy(device, views.box(scores, corner, sides)).get().astype(float)
        if near.max() <= near[tuple(place - corner)] + _ROUNDING:
            break
        place = corner + np.unravel_index(near.argmax(), near.shape)
    near, middle = np.broadcast_to(near, (3, 3, 3)), (1, 1, 1)
    slopes = np.gradient(near)
    curvature = np.array([[bend[middle] for bend in np.gradient(slope)] for slope in slopes])
    curvature[np.diag_indices(3)] *= 2  # One-sided differences at the ends have halved these.
    bends, directions = np.linalg.eigh(curvature)
    # Along a ridge there is nothing to go by.
    bends, directions = bends[bends < -_ROUNDING], directions[:, bends < -_ROUNDING]
    step = -directions @ ([slope[middle] for slope in slopes] @ directions / bends)
    return corner + sides // 2 + np.clip(step, -1, 1)


def _program(device: Device) -> Program:
    # Short segments share out the lines of `sum_overlaps`.
    sweep = vector_sweep(segment=512) if device.is_cpu else coalesced_sweep(device)
    return load_program(device, "_operators/alignment.cl", sweep=sweep)
