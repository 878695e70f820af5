"""Opening Micro-Manager's NDTiff by its index, since tifffile's own way fails under NumPy 1."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from cle_fft._io import plane_table, values
from cle_fft._io.axes import COLOUR, POSITION, UNRELIABLE
from cle_fft._io.damage import Unreadable, check_planes
from cle_fft._io.readers import Contents, Position, ndtiff_index, with_absent
from cle_fft._io.readers.tiff_damage import damage_as_errors
from cle_fft._io.sources import Scattered
from cle_fft._model.stack import Channel, Stack

_AXIS_CODES = {"time": "T", "channel": "C", "z": "Z"} | dict.fromkeys(
    ("position", "row", "column"), POSITION
)
_PLANES_COMPARED = 20


class _Entry(NamedTuple):
    """A plane in the index."""

    place: dict[str, Any]
    file: str
    offset: int
    width: int
    height: int
    pixel_type: int
    compression: int
    metadata_offset: int
    metadata_bytes: int
    metadata_compression: int


def open_images(path: Path) -> Contents:
    index = ndtiff_index(path)
    assert index
    with damage_as_errors():
        entries = [_Entry(*part) for part in tifffile.read_ndtiff_index(index)]
        if not entries:
            raise Unreadable("its index is empty")
        paths = {entry.file: index.parent / Path(entry.file).name for entry in entries}
        with tifffile.TiffFile(paths[entries[0].file]) as file:
            summary = (file.micromanager_metadata or {}).get("Summary", {})
            page = file.pages.first
            dtype = np.dtype(file.byteorder + np.dtype(page.dtype).char)
    _check(entries, paths, page)
    labels = _labels(entries)
    numbers = _numbers(entries, labels)
    files = {name: number for number, name in enumerate(paths)}
    places = np.array([(files[entry.file], entry.offset) for entry in entries])[numbers]
    places[numbers < 0] = 0, -1

    def metadata(number: int) -> dict[str, Any]:
        return _metadata(paths[entries[number].file], entries[number]) if number >= 0 else {}

    def along(*axes: str, most: int | None = None) -> list[dict[str, Any]]:
        """Return the metadata of the first plane at each place along some axes."""
        chosen = np.ravel(numbers[tuple(slice(None) if label in axes else 0 for label in labels)])
        return list(map(metadata, chosen[:most]))

    pixel = values.positive(summary.get("PixelSize_um") or metadata(0).get("PixelSizeUm"))
    depths = [one.get("ZPosition_um_Intended") for one in along("z", most=_PLANES_COMPARED)]
    times = [one.get("ElapsedTime-ms") for one in along("time", most=_PLANES_COMPARED)]
    step = values.even_step(depths) or values.step_um(summary.get("z-step_um"), "um")
    stack = Stack(
        Scattered(list(paths.values()), places, page.shape, dtype),
        "".join(_AXIS_CODES.get(axis, UNRELIABLE) for axis in labels) + f"YX{COLOUR}"[: page.ndim],
        voxel_size_um=(step, pixel, pixel),
        time_step_s=values.duration_s(values.even_step(times), "ms"),
        channels=tuple(Channel(name=str(name)) for name in labels.get("channel", [])),
        date=values.date(summary.get("DateAndTime") or summary.get("StartTime")),
    )
    stack, warnings = with_absent(stack, numbers >= 0)
    # Reading every plane's metadata would take long, so only each volume's first is read.
    is_first = numbers >= 0
    if "z" in labels:
        is_first &= is_first.cumsum(list(labels).index("z")) == 1
    rows = (_row(metadata(number)) for number in np.where(is_first, numbers, -1).ravel())
    table = plane_table.table(stack, stack.axes[: len(labels)], rows)
    positions = [
        Position(values.text(one.get("PositionName")), _stage(one))
        for one in along("position", "row", "column")
    ]
    members = frozenset(one.resolve() for one in (index, *paths.values()))
    # A folder already stands for its files.
    return Contents(
        [stack], frozenset() if path.is_dir() else members, positions, warnings, [table]
    )


def _stage(plane: dict[str, Any]) -> tuple[float | None, ...]:
    return tuple(values.number(plane.get(f"{axis}Position_um_Intended")) for axis in "ZYX")


def _row(plane: dict[str, Any]) -> list[float]:
    time, exposure = plane.get("ElapsedTime-ms"), plane.get("Exposure-ms", plane.get("Exposure"))
    return plane_table.row(values.time_s(time, "ms"), values.time_s(exposure, "ms"), _stage(plane))


def _check(entries: list[_Entry], paths: dict[str, Path], first: tifffile.TiffPage) -> None:
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    for entry in entries:
        is_alike = (entry.height, entry.width) == first.shape[:2]
        if entry.compression or not is_alike or entry.pixel_type != entries[0].pixel_type:
            raise Unreadable("its planes are compressed or unalike", "Export it as OME-TIFF.")
        if entry.offset + first.nbytes > sizes[entry.file]:
            raise Unreadable(f"{entry.file} is cut short before its last plane")


def _labels(entries: list[_Entry]) -> dict[str, list[Any]]:
    """Return each axis's labels: numbers in their order, and names in that of acquisition."""
    names = dict.fromkeys(name for entry in entries for name in entry.place)
    labels = {}
    for name in sorted(names, key=lambda name: name != "time"):
        found: list[Any] = list(dict.fromkeys(entry.place.get(name) for entry in entries))
        steps = sorted(item for item in found if isinstance(item, int))
        if name == "z" and steps and set(found) <= {*steps, None}:
            # A slice that every channel lacks still takes up its room.
            stride = math.gcd(*(step - steps[0] for step in steps)) or 1
            check_planes((steps[-1] - steps[0]) // stride)
            found = steps = list(range(steps[0], steps[-1] + 1, stride))
        labels[name] = steps if len(steps) == len(found) else found
    check_planes(math.prod(map(len, labels.values())))
    return labels


def _numbers(entries: list[_Entry], labels: dict[str, list[Any]]) -> np.ndarray:
    """Return the number of the entry at each place, or -1."""
    indices = {name: {label: n for n, label in enumerate(one)} for name, one in labels.items()}
    if "z" in indices:
        # A channel that is taken without a stack is taken at its middle.
        indices["z"].setdefault(None, len(labels["z"]) // 2)
    numbers = np.full([len(label) for label in labels.values()], -1)
    for number, entry in enumerate(entries):
        numbers[tuple(indices[name][entry.place.get(name)] for name in labels)] = number
    return numbers


def _metadata(path: Path, entry: _Entry) -> dict[str, Any]:
    with path.open("rb") as file:
        file.seek(entry.metadata_offset)
        return values.record(file.read(max(entry.metadata_bytes, 0)))
