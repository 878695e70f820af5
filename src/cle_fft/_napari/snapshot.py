"""From a layer to a stack."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyopencl.array as cl_array

from cle_fft._io.sources import View
from cle_fft._io.stack import AXES, Channel, Stack, by_axis, lengths_of, spatial_axes

# In a layer's metadata: the stack, without data, that it was made from.
ORIGIN_KEY = "cle_fft"
# And, if the layer is one of a file's channels, the others.
OTHER_CHANNELS_KEY = "cle_fft_other_channels"
# The first of each is the default.
_AXES_BY_COUNT = {
    2: ("YX",),
    3: ("ZYX", "TYX", "CYX"),
    4: ("TZYX", "CZYX", "ZCYX", "TCYX", "CTYX", "ZTYX"),
    5: ("TCZYX", "TZCYX", "CTZYX"),
}
_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
_LOOK = ("colormap", "blending", "gamma", "opacity")
_LABELS = {"t": "T", "time": "T", "c": "C", "channel": "C", "z": "Z", "y": "Y", "x": "X"}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A layer as it was when a run started. The layer itself may be deleted meanwhile."""

    data: Any
    state: dict[str, Any]
    # The file that it was opened from.
    path: Path | None = None

    @classmethod
    def of(cls, layer: Any) -> "Snapshot":
        if layer is None:
            raise ValueError("Open an image first, or try File > Open Sample > cle-fft.")
        data, state, _ = layer.as_layer_data_tuple()
        path = Path(layer.source.path) if layer.source.path else None
        return cls(data, state, path if path and path.exists() else None)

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

    @property
    def other_channels(self) -> tuple[Channel, ...]:
        return self.state.get("metadata", {}).get(OTHER_CHANNELS_KEY, ())

    def axes_choices(self) -> list[str]:
        """List what the axes may be, the most likely first."""
        is_rgb = self.state.get("rgb", False)
        count = len(self.finest.shape) - is_rgb
        choices = [one for one in _AXES_BY_COUNT.get(count, ()) if not (is_rgb and "C" in one)]
        labels = "".join(_LABELS.get(str(one).lower(), "?") for one in self.state["axis_labels"])
        ordered = sorted(choices, key=lambda axes: axes != labels)
        return [axes + "C" * is_rgb for axes in ordered]

    @property
    def is_labelled(self) -> bool:
        return any(str(label).lower() in _LABELS for label in self.state["axis_labels"])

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

    def kernel_stack(self, role: str) -> Stack:
        """Return a layer that serves as PSF or kernel."""
        is_planes = "".join(self.state["axis_labels"]).upper() == "CYX"
        axes = {2: "YX", 3: "CYX" if is_planes else "ZYX", 4: "CZYX"}.get(len(self.finest.shape))
        if axes is None or self.state.get("rgb"):
            raise ValueError(f"The {role} must be a grey plane or stack, or one for each channel.")
        return self.stack(axes)

    def derived(self, name: str, **more: Any) -> dict[str, Any]:
        """Return the attributes of a layer that lies where this one does, and looks like it."""
        return {key: self.state[key] for key in (*_PLACEMENT, *_LOOK)} | {
            "name": name,
            "rgb": False,
            **more,
        }


def _is_length(unit: Any) -> bool:
    return bool(unit.is_compatible_with("um"))


def _in(unit: Any, wanted: str) -> float:
    """Return how many of `wanted` one `unit` is, or 1 if it is of another kind."""
    return float(f"{(1 * unit).m_as(wanted):.12g}") if unit.is_compatible_with(wanted) else 1.0
