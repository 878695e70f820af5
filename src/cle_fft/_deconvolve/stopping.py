"""When to stop, judged by how well the estimate predicts voxels that it has not been shown.

The restored image is at its best somewhat before that error bottoms out, and the more so the hazier
the PSF. So the rule waits until an iteration gains less than a share that grows with the haze. The
constants are fitted to simulations; `python -m benchmarks.stopping` tries them on others.
"""

import math
from collections.abc import Sequence
from typing import Literal

from cle_fft._device.summary import Totals

StopReason = Literal["minimum", "plateau", "cap", "fixed"]

_FLAT_GAIN = 4.8e-5
_HAZE_EXPONENT = 1.6
_LARGEST_HAZE = 20.0
_EARLIEST = 4


def haze_of(psf: Totals) -> float:
    """Return the peak over the light-weighted mean: 3 for a Gaussian, 10 and more in widefield."""
    if not 0 < psf.mean_square < math.inf:
        return 3.0  # Its values are too extreme to square.
    return min(psf.peak * psf.mean / psf.mean_square, _LARGEST_HAZE)


def reason_to_stop(errors: Sequence[float], haze: float) -> StopReason | None:
    """Judge the held-out errors so far. Only their ratios count, so camera gain does not."""
    if len(errors) < _EARLIEST:
        return None
    first, previous, latest = errors[0], errors[-2], errors[-1]
    if min(first, previous, latest) <= 0:
        return "plateau"
    if latest > previous:
        return "minimum"
    # Outliers add a constant to the error. That shrinks the gain and the whole fall alike.
    fall = min(abs(math.log(first / latest)), 1)
    is_flat = math.log(previous / latest) <= _FLAT_GAIN * haze**_HAZE_EXPONENT * fall
    return "plateau" if is_flat else None
