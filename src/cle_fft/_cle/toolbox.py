"""The cle operations that filter, match and align."""

# No `from __future__ import annotations` here: the prototype's adapter looks for `Image`.

import math

import numpy as np
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._cle.operations import Image, operation
from cle_fft._convolution import convolve
from cle_fft._device import views
from cle_fft._device.context import Device, current_device
from cle_fft._device.inputs import AnyArray, packed_copy, readable
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.outputs import check_destination, deliver
from cle_fft._engines.cache import within_memory
from cle_fft._operators import alignment, matching, products, spectra
from cle_fft._operators.survey import survey

# Fiji's Gaussian for a size d has the gain exp(-(2 d f)²) at f cycles per pixel.
_SIGMA_PER_SIZE = math.sqrt(2) / math.pi
# A Gaussian has under 1e-6 of its weight beyond so many sigmas.
_REACH = 5


@operation("filter", "background removal")
@takes_cle_arrays
def bandpass_fft(
    source: Image, destination: Image = None, small_size: float = 0, large_size: float = 0
) -> Image:
    """Keep the structures between two sizes, as Fiji's Bandpass Filter does.

    Both limits are Gaussian, and the image is mirrored at its edges, so nothing rings or wraps.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions, real.
    destination : Image, optional
        A cle or NumPy array to fill, which may be `source`. Integers round and saturate.
    small_size : float, optional
        Smaller structures, in pixels, are smoothed away. 0 keeps them.
    large_size : float, optional
        Larger structures are subtracted, and the mean with them. 0 keeps them.

    Returns
    -------
    destination
        float32, shaped like `source`.

    Examples
    --------
    >>> import cle_fft
    >>> cle_fft.bandpass_fft([50, 50, 50, 57, 50, 50, 50], large_size=40).get().round(2)
    array([-1., -1., -1.,  6., -1., -1., -1.], dtype=float32)
    """
    device = current_device()
    image = _real_image(device, source, "source")
    small = _checks.non_negative(small_size, "small_size")
    large = _checks.non_negative(large_size, "large_size")
    if 0 < large <= small:
        raise ValueError(f"large_size ({large:g}) must exceed small_size ({small:g}), or be 0.")
    check_destination(device, destination, image.shape)

    def attempt() -> Image:
        result = _blurred(device, image, small) if small else packed_copy(device, image)
        if large:
            products.add(device, result, _blurred(device, result, large, gain=-1))
        return deliver(device, result, destination)

    return within_memory(device, [4 * image.size] * 3, attempt)


@operation("transform")
@takes_cle_arrays
def power_spectrum(source: Image, destination: Image = None, *, taper: bool = False) -> Image:
    """Compute the squared magnitude of an image's spectrum, with the zero frequency at ``N // 2``.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions of any size, real or complex.
    destination : Image, optional
        A cle or NumPy array to fill, which may be `source`.
    taper : bool, optional
        Subtract the mean of a real image and fade it toward its edges, by a Hann window that keeps
        the power of noise. The steps between opposite edges then draw no cross along the axes.

    Returns
    -------
    destination
        float32, shaped like `source`. View its logarithm.

    Examples
    --------
    >>> import cle_fft
    >>> cle_fft.power_spectrum([3, 1, 3, 1]).get().round(3)
    array([16.,  0., 64.,  0.], dtype=float32)
    """
    device = current_device()
    image = (_real_image if taper else _checks.image)(device, source, "source")
    check_destination(device, destination, image.shape)

    def attempt() -> Image:
        values = readable(device, image, np.complex64 if image.dtype.kind == "c" else np.float32)
        if taper:
            hann = [np.sin(np.pi * (np.arange(n) + 0.5) / n) ** 2 for n in image.shape]
            weights = [line / np.sqrt(np.mean(line**2)) for line in hann]
            mean = survey(device, values).total / image.size
            values = alignment.weighted(device, values, weights, mean)
        return deliver(device, spectra.centred_power(device, values), destination)

    return within_memory(device, [4 * image.size] * 3, attempt)


@operation("filter", "combine")
@takes_cle_arrays
def match_template_fft(source: Image, template: Image, destination: Image = None) -> Image:
    """Compute the correlation coefficient of a template with the image around each pixel.

    Neither brightness nor contrast changes it. The image is mirrored at its edges.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions, real and finite. Leading axes beyond the template's are a batch.
    template : Image
        What to look for, no larger than `source`. Its origin is at ``K // 2``.
    destination : Image, optional
        A cle or NumPy array to fill, which may be an input.

    Returns
    -------
    destination
        float32 from -1 to 1, shaped like `source`. It is 0 where the image or template is flat.

    Examples
    --------
    >>> import cle_fft
    >>> cle_fft.match_template_fft([5, 5, 5, 9, 5, 5, 5], [0, 1, 0]).get().round(3)
    array([ 0. ,  0. , -0.5,  1. , -0.5,  0. ,  0. ], dtype=float32)
    """
    device = current_device()
    image, pattern = (
        _real_image(device, source, "source"),
        _real_image(device, template, "template"),
    )
    matching.require_fitting_template(image, "source", pattern)
    check_destination(device, destination, image.shape)
    scores = matching.match(device, image, pattern, "source", mirrors=True)
    return deliver(device, scores, destination)


@operation("transform", "combine")
@takes_cle_arrays
def align_fft(source: Image, reference: Image, destination: Image = None) -> Image:
    """Shift an image onto a reference, by the fraction of a pixel at which they correlate best.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions, real and finite.
    reference : Image
        The same scene in the same shape, at any brightness. It may lie up to a third of each axis
        away. If either image is flat, nothing is shifted.
    destination : Image, optional
        A cle or NumPy array to fill, which may be an input. Integers round and saturate.

    Returns
    -------
    destination
        float32, shaped like `source`. It is interpolated linearly, so it does not ring, and is 0
        where `source` has no data.

    Examples
    --------
    >>> import cle_fft
    >>> source, reference = [1, 1, 1, 1, 9, 5, 1, 1, 1, 1], [0, 0, 0, 0, 0, 2, 1, 0, 0, 0]
    >>> cle_fft.align_fft(source, reference).get().round()
    array([0., 1., 1., 1., 1., 9., 5., 1., 1., 1.], dtype=float32)
    """
    device = current_device()
    image, fixed = (
        _real_image(device, source, "source"),
        _real_image(device, reference, "reference"),
    )
    if image.shape != fixed.shape:
        raise ValueError(
            f"source has shape {image.shape}, but reference has {fixed.shape}. Crop them to one "
            "shape, or find the smaller in the larger with match_template_fft."
        )
    check_destination(device, destination, image.shape)

    def attempt() -> Image:
        values = readable(device, image)
        shift = alignment.find_shift(device, values, readable(device, fixed))
        return deliver(device, alignment.shifted(device, values, shift), destination)

    # Two images, their sums and the scores, and three arrays on the grid of the correlation.
    grid_bytes = round(4 * 1.5**image.ndim * image.size)
    return within_memory(device, [4 * image.size] * 6 + [grid_bytes] * 3, attempt)


def _real_image(device: Device, value: Image, name: str) -> AnyArray:
    image = _checks.image(device, value, name)
    if image.dtype.kind == "c":
        raise TypeError(f"{name} is complex, and must be real. Pass abs({name}) or {name}.real.")
    return image


def _blurred(device: Device, image: AnyArray, size: float, gain: float = 1) -> cl_array.Array:
    """Blur the planes, and then across them: one kernel for both could dwarf the image."""
    lines = [_gaussian(_SIGMA_PER_SIZE * size, length) for length in image.shape]
    kernel = gain * math.prod(np.ix_(*lines[-2:]))
    result = convolve(device, image, np.asarray(kernel, np.float32), None, "reflect", False)
    if image.ndim < 3 or len(lines[0]) == 1:
        return result
    across = views.reshaped(lines[0], (-1, 1, 1))
    return convolve(device, result, across, None, "reflect", False)


def _gaussian(sigma: float, length: int) -> np.ndarray:
    """Sample it, folded into the period of a mirrored axis if it is longer than that."""
    sigma = min(sigma, 2 * length)  # That is flat already.
    reach = math.floor(_REACH * sigma + 0.5) * (length > 1)
    offsets = np.arange(-reach, reach + 1)
    taps = np.exp(-0.5 * (offsets / sigma) ** 2)
    if reach >= length:
        taps = np.bincount((offsets + length) % (2 * length), taps)
    return (taps / taps.sum()).astype(np.float32)
