"""Opening TIFF files lazily, with what they say about axes and sizes."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from cle_fft._io import imagej, ome_xml, plane_table, values
from cle_fft._io.axes import COLOUR, POSITION, UNLABELLED, UNRELIABLE
from cle_fft._io.damage import CUT_SHORT, Unreadable, check_planes
from cle_fft._io.readers import (
    TIFF,
    TIFF_SUFFIXES,
    Contents,
    Position,
    lsm,
    metamorph,
    scanimage,
    with_absent,
)
from cle_fft._io.readers.tiff_damage import (
    check_imagej_counts,
    checked_members,
    damage_as_errors,
    held_planes,
)
from cle_fft._io.sources import Decoded, Handle, Raw
from cle_fft._model.lazy import Box, Source
from cle_fft._model.stack import Channel, Stack

# tifffile's codes; I is a run of pages.
_AXIS_CODES = str.maketrans({"I": UNLABELLED, "R": POSITION, "P": UNRELIABLE})
_TAG_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# Each has `refined(file, series, contents) -> Contents`, which adds what a program's own tags say.
_DIALECTS = {
    "is_lsm": lsm,
    "is_metaseries": metamorph,
    "is_stk": metamorph,
    "is_scanimage": scanimage,
}


def open_images(path: Path) -> Contents:
    """Return the images of a file, or of the set of files that it belongs to."""
    files: set[Path] = set()
    with damage_as_errors(), _opened(path, files) as (file, ome):
        every_series = _series(file)
        images = [] if ome is None else ome_xml.stack_fields(ome)
        uuids = {} if ome is None else ome_xml.file_uuids(ome)
        is_ome = every_series[0].kind == "ome"
        if is_ome and len(images) != len(every_series):
            raise Unreadable(f"it describes {len(images)} images and holds {len(every_series)}")
        if file.is_imagej and every_series[0].kind == "generic":
            check_imagej_counts(file)
        stacks, warnings = [], []
        listed = ome_xml.listed_planes(ome) if ome is not None and is_ome else []
        for number, series in enumerate(every_series):
            held = held_planes(series, listed[number] if listed else None)
            members = checked_members(series, uuids)
            files.update(members)
            known = [images[number]] if is_ome else [_from_micro_manager(file), *images[:1]]
            axes = _axes(file, series, trust_pages=ome is None and not file.is_ome)
            fields = _merged([*known, _from_tags(file, series.keyframe)])
            stack = Stack(_source(path, number, series, len(members)), axes, **fields)
            stack, lacks = with_absent(stack, held)
            stacks.append(stack)
            warnings += lacks
        contents = Contents(stacks, frozenset(files), warnings=warnings)
        if every_series[0].kind == "mmstack":
            return _with_positions(contents, images)
        if file.is_imagej and not is_ome:
            stack, warnings = imagej.calibrated(stacks[0], file.imagej_metadata or {})
            return contents._replace(stacks=[stack, *stacks[1:]], warnings=warnings)
        for flag, dialect in _DIALECTS.items():
            if getattr(file, flag) and not is_ome and len(stacks) == 1:
                return dialect.refined(file, every_series[0], contents)
        return contents


def _with_positions(contents: Contents, images: list[dict[str, Any]]) -> Contents:
    """Micro-Manager's positions are one series, but an image each in its OME metadata."""
    stack = contents.stacks[0]
    facts: dict[tuple[int, ...], list[float]] = {
        (position, plane.t, number, plane.z): plane_table.row(
            plane.time_s, plane.exposure_s, plane.position if plane.is_in_um else ()
        )
        for position, image in enumerate(images)
        for number, channel in enumerate(image["channels"])
        for plane in channel.planes
    }
    axes = [code for code in stack.axes if code in "PTCZ"]
    places = (dict(zip(axes, at, strict=True)) for at in np.ndindex(stack.data.shape[: len(axes)]))
    unknown = plane_table.row()
    rows = (facts.get(tuple(place.get(code, 0) for code in "PTCZ"), unknown) for place in places)
    return contents._replace(
        positions=[Position(image["name"], image["origin_um"]) for image in images],
        tables=[plane_table.table(stack, "PTCZ", rows)],
    )


@contextlib.contextmanager
def _opened(path: Path, files: set[Path]) -> Iterator[tuple[tifffile.TiffFile, Element | None]]:
    """Open a file with its OME metadata. A companion that holds that is added to `files`."""
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise Unreadable(f"{CUT_SHORT}, and holds no image")
        summary = (file.micromanager_metadata or {}).get("Summary", {})
        counts = (summary.get(name) for name in ("Channels", "Slices", "Frames", "Positions"))
        check_planes(math.prod(values.positive(count) or 1 for count in counts))
        check_planes(values.number((file.imagej_metadata or {}).get("images")) or 1)
        ome = _parsed(file.ome_metadata)
        options: dict[str, Any] = {}
        name = None if ome is None or file.is_mmstack else ome_xml.companion_name(ome)
        if name:
            files.add(companion := (path.parent / Path(name).name).resolve())
            if not companion.is_file():
                raise Unreadable(f"its metadata is in {companion.name}, which is missing")
            if companion.suffix.lower() in TIFF_SUFFIXES:
                # Given that file's XML, tifffile would take this file's planes for that one's.
                ome, path = _set_metadata(companion, path), companion
            else:
                text = companion.read_text("utf-8-sig", "replace")
                ome, options = _parsed(text), {"omexml": text}
        elif _is_appended_plane_by_plane(file):
            options = {"is_shaped": False}
        else:
            yield file, ome
            return
    with tifffile.TiffFile(path, **options) as file:
        yield file, ome


def _parsed(text: str | None) -> Element | None:
    try:
        return ome_xml.parse(text) if text else None
    except ParseError:
        return None


def _set_metadata(first: Path, member: Path) -> Element:
    """Return the metadata of the file that describes a set, which must include `member`."""
    with tifffile.TiffFile(first) as file:
        ome = _parsed(file.ome_metadata)
    if ome is None or member.name not in ome_xml.file_uuids(ome):
        raise Unreadable(
            f"its metadata is in {first.name}, which does not list it",
            "Give the files of a set their original names.",
        )
    return ome


def _is_appended_plane_by_plane(file: tifffile.TiffFile) -> bool:
    if not file.is_shaped or len(file.series) < 2:
        return False
    is_one_plane = math.prod(file.series[0].shape[:-2]) == 1
    return is_one_plane and len({image.shape for image in file.series}) == 1


def _series(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """Leave out thumbnails."""
    return [image for image in file.series if not image.keyframe.is_reduced] or file.series


def _axes(file: tifffile.TiffFile, series: tifffile.TiffPageSeries, *, trust_pages: bool) -> str:
    axes = series.axes.translate(_AXIS_CODES)
    # Unless told otherwise, tifffile stores any three or four slices as planes of colour.
    if series.kind == "shaped" and "axes" not in _shaped_metadata(file) and axes.endswith("SYX"):
        axes = axes.replace(COLOUR, UNLABELLED)
    # Pages of an OME-TIFF whose XML is unreadable may well mix channels, slices and times.
    return axes if trust_pages else axes.replace(UNLABELLED, UNRELIABLE)


def _shaped_metadata(file: tifffile.TiffFile) -> dict[str, Any]:
    return (file.shaped_metadata or [{}])[0]


def _from_tags(file: tifffile.TiffFile, page: tifffile.TiffPage) -> dict[str, Any]:
    def pixel(tag: str) -> float | None:
        ratio = page.tags.valueof(tag)
        is_known = isinstance(ratio, tuple) and len(ratio) > 1 and ratio[0]
        return ratio[1] / ratio[0] if is_known else None

    unit = _TAG_UNITS.get(page.tags.valueof("ResolutionUnit", 2))
    metadata = file.imagej_metadata or _shaped_metadata(file)
    sizes = (pixel("YResolution"), pixel("XResolution"))
    return imagej.stack_fields(metadata, sizes, unit, page.tags.valueof(imagej.COLOUR_MAP_TAG))


def _from_micro_manager(file: tifffile.TiffFile) -> dict[str, Any]:
    if not file.is_micromanager:
        return {}
    summary = (file.micromanager_metadata or {}).get("Summary", {})
    plane = file.pages.first.tags.valueof("MicroManagerMetadata") or {}
    pixel = values.positive(summary.get("PixelSize_um") or plane.get("PixelSizeUm"))
    step = values.step_um(summary.get("z-step_um"), "um")
    colours = dict(enumerate(summary.get("ChColors") or []))
    return {
        "voxel_size_um": (step, pixel, pixel),
        "time_step_s": values.duration_s(summary.get("Interval_ms"), "ms"),
        "channels": tuple(
            Channel(name=str(name), colour=values.packed_colour(colours.get(number)))
            for number, name in enumerate(summary.get("ChNames", []))
        ),
        "date": values.date(summary.get("StartTime") or summary.get("Time")),
    }


def _merged(descriptions: list[dict[str, Any]]) -> dict[str, Any]:
    """Take each value from the first description that knows it."""
    fields: dict[str, Any] = {}
    for description in reversed(descriptions):
        fields |= {name: value for name, value in description.items() if value}
    for name in ("voxel_size_um", "origin_um"):
        stated = [description[name] for description in descriptions if name in description]
        fields[name] = tuple(
            next((value for value in along if value is not None), None)
            for along in zip(*stated, strict=True)
        )
    for description in descriptions:
        if description.get("relay_magnification", 1) is None:
            fields["relay_magnification"] = None
        if len(others := description.get("channels", ())) == len(fields.get("channels", ())) > 0:
            fields["channels"] = tuple(map(_coloured, fields["channels"], others))
    return fields


def _coloured(channel: Channel, other: Channel) -> Channel:
    is_known = channel.colour or channel.lut
    return channel if is_known else dataclasses.replace(channel, colour=other.colour, lut=other.lut)


def _source(path: Path, number: int, series: tifffile.TiffPageSeries, members: int) -> Source:
    holder = series.keyframe.parent
    if series.dataoffset is None or members > 1:
        opener = functools.partial(_Planes, number)
        return Decoded(Handle(path, opener, TIFF.libraries), series.shape, series.dtype)
    dtype = np.dtype(holder.byteorder + series.dtype.char)
    return Raw(Path(holder.filehandle.path), series.dataoffset, series.shape, dtype)


class _Planes:
    """A series that is compressed or scattered, decoded piece by piece."""

    def __init__(self, number: int, path: Path) -> None:
        import zarr  # Slow to import, and uncompressed files do without it.

        with damage_as_errors(), _opened(path, set()) as (file, _):
            self._array = zarr.open_array(_series(file)[number].aszarr(level=0), mode="r")

    def __getitem__(self, box: Box) -> ArrayLike:
        with damage_as_errors():
            return self._array[box]
