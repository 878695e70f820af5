"""Convolution and deconvolution of images larger than memory, as lazy dask arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import pyopencl.array as cl_array

from cle_fft import _checks
from cle_fft._deconvolve.loop import Settings
from cle_fft._device.inputs import on_host, require_numbers
from cle_fft._tiled.count import Problem, choose_count
from cle_fft._tiled.graph import over_tiles
from cle_fft._tiled.layout import Index, Layout
from cle_fft._tiled.work import Convolve, Deconvolve, Work, layout_for

__all__ = ["choose_num_iterations", "convolve", "deconvolve"]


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
    work = Convolve.of(kernel, correlate=bool(correlate), extend_edges=bool(extend_edges))
    image = _lazy_image(image, work, "kernel")
    layout = layout_for(image.shape, work, tile_shape, memory)
    is_complex = "c" in (np.dtype(image.dtype).kind, work.kernel.dtype.kind)
    dtype = np.complex64 if is_complex else np.float32
    return over_tiles(functools.partial(_core, work, layout), layout, image, dtype=dtype)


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
        For all tiles. Without it, `choose_num_iterations` runs at once; the rest stays lazy.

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
    settings = Settings(num_iterations, regularization, background)
    if num_iterations is None:
        run = choose_count([_problem(image, psf, settings, mask, tile_shape, memory)])
        settings = settings._replace(num_iterations=run.num_iterations)
    work, layout, arrays = _problem(image, psf, settings, mask, tile_shape, memory)
    return over_tiles(functools.partial(_core, work, layout), layout, *arrays)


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
    settings = Settings(None, regularization, background)
    return choose_count([_problem(image, psf, settings, mask, tile_shape, memory)]).num_iterations


def _problem(
    image: Any, psf: Any, settings: Settings, mask: Any, tile_shape: Any, memory: Any
) -> Problem:
    work = Deconvolve.of(psf, settings)
    arrays = [_lazy_image(image, work, "psf")]
    _checks.require_real(arrays[0], "image")
    shape = tuple(arrays[0].shape)
    if mask is not None:
        arrays.append(_lazy(mask, "mask"))
        _checks.require_fitting_mask(arrays[1].shape, shape)
    return Problem(work, layout_for(shape, work, tile_shape, memory), tuple(arrays))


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


def _lazy_image(value: Any, work: Work, kernel_name: str) -> Any:
    image = _lazy(value, "image")
    _checks.planned_shape(image.shape, work.kernel, kernel_name)
    return image


def _core(work: Work, layout: Layout, index: Index, *windows: np.ndarray) -> np.ndarray:
    batch = windows[0].shape[: -work.kernel.ndim]
    box = layout.core_in_window(index)
    cores = [
        work(*(window[frame] for window in windows))[box[len(batch) :]]
        for frame in np.ndindex(batch)
    ]
    return np.stack(cores).reshape(batch + cores[0].shape)[box[: len(batch)]]
