"""Convolution and deconvolution of images larger than memory, as lazy dask arrays."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._device.inputs import on_host, require_numbers
from cle_fft._methods.interface import Method, unwatched
from cle_fft._methods.richardson_lucy import RichardsonLucyMethod, Settings
from cle_fft._restore.setup import method_for
from cle_fft._tiled.convolution import ConvolutionMethod
from cle_fft._tiled.driver import Part, lay_out, prepare
from cle_fft._tiled.survey import TileSurvey

__all__ = ["choose_num_iterations", "convolve", "deconvolve", "restore"]


def convolve(
    image: Any,
    kernel: Any,
    *,
    tile_shape: Sequence[int] | None = None,
    memory: int | str | None = None,
    correlate: bool = False,
    extend_edges: bool = False,
) -> da.Array:
    """Convolve tile by tile, with the result of `convolve_fft`.

    Parameters
    ----------
    image : NumPy, Zarr or dask array, or anything with a shape that can be sliced
        Any number of leading axes beyond the kernel's are a batch. Nothing is read yet.
    kernel : finite array of 1 to 3 dimensions
        With its origin at ``K // 2``.
    tile_shape : sequence of int, optional
        The result's chunks along the last axes. Each is computed with a halo around it.
    memory : int or str, optional
        Instead of `tile_shape`: the bytes that a tile may take, such as ``"2GiB"``. By default,
        what the device can spare.
    correlate, extend_edges : bool, optional
        As for `convolve_fft`.

    Returns
    -------
    dask array
        float32, or complex64 if an input is complex. A NaN spoils the tiles that see it.

    Examples
    --------
    >>> from cle_fft import tiled
    >>> tiled.convolve([1, 1, 2, 1, 1], [1, 2, 4], tile_shape=(2,)).compute().round(3)
    array([ 3.,  8.,  9., 11.,  6.], dtype=float32)
    """
    flags = {"correlate": bool(correlate), "extend_edges": bool(extend_edges)}
    method = ConvolutionMethod.of(kernel, **flags)
    image = _lazy_image(image, method, "kernel")
    (tiles,) = prepare([Part(method, image)], tile_shape, _budget(tile_shape, memory))
    is_complex = "c" in (np.dtype(image.dtype).kind, method.kernel.dtype.kind)
    return tiles.array(np.complex64 if is_complex else np.float32)


def deconvolve(
    image: Any,
    psf: Any,
    *,
    num_iterations: int | None = None,
    tile_shape: Sequence[int] | None = None,
    memory: int | str | None = None,
    regularization: float = 0.0,
    background: float = 0.0,
    mask: Any = None,
) -> da.Array:
    """Deconvolve tile by tile, within 1% of what `cle_fft.deconvolve` gives with the same count.

    Parameters
    ----------
    image, tile_shape, memory
        As for `convolve`.
    psf, regularization, background, mask
        As for `cle_fft.deconvolve`. The mask may be lazy too.
    num_iterations : int, optional
        For all tiles. Without it, several tiles run `choose_num_iterations` at once; the rest stays
        lazy.

    Returns
    -------
    dask array
        float32, in the image's units.

    Examples
    --------
    >>> from cle_fft import tiled
    >>> blurred = [0, 0, 25, 50, 25, 0, 0, 0, 0, 10, 20, 10, 0, 0]
    >>> restored = tiled.deconvolve(blurred, [1, 2, 1], num_iterations=100, tile_shape=(7,))
    >>> restored.compute().round().astype(int).tolist()
    [0, 0, 0, 100, 0, 0, 0, 0, 0, 0, 40, 0, 0, 0]
    """
    method = RichardsonLucyMethod.of(psf, Settings(num_iterations, regularization, background))
    (tiles,) = prepare([_part(method, image, mask)], tile_shape, _budget(tile_shape, memory))
    return tiles.array()


def restore(
    image: Any,
    psf: Any,
    *,
    tile_shape: Sequence[int] | None = None,
    memory: int | str | None = None,
    background: float | str = "auto",
    gain: float | str = "auto",
    mask: Any = "auto",
    smoothness: float = 1.0,
    max_iterations: int = 250,
) -> da.Array:
    """Restore tile by tile, within 1.5% of what `cle_fft.restore` gives.

    Up to 12 frames are read at once, for the estimates that all tiles share. The rest stays lazy,
    and each tile stops by itself.

    Parameters
    ----------
    image, tile_shape, memory
        As for `convolve`.
    psf, background, gain, mask, smoothness, max_iterations
        As for `cle_fft.restore`. The mask may be lazy too.

    Returns
    -------
    dask array
        float32, in the image's units and free of the background.

    Examples
    --------
    >>> import numpy as np
    >>> from cle_fft import psf, tiled
    >>> image = 100 + np.random.default_rng(0).poisson(20, (2, 200, 200))
    >>> point = psf.gaussian(sigma_um=0.15, voxel_size_um=(0.1, 0.1))
    >>> restored = tiled.restore(image, point, background=100, tile_shape=(100, 200))
    >>> restored.chunks, round(float(restored.mean().compute()))
    (((1, 1), (100, 100), (200,)), 20)
    """
    image, budget = _lazy(image, "image"), _budget(tile_shape, memory)
    method, mask = method_for(psf, image.shape, background, gain, mask, smoothness, max_iterations)
    (tiles,) = prepare([_part(method, image, mask)], tile_shape, budget)
    return tiles.array()


def choose_num_iterations(
    image: Any,
    psf: Any,
    *,
    tile_shape: Sequence[int] | None = None,
    memory: int | str | None = None,
    regularization: float = 0.0,
    background: float = 0.0,
    mask: Any = None,
) -> int:
    """Return the count that `deconvolve` would choose with these arguments.

    It reads up to 12 frames, lets up to three tiles that are typical of the specimen stop by
    themselves, and takes the median.
    """
    method = RichardsonLucyMethod.of(psf, Settings(None, regularization, background))
    group = lay_out([_part(method, image, mask)], tile_shape, _budget(tile_shape, memory))
    return method.median_count(TileSurvey(group, unwatched, None)).iterations


def _budget(tile_shape: Sequence[int] | None, memory: int | str | None) -> int | None:
    if memory is None:
        return None
    if tile_shape is not None:
        raise ValueError("Both the tile shape and the memory set the size of a tile. Give one.")
    return _checks.byte_count(memory, "memory")


def _part(method: Method, image: Any, mask: Any) -> Part:
    image = _lazy_image(image, method, "psf")
    _checks.require_real(image, "image")
    if mask is not None:
        mask = _lazy(mask, "mask")
        _checks.require_fitting_mask(mask.shape, image.shape)
    return Part(method, image, mask)


def _lazy(value: Any, name: str) -> Any:
    if isinstance(value, cl_array.Array):
        value = value.get()
    is_sliceable = hasattr(value, "shape") and isinstance(getattr(value, "dtype", None), np.dtype)
    if not is_sliceable or np.ma.is_masked(value) or hasattr(value, "__cuda_array_interface__"):
        value = on_host(value, name)
    if np.isnan(value.shape).any():
        raise ValueError(f"{name} has chunks of unknown size. Call {name}.compute_chunk_sizes().")
    require_numbers(value, name)
    return value


def _lazy_image(value: Any, method: Method, kernel_name: str) -> Any:
    image = _lazy(value, "image")
    _checks.planned_shape(image.shape, method.kernel, kernel_name)
    return image
