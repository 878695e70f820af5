"""From the arguments of `restore` to its method."""

import math
import numbers
from collections.abc import Sequence

import numpy as np

from cle_fft import _checks
from cle_fft._blur.varying import if_varying, typical
from cle_fft._methods.adaptive.method import AdaptiveMethod, Settings
from cle_fft._restore.bead import prepared_if_raw


def method_for(
    psf: object,
    shape: Sequence[int],
    background: object,
    gain: object,
    mask: object,
    smoothness: object,
    max_iterations: object,
) -> tuple[AdaptiveMethod, object]:
    """Return the method for an image of that shape, and the user's mask if there is one."""
    if isinstance(mask, str) and not is_auto(mask):
        raise ValueError(f'mask must be "auto", None or an array, got {mask!r}.')
    settings = Settings(
        background_level(background, "background"),
        gain_factor(gain, "gain"),
        mask is not None,
        positive(smoothness, "smoothness"),
        _checks.iteration_count(max_iterations, "max_iterations"),
    )
    kernel = _checks.finite_kernel(typical(psf), "psf")
    _checks.require_real(kernel, "psf")
    if not kernel.max() > 0:
        raise ValueError(_checks.EMPTY_PSF)
    varying = if_varying(psf)
    kernel = kernel if varying else prepared_if_raw(kernel, "psf")
    if kernel.ndim == 3 and (len(shape) == 2 or (len(shape) > 2 and shape[-3] == 1)):
        focal_plane = np.unravel_index(kernel.argmax(), kernel.shape)[0]
        kernel, varying = kernel[focal_plane], None
    _checks.planned_shape(shape, kernel, "psf")
    return AdaptiveMethod.of(varying or kernel, settings), None if is_auto(mask) else mask


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def background_level(value: object, name: str) -> float | None:
    """It may be negative, as in a signed image."""
    if is_auto(value):
        return None
    if not isinstance(value, numbers.Real):
        raise TypeError(f'{name} must be a number or "auto", got {value!r}.')
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}.")
    return float(value)


def gain_factor(value: object, name: str) -> float | None:
    return None if background_level(value, name) is None else positive(value, name)


def positive(value: object, name: str) -> float:
    if isinstance(value, numbers.Real) and not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be finite and above zero, got {value}.")
    return _checks.non_negative(value, name)
