"""The user's mask, and the part of it that belongs to a channel."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cle_fft._device.inputs import on_host
from cle_fft._io.formats import open_file
from cle_fft._io.sources import Box, Source
from cle_fft._io.stack import Stack, lengths_of
from cle_fft._words import Message, format_shape

MaskInput = str | os.PathLike[str] | ArrayLike
_VOXELS_PER_READ = 1 << 24


class Mask:
    """A file or an array that is not zero where a voxel counts. A file is read in parts.

    It holds for every position, time, channel and slice along which it has no axis.
    """

    def __init__(self, source: MaskInput) -> None:
        self.paths = [Path(source)] if isinstance(source, str | os.PathLike) else []
        self._name = str(source) if self.paths else "the mask"
        self._array = np.empty(0) if self.paths else on_host(source, "mask")
        if self.paths and not self.paths[0].exists():
            raise FileNotFoundError(f"{self._name} is not a file. Check the name.")
        self._opened: dict[str | None, list[Stack]] = {}
        self._digests: dict[Stack, str] = {}

    def fitted(self, image: Stack, position: int, positions: int, axes: str | None) -> Stack:
        """Return the mask of one position. `axes` is what the user said of the image's file."""
        misfits = []
        for stacks in self._readings(image, axes):
            if len(stacks) in (1, positions) and _fits(stacks[position % len(stacks)], image):
                return stacks[position % len(stacks)]
            misfits.append(stacks)
        found = f"axes {misfits[0][0].axes} {format_shape(misfits[0][0].data.shape)}"
        raise ValueError(
            Message(
                "{name} has {found} at {count} position(s), and the image {axes_found} {shape} at "
                "{positions}. Give {mask} the image's lengths; it may lack any axis but y and x.",
                name=self._name,
                found=found,
                count=len(misfits[0]),
                axes_found=image.axes,
                shape=format_shape(image.data.shape),
                positions=positions,
            )
        )

    def description(self, fitted: Stack) -> dict[str, str]:
        """Return it as an output records it. The digest is of which voxels count."""
        if fitted not in self._digests:
            self._digests[fitted] = self._digest(fitted)
        file = {"file": self.paths[0].resolve().name} if self.paths else {}
        return {**file, "axes": fitted.axes, "sha256": self._digests[fitted]}

    def _readings(self, image: Stack, axes: str | None) -> Iterator[list[Stack]]:
        """Masks are often saved without labels, so try the image's too. Raises if none is apt."""
        errors = []
        attempts = dict.fromkeys([axes, None, image.axes, image.axes.replace("C", "")])
        for attempt in attempts:
            try:
                if attempt not in self._opened:
                    self._opened[attempt] = self._open(attempt)
            except ValueError as error:
                errors.append(error)
            else:
                yield self._opened[attempt]
        if len(errors) == len(attempts):
            raise errors[list(attempts).index(None)]

    def _open(self, axes: str | None) -> list[Stack]:
        if self.paths:
            return open_file(self.paths[0], axes, takes_axes=False).stacks
        values = self._array
        axes = axes or "ZYX"[-values.ndim :]
        is_ordered = axes == "".join(axis for axis in "TCZYX" if axis in axes)
        if len(axes) != values.ndim or not is_ordered or values.dtype.kind not in "biuf":
            raise ValueError(
                f"The mask is {values.dtype} of shape {values.shape}. Give a plane, a z stack or "
                "an array of the image's shape, with True where a voxel counts."
            )
        return [Stack(values, axes)]

    def _digest(self, mask: Stack) -> str:
        *outer, height, width = mask.data.shape
        digest, rows = hashlib.sha256(repr(mask.data.shape).encode()), _VOXELS_PER_READ // width + 1
        any_counts = False
        for plane in np.ndindex(*outer):
            for top in range(0, height, rows):
                counts = _counts(mask.data[(*plane, slice(top, top + rows))])
                digest.update(np.packbits(counts).data)
                any_counts |= bool(counts.any())
        if not any_counts:
            raise ValueError(
                f"No voxel counts, since {self._name} is all zero. Make it 1 where the image is "
                "good, and 0 where it is not."
            )
        return digest.hexdigest()


class ChannelMask(Source):
    """Booleans with the axes of one channel of an image, of length one where the mask has none."""

    def __init__(self, mask: Stack, image_axes: str, channel: int) -> None:
        self._data, self._mask_axes = mask.data, mask.axes
        self._axes, lengths = image_axes.replace("C", ""), lengths_of(mask)
        self._channel = channel % lengths["C"]
        super().__init__([lengths[axis] for axis in self._axes], np.dtype(bool))

    def _read(self, box: Box) -> np.ndarray:
        parts = {"C": self._channel, **dict(zip(self._axes, box, strict=True))}
        values = self._data[tuple(parts.get(axis, 0) for axis in self._mask_axes)]
        lacking = [n for n, axis in enumerate(self._axes) if axis not in self._mask_axes]
        return np.expand_dims(_counts(values), lacking)


def _fits(mask: Stack, image: Stack) -> bool:
    ours, theirs = lengths_of(mask), lengths_of(image)
    return all(n == theirs[axis] or (n == 1 and axis not in "YX") for axis, n in ours.items())


def _counts(values: np.ndarray) -> np.ndarray:
    """Fiji marks what lies outside a threshold with NaN."""
    return (values > 0) | (values < 0)
