"""Opening NumPy's .npy files."""

from pathlib import Path

import numpy as np

from cle_fft._io.axes import UNLABELLED
from cle_fft._io.readers import Contents
from cle_fft._io.sources import Raw
from cle_fft._model.lazy import View
from cle_fft._model.stack import Stack


def open_images(path: Path) -> Contents:
    # Mapping fails at once if the file is shorter than its header claims.
    array = np.lib.format.open_memmap(path, "r")
    if array.flags.c_contiguous:
        source: Raw | View = Raw(path, array.offset, array.shape, array.dtype)
    else:
        stored = Raw(path, array.offset, array.shape[::-1], array.dtype)
        source = View(stored, range(array.ndim)[::-1])
    return Contents([Stack(source, UNLABELLED * array.ndim)])
