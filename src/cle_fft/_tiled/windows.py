"""Reading a tile's window from an array."""

from typing import Any, Protocol

import numpy as np

from cle_fft._methods.interface import Box
from cle_fft._tiled.layout import Index, Layout


class Lazy(Protocol):
    """An array that may be too large to read at once."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, box: Box, /) -> Any: ...


def read_window(array: Lazy, layout: Layout, index: Index) -> np.ndarray:
    window = layout.window_at(index)[len(index) - len(array.shape) :]
    box = (part if n > 1 else slice(0, 1) for part, n in zip(window, array.shape, strict=True))
    return np.broadcast_to(np.asarray(array[tuple(box)]), layout.window_shape)
