"""What is to be done to the stacks of one input, and its tiles."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from cle_fft._device.memory import is_trivial
from cle_fft._model.records import ChannelRecord, InputRecord, Parameters, Record, by_channel
from cle_fft._model.stack import Stack
from cle_fft._pipeline.calibration import Setup
from cle_fft._pipeline.deskew import deskew
from cle_fft._pipeline.drift import measure_drift, remove_drift
from cle_fft._pipeline.fitting import FittingMethod
from cle_fft._psf.supplied import Kernel
from cle_fft._tiled.driver import lay_out, tell_if_cramped
from cle_fft._tiled.executor import Executor
from cle_fft._tiled.layout import Layout, layout_with_core, tile_bytes
from cle_fft._tiled.tasks import Task, tasks_of, with_channel
from cle_fft._tiled.tiles import Part, Tiles
from cle_fft._version import __version__
from cle_fft.notes import format_shape
from cle_fft.options import CommandOptions, Geometry

# From a restored stack to any other. Its data may be lazy, and is then read slab by slab.
Transform = Callable[[Stack], Stack]
# What transforms may take unless the options say, and what a voxel of a slab needs on its way.
_TRANSFORM_BYTES, _BYTES_PER_SLAB_VOXEL = 1 << 29, 96
# A transform reads a rim around each slab, which would outweigh a thinner one.
_MIN_SLAB_SIDE = 16


@dataclass(frozen=True, eq=False)
class Job:
    """The chosen positions of an input, and a part for each channel of each."""

    options: CommandOptions
    setups: list[Setup]
    parts: list[Part]
    # The caller's, which follow those that the options and the stacks ask for.
    added_transforms: Sequence[Transform]
    source: InputRecord | None
    # Describes each position's mask, which reads it.
    describe_masks: Callable[[], list[dict[str, str]]]

    @property
    def stacks(self) -> list[Stack]:
        return [setup.stack for setup in self.setups]

    @property
    def corrects_drift(self) -> bool:
        return isinstance(self.options, Geometry) and self.options.correct_drift

    @property
    def transforms(self) -> list[Transform]:
        """Drift is measured before there are wedges, and removed once the voxels are upright."""
        steps: list[Transform] = [deskew] if any(one.is_skewed for one in self.setups) else []
        if self.corrects_drift:
            memory = self.options.memory or _TRANSFORM_BYTES
            steps = [functools.partial(measure_drift, memory=memory), *steps, remove_drift]
        return [*steps, *self.added_transforms]

    def slabs_of(self, stack: Stack) -> Layout:
        """Return the parts in which the result of the transforms is read."""
        voxels = (self.options.memory or _TRANSFORM_BYTES) // _BYTES_PER_SLAB_VOXEL
        sides = stack.lengths | {"T": 1, "C": 1}
        for axis in "ZYX":
            fitting = voxels * sides[axis] // math.prod(sides.values())
            sides[axis] = min(sides[axis], max(fitting, _MIN_SLAB_SIDE))
        core = tuple(sides[axis] for axis in stack.axes)
        return Layout(stack.data.shape, core, (0,) * len(core))

    @property
    def dtype(self) -> np.dtype:
        """That of the tiles. Transforms get floats."""
        return np.dtype("float32" if self.transforms else self.options.dtype)

    @functools.cached_property
    def parameters(self) -> Parameters:
        """All that decides the result, but for the tiles. A run resumes only with the same."""
        by_position: dict[str, Sequence[object]] = {
            "psf": [[kernel.description for kernel in setup.kernels] for setup in self.setups],
            "channels": [setup.chosen for setup in self.setups] if self.options.channel else [],
            "mask": self.describe_masks(),
            "transforms": [getattr(step, "__name__", repr(step)) for step in self.added_transforms],
        }
        parameters = {
            "command": self.options.command,
            **self.options.record(),
            "input": self.source,
        }
        for name, values in by_position.items():
            if values:
                parameters[name] = [item for n, item in enumerate(values) if item not in values[:n]]
        return cast(Parameters, as_stored(parameters))

    def kernel_of(self, part: Part) -> Kernel:
        return self.setups[part.stack].kernels[part.channel]

    def parts_at(self, position: int) -> list[int]:
        """Return the numbers of a position's parts."""
        first = sum(len(setup.kernels) for setup in self.setups[:position])
        return list(range(first, first + len(self.setups[position].kernels)))

    def budget(self, executor: Executor) -> int | None:
        """Return the bytes for a tile, less room to read the next and write the last meanwhile.

        A frame that fits is not cut up for that: the halos would cost more than the overlap saves.
        """
        if self.options.tile_shape:
            return None
        method, shape = self.parts[0].method, self.parts[0].image.shape
        whole = layout_with_core(shape, method, shape)
        needed = whole.tiles * tile_bytes(whole, method)
        # A fitted PSF may be larger than the one that is known now.
        is_known = len(self.parts) == 1 and not isinstance(method, FittingMethod)
        if is_known and is_trivial(needed) and not self.options.memory:
            return needed
        budget = executor.budget
        largest = max(lay_out(self.parts, budget=budget), key=lambda tiles: tiles.nbytes)
        if not (executor.is_local and largest.is_cut):
            return budget
        task = next(tasks_of(largest, 0, "", self.dtype))
        if (needed := task.nbytes + task.read_bytes + task.block_bytes) <= executor.limit:
            return budget
        try:
            lay_out(self.parts, budget=(smaller := budget * task.nbytes // needed))
        except MemoryError:
            return budget
        return smaller

    def lay_out(self, executor: Executor) -> list[Tiles]:
        """Return the tiles of each part, as far as they are known without reading it."""
        return lay_out(self.parts, self.options.tile_shape, self.budget(executor))

    def tasks(self, tiling: Sequence[Tiles]) -> Iterator[Task]:
        for number, tiles in enumerate(tiling):
            yield from tasks_of(tiles, number, self.setups[tiles.part.stack].stack.axes, self.dtype)

    def block_shapes(self, tiling: Sequence[Tiles]) -> list[tuple[int, ...]]:
        """Return the shape of the blocks in which each stack is written."""
        return [
            with_channel(stack.axes, tiling[self.parts_at(position)[0]].layout.core, 1)
            for position, stack in enumerate(self.stacks)
        ]

    def blank_outputs(self) -> list[Stack]:
        """Return stacks that have the tiles' calibration, shape and type, before any transform."""
        return [blank(stack, self.dtype) for stack in self.stacks]

    def outputs(self, tiling: Sequence[Tiles], found: Sequence[ChannelRecord] = ()) -> list[Stack]:
        """Return the blank outputs with their records. `found` has an entry for each part."""
        outputs = []
        for position, stack in enumerate(self.blank_outputs()):
            numbers = self.parts_at(position)
            record = Record(version=__version__, parameters=self.parameters)
            record["tile_shape"] = tiling[numbers[0]].layout.core
            record |= by_channel([found[n] for n in numbers] if found else [])
            outputs.append(dataclasses.replace(stack, record=as_stored(record)))
        return outputs

    def in_words(self, tiling: Sequence[Tiles]) -> list[str]:
        """Return lines on the axes, PSFs, tiles, memory and transforms. Slow tiles get a note."""
        if not self.options.tile_shape:
            tell_if_cramped(tiling)
        lines = []
        for position, stack in enumerate(self.stacks):
            label = f"Position {position}: axes" if len(self.setups) > 1 else "Axes"
            lines.append(
                f"{label} {stack.axes} {format_shape(stack.data.shape)}, {stack.data.dtype}, "
                f"voxel size {format_shape(stack.voxel_size_um)} um"
            )
            for tiles in (tiling[number] for number in self.parts_at(position)):
                layout, part = tiles.layout, tiles.part
                lines += [
                    f"Channel {part.group}: PSF {format_shape(part.method.kernel.shape)}, "
                    f"{self.kernel_of(part).origin}",
                    f"  {layout.tiles} tile(s) of {format_shape(layout.core[tiles.batch_axes :])}; "
                    f"the halo of {format_shape(part.method.halo)} adds {layout.overhead:.0%}; "
                    f"memory {tiles.nbytes / 2**20:,.0f} MiB",
                ]
            if self.setups[position].is_skewed:
                result = deskew(stack)
                lines.append(
                    f"Deskewed by {stack.skew_degrees:g} degrees to "
                    f"{format_shape(result.data.shape)}, "
                    f"voxel size {format_shape(result.voxel_size_um)} um"
                )
            if self.corrects_drift:
                lines.append(f"The drift of {stack.lengths['T']} time points is corrected")
        return lines


def blank(stack: Stack, dtype: np.dtype) -> Stack:
    return dataclasses.replace(stack, data=np.broadcast_to(np.zeros((), dtype), stack.data.shape))


def as_stored(value: object) -> Any:
    return json.loads(json.dumps(value))
