"""Writing one stack in one go."""

import dataclasses
import datetime
import json
import math
from pathlib import Path

import numpy as np

from cle_fft._device.inputs import lazy_array
from cle_fft._io import own_metadata, values
from cle_fft._io.formats import Writer, writer_for
from cle_fft._io.outputs import appearing_when_complete
from cle_fft._model.lazy import Box, as_dask, is_dask
from cle_fft._model.stack import AXES, Z_DIRECTIONS, Channel, Plane, Stack

_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")


def checked_stack(stack: Stack) -> Stack:
    """Return a user's stack with plain metadata, and with its data as lazy as it was."""
    if not isinstance(stack, Stack):
        raise TypeError('Pass an io.Stack, such as io.Stack(array, "ZYX").')
    stack = dataclasses.replace(stack, data=lazy_array(stack.data, "data"))
    in_order, shape = "".join(axis for axis in AXES if axis in stack.axes), stack.data.shape
    if stack.axes != in_order or not in_order.endswith("YX") or len(in_order) != len(shape):
        raise ValueError(
            f"axes is {stack.axes!r} and the data has shape {shape}. Give a letter for each "
            f"axis, in the order of {AXES}; transpose the data if need be."
        )
    spatial, channels = len(stack.spatial_axes), stack.lengths["C"]
    for name, count in (("voxel_size_um", spatial), ("origin_um", spatial), ("channels", channels)):
        if len(getattr(stack, name)) not in (0, count):
            raise ValueError(f"{name} needs {count} entries for axes {stack.axes}, or none.")
    if not all(isinstance(channel, Channel) for channel in stack.channels):
        raise TypeError('channels must be io.Channel objects, such as io.Channel(name="GFP").')
    texts = [
        stack.name,
        *(text for channel in stack.channels for text in (channel.name, channel.mode)),
    ]
    if wrong := [text for text in texts if not isinstance(text, str | None)]:
        raise TypeError(f"A name or a mode must be text or None, got {wrong[0]!r}.")
    if stack.z_direction not in (None, *Z_DIRECTIONS):
        raise ValueError(f'z_direction is {stack.z_direction!r}. Give "away", "toward" or None.')
    if not isinstance(stack.date, datetime.datetime | None):
        raise TypeError(f"date must be a datetime.datetime or None, got {stack.date!r}.")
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
            lut=_lut(channel.lut),
            planes=_planes(channel.planes),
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
        relay_magnification=_number(stack.relay_magnification, "relay_magnification"),
        skew_degrees=_number(stack.skew_degrees, "skew_degrees", signed=True),
    )


def _planes(planes: tuple[Plane, ...]) -> tuple[Plane, ...]:
    try:
        return tuple(map(own_metadata.plain_plane, planes))
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise TypeError(
            "planes must be io.Plane objects, such as io.Plane(t=1, time_s=2.5), and a position "
            "needs z, y and x."
        ) from None


def _lut(lut: bytes | None) -> bytes | None:
    if lut is not None and not (isinstance(lut, bytes) and len(lut) == 3 * 256):
        raise ValueError("lut needs 768 bytes: 256 reds, then as many greens and blues.")
    return lut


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
    if stack.data.dtype.name not in _DTYPES:
        raise TypeError(
            f"{stack.data.dtype} of shape {stack.data.shape} cannot be written. Pass values of a "
            f"type among {', '.join(_DTYPES)}."
        )
    with appearing_when_complete(path) as partial:
        writer = writer_for(partial, [stack], zarr_version)
        target, data = _Target(writer, stack), stack.data
        if not isinstance(data, np.ndarray):
            data = data if is_dask(data) else as_dask(data)
            data = data.rechunk(data.chunksize)
            writer.create([stack], [data.chunksize])
            data.store(target, lock=False, scheduler="threads", num_workers=2)
        else:
            writer.create([stack], [data.shape])
            target[tuple(slice(0, length) for length in data.shape)] = data
        writer.finish([stack], [[widest(ranges) for ranges in target.ranges]])


def value_range(block: np.ndarray) -> tuple[float, float]:
    """Return the lowest and highest finite value, for a viewer to start with."""
    low, high = float(block.min()), float(block.max())
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    finite = block[np.isfinite(block)]
    return value_range(finite) if finite.size else (0.0, 0.0)


def widest(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


class _Target:
    """What dask stores into. It passes blocks to a writer, and notes each channel's range."""

    def __init__(self, writer: Writer, stack: Stack) -> None:
        self._writer, self._channel_axis = writer, stack.axes.find("C")
        self.ranges: list[list[tuple[float, float]]] = [[] for _ in range(stack.lengths["C"])]

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        self._writer.write(0, box, block)
        axis = self._channel_axis
        first, channels = (
            (0, [block]) if axis < 0 else (box[axis].start, np.moveaxis(block, axis, 0))
        )
        for number, channel in enumerate(channels, first):
            self.ranges[number].append(value_range(channel))
