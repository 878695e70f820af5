"""Writing one stack in one go."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft._device.inputs import on_host
from cle_fft._io import values
from cle_fft._io.formats import Sink, sink_for
from cle_fft._io.outputs import appearing_when_complete
from cle_fft._io.sources import Box
from cle_fft._io.stack import AXES, Z_DIRECTIONS, Channel, Stack, lengths_of, spatial_axes

_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")


def checked_stack(stack: Stack) -> Stack:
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
    if not all(isinstance(channel, Channel) for channel in stack.channels):
        raise TypeError('channels must be io.Channel objects, such as io.Channel(name="GFP").')
    texts = [stack.name, *(text for one in stack.channels for text in (one.name, one.mode))]
    if wrong := [text for text in texts if not isinstance(text, str | None)]:
        raise TypeError(f"A name or a mode must be text or None, got {wrong[0]!r}.")
    if stack.z_direction not in (None, *Z_DIRECTIONS):
        raise ValueError(f'z_direction is {stack.z_direction!r}. Give "away", "toward" or None.')
    try:
        json.dumps(dict(stack.record))
    except (TypeError, ValueError) as error:
        raise TypeError(f"record must be a mapping of JSON types: {error}.") from None
    return _with_plain_numbers(stack)


def _with_plain_numbers(stack: Stack) -> Stack:
    """JSON takes no NumPy numbers, and OME no sizes or wavelengths of zero."""
    channels = tuple(
        dataclasses.replace(
            channel,
            wavelength_nm=_number(channel.wavelength_nm, "wavelength_nm"),
            excitation_nm=_number(channel.excitation_nm, "excitation_nm"),
            pinhole_um=_number(channel.pinhole_um, "pinhole_um"),
            pinhole_au=_number(channel.pinhole_au, "pinhole_au"),
            colour=_colour(channel.colour),
        )
        for channel in stack.channels
    )
    return dataclasses.replace(
        stack,
        channels=channels,
        voxel_size_um=tuple(_number(size, "voxel_size_um") for size in stack.voxel_size_um),
        origin_um=tuple(_number(place, "origin_um", signed=True) for place in stack.origin_um),
        time_step_s=_number(stack.time_step_s, "time_step_s"),
        na=_number(stack.na, "na"),
        immersion_index=_number(stack.immersion_index, "immersion_index"),
        magnification=_number(stack.magnification, "magnification"),
    )


def _colour(value: object) -> str | None:
    colour = values.hex_colour(value)
    if value is not None and (colour is None or len(str(value)) > len(colour)):
        raise ValueError(f'colour needs the form "#RRGGBB", got {value!r}.')
    return colour


def _number(value: object, name: str, *, signed: bool = False) -> float | None:
    if value is None:
        return None
    # By way of text, a float32 of 0.1 stays 0.1.
    number = (values.number if signed else values.positive)(str(value))
    if number is None:
        wanted = "a finite number" if signed else "a number above zero"
        raise ValueError(f"{name} needs {wanted}, got {value!r}. Use None for an unknown one.")
    return number


def save(path: Path, stack: Stack, zarr_version: str | None = None) -> None:
    """Write what `checked_stack` returned. The file appears only when it is complete."""
    with appearing_when_complete(path) as partial:
        sink = sink_for(partial, [stack], zarr_version)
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
    """What dask stores into. It passes blocks to a sink, and notes each channel's range."""

    def __init__(self, sink: Sink, stack: Stack) -> None:
        self._sink, self._channel_axis = sink, stack.axes.find("C")
        self.ranges: list[list[tuple[float, float]]] = [[] for _ in range(lengths_of(stack)["C"])]

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        self._sink.write(0, box, block)
        axis = self._channel_axis
        first, channels = (
            (0, [block]) if axis < 0 else (box[axis].start, np.moveaxis(block, axis, 0))
        )
        for number, channel in enumerate(channels, first):
            self.ranges[number].append(value_range(channel))
