"""The four cle operations."""

# No `from __future__ import annotations` here: cle recognises `Image` by identity.

from typing import Any

import numpy as np
from pyclesperanto_prototype._tier0 import Image

from cle_fft import _checks
from cle_fft._convolution import Convolution
from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.inputs import packed, packed_copy
from cle_fft._device.outputs import check_destination, deliver
from cle_fft._engines import select_engine
from cle_fft._engines.cache import with_plan, within_memory
from cle_fft._engines.interface import Boundary, Fourier
from cle_fft._operators.fourier import transform
from cle_fft._plugin import cle_operation
from cle_fft._richardson_lucy import with_cached_plan


@cle_operation("filter", "combine")
def convolve_fft(
    source: Image,
    convolution_kernel: Image,
    destination: Image = None,
    correlate: bool = False,
    extend_edges: bool = False,
) -> Image:
    """Convolve an image with a kernel of any size, by FFT.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions, of any number type. Leading axes beyond the kernel's are a batch.
    convolution_kernel : Image
        Its origin is at ``K // 2``, as in ``scipy.ndimage``. It is not normalised.
    destination : Image, optional
        A cle or NumPy array to fill, which may be an input. Integers round and saturate.
    correlate : bool, optional
        Do not mirror the kernel.
    extend_edges : bool, optional
        Repeat the nearest pixel outside the image, instead of zeros. With `correlate` and an odd
        kernel, this gives the result of ``cle.convolve``.

    Returns
    -------
    destination
        Shaped like `source`; float32, or complex64 if an input is complex. One NaN or infinity
        makes its whole frame non-finite, as with ``scipy.signal.fftconvolve``.

    Examples
    --------
    >>> import pyclesperanto_prototype as cle
    >>> import cle_fft
    >>> cle.convolve_fft([1, 1, 2, 1, 1], [1, 2, 4]).get().round(3)
    array([ 3.,  8.,  9., 11.,  6.], dtype=float32)
    """
    device = current_device()
    image, kernel = _checks.image_and_kernel(
        device, source, "source", convolution_kernel, "convolution_kernel"
    )
    boundary: Boundary = "nearest" if extend_edges else "constant"
    key = (image.shape, kernel.shape, kernel.dtype.kind == "c", boundary, bool(correlate))

    def convolve(plan: Convolution, is_new: bool) -> Any:
        if not is_new:
            plan.replace_kernel(kernel)
        return plan(image, destination)

    return with_plan(
        device,
        (Convolution, select_engine(device).name, *key),
        lambda: Convolution(kernel, image.shape, boundary=boundary, correlate=correlate),
        convolve,
    )


@cle_operation("transform")
def forward_fft(source: Image, destination: Image = None) -> Image:
    """Compute the full, unshifted spectrum of an image, as ``numpy.fft.fftn`` does.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions of any size, real or complex.
    destination : Image, optional
        A complex cle or NumPy array to fill, which may be `source`.

    Returns
    -------
    destination
        complex64, shaped like `source`. It supports ``+ - * /``, ``abs``, ``.conj()``, ``.real``,
        ``.imag`` and slicing, all on the device.

    Examples
    --------
    >>> import pyclesperanto_prototype as cle
    >>> import cle_fft
    >>> abs(cle.forward_fft([3, 1, 3, 1])).get().round(3)
    array([8., 0., 4., 0.], dtype=float32)
    """
    return _transform(source, destination, inverse=False)


@cle_operation("transform")
def inverse_fft(source: Image, destination: Image = None) -> Image:
    """Turn a full, unshifted spectrum back into an image, as ``numpy.fft.ifftn`` does.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions of any size, such as the result of `forward_fft`.
    destination : Image, optional
        A cle or NumPy array to fill, which may be `source`. A complex one keeps the imaginary part.

    Returns
    -------
    destination
        Shaped like `source`. By default, the real part as float32.

    Examples
    --------
    >>> import pyclesperanto_prototype as cle
    >>> import cle_fft
    >>> cle.inverse_fft(2 * cle.forward_fft([1, 2, 3])).get().round(3)
    array([2., 4., 6.], dtype=float32)
    """
    return _transform(source, destination, inverse=True)


@cle_operation("filter", "combine", "deconvolution")
def deconvolve_richardson_lucy(
    source: Image,
    psf: Image,
    destination: Image = None,
    num_iterations: int = 20,
    regularization: float = 0.0,
    accelerate: bool = False,
) -> Image:
    """Restore a blurred image by non-circulant Richardson-Lucy, so that edges stay true.

    Parameters
    ----------
    source : Image
        1 to 3 dimensions, finite. Negative values count as zero. Leading axes beyond the PSF's are
        a batch of independent frames.
    psf : Image
        The image of a point, sampled like `source`, with its origin at ``K // 2``. It is normalised
        to sum to one.
    destination : Image, optional
        A cle or NumPy array to fill, which may be an input. Integers round and saturate.
    num_iterations : int, optional
        More gives a sharper image, until noise takes over.
    regularization : float, optional
        The weight of total variation, which smooths noise and keeps edges. Try 0.002.
    accelerate : bool, optional
        Add momentum. It reaches the result of 100 plain iterations in about 25.

    Returns
    -------
    destination
        float32, shaped like `source` and in its units.

    Examples
    --------
    >>> import pyclesperanto_prototype as cle
    >>> import cle_fft
    >>> blurred = [0, 0, 25, 50, 25, 0, 0]
    >>> cle.deconvolve_richardson_lucy(blurred, [1, 2, 1], num_iterations=500).get().round()
    array([  0.,   0.,   0., 100.,   0.,   0.,   0.], dtype=float32)
    """
    device = current_device()
    image, point = _checks.image_and_kernel(device, source, "source", psf, "psf")
    count = _checks.iteration_count(num_iterations)
    return with_cached_plan(
        device,
        point,
        image.shape,
        lambda plan: plan(image, count, destination),
        accelerate=accelerate,
        regularization=regularization,
    )


def _transform(source: Any, destination: Any, *, inverse: bool) -> Any:
    device = current_device()
    image = _checks.image(device, source, "source")
    check_destination(device, destination, image.shape, is_complex=not inverse)
    values = image
    if image.dtype not in (np.float32, np.complex64):
        dtype = np.complex64 if image.dtype.kind == "c" else np.float32
        values = within_memory(device, [8 * image.size] * 2, lambda: packed(device, image, dtype))
    result = transform(device, Fourier(tuple(range(image.ndim)), image.shape, inverse), values)

    def finish() -> Any:
        if inverse and destination is None:
            return packed_copy(device, views.real_part(result))
        return deliver(device, packed(device, result, np.complex64), destination)

    return within_memory(device, [8 * image.size] * 2, finish)
