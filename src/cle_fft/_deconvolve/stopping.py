"""When to stop, judged by how well the estimate predicts voxels that it has not been shown.

The restored image is at its best somewhat before that error bottoms out: the more so the brighter
the data, and the hazier the PSF. So the rule waits for the curve to flatten, to a slope that
depends on both. The constants are fitted to simulations; `python -m benchmarks.stopping` tries them
on others.
"""

import math
from collections.abc import Sequence
from typing import Literal

from cle_fft._device.summary import Totals

StopReason = Literal["minimum", "plateau", "cap", "fixed"]

_FLAT_SLOPE = 0.00125
_LARGEST_HAZE = 20.0
# Momentum makes single steps uneven.
_WINDOW = 2
_EARLIEST = 4


def haze_of(psf: Totals) -> float:
    """Return the peak over the light-weighted mean: 3 for a Gaussian, 10 and more in widefield."""
    if not 0 < psf.mean_square < math.inf:
        return 3.0  # Its values are too extreme to square.
    return min(psf.peak * psf.mean / psf.mean_square, _LARGEST_HAZE)


def reason_to_stop(errors: Sequence[float], haze: float) -> StopReason | None:
    """Judge the held-out errors so far. Only their ratios count, so camera gain does not."""
    count = len(errors)
    if count < _EARLIEST:
        return None
    first, earlier, latest = errors[0], errors[-1 - _WINDOW], errors[-1]
    if min(first, earlier, latest) <= 0:
        return "plateau"
    if latest >= earlier:
        return "minimum"
    slope = math.log(earlier / latest) / math.log(count / (count - _WINDOW))
    fall = max(math.log(first / latest), 0)
    # Linear while the fall is small, so that a constant added by outliers changes nothing.
    brightness = min(fall, fall ** (2 / 3))
    return "plateau" if slope < _FLAT_SLOPE * haze**1.5 * brightness else None
