"""Noticing that a TIFF is incomplete, before any work is done."""

import contextlib
import logging
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import tifffile

from cle_fft._io import values
from cle_fft._io.damage import CUT_SHORT, Unreadable, check_image, check_stored

# Messages with which tifffile makes do with less than the header promises.
_SIGNS_OF_LOSS = ("missing", "failed to read", "corrupted", "invalid page", "invalid offset")
_SERIES = ("OME series", "MMStack", "ImageJ series", "shaped series")
# `held_planes` judges these: a channel may have been taken in only some planes.
_UNLISTED = re.compile(r"is missing \d+ (frames|pages)|Returning subset (\(.*\)) of \2")
_MISSING_FILE = re.compile(r"OME series failed to read '(.*?)', raised FileNotFoundError")
_MISSING_PLANES = "it is cut short, and some of its planes are missing"

# Unlike a thread's identity, this follows a read into Zarr's own threads.
_damage: ContextVar[list[str] | None] = ContextVar("damage", default=None)


def held_planes(series: tifffile.TiffPageSeries, listed: int | None) -> np.ndarray:
    """Tell which planes are stored. Raise unless the others were never taken.

    `listed` is how many its OME metadata says are stored.
    """
    if series.is_truncated or all(is_held := [page is not None for page in series]):
        return np.ones((), bool)
    axes = series.axes[: -series.keyframe.ndim]
    held = np.reshape(is_held, series.shape[: len(axes)])
    if series.kind == "mmstack" and "C" in axes:
        # Its index is in the files themselves, but a lost file would cost every channel some.
        is_meant = any(channel.all() for channel in np.moveaxis(held, axes.index("C"), 0))
    else:
        is_meant = series.kind == "ome" and held.sum() == listed
    if not is_meant:
        raise Unreadable(_MISSING_PLANES)
    return held


def checked_members(series: tifffile.TiffPageSeries, uuids: Mapping[str, str]) -> set[Path]:
    """Make sure that the stored planes are whole, and return the files that hold it."""
    keyframe = series.keyframe
    is_compressed = keyframe.compression != tifffile.COMPRESSION.NONE
    is_whole = series.dataoffset is not None
    check_image(series.shape, series.dtype.itemsize, () if is_whole else keyframe.chunks)
    claimed = math.prod(series.shape) * keyframe.bitspersample // 8
    handles, stored = set(), 0
    pages = [series[0]] if series.is_truncated else list(series)
    claimed = claimed * sum(page is not None for page in pages) // len(pages)
    for page in (page for page in pages if page is not None):
        if not _has_all_pieces(page):
            raise Unreadable(_MISSING_PLANES)
        handle = page.parent.filehandle
        if handle not in handles:
            _check_membership(page.parent, uuids)
        handles.add(handle)
        stored += (
            handle.size - page.dataoffsets[0] if series.is_truncated else sum(page.databytecounts)
        )
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > handle.size:
            raise Unreadable("it is cut short in the middle of a plane")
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
        raise Unreadable(f"it is cut short: it describes {claimed:,.0f} planes and holds {pages:,}")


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
    except Unreadable:
        # What tifffile could not find explains more than the planes that are missing for it.
        if not any(map(_MISSING_FILE.match, damage)):
            raise
    finally:
        _damage.reset(token)
    if lost := next(filter(None, map(_MISSING_FILE.match, damage)), None):
        raise Unreadable(f"{lost[1]} of its set is missing", "Put all its files in one folder.")
    if damage:
        is_set = "missing files" in damage[0]
        raise Unreadable(
            "it was stopped early, or files of its set are missing" if is_set else CUT_SHORT
        )


def _is_for_others(record: logging.LogRecord) -> bool:
    """Keep what tifffile logs for us, and pass on what it logs for the rest of the program."""
    damage = _damage.get()
    if damage is None:
        return True
    # Messages start with the representation of a file or a page.
    message = record.getMessage().split("> ", 1)[-1]
    is_loss = message.startswith(_SERIES) and any(sign in message for sign in _SIGNS_OF_LOSS)
    if (is_loss and not _UNLISTED.search(message)) or record.levelno >= logging.ERROR:
        damage.append(message)
    return False


tifffile.logger().addFilter(_is_for_others)
