"""The user's mask, the part of it that belongs to a channel, and what the file never measured."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft._device.inputs import lazy_array
from cle_fft._io.formats import open_file
from cle_fft._model.lazy import Box, Lazy, Source, View
from cle_fft._model.stack import Stack
from cle_fft._model.tile import valid_voxels
from cle_fft.notes import format_shape, invalid

_VOXELS_PER_READ = 1 << 24


class Mask:
    """A file, a stack or an array that is zero or NaN at the voxels to ignore. It is read in parts.

    It holds for every position, time, channel and slice along which it has no axis.
    """

    def __init__(self, source: Any) -> None:
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        if self.path and not self.path.exists():
            raise FileNotFoundError(f"{source} is not a file. Check the name of the mask.")
        self._source = (
            source if self.path or isinstance(source, Stack) else lazy_array(source, "mask")
        )
        self._name = str(self.path or "The mask")
        self._open = functools.cache(self._opened)
        self.description = functools.cache(self._described)

    def fitted(self, image: Stack, position: int, positions: int, axes: str | None) -> Stack:
        """Return the mask of one position. `axes` is what the user said of the image's file."""
        for stacks in self._readings(image, axes):
            if len(stacks) in (1, positions) and _order(
                mask := stacks[position % len(stacks)], image
            ):
                return mask
        first = (self._open(None) if self.path else stacks)[0]
        shape = first.data.shape
        raise invalid(
            "{name} has {found}, which does not fit the image's {image} at {count} "
            "position(s). "
            "Give {mask} the image's lengths; it may lack any axis but y and x.",
            name=self._name,
            found=f"axes {first.axes} {format_shape(shape)}" if self.path else f"shape {shape}",
            image=f"{image.axes} {format_shape(image.data.shape)}",
            count=positions,
        )

    def _readings(self, image: Stack, axes: str | None) -> Iterator[list[Stack]]:
        """Masks are often saved without labels, so try the image's too."""
        own = [image.axes.replace("C", ""), image.axes]
        if self.path:
            for attempt in dict.fromkeys([axes, None, *own[::-1]]):
                with contextlib.suppress(ValueError):
                    yield self._open(attempt)
        elif isinstance(self._source, Stack):
            yield [self._source]
        else:
            ndim = len(self._source.shape)
            yield from (self._open(("?" * ndim + axes)[len(axes) :]) for axes in own)

    def _opened(self, axes: str | None) -> list[Stack]:
        if self.path:
            return open_file(self.path, axes, takes_axes=False).stacks
        return [Stack(self._source, axes or "")]

    def _described(self, mask: Stack) -> dict[str, str]:
        """Return a fitted mask as an output records it. The digest is of which voxels count."""
        data = mask.data if len(mask.axes) > 1 else np.atleast_2d(mask.data)
        *outer, height, width = data.shape
        digest, rows = hashlib.sha256(repr(data.shape).encode()), _VOXELS_PER_READ // width + 1
        is_any_valid = False
        for plane in np.ndindex(*outer):
            for top in range(0, height, rows):
                valid = valid_voxels(np.asarray(data[(*plane, slice(top, top + rows))]))
                digest.update(np.packbits(valid).data)
                is_any_valid |= bool(valid.any())
        if not is_any_valid:
            raise ValueError(
                f"{self._name} leaves out every voxel: it is all zero. Make it 1 where the image "
                "is good, and 0 where it is not."
            )
        file = {"file": self.path.resolve().name} if self.path else {}
        return {**file, "axes": mask.axes, "sha256": digest.hexdigest()}


def channel_mask(mask: Stack, image: Stack, channel: int) -> Lazy:
    """Return what broadcasts to one channel of the image."""
    if "C" not in mask.axes and image.axes.replace("C", "").endswith(mask.axes):
        return mask.data
    order = [n for n, code in zip(_order(mask, image), image.axes, strict=True) if code != "C"]
    return View(mask.data, order, {mask.axes.find("C"): channel % mask.lengths["C"]})


class Both(Source):
    """True where a voxel was measured, and the user's mask, which broadcasts, lets it count."""

    def __init__(self, valid: Lazy, mask: Lazy | None) -> None:
        super().__init__(valid.shape, np.dtype(bool))
        self._arrays = [valid] if mask is None else [valid, mask]

    def _read(self, box: Box) -> np.ndarray:
        counts = np.ones((), bool)
        for array in self._arrays:
            pairs = zip(
                box[self.ndim - len(array.shape) :],
                array.shape,
                self.shape[self.ndim - len(array.shape) :],
                strict=True,
            )
            own = tuple(part if n == length else slice(None) for part, n, length in pairs)
            counts = counts & valid_voxels(np.asarray(array[own]))
        return counts


def _order(mask: Stack, image: Stack) -> list[int | None]:
    """Return the mask's axis for each of the image's, or nothing if it does not fit."""
    left, order = list(enumerate(mask.axes)), []
    for code, length in zip(image.axes[::-1], image.data.shape[::-1], strict=True):
        order.append(axis := left.pop()[0] if left and left[-1][1] == code else None)
        if axis is not None and mask.data.shape[axis] not in (1, length):
            return []
    return [] if left else order[::-1]
