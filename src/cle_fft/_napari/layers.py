"""From a stack to layers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from cle_fft._io.stack import Stack, by_axis, steps_of
from cle_fft._napari.snapshot import ORIGIN_KEY, Snapshot

_COLOURS = ("red", "green", "blue")

LayerData = tuple[Any, dict[str, Any], str]


def in_layer_order(data: Any, stack_axes: str, layer_axes: str) -> Any:
    """Undo what `Snapshot.stack` did to the axes."""
    present = [stack_axes.index(code) for code in layer_axes if code in stack_axes]
    return data.transpose(present)[
        tuple(slice(None) if c in stack_axes else None for c in layer_axes)
    ]


def result_layers(
    source: Snapshot,
    axes: str,
    name: str,
    stack: Stack,
    levels: Sequence[Any],
    limits: Sequence[float],
) -> list[LayerData]:
    """Return `stack`, whose data are `levels`, as a layer like `source`; colour as one for each."""
    arranged = [in_layer_order(level, stack.axes, axes) for level in levels]
    is_multiscale = len(levels) > 1
    attributes = source.derived(
        name,
        multiscale=is_multiscale,
        contrast_limits=contrast_limits(*limits),
        metadata={ORIGIN_KEY: dataclasses.replace(stack, data=None)},
    )
    if not source.is_labelled:
        attributes["axis_labels"] = tuple(axes.lower()[: len(source.state["scale"])])
    if not source.state.get("rgb"):
        return [(arranged if is_multiscale else arranged[0], attributes, "image")]
    layers = []
    for number, colour in enumerate(_COLOURS):
        planes = [level[..., number] for level in arranged]
        look = {
            "name": f"{name} {colour}",
            "colormap": colour,
            "blending": "additive" if number else "translucent",
        }
        layers.append((planes if is_multiscale else planes[0], attributes | look, "image"))
    return layers


def layer_of(stack: Stack, **more: Any) -> LayerData:
    """Return a calibrated layer."""
    steps = steps_of(stack)
    corner = by_axis(stack.origin_um)
    attributes = {
        "name": stack.name,
        "rgb": False,
        "scale": [steps.get(axis, 1.0) for axis in stack.axes],
        "translate": [corner.get(axis, 0.0) * (axis in steps) for axis in stack.axes],
        "units": [
            "pixel" if axis not in steps else "s" if axis == "T" else "um" for axis in stack.axes
        ],
        "axis_labels": tuple(stack.axes.lower()),
        "metadata": {ORIGIN_KEY: dataclasses.replace(stack, data=None)},
    }
    return stack.data, attributes | more, "image"


def psf_layer(stack: Stack) -> LayerData:
    limits = contrast_limits(0, np.max(stack.data))
    return layer_of(stack, colormap="inferno", gamma=0.4, contrast_limits=limits)


def contrast_limits(low: float, high: float) -> tuple[float, float]:
    return float(low), float(high if high > low else low + 1)
