"""When to stop, judged by how well the estimate predicts voxels that it has not been shown.

The restored image is at its best somewhat before that error bottoms out. That is more so the hazier
the PSF, and where it covers so few voxels that a held-out one is hard to predict. So the rule waits
until an iteration gains less than a share that grows with both.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cle_fft._blur.traits import Traits
from cle_fft._methods.richardson_lucy import constants
from cle_fft._model.lazy import Box
from cle_fft._model.records import ChannelRecord, StopReason

# The flat start predicts a blank image this well, with the peak at one.
_ROUNDING = 2e-12


class Count(NamedTuple):
    """A number of iterations, and why."""

    iterations: int
    stop_reason: StopReason = "fixed"
    # The held-out error of each iteration but the last.
    history: tuple[float, ...] = ()

    @property
    def record(self) -> ChannelRecord:
        count, reason, history = self
        return {"iterations": count, "stop_reason": reason, "history": list(history)}


def bands_of(shape: Sequence[int], psf_shape: Sequence[int]) -> list[Box]:
    """Cut an image along y into equal bands, each large enough to choose a count on, or none."""
    if len(psf_shape) < 2:
        return []
    rows = shape[-2]
    count = min(
        math.prod(shape) // constants.BAND_VOXELS, rows // (constants.BAND_HEIGHTS * psf_shape[-2])
    )
    if count < constants.MIN_BANDS:
        return []
    height, before = rows // count, (slice(None),) * (len(shape) - 2)
    return [(*before, slice(n * height, (n + 1) * height)) for n in range(count)]


def choose_count(errors: Iterable[float], psf: Traits, cap: int) -> Count:
    """Draw held-out errors, one for each iteration, until two in a row say to stop."""
    history: list[float] = []
    earlier = None
    for error in errors:
        history.append(error)
        reason = _reason_to_stop(history, psf)
        if earlier and reason:
            return Count(len(history), earlier, tuple(history[:-1]))
        if len(history) >= cap:
            break
        earlier = reason
    return Count(len(history), "cap", tuple(history[:-1]))


def _reason_to_stop(errors: Sequence[float], psf: Traits) -> StopReason | None:
    """Judge the held-out errors so far. Only their ratios count, so camera gain does not."""
    if len(errors) < constants.MIN_ITERATIONS:
        return None
    first, previous, latest = errors[0], errors[-2], errors[-1]
    if first <= _ROUNDING or min(previous, latest) <= 0:
        return "plateau"
    if latest > previous:
        return "minimum"
    haze, voxels = min(psf.haze, constants.MAX_HAZE), max(psf.voxels, constants.MIN_PSF_VOXELS)
    flat_gain = (
        constants.FLAT_GAIN * haze** constants.HAZE_EXPONENT
        + constants.NARROW_GAIN / voxels** 2 / len(errors)
    )
    # Noise adds a constant to the error. That shrinks the gain and the whole fall alike.
    fall = min(abs(math.log(first / latest)), 1)
    return "plateau" if math.log(previous / latest) <= flat_gain * fall else None
