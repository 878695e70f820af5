"""Opening TIFF files lazily, with what they say about axes and sizes."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from cle_fft._io import imagej, ome_xml, values
from cle_fft._io.axes import COLOUR, POSITION, UNLABELLED, UNRELIABLE
from cle_fft._io.damage import Unreadable, check_planes
from cle_fft._io.readers import TIFF, TIFF_SUFFIXES, Contents, Position, lsm, metamorph, scanimage
from cle_fft._io.readers.tiff_damage import check_imagej_counts, checked_members, damage_as_errors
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
        stacks = []
        for number, series in enumerate(every_series):
            members = checked_members(series, uuids)
            files.update(members)
            known = [images[number]] if is_ome else [_from_micro_manager(file), *images[:1]]
            axes = _axes(file, series, trust_pages=ome is None and not file.is_ome)
            fields = _merged([*known, _from_tags(file, series.keyframe)])
            stacks.append(Stack(_source(path, number, series, len(members)), axes, **fields))
        contents = Contents(stacks, frozenset(files))
        if every_series[0].kind == "mmstack":
            positions = [Position(image["name"], image["origin_um"]) for image in images]
            return contents._replace(positions=positions)
        if file.is_imagej and not is_ome:
            stack, warnings = imagej.calibrated(stacks[0], file.imagej_metadata or {})
            return contents._replace(stacks=[stack, *stacks[1:]], warnings=warnings)
        for flag, dialect in _DIALECTS.items():
            if getattr(file, flag) and not is_ome and len(stacks) == 1:
                return dialect.refined(file, every_series[0], contents)
        return contents


@contextlib.contextmanager
def _opened(path: Path, files: set[Path]) -> Iterator[tuple[tifffile.TiffFile, Element | None]]:
    """Open a file with its OME metadata. A companion that holds that is added to `files`."""
    with tifffile.TiffFile(path) as file:
        if not file.pages:
            raise Unreadable("it holds no image")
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
    return imagej.stack_fields(metadata, (pixel("YResolution"), pixel("XResolution")), unit)


def _from_micro_manager(file: tifffile.TiffFile) -> dict[str, Any]:
    if not file.is_micromanager:
        return {}
    summary = (file.micromanager_metadata or {}).get("Summary", {})
    plane = file.pages.first.tags.valueof("MicroManagerMetadata") or {}
    pixel = values.positive(summary.get("PixelSize_um") or plane.get("PixelSizeUm"))
    step = values.positive(abs(values.number(summary.get("z-step_um")) or 0))
    return {
        "voxel_size_um": (step, pixel, pixel),
        "time_step_s": values.duration_s(summary.get("Interval_ms"), "ms"),
        "channels": tuple(Channel(name=str(name)) for name in summary.get("ChNames", [])),
    }


def _merged(descriptions: list[dict[str, Any]]) -> dict[str, Any]:
    """Take each value from the first description that knows it."""
    fields: dict[str, Any] = {}
    for description in reversed(descriptions):
        fields |= {name: value for name, value in description.items() if value}
    sizes = [
        description["voxel_size_um"]
        for description in descriptions
        if "voxel_size_um" in description
    ]
    known = (next(filter(None, along), None) for along in zip(*sizes, strict=True))
    return fields | {"voxel_size_um": tuple(known)}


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
