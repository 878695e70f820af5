"""Arrays that read only what is asked of them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

Box = tuple[slice, ...]


class Lazy(Protocol):
    """An array that may be too large to read at once."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, box: Box, /) -> Any: ...


class Source:
    """An array on disk, in native byte order. Indexing it, by slices and integers, reads."""

    def __init__(self, shape: Sequence[int], dtype: np.dtype) -> None:
        self.shape = tuple(shape)
        self.ndim = len(self.shape)
        self.dtype = dtype.newbyteorder("=")

    def __getitem__(self, index: Any) -> np.ndarray:
        parts = index if isinstance(index, tuple) else (index,)
        parts += (slice(None),) * (self.ndim - len(parts))
        box = tuple(
            part if isinstance(part, slice) else slice(part, part + 1 or None) for part in parts
        )
        return self._read(box)[
            tuple(slice(None) if isinstance(part, slice) else 0 for part in parts)
        ]

    def _read(self, box: Box) -> np.ndarray:
        raise NotImplementedError


class Piecewise(Source):
    """An array with a piece, such as a plane or a file, at each place along its `outer` axes."""

    def __init__(self, outer: Sequence[int], piece: Sequence[int], dtype: np.dtype) -> None:
        super().__init__((*outer, *piece), dtype)
        self._outer = len(outer)

    def _read(self, box: Box) -> np.ndarray:
        ranges = [range(*part.indices(n)) for part, n in zip(box, self.shape, strict=True)]
        values = np.empty(tuple(map(len, ranges)), self.dtype)
        for place in np.ndindex(values.shape[: self._outer]) if values.size else ():
            stored = tuple(ranges[axis][step] for axis, step in enumerate(place))
            values[place] = self._piece(stored, box[self._outer :])
        return values

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        raise NotImplementedError


class View(Source):
    """The axes `order` of another array, whose remaining axes stand at `fixed` or at zero.

    None in `order` is a new axis of length one.
    """

    def __init__(
        self, base: Any, order: Sequence[int | None], fixed: Mapping[int, int] | None = None
    ) -> None:
        super().__init__([1 if axis is None else base.shape[axis] for axis in order], base.dtype)
        self._base, self._order, self._fixed = base, list(order), dict(fixed or {})

    def _read(self, box: Box) -> np.ndarray:
        parts = dict(zip(self._order, box, strict=True))
        index = (parts.get(axis, self._fixed.get(axis, 0)) for axis in range(len(self._base.shape)))
        kept = [axis for axis in self._order if axis is not None]
        values = np.asarray(self._base[tuple(index)]).transpose(np.argsort(np.argsort(kept)))
        return np.expand_dims(values, [n for n, axis in enumerate(self._order) if axis is None])


class Joined(Source):
    """Arrays of one shape, side by side along a new axis."""

    def __init__(self, arrays: Sequence[Lazy], axis: int) -> None:
        shape, dtype = arrays[0].shape, np.result_type(*(array.dtype for array in arrays))
        super().__init__((*shape[:axis], len(arrays), *shape[axis:]), dtype)
        self._arrays, self._axis = arrays, axis

    def _read(self, box: Box) -> np.ndarray:
        axis = self._axis
        parts = [array[box[:axis] + box[axis + 1 :]] for array in self._arrays[box[axis]]]
        return np.stack(parts, axis, dtype=self.dtype)


class Spread(Source):
    """A small array, repeated along its axes of length one, and along those that it lacks."""

    def __init__(self, values: Any, shape: Sequence[int]) -> None:
        self._values = np.asarray(values)
        super().__init__(shape, self._values.dtype)

    def _read(self, box: Box) -> np.ndarray:
        return np.broadcast_to(self._values, self.shape)[box]


def is_dask(array: object) -> bool:
    """Tell it without importing dask, which is slow."""
    return hasattr(array, "chunksize") and hasattr(array, "store")


def as_dask(array: Any, chunks: tuple[int, ...] | None = None) -> Any:
    """Return a dask array. By default a chunk is a plane, or part of a large one."""
    import dask.array as da  # Slow to import.

    ndim = len(array.shape)
    chunks = chunks or (1,) * (ndim - 2) + (4096, 4096)
    meta = np.empty((0,) * ndim, array.dtype)
    return da.from_array(View(array, range(ndim)), chunks, name=False, fancy=False, meta=meta)
