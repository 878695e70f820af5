"""The arrays of files, which can be sent to another process."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft._io.damage import Unreadable, reading
from cle_fft._model.lazy import Box, Piecewise, Source


class _Unchanged:
    """Offsets into a file that has been replaced would give plausible rubbish."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path, self._stamp_of(path)

    def check(self) -> None:
        if self._stamp_of(self._path) != self._stamp:
            raise Unreadable("it has changed since it was opened", "Try again once it is at rest.")

    @staticmethod
    def _stamp_of(path: Path) -> tuple[int, int] | None:
        details = path.stat()
        return None if path.is_dir() else (details.st_size, details.st_mtime_ns)


class Raw(Source):
    """Uncompressed values in C order, from `offset` in a file."""

    def __init__(self, path: Path, offset: int, shape: Sequence[int], dtype: np.dtype) -> None:
        super().__init__(shape, dtype)
        self._path, self._offset, self._stored_dtype = path.absolute(), offset, dtype
        self._unchanged = _Unchanged(self._path)

    def _read(self, box: Box) -> np.ndarray:
        ranges = [range(*part.indices(n)) for part, n in zip(box, self.shape, strict=True)]
        values = np.empty(tuple(map(len, ranges)), self.dtype)
        # Mapped pages count as resident, so only a plane is mapped at a time.
        outer = max(self.ndim - 2 - (self.shape[-1] <= 4), 0)
        plane_bytes = math.prod(self.shape[outer:]) * self.dtype.itemsize
        with reading(self._path, ["numpy"]), self._path.open("rb") as file:
            self._unchanged.check()
            for place in np.ndindex(values.shape[:outer]):
                number = 0
                for axis, step in enumerate(place):
                    number = number * self.shape[axis] + ranges[axis][step]
                start = self._offset + number * plane_bytes
                plane = np.memmap(file, self._stored_dtype, "r", start, self.shape[outer:])
                values[place] = plane[box[outer:]]
        return values


class Handle:
    """A file that `libraries` decode. Each process opens it for itself, with `opener(path)`."""

    def __init__(self, path: Path, opener: Callable[[Path], Any], libraries: Sequence[str]) -> None:
        self._path, self._opener, self._libraries = path.absolute(), opener, libraries
        self._unchanged = _Unchanged(self._path)
        self._file: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_file": None}

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        with reading(self._path, self._libraries):
            self._unchanged.check()
            if self._file is None:
                self._file = self._opener(self._path)
            yield self._file


class Decoded(Source):
    """An array that a library slices."""

    def __init__(self, handle: Handle, shape: Sequence[int], dtype: np.dtype) -> None:
        super().__init__(shape, dtype)
        self._handle = handle

    def _read(self, box: Box) -> np.ndarray:
        with self._handle.opened() as array:
            return np.asarray(array[box], self.dtype)


class Scattered(Piecewise):
    """Uncompressed planes. The last axis of `places` has each one's file, by number, and offset.

    A plane with a negative offset is absent, and reads as zeros.
    """

    def __init__(
        self, paths: Sequence[Path], places: np.ndarray, plane: Sequence[int], dtype: np.dtype
    ) -> None:
        super().__init__(places.shape[:-1], plane, dtype)
        self._files = [Handle(path, Path, ["numpy"]) for path in paths]
        self._places, self._stored_dtype = places, dtype

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        number, offset = self._places[place].tolist()
        if offset < 0:
            return np.zeros((), self.dtype)
        with self._files[number].opened() as path:
            return np.memmap(path, self._stored_dtype, "r", offset, self.shape[self._outer :])[box]


class Stacked(Piecewise):
    """Arrays of one shape and type, in C order along new axes."""

    def __init__(self, pieces: Sequence[Source], outer: Sequence[int]) -> None:
        super().__init__(outer, pieces[0].shape, pieces[0].dtype)
        self._pieces = pieces

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        piece = self._pieces[int(np.ravel_multi_index(place, self.shape[: self._outer]))]
        # A copy shares no open file, of which there would soon be too many.
        return copy.deepcopy(piece)[box]


class Reversed(Source):
    """Another array, back to front along one axis."""

    def __init__(self, base: Source, axis: int) -> None:
        super().__init__(base.shape, base.dtype)
        self._base, self._axis = base, axis % base.ndim

    def _read(self, box: Box) -> np.ndarray:
        axis = self._axis
        wanted = range(self.shape[axis])[::-1][box[axis]] or range(0)
        part = slice(wanted.start, wanted.stop if wanted.stop >= 0 else None, wanted.step)
        return self._base[(*box[:axis], part, *box[axis + 1 :])]


class Scaled(Source):
    """`offset + slope * base`."""

    def __init__(self, base: Source, offset: float, slope: float, dtype: np.dtype) -> None:
        super().__init__(base.shape, dtype)
        self._base, self._offset, self._slope = base, offset, slope

    def _read(self, box: Box) -> np.ndarray:
        values = self._base[box].astype(np.float32)
        values *= self._slope
        values += self._offset
        return values.astype(self.dtype, copy=False)
