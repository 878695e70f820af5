"""Writing one stack in one go."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft._device.inputs import on_host
from cle_fft._io.formats import Sink, sink_for
from cle_fft._io.outputs import appearing_when_complete
from cle_fft._io.sources import Box
from cle_fft._io.stack import AXES, Channel, Stack, lengths_of, spatial_axes

_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")


def checked(stack: Stack) -> Stack:
    """Return a user's stack with data that can be written."""
    if not isinstance(stack, Stack):
        raise TypeError('Pass an io.Stack, such as io.Stack(array, "ZYX").')
    data = stack.data if _is_dask(stack.data) else on_host(stack.data, "data")
    in_order = "".join(axis for axis in AXES if axis in stack.axes)
    if stack.axes != in_order or not in_order.endswith("YX") or len(in_order) != data.ndim:
        raise ValueError(
            f"axes is {stack.axes!r} and the data has shape {data.shape}. Give a letter for each "
            f"axis, in the order of {AXES}; transpose the data if need be."
        )
    if data.dtype.name not in _DTYPES or data.size == 0:
        raise TypeError(
            f"{data.dtype} of shape {data.shape} cannot be written. Pass values of a type among "
            f"{', '.join(_DTYPES)}."
        )
    stack = dataclasses.replace(stack, data=data)
    spatial, channels = len(spatial_axes(stack)), lengths_of(stack)["C"]
    for name, count in (("voxel_size_um", spatial), ("origin_um", spatial), ("channels", channels)):
        if len(getattr(stack, name)) not in (0, count):
            raise ValueError(f"{name} needs {count} entries for axes {stack.axes}, or none.")
    if not all(size is None or 0 < size < math.inf for size in stack.voxel_size_um):
        raise ValueError(f"voxel_size_um is {stack.voxel_size_um}. Use None for an unknown size.")
    if not all(isinstance(channel, Channel) for channel in stack.channels):
        raise TypeError('channels must be io.Channel objects, such as io.Channel(name="GFP").')
    json.dumps(dict(stack.record))
    plain = [_with_floats(one, "wavelength_nm", "excitation_nm") for one in stack.channels]
    stack = dataclasses.replace(stack, channels=tuple(plain))
    return _with_floats(stack, "na", "immersion_index", "time_step_s")


def _with_floats(holder: Any, *names: str) -> Any:
    """JSON takes no NumPy numbers."""
    values = {name: getattr(holder, name) for name in names}
    floats = {name: float(str(value)) for name, value in values.items() if value is not None}
    return dataclasses.replace(holder, **floats)


def save(path: Path, stack: Stack) -> None:
    with appearing_when_complete(path) as partial:
        sink = sink_for(partial, [stack])
        target, data = _Target(sink, stack), stack.data
        if _is_dask(data):
            data = data.rechunk(data.chunksize)
            sink.create([stack], [data.chunksize])
            data.store(target, lock=False, scheduler="threads", num_workers=2)
        else:
            sink.create([stack], [data.shape])
            target[tuple(slice(0, length) for length in data.shape)] = data
        sink.finish([stack], [[widest(ranges) for ranges in target.ranges]])


def value_range(block: np.ndarray) -> tuple[float, float]:
    """Return the lowest and highest finite value, for a viewer to start with."""
    low, high = float(block.min()), float(block.max())
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    finite = block[np.isfinite(block)]
    return value_range(finite) if finite.size else (0.0, 0.0)


def widest(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _is_dask(data: Any) -> bool:
    return hasattr(data, "chunksize") and hasattr(data, "store")


class _Target:
    def __init__(self, sink: Sink, stack: Stack) -> None:
        self._sink, self._channel_axis = sink, stack.axes.find("C")
        self.ranges: list[list[tuple[float, float]]] = [[] for _ in range(lengths_of(stack)["C"])]

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        self._sink.write(0, box, block)
        axis = self._channel_axis
        first, channels = (
            (0, [block]) if axis < 0 else (box[axis].start, np.moveaxis(block, axis, 0))
        )
        for number, values in enumerate(channels, first):
            self.ranges[number].append(value_range(values))
