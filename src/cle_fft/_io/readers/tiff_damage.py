"""Noticing that a TIFF is incomplete, before any work is done."""

import contextlib
import logging
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

import tifffile

from cle_fft._io import values
from cle_fft._io.damage import Unreadable, check_image, check_stored

# Messages with which tifffile makes do with less than the header promises.
_SIGNS_OF_LOSS = ("missing", "failed to read", "corrupted", "invalid page", "invalid offset")
_SERIES = ("OME series", "MMStack", "ImageJ series", "shaped series")

# Unlike a thread's identity, this follows a read into Zarr's own threads.
_damage: ContextVar[list[str] | None] = ContextVar("damage", default=None)


def checked_members(series: tifffile.TiffPageSeries, uuids: Mapping[str, str]) -> set[Path]:
    """Make sure that all of the image is there, and return the files that hold it."""
    keyframe = series.keyframe
    is_compressed = keyframe.compression != tifffile.COMPRESSION.NONE
    is_whole = series.dataoffset is not None
    check_image(series.shape, series.dtype.itemsize, () if is_whole else keyframe.chunks)
    claimed = math.prod(series.shape) * keyframe.bitspersample // 8
    handles, stored = set(), 0
    for page in [series[0]] if series.is_truncated else series:
        if page is None or not _has_all_pieces(page):
            raise Unreadable("some of its planes are missing")
        handle = page.parent.filehandle
        if handle not in handles:
            _check_membership(page.parent, uuids)
        handles.add(handle)
        stored += (
            handle.size - page.dataoffsets[0] if series.is_truncated else sum(page.databytecounts)
        )
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > handle.size:
            raise Unreadable("it breaks off in the middle of a plane")
    check_stored(claimed, stored, is_compressed=is_compressed)
    return {Path(handle.path).resolve() for handle in handles}


def check_imagej_counts(file: tifffile.TiffFile) -> None:
    """tifffile falls back on the bare pages if ImageJ's description does not fit them."""
    metadata, pages = file.imagej_metadata or {}, len(file.pages)
    images, *lengths = (
        values.number(metadata.get(name, 1)) for name in ("images", "channels", "slices", "frames")
    )
    claimed = max(images or 1, math.prod(length or 1 for length in lengths))
    if claimed > pages:
        raise Unreadable(f"it describes {claimed:,.0f} planes and holds {pages:,}")


def _has_all_pieces(page: tifffile.TiffPage | tifffile.TiffFrame) -> bool:
    starts, sizes = page.dataoffsets, page.databytecounts
    are_numbers = all(isinstance(one, numbers.Integral) for one in (*starts, *sizes))
    return are_numbers and 0 < len(sizes) == len(starts) and all(sizes)


def _check_membership(file: tifffile.TiffFile, uuids: Mapping[str, str]) -> None:
    """Files of different sets often have the same names."""
    own = re.search(r'<(?:\w+:)?OME\s[^>]*\bUUID="([^"]+)"', file.pages.first.description)
    if own and len(uuids) > 1 and uuids.get(file.filename, own[1]) != own[1]:
        raise Unreadable(
            f"{file.filename} belongs to another data set", "Keep each set in a folder of its own."
        )


@contextlib.contextmanager
def damage_as_errors() -> Iterator[None]:
    """Silence tifffile's log, and raise if it tells of lost data.

    tifffile only logs that a file breaks off, and goes on with the planes before that. It also
    logs each harmless quirk of a vendor's tags, once for every file of a set.
    """
    damage: list[str] = []
    token = _damage.set(damage)
    try:
        yield
    finally:
        _damage.reset(token)
    if damage:
        raise Unreadable(damage[0])


def _is_for_others(record: logging.LogRecord) -> bool:
    """Keep what tifffile logs for us, and pass on what it logs for the rest of the program."""
    damage = _damage.get()
    if damage is None:
        return True
    # Messages start with the representation of a file or a page.
    message = record.getMessage().split("> ", 1)[-1]
    is_loss = message.startswith(_SERIES) and any(sign in message for sign in _SIGNS_OF_LOSS)
    if is_loss or record.levelno >= logging.ERROR:
        damage.append(message.removesuffix(". Missing data are zeroed"))
    return False


tifffile.logger().addFilter(_is_for_others)
