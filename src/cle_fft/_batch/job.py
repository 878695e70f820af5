"""What is to be done to one file."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft._deconvolve.loop import Settings
from cle_fft._io.sources import Box, View
from cle_fft._io.stack import Stack, channel_view
from cle_fft._tiled.layout import Layout, layout_with_core, layout_within
from cle_fft._tiled.work import Work


@dataclass(frozen=True, eq=False)
class Part:
    """One channel at one position, through all time points."""

    position: int
    channel: int
    stack: Stack
    work: Work
    layout: Layout

    @property
    def image(self) -> View:
        return channel_view(self.stack, self.channel)

    @property
    def group(self) -> str:
        """Parts of one group share an iteration count."""
        return f"{self.channel} {self.stack.channels[self.channel].name or ''}".strip()

    def with_core(self, core: Sequence[int]) -> "Part":
        return dataclasses.replace(
            self, layout=layout_with_core(self.layout.shape, self.work, core)
        )


@dataclass(frozen=True, eq=False)
class Job:
    output: Path
    stacks: list[Stack]
    parts: list[Part]
    dtype: np.dtype
    # All that decides the result, but for the tiles. A run resumes only with the same.
    parameters: dict[str, Any]

    @property
    def cores(self) -> list[tuple[int, ...]]:
        """The shape of the blocks in which each stack is written."""
        shapes = {
            part.position: with_channel(part.stack.axes, part.layout.core, 1) for part in self.parts
        }
        return list(shapes.values())

    def blank_outputs(self) -> list[Stack]:
        """Return stacks that have the output's metadata, shape and type."""
        zero = np.zeros((), self.dtype)
        return [
            dataclasses.replace(stack, data=np.broadcast_to(zero, stack.data.shape), record={})
            for stack in self.stacks
        ]


def parts_of(
    position: int, stack: Stack, works: Sequence[Work], core: Sequence[int] | None, budget: int
) -> list[Part]:
    """All channels get one tile shape, because a Zarr array has one chunk shape.

    `budget` chooses it unless `core` is given.
    """
    shape = [n for n, axis in zip(stack.data.shape, stack.axes, strict=True) if axis != "C"]
    taps = np.max([work.kernel.shape for work in works], axis=0)
    halo = np.max([work.halo for work in works], axis=0).tolist()
    widest = dataclasses.replace(works[0], kernel=np.broadcast_to(0, taps), halo=tuple(halo))
    layout = layout_with_core(shape, widest, core) if core else layout_within(shape, widest, budget)
    # A tile is always a single frame.
    core = layout.core[-len(taps) :]
    return [
        Part(position, channel, stack, work, layout_with_core(shape, work, core))
        for channel, work in enumerate(works)
    ]


def with_channel(axes: str, values: Sequence[Any], channel_value: Any) -> tuple[Any, ...]:
    """Put the channel axis, if `axes` has one, back among the values for a part's axes."""
    others = iter(values)
    return tuple(channel_value if code == "C" else next(others) for code in axes)


def place_in_stack(axes: str, channel: int, box: Box, core: np.ndarray) -> tuple[Box, np.ndarray]:
    block = core.reshape(with_channel(axes, core.shape, 1))
    return with_channel(axes, box, slice(channel, channel + 1)), block


def deconvolution_parameters(settings: Settings) -> dict[str, Any]:
    """Return the settings as an output records them."""
    return {
        "command": "deconvolve",
        "iterations": settings.num_iterations,
        "regularization": settings.regularization,
        "background": settings.background,
    }


def fingerprint(paths: Iterable[Path]) -> dict[str, int]:
    """Return what changes when an input does, without reading it."""
    files = [one for path in paths for one in (path.rglob("*") if path.is_dir() else [path])]
    details = [file.stat() for file in files if file.is_file()]
    return {
        "bytes": sum(one.st_size for one in details),
        "modified_ns": max(one.st_mtime_ns for one in details),
    }


def differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Name the parameters that changed. One that is None equals one that is absent."""
    now = json.loads(json.dumps(now))
    return sorted(name for name in {*earlier, *now} if earlier.get(name) != now.get(name))
