"""The cle operations that convolve, transform and deconvolve."""

# No `from __future__ import annotations` here: the prototype's adapter looks for `Image`.

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cle_fft import _checks
from cle_fft._convolution import convolve
from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.inputs import packed, packed_copy
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.outputs import check_destination, deliver
from cle_fft._engines.cache import within_memory
from cle_fft._engines.interface import Boundary, Fourier
from cle_fft._methods.richardson_lucy.solver import Settings, cached_solver
from cle_fft._operators.fourier import transform
from cle_fft.options import DeconvolveOptions

# An array of either cle, of pyopencl or of NumPy, or whatever else NumPy can read.
Image: TypeAlias = Any
OperationT = TypeVar("OperationT", bound=Callable[..., Image])

# The operations, and where a cle files them.
CATEGORIES: dict[Callable[..., Image], tuple[str, ...]] = {}


def operation(*categories: str) -> Callable[[OperationT], OperationT]:
    def register(function: OperationT) -> OperationT:
        # Pickles and saved workflows must name the public place.
        function.__module__ = "cle_fft"
        CATEGORIES[function] = categories
        return function

    return register


@operation("filter", "combine")
@takes_cle_arrays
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
    >>> import cle_fft
    >>> cle_fft.convolve_fft([1, 1, 2, 1, 1], [1, 2, 4]).get().round(3)
    array([ 3.,  8.,  9., 11.,  6.], dtype=float32)
    """
    device = current_device()
    image, kernel = _checks.image_and_kernel(
        device, source, "source", convolution_kernel, "convolution_kernel"
    )
    boundary: Boundary = "nearest" if extend_edges else "constant"
    return convolve(device, image, kernel, destination, boundary, bool(correlate))


@operation("transform")
@takes_cle_arrays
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
    >>> import cle_fft
    >>> abs(cle_fft.forward_fft([3, 1, 3, 1])).get().round(3)
    array([8., 0., 4., 0.], dtype=float32)
    """
    return _transform(source, destination, inverse=False)


@operation("transform")
@takes_cle_arrays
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
    >>> import cle_fft
    >>> cle_fft.inverse_fft(2 * cle_fft.forward_fft([1, 2, 3])).get().round(3)
    array([2., 4., 6.], dtype=float32)
    """
    return _transform(source, destination, inverse=True)


@operation("filter", "combine", "deconvolution")
@takes_cle_arrays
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
    >>> import cle_fft
    >>> blurred = [0, 0, 25, 50, 25, 0, 0]
    >>> restored = cle_fft.deconvolve_richardson_lucy(blurred, [1, 2, 1], num_iterations=500)
    >>> restored.get().round()
    array([  0.,   0.,   0., 100.,   0.,   0.,   0.], dtype=float32)
    """
    device = current_device()
    image, point = _checks.image_and_kernel(device, source, "source", psf, "psf")
    weight = DeconvolveOptions.checked("regularization", regularization)
    settings = Settings(_checks.iteration_count(num_iterations), weight)

    def attempt() -> Image:
        with cached_solver(point, image.shape, settings, accelerate=accelerate) as solver:
            return solver.solve(image, settings, destination)

    return within_memory(device, [4 * image.size], attempt)


def _transform(source: Image, destination: Image, *, inverse: bool) -> Image:
    device = current_device()
    image = _checks.image(device, source, "source")
    check_destination(device, destination, image.shape, is_complex=not inverse)
    values = image
    if image.dtype not in (np.float32, np.complex64):
        dtype = np.complex64 if image.dtype.kind == "c" else np.float32
        values = within_memory(device, [8 * image.size] * 2, lambda: packed(device, image, dtype))
    result = transform(device, Fourier(tuple(range(image.ndim)), image.shape, inverse), values)

    def finish() -> Image:
        if inverse and destination is None:
            return packed_copy(device, views.real_part(result))
        return deliver(device, packed(device, result, np.complex64), destination)

    return within_memory(device, [8 * image.size] * 2, finish)
