"""Reading and writing ImageJ's metadata."""

import dataclasses
import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from cle_fft._io import own_metadata, values
from cle_fft._io.sources import Scaled
from cle_fft._model.stack import Channel, Stack, by_axis, channels_of

_RECORD_KEY = "cle_fft = "
# ImageJ drops this entry when it saves, so it cannot outlive a change of the channels.
_OPTICS_KEY = "cle_fft_optics"
_STRAIGHT_LINE = 0
COLOUR_MAP_TAG = 320
# Those in which ImageJ shows channels that have no table.
_USUAL_COLOURS = ("#FF0000", "#00FF00", "#0000FF", "#FFFFFF", "#00FFFF", "#FF00FF", "#FFFF00")
# Paint programs write such resolutions without measuring anything.
_FINEST_PRINT_DPI = 1200
_UM_PER_INCH = 25400


def stack_fields(
    metadata: Mapping[str, Any],
    pixel: tuple[float | None, float | None],
    tag_unit: str | None,
    colour_map: Any = None,
) -> dict[str, Any]:
    """Return the fields of `Stack`. `pixel` is its height and width by the resolution tags."""
    # Inches are only the tag's default, whereas a metric unit is meant.
    unit = metadata.get("unit", tag_unit) if tag_unit in (None, "inch") else tag_unit
    height, width = pixel
    sizes = [values.size_um(height, metadata.get("yunit", unit)), values.size_um(width, unit)]
    if unit == tag_unit or "inch" in str(unit):
        sizes = [None if size is None or _is_print_size(size) else size for size in sizes]
    depth = values.step_um(metadata.get("spacing"), metadata.get("zunit", metadata.get("unit")))
    # ImageJ gives the voxel at which the coordinates are zero.
    zeros = (values.number(metadata.get(f"{axis}origin")) for axis in "zyx")
    origin = tuple(
        values.coordinate_um(-zero * size, "um") if zero and size else None
        for zero, size in zip(zeros, (depth, *sizes), strict=True)
    )
    info = str(metadata.get("Info", "")).strip()
    return {
        "voxel_size_um": (depth, *sizes),
        "time_step_s": values.duration_s(metadata.get("finterval"), metadata.get("tunit", "s")),
        "origin_um": origin,
        "channels": _channels(metadata, colour_map),
        "record": values.record(info.removeprefix(_RECORD_KEY))
        if info.startswith(_RECORD_KEY)
        else {},
    } | own_metadata.stack_fields(values.record(metadata.get(_OPTICS_KEY)))


def calibrated(stack: Stack, metadata: Mapping[str, Any]) -> tuple[Stack, list[str]]:
    """Return the values that ImageJ shows, and warnings. It stores signed ones 32768 too high."""
    if "cf" not in metadata or stack.data.dtype.kind != "u":
        return stack, []
    offset, slope = values.number(metadata.get("c0")), values.number(metadata.get("c1"))
    if metadata["cf"] != _STRAIGHT_LINE or offset is None or not slope:
        return stack, ["has a calibration curve that is no straight line, and is not applied."]
    if (offset, slope) == (0, 1):
        return stack, []
    is_signed = (offset, slope, stack.data.dtype) == (-32768, 1, np.uint16)
    data = Scaled(stack.data, offset, slope, np.dtype("int16" if is_signed else "float32"))
    return dataclasses.replace(stack, data=data), []


def description(stack: Stack) -> dict[str, Any]:
    """Return the entries of the image description."""
    sizes = by_axis(stack.voxel_size_um)
    entries = {
        "axes": "TZCYXS",
        "unit": "micron" if sizes else None,
        "spacing": sizes.get("Z"),
        "finterval": stack.time_step_s,
        "mode": "composite" if stack.lengths["C"] > 1 and _luts(stack) else None,
        _OPTICS_KEY: json.dumps(own_metadata.description_of(stack)).replace("=", "\\u003d"),
    }
    for axis, start in stack.corner_um.items():
        entries[f"{axis.lower()}origin"] = -start / sizes[axis] if start and axis in sizes else None
    return {name: value for name, value in entries.items() if value is not None}


def resolution(stack: Stack) -> tuple[float, float] | None:
    sizes = by_axis(stack.voxel_size_um)
    if not sizes:
        return None
    # Zero means unknown.
    return 1 / sizes.get("X", float("inf")), 1 / sizes.get("Y", float("inf"))


def extras(stack: Stack, padding: int = 0) -> dict[str, Any]:
    """Return what goes into ImageJ's own tags."""
    entries: dict[str, Any] = {"Info": _RECORD_KEY + json.dumps(dict(stack.record)) + " " * padding}
    names, lengths = [channel.name or "" for channel in channels_of(stack)], stack.lengths
    if any(names):
        entries["Labels"] = names * lengths["T"] * lengths["Z"]
    if luts := _luts(stack):
        entries["LUTs"] = luts
    return entries


def colour_map_tags(stack: Stack) -> list[Any]:
    """ImageJ takes the table of a single channel from TIFF's own tag, whatever the pixels' type."""
    luts = _luts(stack)
    if len(luts) != 1:
        return []
    return [(COLOUR_MAP_TAG, "H", luts[0].size, (luts[0].ravel().astype(int) << 8).tolist(), True)]


def _luts(stack: Stack) -> list[np.ndarray]:
    """Return a table for each channel, unless nothing is known of their colours."""
    channels = channels_of(stack)
    if not any(channel.colour or channel.lut for channel in channels):
        return []
    return [
        np.frombuffer(channel.lut, np.uint8).reshape(3, -1)
        if channel.lut and not channel.colour
        else _ramp(bytes.fromhex((channel.colour or usual)[1:]))
        for channel, usual in zip(channels, itertools.cycle(_USUAL_COLOURS))
    ]


def _ramp(colour: bytes) -> np.ndarray:
    return np.outer(list(colour), np.linspace(0, 1, 256)).round().astype(np.uint8)


def _look(lut: Any) -> dict[str, Any]:
    """Return the fields of `Channel` for a table."""
    if np.shape(lut) != (3, 256):
        return {}
    # TIFF's tag has 16 bits, of which some programs use only the lower half.
    lut = (lut >> 8 if np.max(lut) > 255 else lut).astype(np.uint8)
    is_ramp = np.abs(_ramp(lut[:, -1].tobytes()) - lut.astype(int)).max() <= 2
    return {"colour": values.colour(lut[:, -1])} if is_ramp else {"lut": lut.tobytes()}


def _is_print_size(size_um: float) -> bool:
    return _UM_PER_INCH / size_um < _FINEST_PRINT_DPI + 0.5


def _channels(metadata: Mapping[str, Any], colour_map: Any) -> tuple[Channel, ...]:
    """A channel's name is the label that all its planes share."""
    labels = metadata.get("Labels", [])
    lines = [
        str(one).partition("\n")[0] for one in ([labels] if isinstance(labels, str) else labels)
    ]
    count = int(values.positive(metadata.get("channels")) or 1)
    luts = metadata.get("LUTs", [colour_map] if isinstance(colour_map, np.ndarray) else [])
    looks = [_look(lut) for lut in ([luts] if isinstance(luts, np.ndarray) else luts)]
    if len(looks) != count:
        is_coloured = count > 1 and metadata.get("mode") in ("composite", "color")
        looks = [{"colour": colour} for colour in _USUAL_COLOURS] if is_coloured else []
    if not 1 <= count <= max(len(lines), len(looks)):
        return ()
    names = [set(lines[number::count]) for number in range(count)]
    return tuple(
        Channel(name=(name.pop() or None) if len(name) == 1 else None, **look)
        for name, look in zip(names, itertools.chain(looks, itertools.repeat({})), strict=False)
    )
