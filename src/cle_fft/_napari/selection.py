"""The layers, channels and region that a run takes, as one stack."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cle_fft._napari.snapshot import CHANNEL_KEY, Snapshot
from cle_fft.io import Stack

# Of each channel. A widefield PSF makes the padded grid up to 27 times as large.
_PREVIEW_VOXELS = 1 << 16
_MIN_PREVIEW_SIDE = 48

# For some of T, Y and X, the part that is taken.
Region = Mapping[str, slice]


@dataclass(frozen=True, eq=False)
class Selection:
    """A layer for each channel, or one layer, which may have a channel axis among its `axes`."""

    layers: Sequence[Snapshot]
    axes: str
    # Along that axis. None stands for all.
    picked: Sequence[int] | None = None
    region: Region = field(default_factory=dict)

    @property
    def name(self) -> str:
        first = self.layers[0]
        return first.membership.name if self.layers[1:] and first.membership else first.name

    @property
    def numbers(self) -> list[int] | None:
        """Which of the image's channels these are, or None for all."""
        members = [layer.membership for layer in self.layers if layer.membership]
        if self.picked is None and members and len(members) < len(members[0].channels):
            return [member.number for member in members]
        return None if self.picked is None else list(self.picked)

    def among_others(self, stack: Stack) -> Stack:
        """Give the stack blanks for its image's other channels, which have a say in its PSFs."""
        first, numbers = self.layers[0], self.numbers
        if numbers is None:
            return stack
        every = first.membership.channels if first.membership else first.stack(self.axes).channels
        own = {number: stack.channel(n) for n, number in enumerate(numbers)}
        some = own[numbers[0]]
        blank = dataclasses.replace(
            some, data=np.broadcast_to(some.data.dtype.type(), some.data.shape)
        )
        others = (dataclasses.replace(blank, channels=(channel,)) for channel in every)
        return Stack.joined([own.get(number, other) for number, other in enumerate(others)])

    def whole(self) -> Stack:
        """Return all regions of the channels, and read nothing."""
        stacks = [layer.stack(self.axes) for layer in self.layers]
        if self.picked is not None:
            stacks = [stacks[0].channel(number) for number in self.picked]
        return dataclasses.replace(Stack.joined(stacks), name=self.name)

    def cut(self, stack: Stack) -> Stack:
        """Read the region of the image, or of its mask."""
        if not self.region:
            return stack
        box = {code: self.region.get(code, slice(None)) for code in stack.axes}
        shifts = [self.region.get(code, slice(0, 0)).start for code in stack.axes if code in "ZYX"]
        corner = tuple(
            None if start is None or step is None else start + shift * step
            for start, step, shift in zip(stack.origin_um, stack.voxel_size_um, shifts, strict=True)
        )
        index = tuple(part.start if code == "T" else part for code, part in box.items())
        valid = stack.valid[index] if np.shape(stack.valid) == stack.data.shape else None
        axes, data = stack.axes.replace("T", ""), stack.data[index]
        return dataclasses.replace(
            stack.without_planes(), data=data, valid=valid, axes=axes, origin_um=corner
        )

    def corner(self, channel: int = 0) -> list[int]:
        """Return where the result starts, in the voxels of its layer."""
        starts = {"C": channel} | {code: part.start for code, part in self.region.items()}
        return [starts.get(code, 0) for code in self.axes]


def channel_layers(layer: Any, layers: Iterable[Any]) -> list[Any]:
    """Return the layer, and those that hold its image's other channels, in the image's order."""
    own = layer.metadata.get(CHANNEL_KEY)
    if own is None:
        return [layer]
    found = {own.number: layer}
    for other in layers:
        member = other.metadata.get(CHANNEL_KEY)
        if member and member.token == own.token and other.data.shape == layer.data.shape:
            found.setdefault(member.number, other)
    return [found[number] for number in sorted(found)]


def region_in_view(viewer: Any, layer: Any, axes: str) -> Region:
    """Return all slices of the time point that is shown, around the middle of the canvas."""
    dims, camera = viewer.dims, viewer.scene.camera
    point = list(dims.point)
    for axis, place in zip(dims.displayed, camera.center[-dims.ndisplay :], strict=True):
        point[axis] = place
    centre = dict(zip(axes, layer.world_to_data(point), strict=False))
    lengths = dict(zip(axes, layer.data.shape, strict=True))
    side = max(math.isqrt(_PREVIEW_VOXELS // lengths.get("Z", 1)), _MIN_PREVIEW_SIDE)
    region = {}
    for code, wanted in {"T": 1, "Y": side, "X": side}.items():
        if code in axes:
            length = min(wanted, lengths[code])
            start = int(np.clip(round(centre[code] - (length - 1) / 2), 0, lengths[code] - length))
            region[code] = slice(start, start + length)
    return region
