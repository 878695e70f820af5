"""What a file says about a layer that another reader made of it."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cle_fft.io import Channel, Stack, stored_images

AXES, UNKNOWN = "TCZYX", "?"
_REMEMBERED_FILES = 16


class FileMatch(NamedTuple):
    """A letter for each of the layer's axes that is longer than one, and the file's metadata."""

    axes: str
    origin: Stack


def axes_in(path: Path) -> str:
    return next((image.axes for image in _images(path)), "")


def match(path: Path, shape: Sequence[int], name: str, *, keeps_order: bool) -> FileMatch | None:
    """Find the layer in the file. Unless its reader `keeps_order`, it may have sorted the axes."""
    lengths = tuple(length for length in shape if length > 1)
    images = _images(path)
    for image in images:
        orders = [image.axes]
        if not keeps_order:
            orders.append("".join(sorted(image.axes, key=("P" + AXES).find)))
            orders += [order.replace("C", "") for order in orders]
        by_code = dict(zip(image.axes, image.data.shape, strict=True))
        fitting = {
            order
            for order in orders
            if lengths
            == (image.data.shape if order == image.axes else tuple(map(by_code.get, order)))
        }
        if not fitting:
            continue
        axes = fitting.pop() if len(fitting) == 1 else UNKNOWN * (len(lengths) - 2) + "YX"
        origin = dataclasses.replace(image, data=None)
        if "C" in image.axes and len(axes) < len(image.axes):
            origin = dataclasses.replace(origin, channels=(_named(origin.channels, name),))
        # Which position the layer shows is not known.
        if images[1:]:
            origin = dataclasses.replace(origin.without_planes(), origin_um=())
        return FileMatch(axes, origin)
    return None


def _named(channels: Sequence[Channel], layer_name: str) -> Channel:
    found = [channel for channel in channels if channel.name and layer_name.endswith(channel.name)]
    return max(found, key=lambda one: len(one.name or ""), default=Channel())


def _images(path: Path) -> list[Stack]:
    try:
        return _read_images(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, ImportError):  # Its own reader may know more. The widget asks.
        return []


@functools.lru_cache(_REMEMBERED_FILES)
def _read_images(path: Path, _modified: int) -> list[Stack]:
    """Keep no file open."""
    return [
        dataclasses.replace(raw, data=np.broadcast_to(0, raw.data.shape))
        for raw in stored_images(path)
    ]
