"""Between napari's layers and our stacks."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl.array as cl_array

from cle_fft.io._sources import View
from cle_fft.io._stack import AXES, Channel, Stack, by_axis, lengths_of, spatial_axes

# In a layer's metadata: the stack, without data, that it was made from.
ORIGIN_KEY = "cle_fft"
# The first of each is the default.
AXES_BY_COUNT = {
    2: ("YX",),
    3: ("ZYX", "TYX", "CYX"),
    4: ("TZYX", "CZYX", "ZCYX", "TCYX", "CTYX", "ZTYX"),
    5: ("TCZYX", "TZCYX", "CTZYX"),
}
_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
_LOOK = ("colormap", "blending", "gamma", "opacity")
_COLOURS = ("red", "green", "blue", "gray")
_LABELS = {"t": "T", "time": "T", "c": "C", "channel": "C", "z": "Z", "y": "Y", "x": "X"}

LayerData = tuple[Any, dict[str, Any], str]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A layer as it was when a run started. The layer itself may be deleted meanwhile."""

    data: Any
    state: dict[str, Any]

    @classmethod
    def of(cls, layer: Any, role: str = "an image") -> "Snapshot":
        if layer is None:
            raise ValueError(f"Open {role} first, or try File > Open Sample > cle-fft.")
        data, state, _ = layer.as_layer_data_tuple()
        return cls(data, state)

    @property
    def name(self) -> str:
        return self.state["name"]

    @property
    def finest(self) -> Any:
        return self.data[0] if self.state.get("multiscale") else self.data

    @property
    def origin(self) -> Stack:
        stored = self.state.get("metadata", {}).get(ORIGIN_KEY)
        return stored if isinstance(stored, Stack) else Stack(None, "")

    def axes_choices(self) -> list[str]:
        """List what the axes may be, the most likely first."""
        is_rgb = self.state.get("rgb", False)
        count = len(self.finest.shape) - is_rgb
        choices = [one for one in AXES_BY_COUNT.get(count, ()) if not (is_rgb and "C" in one)]
        labels = "".join(_LABELS.get(str(one).lower(), "?") for one in self.state["axis_labels"])
        ordered = sorted(choices, key=lambda axes: axes != labels)
        return [axes + "C" * is_rgb for axes in ordered]

    def voxel_size_um(self, axes: str) -> tuple[float | None, ...]:
        """A scale in pixels counts as micrometres, unless it is all ones."""
        scales = dict(zip(axes, self.state["scale"], strict=False))
        units = dict(zip(axes, self.state["units"], strict=False))
        spatial = [axis for axis in "ZYX" if axis in axes]
        is_scaled = any(abs(scales[axis]) != 1 and not _is_length(units[axis]) for axis in spatial)
        known = by_axis(self.origin.voxel_size_um)
        return tuple(
            abs(scales[axis]) * _in(units[axis], "um")
            if is_scaled or _is_length(units[axis])
            else known.get(axis)
            for axis in spatial
        )

    def stack(self, axes: str, voxel_size_um: Sequence[float | None] | None = None) -> Stack:
        """Return a view in our order of axes, without those of length one."""
        data, origin = self.finest, self.origin
        if len(axes) != len(data.shape):
            raise ValueError(f"{self.name} has {len(data.shape)} axes. It takes two to five.")
        data = data.get() if isinstance(data, cl_array.Array) else data
        kept = "".join(
            c for c in AXES if c in "YX" or (c in axes and data.shape[axes.index(c)] > 1)
        )
        stack = Stack(View(data, [axes.index(code) for code in kept]), kept)
        spatial, channels = spatial_axes(stack), lengths_of(stack)["C"]
        steps = dict(
            zip(axes, zip(self.state["scale"], self.state["units"], strict=True), strict=False)
        )
        corner = {
            axis: float(shift) * _in(steps[axis][1], "um") or None
            for axis, shift in zip(axes, self.state["translate"], strict=False)
            if axis in spatial
        }
        is_timed = "T" in kept and steps["T"][1].is_compatible_with("s")
        return dataclasses.replace(
            origin,
            data=stack.data,
            axes=kept,
            voxel_size_um=tuple(voxel_size_um or self.voxel_size_um(axes))[-len(spatial) :],
            origin_um=tuple(corner[axis] for axis in spatial),
            time_step_s=steps["T"][0] * _in(steps["T"][1], "s") if is_timed else origin.time_step_s,
            channels=origin.channels
            if len(origin.channels) == channels
            else (Channel(),) * channels,
            name=self.name,
        )

    def derived(self, name: str, **more: Any) -> dict[str, Any]:
        """Return the attributes of a layer that lies where this one does, and looks like it."""
        return {key: self.state[key] for key in (*_PLACEMENT, *_LOOK)} | {
            "name": name,
            "rgb": False,
            **more,
        }


def in_layer_order(data: Any, stack_axes: str, layer_axes: str) -> Any:
    """Undo what `Snapshot.stack` did to the axes."""
    present = [stack_axes.index(code) for code in layer_axes if code in stack_axes]
    return data.transpose(present)[
        tuple(slice(None) if c in stack_axes else None for c in layer_axes)
    ]


def result_layers(
    source: Snapshot, axes: str, name: str, stack: Stack, levels: list[Any], limits: Sequence[float]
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
    labels = source.state["axis_labels"]
    if not any(str(label).lower() in _LABELS for label in labels):
        attributes["axis_labels"] = tuple(axes.lower()[: len(labels)])
    if not source.state.get("rgb"):
        return [(arranged if is_multiscale else arranged[0], attributes, "image")]
    layers = []
    for number, colour in enumerate(_COLOURS[:3]):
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
    steps = by_axis(stack.voxel_size_um) | ({"T": stack.time_step_s} if stack.time_step_s else {})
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


def _is_length(unit: Any) -> bool:
    return bool(unit.is_compatible_with("um"))


def _in(unit: Any, wanted: str) -> float:
    """Return how many of `wanted` one `unit` is, or 1 if it is of another kind."""
    return float(f"{(1 * unit).m_as(wanted):.12g}") if unit.is_compatible_with(wanted) else 1.0
