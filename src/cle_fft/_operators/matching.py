"""Normalised cross-correlation with a template, in float32; see matching.cl."""

import dataclasses
import math

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import views
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, readable
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.programs import Program, coalesced_sweep, load_program, longs, vector_sweep
from cle_fft._engines.cache import within_memory
from cle_fft._engines.interface import Triple, as_triple
from cle_fft._operators.fused import convolve_fused
from cle_fft._operators.survey import finite_survey, survey

# A window is flat if the norm of its contrast is below this share of the image's largest, where
# the transforms' rounding would show. One count in a 16-bit image is four times as much.
_FLAT = 4e-6
# The scores, and means and variances before and after an axis.
_BUFFERS = 5


def require_fitting_template(image: AnyArray, name: str, template: AnyArray) -> None:
    lengths = zip(reversed(image.shape), reversed(template.shape), strict=False)
    if template.ndim > image.ndim or any(taps > length for length, taps in lengths):
        raise ValueError(
            f"template has shape {template.shape}, which does not fit into {name}'s {image.shape}. "
            f"Crop it, or pass {name} first."
        )


def match(
    device: Device, image: AnyArray, template: AnyArray, name: str, *, mirrors: bool
) -> cl_array.Array:
    """Return the correlation coefficient of the template with each whole window of the image.

    If it `mirrors` the image at its edges, there is one for each voxel, at the template's K // 2.
    """
    taps = as_triple(template.shape)
    margins = as_triple([(count - 1) * mirrors for count in taps])
    shape = as_triple([n + more for n, more in zip(as_triple(image.shape), margins, strict=True)])
    windows = [length - count + 1 for length, count in zip(shape, taps, strict=True)]

    def attempt() -> cl_array.Array:
        values = _centred(device, image, name, margins)
        # The second time takes out what the rounding of the first mean has left.
        weights = _centred(device, _centred(device, template, "template"), "template")
        contrast = survey(device, weights)
        squares = contrast.squares - contrast.total**2 / template.size
        if squares <= contrast.squares / 2:  # It is flat.
            return zeroed(device, empty(device, windows))
        least_variance = (_FLAT * survey(device, values).peak) ** 2 / template.size
        axes = 3 if taps[0] > 1 else 2 if taps[1] > 1 else 1  # The others are a batch.
        mirrored = views.sliced(weights, (*[0] * (3 - axes), *[np.s_[::-1]] * axes))
        starts = [count - 1 for count in taps]
        scores = convolve_fused(device, values, mirrored, starts[-axes:], windows[-axes:])
        _normalise(device, scores, values, taps, least_variance, (squares * template.size) ** -0.5)
        return scores

    scores = within_memory(device, [4 * math.prod(shape)] * _BUFFERS, attempt)
    return views.reshaped(scores, windows[-image.ndim :])


def _centred(
    device: Device, image: AnyArray, name: str, margins: Triple = (0, 0, 0)
) -> cl_array.Array:
    """Return a copy of three axes and about unit size, less its mean, which costs precision."""
    if isinstance(image, np.ndarray) and not np.can_cast(image.dtype, np.float32):
        with np.errstate(invalid="ignore"):
            level = image.mean(dtype=float)
            image = np.subtract(image, level, out=np.empty(image.shape, np.float32))
    values, shape = readable(device, image), as_triple(image.shape)
    found = finite_survey(device, values, name)
    result = empty(device, [length + more for length, more in zip(shape, margins, strict=True)])
    _program(device).over_rows(
        "centre_and_mirror",
        math.prod(result.shape[:2]),
        result.shape[2],
        longs(*shape),
        longs(*result.shape),
        longs(*((more + 1) // 2 for more in margins)),
        np.float32(found.total / image.size),
        np.float32(2.0 ** -max(math.frexp(found.peak)[1], -126)),
        values,
        result,
    )
    return result


def _normalise(
    device: Device,
    scores: cl_array.Array,
    values: cl_array.Array,
    taps: Triple,
    least_variance: float,
    gain: float,
) -> None:
    """Multiply the scores by `gain` over their window's standard deviation. `values` is used up."""
    program, shape = _program(device), list(values.shape)
    width = shape[2]
    shape[2] -= taps[2] - 1
    moments = empty(device, shape), empty(device, shape)
    spare = values, empty(device, shape)
    blocks, numbers = -(-shape[2] // taps[2]), map(np.int64, (width, taps[2]))
    program.over_rows("slide_along_rows", shape[0] * shape[1], blocks, *numbers, values, *moments)
    axes = (1, 0) if taps[0] > 1 else (1,)
    for axis in axes:
        length, inner = shape[axis], math.prod(shape[axis + 1 :])
        shape[axis] -= taps[axis] - 1
        earlier, moments, spare = moments, spare, moments
        program.over_rows(
            "slide_across_rows",
            math.prod(shape[:axis]) * -(-shape[axis] // taps[axis]),
            inner,
            *map(np.int64, (length, inner, taps[axis])),
            *earlier,
            *moments,
            *map(np.float32, (least_variance, gain)),
            scores if axis == axes[-1] else None,
        )


def _program(device: Device) -> Program:
    # An item keeps three numbers for each of its steps along a segment.
    sweep = vector_sweep(segment=2048) if device.is_cpu else coalesced_sweep(device)
    if not device.is_cpu:
        sweep = dataclasses.replace(sweep, segment=sweep.group)
    return load_program(device, "_engines/placement.cl", "_operators/matching.cl", sweep=sweep)
