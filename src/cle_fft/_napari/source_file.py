"""What a file says about a layer that another reader made of it."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cle_fft._io.axes import COLOUR, POSITION
from cle_fft._io.formats import contents_of
from cle_fft._io.stack import AXES, Channel, Stack

UNKNOWN = "?"
_REMEMBERED_FILES = 16


class Match(NamedTuple):
    """A letter for each of the layer's axes that is longer than one, and the file's metadata."""

    axes: str
    origin: Stack


class _Image(NamedTuple):
    """One of a file's images: its axes that are longer than one, and its metadata."""

    axes: str
    lengths: tuple[int, ...]
    origin: Stack


def stated_axes(raw: Stack) -> str:
    """Return the axes that are longer than one, in the file's order, with no guess among them."""
    lengths = zip(raw.axes, raw.data.shape, strict=True)
    axes = "".join(code for code, length in lengths if length > 1 or code in "YX")
    axes = axes if "C" in axes else axes.replace(COLOUR, "C")
    return "".join(c if c in AXES + POSITION and axes.count(c) == 1 else UNKNOWN for c in axes)


def axes_in(path: Path) -> str:
    return next((image.axes for image in _images(path)), "")


def match(path: Path, shape: Sequence[int], name: str, *, keeps_order: bool) -> Match | None:
    """Find the layer in the file. Unless its reader `keeps_order`, it may have sorted the axes."""
    lengths = tuple(length for length in shape if length > 1)
    images = _images(path)
    for image in images:
        orders = [image.axes]
        if not keeps_order:
            orders.append("".join(sorted(image.axes, key=(POSITION + AXES).find)))
            orders += [order.replace("C", "") for order in orders]
        by_code = dict(zip(image.axes, image.lengths, strict=True))
        fitting = {
            order
            for order in orders
            if lengths == (image.lengths if order == image.axes else tuple(map(by_code.get, order)))
        }
        if not fitting:
            continue
        axes = fitting.pop() if len(fitting) == 1 else UNKNOWN * (len(lengths) - 2) + "YX"
        origin = image.origin
        if "C" in image.axes and len(axes) < len(image.axes):
            origin = dataclasses.replace(origin, channels=(_named(origin.channels, name),))
        # Which position the layer shows is not known.
        return Match(axes, dataclasses.replace(origin, origin_um=()) if images[1:] else origin)
    return None


def _named(channels: Sequence[Channel], layer_name: str) -> Channel:
    found = [one for one in channels if one.name and layer_name.endswith(one.name)]
    return max(found, key=lambda one: len(one.name or ""), default=Channel())


def _images(path: Path) -> list[_Image]:
    try:
        return _read_images(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, ImportError):  # Its own reader may know more. The widget asks.
        return []


@functools.lru_cache(_REMEMBERED_FILES)
def _read_images(path: Path, _modified: int) -> list[_Image]:
    return [
        _Image(
            stated_axes(raw),
            tuple(n for c, n in zip(raw.axes, raw.data.shape, strict=True) if n > 1 or c in "YX"),
            dataclasses.replace(raw, data=None),
        )
        for raw in contents_of(path).stacks
    ]
