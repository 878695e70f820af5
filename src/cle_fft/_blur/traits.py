"""What a PSF's values tell about it: how it spreads the light, and whether it is still raw."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from cle_fft.notes import Note

# A smaller kernel has no room to show a level floor around its peak.
_MIN_VOXELS = 49
_MIN_AXIS = 7
# The floor is level if its quantiles, and those further in, lie within this factor.
_LEVEL = 1.2
_PEAK_OVER_MEDIAN = 10
_HARMFUL_SHARE = 0.1
_SHARPEST = 1e6
_HAZY = 10
_AREA_PER_SIGMA = 0.7300
_REMEMBERED = 4
_Study = TypeVar("_Study", bound=Callable[..., Any])


def once_for_each_psf(study: _Study) -> _Study:
    """Remember what a function gives for the last few PSFs, which all tiles and files share."""

    @functools.lru_cache(_REMEMBERED)
    def remembered(
        values: bytes, dtype: np.dtype, shape: tuple[int, ...], *others: Hashable
    ) -> Any:
        return study(np.frombuffer(values, dtype).reshape(shape), *others)

    @functools.wraps(study)
    def call(psf: np.ndarray, *others: Hashable) -> Any:
        return remembered(psf.tobytes(), psf.dtype, psf.shape, *others)

    vars(call)["cache_clear"] = remembered.cache_clear
    return cast(_Study, call)


class Traits(NamedTuple):
    """Numbers that describe a PSF, whatever its scale."""

    # The peak over the light-weighted mean: 3 for a Gaussian, 10 and more in widefield.
    haze: float
    # How many the light is spread over: tens in a plane, hundreds or thousands in a stack.
    voxels: float
    # The share of the light that lies in a level floor under the whole array.
    pedestal_share: float
    # The peak over the mean of its two neighbours in the row: 1.25 for a sigma of 1.5 voxels.
    sharpness: float

    @property
    def is_hazy(self) -> bool:
        return self.haze > _HAZY

    @property
    def notes(self) -> tuple[Note, ...]:
        if self.pedestal_share < _HARMFUL_SHARE:
            return ()
        return (
            Note(
                "psf_pedestal",
                "The PSF stands on a pedestal that holds {share:.0%} of its light, as a bead does "
                "that still has the camera's offset. That spoils the result. Subtract the pedestal "
                "first; cle_fft.psf.prepare and `cle-fft psf` do.",
                share=self.pedestal_share,
            ),
        )


@once_for_each_psf
def traits_of(psf: np.ndarray) -> Traits:
    """Describe a finite PSF that has a positive value."""
    psf = psf.clip(0).astype(float)
    light, squares = psf.sum(), np.square(psf).sum()
    *row, column = np.unravel_index(psf.argmax(), psf.shape)
    before, peak, after = np.pad(psf[tuple(row)], 1)[column : column + 3]
    return Traits(
        haze=peak * light / squares,
        voxels=light**2 / squares,
        pedestal_share=_pedestal(psf) * psf.size / light,
        sharpness=peak / max((before + after) / 2, peak / _SHARPEST),
    )


def core_sigmas(psf: np.ndarray) -> np.ndarray:
    """Return, in voxels, those of a Gaussian with the same area above half its peak."""
    peak = np.unravel_index(psf.argmax(), psf.shape)
    lines = (psf[(*peak[:axis], slice(None), *peak[axis + 1 :])] for axis in range(psf.ndim))
    return np.array([(line / psf[peak] - 0.5).clip(0).sum() for line in lines]) / _AREA_PER_SIGMA


def _pedestal(psf: np.ndarray) -> float:
    """Light falls off towards the array's edges, however slowly. A camera's offset does not."""
    if psf.size < _MIN_VOXELS or max(psf.shape) < _MIN_AXIS:
        return 0.0
    lowest, low, median = np.quantile(psf, [0.02, 0.1, 0.5])
    rims = [max(taps // 8, 1) if taps >= _MIN_AXIS else 0 for taps in psf.shape]
    inner = psf[tuple(slice(rim, taps - rim) for rim, taps in zip(rims, psf.shape, strict=True))]
    is_level = low <= _LEVEL * lowest and np.quantile(inner, 0.1) <= _LEVEL * low
    has_peak = psf.max() - low > _PEAK_OVER_MEDIAN * (median - low)
    return float(low) if is_level and has_peak else 0.0
