"""When to stop, judged by how well the estimate predicts voxels that it has not been shown.

The restored image is at its best somewhat before that error bottoms out. That is more so the hazier
the PSF, and where it covers so few voxels that a held-out one is hard to predict. So the rule waits
until an iteration gains less than a share that grows with both. The constants are fitted to
simulations; `python -m benchmarks.stopping` tries them on others.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from cle_fft._device.summary import Totals

StopReason = Literal["minimum", "plateau", "cap", "fixed"]

_FLAT_GAIN = 4.8e-5
_HAZE_EXPONENT = 1.6
_LARGEST_HAZE = 20.0
_NARROW_GAIN = 53.0
_FEWEST_VOXELS = 8.0
_EARLIEST = 4


class Spread(NamedTuple):
    # The peak over the light-weighted mean: 3 for a Gaussian, 10 and more in widefield.
    haze: float
    # How many the light is spread over: tens in a plane, hundreds or thousands in a stack.
    voxels: float


def spread_of(psf: Totals, size: int) -> Spread:
    if not 0 < psf.mean_square < math.inf:
        return Spread(3.0, math.inf)  # Its values are too extreme to square.
    haze, voxels = (factor * psf.mean / psf.mean_square for factor in (psf.peak, size * psf.mean))
    return Spread(min(haze, _LARGEST_HAZE), max(voxels, _FEWEST_VOXELS))


def reason_to_stop(errors: Sequence[float], psf: Spread) -> StopReason | None:
    """Judge the held-out errors so far. Only their ratios count, so camera gain does not."""
    if len(errors) < _EARLIEST:
        return None
    first, previous, latest = errors[0], errors[-2], errors[-1]
    if min(first, previous, latest) <= 0:
        return "plateau"
    if latest > previous:
        return "minimum"
    flat_gain = _FLAT_GAIN * psf.haze**_HAZE_EXPONENT + _NARROW_GAIN / psf.voxels**2 / len(errors)
    # Outliers add a constant to the error. That shrinks the gain and the whole fall alike.
    fall = min(abs(math.log(first / latest)), 1)
    return "plateau" if math.log(previous / latest) <= flat_gain * fall else None
