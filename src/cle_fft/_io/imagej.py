"""Reading and writing ImageJ's metadata."""

import dataclasses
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
# Paint programs write such resolutions without measuring anything.
_FINEST_PRINT_DPI = 1200
_UM_PER_INCH = 25400


def stack_fields(
    metadata: Mapping[str, Any], pixel: tuple[float | None, float | None], tag_unit: str | None
) -> dict[str, Any]:
    """Return the fields of `Stack`. `pixel` is its height and width by the resolution tags."""
    # Inches are only the tag's default, whereas a metric unit is meant.
    unit = metadata.get("unit", tag_unit) if tag_unit in (None, "inch") else tag_unit
    height, width = pixel
    sizes = [values.size_um(height, metadata.get("yunit", unit)), values.size_um(width, unit)]
    if unit == tag_unit or "inch" in str(unit):
        sizes = [None if size is None or _is_print_size(size) else size for size in sizes]
    depth = values.size_um(
        abs(values.number(metadata.get("spacing")) or 0),
        metadata.get("zunit", metadata.get("unit")),
    )
    info = str(metadata.get("Info", "")).strip()
    return {
        "voxel_size_um": (depth, *sizes),
        "time_step_s": values.duration_s(metadata.get("finterval"), metadata.get("tunit", "s")),
        "channels": _channels(metadata),
        "record": values.record(info.removeprefix(_RECORD_KEY))
        if info.startswith(_RECORD_KEY)
        else {},
    } | own_metadata.optics_fields(values.record(metadata.get(_OPTICS_KEY)))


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
        _OPTICS_KEY: json.dumps(own_metadata.optics_of(stack)).replace("=", "\\u003d"),
    }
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
    return entries


def _is_print_size(size_um: float) -> bool:
    return _UM_PER_INCH / size_um < _FINEST_PRINT_DPI + 0.5


def _channels(metadata: Mapping[str, Any]) -> tuple[Channel, ...]:
    """A channel's name is the label that all its planes share."""
    labels = metadata.get("Labels", [])
    lines = [
        str(one).partition("\n")[0] for one in ([labels] if isinstance(labels, str) else labels)
    ]
    count = int(values.positive(metadata.get("channels")) or 1)
    if not 1 <= count <= len(lines):
        return ()
    names = [set(lines[number::count]) for number in range(count)]
    return tuple(Channel(name=(name.pop() or None) if len(name) == 1 else None) for name in names)
