"""Files in, files out: what the commands `cle-fft restore`, `deconvolve` and `convolve` do."""

from collections.abc import Iterable
from typing import Any

from cle_fft.batch._listener import Listener
from cle_fft.batch._loop import PathInput, process_files
from cle_fft.options import ConvolveOptions, DeconvolveOptions, RestoreOptions, takes_options
from cle_fft.pipeline import Outcome

__all__ = ["Listener", "Outcome", "convolve", "deconvolve", "restore"]
Inputs = PathInput | Iterable[PathInput]


@takes_options(RestoreOptions)
def restore(
    inputs: Inputs, output: PathInput, *, listener: Listener | None = None, **options: Any
) -> list[Outcome]:
    """Restore each channel, time point and position of some raw files, as `cle_fft.restore` does.

    There is a keyword for each flag of ``cle-fft restore``. A bad option raises. A bad input does
    not: look at its outcome. Nothing is printed. Files from one camera share its estimates. With
    `workers`, a script needs ``if __name__ == "__main__":``.

    Parameters
    ----------
    inputs : path or iterable of paths
        Images, or folders of them.
    output : path
        A folder, or for one image a name that ends in .ome.tif, .tif or .ome.zarr.
    listener : Listener, optional
        It is told how the batch goes.

    Returns
    -------
    list of Outcome
        One for each input, in their order, and then one for each entry left out of a folder.
    """
    return process_files(RestoreOptions.of(options), inputs, output, listener or Listener())


@takes_options(DeconvolveOptions)
def deconvolve(
    inputs: Inputs, output: PathInput, *, listener: Listener | None = None, **options: Any
) -> list[Outcome]:
    """Deconvolve some files, as `cle_fft.deconvolve` does. All else is as for `restore`.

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
    return process_files(DeconvolveOptions.of(options), inputs, output, listener or Listener())


@takes_options(ConvolveOptions)
def convolve(
    inputs: Inputs, output: PathInput, *, listener: Listener | None = None, **options: Any
) -> list[Outcome]:
    """Convolve some files, as `cle_fft.convolve_fft` does. All else is as for `restore`."""
    return process_files(ConvolveOptions.of(options), inputs, output, listener or Listener())
