"""Taking a camera's offset out of the data, without cutting off the noise around it.

The offset b brings no shot noise, so it is subtracted. But noise takes dark voxels below b, and
cutting them off there would add light. So the data is y - b + s and the model Hx + s, where the
shift s is twice as far as the data reaches below b. With s = b, as in the textbook, each step would
shrink to the signal's share of the total, and a dim specimen would stay blurred.

All comes from a sample that depends only on the frame's shape, so that tiles agree with the whole.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cle_fft.notes import Note

_MAX_SAMPLED = 1 << 17
# So many voxels may be dead, or hot, without a say in the levels.
_OUTLYING_SHARE = 1e-3
# With less, noise in dark regions is fitted before the specimen is.
_SHIFT_PER_REACH = 2
# Of the shift. From zero, no factor could raise the estimate.
_LOWEST_START = 1e-3
_TOO_MANY_BELOW = 0.9


class Levels(NamedTuple):
    """Those of one frame, in the image's units."""

    shift: float
    # The mean signal, from which the estimate starts.
    start: float
    is_below_background: bool


def sample_stride(frame_shape: Sequence[int]) -> int:
    """Return n, where the sample is every nth voxel along each axis, from the first on."""
    axes = max(sum(length > 1 for length in frame_shape), 1)
    stride = max(int((math.prod(frame_shape) / _MAX_SAMPLED) ** (1 / axes)), 1)
    while math.prod(-(-length // stride) for length in frame_shape) > _MAX_SAMPLED:
        stride += 1
    return stride


def levels_of(sample: np.ndarray, background: float) -> Levels:
    """`sample` is NaN where a voxel does not count."""
    signal = sample[np.isfinite(sample)].astype(float) - float(np.float32(background))
    if not signal.size:
        return Levels(0.0, 0.0, False)
    outliers = int(_OUTLYING_SHARE * signal.size)
    signal.partition([outliers, 2 * outliers, -1 - outliers])
    # A single rank would jump by a whole count when one more pixel is dead.
    lowest = max(signal[outliers : 2 * outliers + 1].mean(), -background)
    highest = signal[-1 - outliers]
    shift = min(max(-_SHIFT_PER_REACH * lowest, 0.0), background)
    start = max(signal.clip(lowest, max(highest, lowest)).mean(), _LOWEST_START * shift)
    return Levels(shift, start, bool(np.mean(signal < 0) > _TOO_MANY_BELOW))


def above_the_image(background: float) -> Note:
    return Note(
        "background_too_high",
        "{background} is {level:g}, which is above nearly all of the image, so little or nothing "
        "is left. Give the level that the camera shows without light, in the image's units.",
        level=background,
    )
