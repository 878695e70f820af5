"""Reading and writing ImageJ's metadata."""

import json
from collections.abc import Mapping
from typing import Any

from cle_fft._io import values
from cle_fft._io.stack import Channel, Stack, by_axis, channels_of, lengths_of

_RECORD_KEY = "cle_fft = "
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
    }


def description(stack: Stack) -> dict[str, Any]:
    """Return the entries of the image description."""
    sizes = by_axis(stack.voxel_size_um)
    entries = {
        "axes": "TZCYXS",
        "unit": "micron" if sizes else None,
        "spacing": sizes.get("Z"),
        "finterval": stack.time_step_s,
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
    names, lengths = [channel.name or "" for channel in channels_of(stack)], lengths_of(stack)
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
    return tuple(Channel(name=(one.pop() or None) if len(one) == 1 else None) for one in names)
