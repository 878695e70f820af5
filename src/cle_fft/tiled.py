"""Convolution and deconvolution of images larger than memory, as lazy dask arrays."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from cle_fft import _checks
from cle_fft._device.inputs import lazy_array
from cle_fft._methods.convolution import ConvolutionMethod
from cle_fft._methods.interface import unwatched
from cle_fft._methods.richardson_lucy.method import median_count
from cle_fft._model.records import ChannelRecord
from cle_fft._pipeline.pipeline import Pipeline
from cle_fft._tiled.driver import lay_out, prepare
from cle_fft._tiled.graph import lazy_result
from cle_fft._tiled.survey import TileSurvey
from cle_fft._tiled.tiles import Part, Tiles
from cle_fft.notes import Message, list_options
from cle_fft.options import (
    CommandOptions,
    DeconvolveOptions,
    Files,
    Hardware,
    Output,
    RestoreOptions,
    takes_options,
)

__all__ = ["choose_num_iterations", "convolve", "deconvolve", "estimate_camera", "restore"]
# dask decides where the tiles run, and what becomes of them.
_NOT_LAZY = (*Files.declared(), *Output.declared(), "device", "workers", "scheduler")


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
    options = Hardware(tile_shape=tile_shape, memory=memory)  # type: ignore[arg-type]
    values, image = _checks.finite_kernel(kernel, "kernel"), lazy_array(image, "image")
    _checks.planned_shape(image.shape, values, "kernel")
    part = Part(ConvolutionMethod.of(values, bool(correlate), bool(extend_edges)), image)
    is_complex = "c" in (image.dtype.kind, values.dtype.kind)
    return _result(_prepared([part], options), options, np.complex64 if is_complex else np.float32)


@takes_options(DeconvolveOptions, without=_NOT_LAZY)
def deconvolve(image: Any, psf: Any = None, **options: Any) -> da.Array:
    """Deconvolve tile by tile, within 1% of what `cle_fft.deconvolve` gives with the same count.

    `image` is as for `convolve`, and the mask may be lazy too. Without a count, several tiles run
    `choose_num_iterations` at once; the rest stays lazy. The result is float32.

    Examples
    --------
    >>> from cle_fft import tiled
    >>> blurred = [0, 0, 25, 50, 25, 0, 0, 0, 0, 10, 20, 10, 0, 0]
    >>> restored = tiled.deconvolve(blurred, [1, 2, 1], num_iterations=100, tile_shape=(7,))
    >>> restored.compute().round().astype(int).tolist()
    [0, 0, 0, 100, 0, 0, 0, 0, 0, 0, 40, 0, 0, 0]
    """
    checked = DeconvolveOptions.of({"psf": psf, **options})
    return _result(_prepared(_parts(image, checked), checked), checked)


@takes_options(RestoreOptions, without=_NOT_LAZY)
def restore(image: Any, psf: Any = None, **options: Any) -> da.Array:
    """Restore tile by tile, within 1.5% of what `cle_fft.restore` gives for the whole.

    `image` is as for `convolve`, and the mask may be lazy too. `estimate_camera` runs at once. The
    rest stays lazy, and each tile stops by itself. The result is float32.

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
    checked = RestoreOptions.of({"psf": psf, **options})
    return _result(_prepared(_parts(image, checked), checked), checked)


@takes_options(RestoreOptions, without=_NOT_LAZY)
def estimate_camera(image: Any, psf: Any = None, **options: Any) -> ChannelRecord:
    """Return what `restore` would take as ``background``, ``gain`` and the like, from 12 frames.

    For the count and the masked voxels too, give `cle_fft.restore` an `output` file.
    """
    checked = RestoreOptions.of({"psf": psf, **options})
    return _prepared(_parts(image, checked), checked).shared


@takes_options(DeconvolveOptions, without=_NOT_LAZY)
def choose_num_iterations(image: Any, psf: Any = None, **options: Any) -> int:
    """Return the count that `deconvolve` would choose with these arguments.

    It reads up to 12 frames, lets up to three tiles that are typical of the specimen stop by
    themselves, and takes the median.
    """
    checked = DeconvolveOptions.of({"psf": psf, **options})
    group = lay_out(_parts(image, checked), checked.tile_shape, checked.memory)
    return median_count(TileSurvey(group, unwatched, None)).iterations


def _parts(image: Any, options: CommandOptions) -> list[Part]:
    if misplaced := [name for name in options.given() if name in _NOT_LAZY]:
        text = "{names} has no effect on a lazy array. Leave it out."
        raise TypeError(Message(text, names=list_options(*misplaced)))
    pipeline = Pipeline(options)
    return pipeline.plan([pipeline.stack_of(lazy_array(image, "image"))]).parts


def _prepared(parts: list[Part], options: Hardware) -> Tiles:
    return prepare(parts, options.tile_shape, options.memory)[0]


def _result(tiles: Tiles, options: Hardware, dtype: type = np.float32) -> da.Array:
    """A tile is of one frame, and a chunk may be of several."""
    result, frames = (
        lazy_result(tiles, dtype),
        (options.tile_shape or ())[: -tiles.part.method.kernel.ndim],
    )
    return result.rechunk(dict(enumerate(frames, tiles.batch_axes - len(frames))))
