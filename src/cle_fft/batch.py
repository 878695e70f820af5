"""Files in, files out: what the commands `cle-fft restore`, `deconvolve` and `convolve` do."""

from collections.abc import Iterable
from typing import Any

from cle_fft._batch.operations import convolution, deconvolution, restoration
from cle_fft._batch.outcome import Listener, Outcome
from cle_fft._batch.pipeline import PathInput, process_files

__all__ = ["Outcome", "convolve", "deconvolve", "restore"]


def restore(
    inputs: PathInput | Iterable[PathInput], output: PathInput, **options: Any
) -> list[Outcome]:
    """Restore each channel, time point and position of some raw files, and write the results.

    There is a keyword for each flag of ``cle-fft restore``. Those of the PSF, the optics, files and
    hardware, and the outcomes, are as for `deconvolve`. An outcome's record holds the estimates.

    Parameters
    ----------
    background, gain : float or "auto", or one for each channel, optional
        By default each channel of each file gets an estimate.
    mask : path or array, optional
        Not zero where a voxel counts, as for `deconvolve`.
    no_auto_mask : bool, optional
        Do not look for hot and dead pixels, saturation, NaN and wedges.
    smoothness, max_iterations : optional
        As for `cle_fft.restore`.
    """
    return process_files(restoration, inputs, output, options, Listener())


def deconvolve(
    inputs: PathInput | Iterable[PathInput], output: PathInput, **options: Any
) -> list[Outcome]:
    """Deconvolve each channel, time point and position of some files, and write the results.

    There is a keyword for each flag of ``cle-fft deconvolve``, with its name and its meaning. A bad
    option raises. A bad input does not: look at its outcome. Nothing is printed.

    Parameters
    ----------
    inputs : path or iterable of paths
        Images, or folders of them.
    output : path
        A folder, or for one image a name that ends in .ome.tif, .tif or .ome.zarr.
    psf : path, array or io.Stack, or a list with one for each channel, optional
        Without it, PSFs are computed from each file's optics.
    na, wavelength, immersion, voxel_size, sample_index, depth, pinhole, excitation : optional
        They override the file's optics. Wavelengths are in nanometres, one or one for each channel;
        lengths in micrometres; the pinhole in Airy units. A medium is an index or a name.
    mode, magnification, disk_spacing, sheet_thickness, vectorial, num_psfs, z_direction : optional
        More of the optics. A pinhole may also be text such as "50um".
    channel : name or number, or several, optional
        Only these. Options that have a value for each channel then have one for each of these.
    iterations : int, optional
        By default each channel of each file stops by itself.
    background : float, or one for each channel, optional
        The camera's offset.
    regularization : float, optional
    mask : path or array, optional
        Not zero where a voxel counts. It holds for each time, channel and slice that it lacks.
    sequence : str, optional
        Take numbered files as one stack, as `io.read` does.
    zarr_version : {"0.5", "0.4"}, optional
    format, dtype, axes, position, overwrite, resume, dry_run, report : optional
    device, memory, tile_shape, workers, scheduler : optional
        `device` stays selected afterwards. With `workers`, a script needs
        ``if __name__ == "__main__":``.

    Returns
    -------
    list of Outcome
        One for each input, in their order, and then one for each entry left out of a folder.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> from cle_fft import batch
    >>> optics = {"na": 1.4, "wavelength": 520, "immersion": "oil", "voxel_size": (0.1, 0.1)}
    >>> with tempfile.TemporaryDirectory() as name:
    ...     folder = pathlib.Path(name)
    ...     np.save(folder / "cells.npy", np.random.default_rng(0).poisson(90, (64, 64)))
    ...     (outcome,) = batch.deconvolve(folder, folder / "results", iterations=5, **optics)
    >>> outcome.output.name, outcome.error, outcome.record["iterations"]
    ('cells_deconvolved.ome.tif', None, [5])
    """
    return process_files(deconvolution, inputs, output, options, Listener())


def convolve(
    inputs: PathInput | Iterable[PathInput], output: PathInput, **options: Any
) -> list[Outcome]:
    """Convolve each channel, time point and position of some files, and write the results.

    There is a keyword for each flag of ``cle-fft convolve``. Those of files and hardware,
    `voxel_size` and the outcomes are as for `deconvolve`.

    Parameters
    ----------
    kernel : path, array or io.Stack, or a list with one for each channel
        With its origin at ``K // 2``. It is not normalised.
    correlate, extend_edges : bool, optional
        As for `cle_fft.convolve_fft`.
    """
    return process_files(convolution, inputs, output, options, Listener())
