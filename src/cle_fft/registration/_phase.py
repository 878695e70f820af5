import itertools
import math
import warnings
from typing import Any

import numpy as np

from cle_fft._device import strided
from cle_fft._device.context import Device, current_device
from cle_fft._device.inputs import AnyArray, ArrayInput, as_array, readable
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._engines.cache import within_memory
from cle_fft._engines.interface import Fourier
from cle_fft._operators.fourier import floating_type, on_the_host, transform
from cle_fft._operators.peaks import Peak, find_peak
from cle_fft._operators.spectra import Spectrum, correlation, spectrum_of, working_type
from cle_fft._operators.survey import survey
from cle_fft.registration._masked import masked_shift

# Past this function and `takes_cle_arrays`.
_CALLER = 3


@takes_cle_arrays
def phase_cross_correlation(
    reference_image: ArrayInput,
    moving_image: ArrayInput,
    *,
    upsample_factor: float = 1,
    space: str = "real",
    disambiguate: bool = False,
    reference_mask: ArrayInput | None = None,
    moving_mask: ArrayInput | None = None,
    overlap_ratio: float = 0.3,
    normalization: str | None = "phase",
) -> tuple[np.ndarray, Any, Any]:
    """Find a shift, as ``skimage.registration.phase_cross_correlation`` does.

    Without masks the images count as periodic. It computes in single precision if both are float16,
    float32 or complex64, and otherwise in double.

    Parameters
    ----------
    reference_image, moving_image : array
        Any number of dimensions, real or complex. Without masks they have one shape.
    upsample_factor : int
        Find the shift in steps of one pixel over this.
    space : {"real", "fourier"}
        Whether these are images, or their unshifted spectra.
    disambiguate : bool
        Of the shifts that differ by whole images, take that whose overlap correlates best, rather
        than the shortest. This is done on the host.
    reference_mask, moving_mask : array, optional
        True where a pixel is valid. `moving_mask` defaults to `reference_mask`. With either, the
        shift is in whole pixels and `overlap_ratio` is the only other option that counts.
    overlap_ratio : float
        Consider only shifts that keep this share of the masks' largest overlap.
    normalization : {"phase", None}
        "phase" weighs all frequencies alike, which withstands uneven light. None withstands noise.

    Returns
    -------
    shift : ndarray
        What takes `moving_image` onto `reference_image`, in pixels along each axis.
    error : float
        The normalised RMS difference that remains. It has that meaning only without normalization.
    phasediff : float
        The phase between the images. With masks, this and `error` are NaN.

    Examples
    --------
    >>> from cle_fft.registration import phase_cross_correlation
    >>> phase_cross_correlation([0, 0, 0, 5, 1, 0], [0, 5, 1, 0, 0, 0])[0]
    array([2.])
    """
    device = current_device()
    reference = as_array(device, reference_image, "reference_image")
    moving = as_array(device, moving_image, "moving_image")
    if not (reference.ndim and moving.ndim):
        raise ValueError("reference_image and moving_image must be arrays, not single numbers.")
    if reference_mask is not None or moving_mask is not None:
        shift = masked_shift(device, reference, moving, reference_mask, moving_mask, overlap_ratio)
        return shift, np.nan, np.nan
    if reference.shape != moving.shape:
        raise ValueError(
            f"The images must be the same shape, got {reference.shape} and {moving.shape}. "
            "Crop them, or pass a mask for each."
        )
    if str(space).lower() not in ("real", "fourier"):
        raise ValueError(f"space must be 'real' or 'fourier', got {space!r}.")
    if normalization not in ("phase", None):
        raise ValueError(f"normalization must be 'phase' or None, got {normalization!r}.")
    if not 1 <= upsample_factor < math.inf:
        raise ValueError(f"upsample_factor must be 1 or more, got {upsample_factor}.")

    are_spectra = space.lower() == "fourier"
    images = reference, moving
    (shift, value), norms = _correlate(device, images, are_spectra, normalization, upsample_factor)
    if disambiguate:
        first, second = (_image(device, image, are_spectra) for image in images)
        found = _best_alias(first, second, shift)
        if found is None:
            message = "Could not determine real-space shift: no overlap has any contrast."
            warnings.warn(message, stacklevel=_CALLER)
        shift = shift if found is None else found
    if not norms:
        message = "Could not determine RMS error between images: one of them is all zeros."
        warnings.warn(message, stacklevel=_CALLER)
    error = math.sqrt(abs(1 - (abs(value) / norms) ** 2)) if norms else math.nan
    real = strided.real_type(np.result_type(*(floating_type(image.dtype) for image in images)))
    return shift.astype(real), real.type(error), real.type(np.angle(value) if value else 0)


def _correlate(
    device: Device,
    images: tuple[AnyArray, AnyArray],
    are_spectra: bool,
    normalization: str | None,
    upsample_factor: float,
) -> tuple[Peak, float]:
    """Return the peak, and the product of the images' norms."""
    dtypes = [working_type(device, image.dtype) for image in images]
    dtype = np.result_type(*dtypes, np.complex64 if are_spectra else np.float32)
    size = images[0].size

    def attempt() -> tuple[Peak, float]:
        arrays = [readable(device, image, dtype) for image in images]
        surveys = [survey(device, array) for array in arrays]
        if not all(math.isfinite(found.total) for found in surveys):
            raise ValueError(
                "NaN values found, or infinite ones. Replace them, or leave them out with "
                "reference_mask=np.isfinite(reference_image) and the same for moving_mask."
            )
        first, second = (
            Spectrum(array, array.shape, False) if are_spectra else spectrum_of(device, array)
            for array in arrays
        )
        surface = correlation(
            device,
            first,
            second,
            phase_only=bool(normalization),
            overwrite_first=not are_spectra,
        )
        norms = math.prod(math.sqrt(found.squares) for found in surveys)
        return find_peak(device, surface, upsample_factor), norms / (size if are_spectra else 1)

    return within_memory(device, [size * dtype.itemsize] * 5, attempt)


def _image(device: Device, array: AnyArray, is_spectrum: bool) -> np.ndarray:
    if is_spectrum:
        array = transform(device, Fourier(tuple(range(array.ndim)), array.shape, True), array)
    return on_the_host(array, device)


def _best_alias(reference: np.ndarray, moving: np.ndarray, shift: np.ndarray) -> np.ndarray | None:
    """Of the shifts that a periodic correlation cannot tell apart, find the best overlap."""
    shape, best, best_score = np.array(reference.shape), None, -1.0
    for periods in itertools.product((1, 0), repeat=len(shape)):
        candidate = shift % shape - shape * periods
        whole = np.rint(candidate).astype(int)
        first, second = (
            image[tuple(map(slice, np.maximum(by, 0), shape + np.minimum(by, 0)))].ravel()
            for image, by in ((reference, whole), (moving, -whole))
        )
        if first.size <= 2:  # Two pixels always correlate.
            continue
        first, second = (x - x.mean(dtype=np.result_type(x, float)) for x in (first, second))
        norms = np.linalg.norm(first) * np.linalg.norm(second)
        if norms and (score := np.vdot(first, second).real / norms) > best_score:
            best, best_score = candidate, score
    return best
