"""`restore` and `deconvolve`: the pipeline in one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._model.records import ChannelRecord, StopReason
from cle_fft._pipeline.pipeline import PathInput, Pipeline
from cle_fft._pipeline.progress import Progress
from cle_fft._pipeline.results import Result
from cle_fft.options import DeconvolveOptions, Files, RestoreOptions, takes_options


@dataclass(frozen=True, eq=False)
class Deconvolved(Result):
    """What `deconvolve` returns. For several channels, each of these is a tuple."""

    num_iterations: int
    stop_reason: StopReason
    history: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True, eq=False)
class Restored(Deconvolved):
    """What `restore` returns."""

    background: float
    gain: float
    num_masked: int
    masked: Mapping[str, int] = field(repr=False)
    misfit: float | None


_FIELDS: dict[str, Callable[[ChannelRecord], object]] = {
    "num_iterations": lambda found: found["iterations"],
    "history": lambda found: tuple(found["history"]),
    "num_masked": lambda found: sum(found["masked"].values()),
}


@takes_cle_arrays
@takes_options(RestoreOptions, without=Files.declared())
def restore(
    image: Any,
    psf: Any = None,
    *,
    progress: bool | Progress = False,
    output: PathInput | None = None,
    source: PathInput | None = None,
    **options: Any,
) -> Restored:
    """Restore a raw acquisition, working out the PSF, the camera, the bad voxels and when to stop.

    It is Richardson-Lucy with a smoothness penalty whose weight at each voxel the data sets. It
    fits the image only as far as the PSF explains it, and returns one that is deconvolved already
    unchanged. Nothing shifts. What does not fit the memory is tiled.

    The options override the stack's metadata. A `mask` is applied beside the automatic one, which
    leaves out hot and dead pixels, saturated voxels, NaN and wedges; ``mask=None`` turns that off.

    Parameters
    ----------
    image : io.Stack or array
        As the camera gave it, in memory or lazy. Of an array, leading axes beyond the PSF's are
        frames of one channel, which share the estimates.
    psf : array, io.Stack, path or psf.DepthVaryingPsf, or a list with one for each channel
        By default it comes from the optics. An array is sampled like the image. A raw bead is
        prepared first. For a single plane, the focal plane of a stack is taken.
    progress : bool or pipeline.Progress, optional
        Show a progress bar, or tell this object.
    output : path, optional
        Write the result to this file as it is computed, and return it lazily from there.
    source : path, optional
        The stack's file, for the record.

    Returns
    -------
    result
        ``image``: in the input's units; a cle array if the input is on the device. ``stack``: the
        same with its calibration and its record. ``notes``: what was assumed or may be wrong.
        ``num_iterations``, ``stop_reason`` ("plateau", "cap" or "unchanged") and ``history`` (how
        much the image still changed) of the frame that took longest. ``background`` and ``gain``:
        given back, they repeat the run. ``num_masked``: the voxels left out, which ``masked``
        counts by kind. ``misfit``: what the model leaves of the image, in deviations of the noise.
        For several channels each is a tuple, with None for transmitted light.

    Examples
    --------
    >>> import numpy as np
    >>> import cle_fft
    >>> psf = cle_fft.psf.gaussian(sigma_um=0.2, voxel_size_um=(0.1, 0.1))
    >>> squares = np.kron(np.random.default_rng(0).random((8, 8)) > 0.7, np.full((24, 24), 50))
    >>> light = cle_fft.convolve_fft(squares, psf, extend_edges=True).get().clip(0)
    >>> image = 100 + 2 * np.random.default_rng(1).poisson(light + 3)
    >>> image[40, 50] = 4000
    >>> result = cle_fft.restore(image, psf)
    >>> round(result.background, -1), round(result.gain), result.masked["hot"]
    (100.0, 2, 1)
    """
    pipeline = Pipeline(RestoreOptions.of({"psf": psf, **options}))
    return _spelt_out(Restored, pipeline(image, progress=progress, output=output, source=source))


@takes_cle_arrays
@takes_options(DeconvolveOptions, without=Files.declared())
def deconvolve(
    image: Any,
    psf: Any = None,
    *,
    progress: bool | Progress = False,
    output: PathInput | None = None,
    source: PathInput | None = None,
    **options: Any,
) -> Deconvolved:
    """Restore a blurred image by accelerated Richardson-Lucy, and stop before noise takes over.

    To choose the count, a first run holds out a fixed random 5% of the voxels, and stops when it no
    longer gets much better at predicting them. In a large image it runs on the brightest band
    alone. The result is that of this count on all voxels. Negative values count as zero.

    Parameters
    ----------
    image, progress, output, source
        As for `restore`. All frames of a channel get one count.
    psf : optional
        As for `restore`, but it is taken as it is, with its origin at ``K // 2``.

    Returns
    -------
    result
        ``image``, ``stack`` and ``notes`` as from `restore`. ``num_iterations``. ``stop_reason``:
        "plateau", "minimum", "matched", "cap" or "fixed". ``history``: the held-out error of each
        iteration but the last, or nothing for a fixed count.

    Examples
    --------
    >>> import numpy as np
    >>> import cle_fft
    >>> psf = cle_fft.psf.gaussian(sigma_um=0.2, voxel_size_um=(0.1, 0.1))
    >>> squares = np.kron(np.random.default_rng(0).random((16, 16)), np.full((8, 8), 500))
    >>> blurred = cle_fft.convolve_fft(squares, psf, extend_edges=True).get()
    >>> image = np.random.default_rng(1).poisson(blurred)
    >>> result = cle_fft.deconvolve(image, psf)
    >>> bool(np.std(result.image - squares) < 0.8 * np.std(image - squares))
    True
    """
    pipeline = Pipeline(DeconvolveOptions.of({"psf": psf, **options}))
    return _spelt_out(Deconvolved, pipeline(image, progress=progress, output=output, source=source))


def _spelt_out(kind: type[Any], result: Result) -> Any:
    """Give each finding a field of its own."""
    fields = dict(vars(result))
    for name in kind.__dataclass_fields__.keys() - fields.keys():
        read = _FIELDS.get(name, lambda found, name=name: found.get(name))  # type: ignore[misc]
        values = tuple(read(found) if found else None for found in result.channels)
        fields[name] = values if len(values) > 1 else values[0]
    return kind(**fields)
