"""Opening Micro-Manager's NDTiff by its index, since tifffile's own way fails under NumPy 1."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from cle_fft._io import values
from cle_fft._io.axes import COLOUR, POSITION, UNRELIABLE
from cle_fft._io.damage import Unreadable, check_planes
from cle_fft._io.readers import Contents, Position, ndtiff_index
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
    numbers, warnings = _numbers(entries, labels)
    files = {name: number for number, name in enumerate(paths)}
    places = np.array([(files[entry.file], entry.offset) for entry in entries])[numbers]

    def along(*axes: str, most: int | None = None) -> list[dict[str, Any]]:
        """Return the metadata of the first plane at each place along some axes."""
        chosen = np.ravel(numbers[tuple(slice(None) if label in axes else 0 for label in labels)])
        return [_metadata(paths[entries[n].file], entries[n]) for n in chosen[:most]]

    pixel = values.positive(summary.get("PixelSize_um") or along()[0].get("PixelSizeUm"))
    depths = [one.get("ZPosition_um_Intended") for one in along("z", most=_PLANES_COMPARED)]
    times = [one.get("ElapsedTime-ms") for one in along("time", most=_PLANES_COMPARED)]
    step = values.even_step(depths) or values.positive(summary.get("z-step_um"))
    stack = Stack(
        Scattered(list(paths.values()), places, page.shape, dtype),
        "".join(_AXIS_CODES.get(axis, UNRELIABLE) for axis in labels) + f"YX{COLOUR}"[: page.ndim],
        voxel_size_um=(step, pixel, pixel),
        time_step_s=values.duration_s(values.even_step(times), "ms"),
        channels=tuple(Channel(name=str(name)) for name in labels.get("channel", [])),
    )
    positions = [
        Position(
            values.text(one.get("PositionName")),
            tuple(values.number(one.get(f"{axis}Position_um_Intended")) for axis in "ZYX"),
        )
        for one in along("position", "row", "column")
    ]
    members = frozenset(one.resolve() for one in (index, *paths.values()))
    # A folder already stands for its files.
    return Contents([stack], frozenset() if path.is_dir() else members, positions, warnings)


def _check(entries: list[_Entry], paths: dict[str, Path], first: tifffile.TiffPage) -> None:
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    for entry in entries:
        is_alike = (entry.height, entry.width) == first.shape[:2]
        if entry.compression or not is_alike or entry.pixel_type != entries[0].pixel_type:
            raise Unreadable("its planes are compressed or unalike", "Export it as OME-TIFF.")
        if entry.offset + first.nbytes > sizes[entry.file]:
            raise Unreadable(f"{entry.file} breaks off before its last plane")


def _labels(entries: list[_Entry]) -> dict[str, list[Any]]:
    """Return each axis's labels: numbers in their order, and names in that of acquisition."""
    names = dict.fromkeys(name for entry in entries for name in entry.place)
    labels = {}
    for name in sorted(names, key=lambda name: name != "time"):
        found: list[Any] = list(dict.fromkeys(entry.place.get(name) for entry in entries))
        labels[name] = sorted(found) if all(isinstance(item, int) for item in found) else found
    check_planes(math.prod(map(len, labels.values())))
    return labels


def _numbers(entries: list[_Entry], labels: dict[str, list[Any]]) -> tuple[np.ndarray, list[str]]:
    """Return the number of the entry at each place, and warnings."""
    indices = {name: {label: n for n, label in enumerate(one)} for name, one in labels.items()}
    numbers = np.full([len(label) for label in labels.values()], -1)
    for number, entry in enumerate(entries):
        numbers[tuple(indices[name][entry.place.get(name)] for name in labels)] = number
    if numbers.min() >= 0:
        return numbers, []
    if "time" in labels and len(numbers) > 1 and numbers[:-1].min() >= 0:
        return numbers[:-1], ["was stopped early, so its last time point is left out."]
    raise Unreadable(f"it lacks {(numbers < 0).sum()} of its {numbers.size} planes")


def _metadata(path: Path, entry: _Entry) -> dict[str, Any]:
    with path.open("rb") as file:
        file.seek(entry.metadata_offset)
        return values.record(file.read(max(entry.metadata_bytes, 0)))
