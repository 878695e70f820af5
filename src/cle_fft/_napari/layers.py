"""From a stack to layers."""

import bisect
import dataclasses
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cle_fft._napari.selection import Selection
from cle_fft._napari.snapshot import CHANNEL_KEY, ORIGIN_KEY, Membership
from cle_fft._napari.source_file import UNKNOWN
from cle_fft.io import Channel, Stack

_RGB = ("red", "green", "blue")
_DISTINCT_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
# The colour of an emission below each of these wavelengths, and above the last.
_EDGES_NM, _SPECTRUM = (
    (470, 500, 550, 575, 640),
    ("blue", "cyan", "green", "yellow", "red", "magenta"),
)
_COLORMAPS = {
    "#FF0000": "red",
    "#00FF00": "green",
    "#0000FF": "blue",
    "#00FFFF": "cyan",
    "#FF00FF": "magenta",
    "#FFFF00": "yellow",
    "#FFFFFF": "gray",
}

LayerData = tuple[Any, dict[str, Any], str]


class ResultLayer(NamedTuple):
    """A layer to add, which of the selection's layers it comes from, and its channel if one."""

    layer: LayerData
    source: int
    channel: int | None


def result_layers(
    selection: Selection,
    word: str,
    stack: Stack,
    levels: Sequence[Any],
    *,
    is_deskewed: bool = False,
) -> list[ResultLayer]:
    """Return `stack`, whose data are `levels`, as layers like the selection's, ending in `word`."""
    is_rgb = selection.layers[0].state.get("rgb", False)
    is_split = is_rgb or len(selection.layers) > 1 or selection.picked is not None
    axes = selection.axes[:-1] if is_rgb else selection.axes
    results = []
    for number, metadata in enumerate(metadata_by_channel(stack) if is_split else [_about(stack)]):
        index = number if len(selection.layers) > 1 else 0
        source, channel = selection.layers[index], number if is_split else None
        place = selection.picked[number] if selection.picked else number
        arranged = [_in_layer_order(level, stack.axes, axes, channel) for level in levels]
        attributes = source.derived(
            f"{source.name} {word}",
            selection.corner(place),
            multiscale=len(levels) > 1,
            metadata=metadata,
        )
        if is_deskewed:  # Its planes are as far apart as its rows.
            for name in ("scale", "units"):
                attributes[name] = values = list(attributes[name])
                values[axes.index("Z")] = values[axes.index("Y")]
        if source.labels != selection.axes:
            attributes["axis_labels"] = tuple(axes.lower())
        if is_rgb:
            colour = (*_RGB, "gray")[place]
            attributes["name"] += f" {colour}"
            attributes |= {"colormap": colour, "blending": "additive" if number else "translucent"}
        elif selection.picked:
            attributes["name"] += f" {stack.channels[number].name or place}"
        layer = (arranged if len(levels) > 1 else arranged[0], attributes, "image")
        results.append(ResultLayer(layer, index, channel))
    return results


def metadata_by_channel(stack: Stack) -> list[dict[str, Any]]:
    """Return the metadata of a layer for each channel, by which the layers find each other."""
    token, axes = uuid.uuid4().hex, stack.axes.replace("C", "")
    return [
        _about(dataclasses.replace(stack, axes=axes, channels=(channel,)))
        | {CHANNEL_KEY: Membership(token, stack.name or "", number, stack.channels)}
        for number, channel in enumerate(stack.channels)
    ]


def colormaps_of(channels: Sequence[Channel]) -> list[str]:
    """Take the file's colours, or else the emissions', as long as they tell the channels apart."""
    for choose in (_stated_colour, _emitted_colour):
        colours = [choose(channel) for channel in channels]
        if all(colours) and len(set(colours)) == len(colours):
            return colours
    return [_DISTINCT_COLOURS[n % len(_DISTINCT_COLOURS)] for n in range(len(channels))]


def _stated_colour(channel: Channel) -> str:
    if channel.colour:
        return _COLORMAPS.get(channel.colour.upper(), channel.colour)
    return channel.name if channel.name and channel.name in _RGB else ""


def _emitted_colour(channel: Channel) -> str:
    if channel.is_transmitted:
        return "gray"
    emission = channel.wavelength_nm
    return _SPECTRUM[bisect.bisect(_EDGES_NM, emission)] if emission else ""


def _in_layer_order(data: Any, stack_axes: str, layer_axes: str, channel: int | None) -> Any:
    """Undo what `Snapshot.stack` did to the axes, for one channel or for all."""
    if channel is not None and "C" in stack_axes:
        data = data[(slice(None),) * stack_axes.index("C") + (channel,)]
        stack_axes = stack_axes.replace("C", "")
    present = [stack_axes.index(code) for code in layer_axes if code in stack_axes]
    return data.transpose(present)[
        tuple(slice(None) if c in stack_axes else None for c in layer_axes)
    ]


def _about(stack: Stack) -> dict[str, Any]:
    return {ORIGIN_KEY: dataclasses.replace(stack, data=None)}


def layer_of(stack: Stack, **more: Any) -> LayerData:
    """Return a calibrated layer."""
    steps = stack.steps
    corner = stack.corner_um
    attributes = {
        "name": stack.name,
        "rgb": False,
        "scale": [steps.get(axis, 1.0) for axis in stack.axes],
        "translate": [corner.get(axis, 0.0) * (axis in steps) for axis in stack.axes],
        "units": [
            "pixel" if axis not in steps else "s" if axis == "T" else "um" for axis in stack.axes
        ],
        "axis_labels": tuple(
            str(n) if code == UNKNOWN else code.lower()
            for n, code in enumerate(stack.axes, -len(stack.axes))
        ),
        "metadata": _about(stack),
    }
    return stack.data, attributes | more, "image"


def psf_layer(stack: Stack) -> LayerData:
    limits = contrast_limits(0, np.max(stack.data))
    return layer_of(stack, colormap="inferno", gamma=0.4, contrast_limits=limits)


def contrast_limits(low: float, high: float) -> tuple[float, float]:
    return float(low), float(high if high > low else low + 1)
