"""Noticing that a TIFF is incomplete, before any work is done."""

import contextlib
import logging
import math
import re
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

import tifffile

from cle_fft._io import limits

# Messages with which tifffile makes do with less than the header promises.
_SIGNS_OF_LOSS = ("missing", "failed to read", "corrupted", "invalid page", "invalid offset")


def checked_members(series: tifffile.TiffPageSeries, uuids: Mapping[str, str]) -> set[Path]:
    """Make sure that all of the image is there, and return the files that hold it."""
    keyframe = series.keyframe
    is_compressed = keyframe.compression != tifffile.COMPRESSION.NONE
    is_whole = series.dataoffset is not None
    limits.check_image(series.shape, series.dtype.itemsize, () if is_whole else keyframe.chunks)
    claimed = math.prod(series.shape) * keyframe.bitspersample // 8
    handles, stored = set(), 0
    for page in [series[0]] if series.is_truncated else series:
        if page is None or not all(page.databytecounts):
            raise ValueError("some of its planes are missing")
        handle = page.parent.filehandle
        if handle not in handles:
            _check_membership(page.parent, uuids)
        handles.add(handle)
        stored += (
            handle.size - page.dataoffsets[0] if series.is_truncated else sum(page.databytecounts)
        )
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > handle.size:
            raise ValueError("it breaks off in the middle of a plane")
    limits.check_stored(claimed, stored, is_compressed=is_compressed)
    return {Path(handle.path).resolve() for handle in handles}


def _check_membership(file: tifffile.TiffFile, uuids: Mapping[str, str]) -> None:
    """Files of different sets often have the same names."""
    own = re.search(r'<(?:\w+:)?OME\s[^>]*\bUUID="([^"]+)"', file.pages.first.description)
    if own and len(uuids) > 1 and uuids.get(file.filename, own[1]) != own[1]:
        raise ValueError(f"{file.filename} belongs to another data set")


class _Recorder(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread = threading.get_ident()
        self.damage: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        # Messages start with the representation of a file or a page.
        message = record.getMessage().split("> ", 1)[-1]
        is_about_image = message.startswith(
            ("OME series", "MMStack", "ImageJ series", "shaped series")
        )
        is_loss = is_about_image and any(sign in message for sign in _SIGNS_OF_LOSS)
        if record.thread == self._thread and (is_loss or record.levelno >= logging.ERROR):
            self.damage.append(message.removesuffix(". Missing data are zeroed"))


@contextlib.contextmanager
def damage_as_errors() -> Iterator[None]:
    """tifffile only logs that a file breaks off, and goes on with the planes before that."""
    recorder = _Recorder()
    tifffile.logger().addHandler(recorder)
    try:
        yield
    finally:
        tifffile.logger().removeHandler(recorder)
    if recorder.damage:
        raise ValueError(recorder.damage[0])
