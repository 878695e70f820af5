"""From a layer to a stack."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl.array as cl_array
from napari.utils.transforms import CompositeAffine

from cle_fft._napari import source_file
from cle_fft._napari.source_file import AXES, UNKNOWN
from cle_fft.io import Channel, Stack

# In a layer's metadata: the stack, without data, that it was made from.
ORIGIN_KEY = "cle_fft"
# And, if the layer is one of an image's channels, its `Membership`.
CHANNEL_KEY = "cle_fft_channel"
_AXES_BY_COUNT = {
    2: ("YX",),
    3: ("ZYX", "TYX", "CYX", "YXC"),
    4: ("TZYX", "CZYX", "ZCYX", "TCYX", "CTYX", "ZTYX", "ZYXC", "TYXC"),
    5: ("TCZYX", "TZCYX", "CTZYX", "ZTCYX", "CZTYX", "ZCTYX", "TZYXC"),
}
_PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
_LOOK = ("colormap", "blending", "gamma", "opacity")
_LABELS = {"t": "T", "time": "T", "c": "C", "channel": "C", "z": "Z", "y": "Y", "x": "X"}


class Membership(NamedTuple):
    """Which channel of which image a layer is."""

    # The same for the layers of one image, and for no others.
    token: str
    name: str
    number: int
    channels: tuple[Channel, ...]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A layer as it was when a run started. The layer itself may be deleted meanwhile."""

    data: Any
    state: dict[str, Any]
    # The file that it was opened from, and the plugin that did so.
    path: Path | None = None
    reader: str | None = None

    @classmethod
    def of(cls, layer: Any) -> "Snapshot":
        if layer is None:
            raise ValueError("Open an image first, or try File > Open Sample > cle-fft.")
        data, state, _ = layer.as_layer_data_tuple()
        path = Path(layer.source.path).absolute() if layer.source.path else None
        return cls(
            data, state, path if path and path.exists() else None, layer.source.reader_plugin
        )

    @property
    def name(self) -> str:
        return self.state["name"]

    @property
    def finest(self) -> Any:
        return self.data[0] if self.state.get("multiscale") else self.data

    @property
    def origin(self) -> Stack:
        stored = self.state.get("metadata", {}).get(ORIGIN_KEY)
        if isinstance(stored, Stack):
            return stored
        return self._in_file.origin if self._in_file else Stack(None, "")

    @property
    def membership(self) -> Membership | None:
        return self.state.get("metadata", {}).get(CHANNEL_KEY)

    @property
    def labels(self) -> str:
        """What the layer's own labels say of its axes."""
        labels = (_LABELS.get(str(one).lower(), UNKNOWN) for one in self.state["axis_labels"])
        return "".join(labels) + "C" * self.state.get("rgb", False)

    @functools.cached_property
    def known_axes(self) -> str | None:
        """The axes, if the labels, the file or the shape leave no doubt."""
        shape, is_rgb = self.finest.shape, self.state.get("rgb", False)
        attempts = [self.labels]
        if self._in_file and not (is_rgb and self._in_file.axes[-1] != "C"):
            stated = iter(self._in_file.axes)
            attempts.append("".join(next(stated) if length > 1 else UNKNOWN for length in shape))
        plane = "YXC" if is_rgb else "YX"
        attempts.append(self.labels[: -len(plane)] + plane)
        for attempt in attempts:
            spare = (code for code in "ZTC" if code not in attempt)
            axes = "".join(
                next(spare, code) if code == UNKNOWN and length == 1 else code
                for code, length in zip(attempt, shape, strict=True)
            )
            if len(set(axes)) == len(axes) and set("YX") <= set(axes) <= set(AXES):
                return axes
        return None

    def axes_choices(self) -> list[str]:
        """List what the axes may be, the known ones first."""
        usual = _AXES_BY_COUNT.get(len(self.finest.shape), ())
        choices = [one for one in usual if one[-1] == "C" or not self.state.get("rgb")]
        return list(dict.fromkeys(filter(None, [self.known_axes, *choices])))

    def check_axes(self, axes: str) -> None:
        shape = self.finest.shape
        if not self.axes_choices():
            raise ValueError(f"{self.name} has {len(shape)} axes. It takes two to five.")
        if len(axes) != len(shape):
            raise ValueError(
                f"{self.name} has shape {shape}, and nothing says what is z, time or channel. "
                "Choose in the Axes field."
            )

    @functools.cached_property
    def _in_file(self) -> source_file.FileMatch | None:
        if self.path is None or ORIGIN_KEY in self.state["metadata"]:
            return None
        keeps_order = self.reader == "napari"
        return source_file.match(self.path, self.finest.shape, self.name, keeps_order=keeps_order)

    def voxel_size_um(self, axes: str) -> tuple[float | None, ...]:
        """A scale in pixels counts as micrometres, unless it is all ones."""
        scales = dict(zip(axes, self.state["scale"], strict=False))
        units = dict(zip(axes, self.state["units"], strict=False))
        spatial = [axis for axis in "ZYX" if axis in axes]
        is_scaled = any(abs(scales[axis]) != 1 and not _is_length(units[axis]) for axis in spatial)
        known = self.origin.steps
        return tuple(
            abs(float(scales[axis])) * _in(units[axis], "um")
            if is_scaled or _is_length(units[axis])
            else known.get(axis)
            for axis in spatial
        )

    def stack(self, axes: str) -> Stack:
        """Return a view in our order of axes, without those of length one."""
        data, origin = self.finest, self.origin
        self.check_axes(axes)
        data = data.get() if isinstance(data, cl_array.Array) else data
        stack = Stack.arranged(data, axes)
        kept, spatial, channels = stack.axes, stack.spatial_axes, stack.lengths["C"]
        steps = dict(
            zip(axes, zip(self.state["scale"], self.state["units"], strict=True), strict=False)
        )
        known = origin.corner_um
        # An uncalibrated layer lies at zero wherever the stage was.
        corner = {
            axis: float(shift) * _in(steps[axis][1], "um")
            if shift or (axis in known and _is_length(steps[axis][1]))
            else known.get(axis)
            for axis, shift in zip(axes, self.state["translate"], strict=False)
            if axis in spatial
        }
        is_timed = "T" in kept and steps["T"][1].is_compatible_with("s")
        return dataclasses.replace(
            origin,
            data=stack.data,
            axes=kept,
            voxel_size_um=self.voxel_size_um(axes)[-len(spatial) :],
            origin_um=tuple(corner[axis] for axis in spatial),
            time_step_s=steps["T"][0] * _in(steps["T"][1], "s") if is_timed else origin.time_step_s,
            channels=origin.channels
            if len(origin.channels) == channels
            else (Channel(),) * channels,
            name=self.name,
        )

    def kernel_stack(self, role: str) -> Stack:
        """Return a layer that serves as PSF or kernel. An unlabelled third axis is z."""
        axes = self.known_axes or {3: "ZYX", 4: "CZYX"}.get(len(self.finest.shape))
        if axes is None or self.state.get("rgb"):
            raise ValueError(f"The {role} must be a grey plane or stack, or one for each channel.")
        return self.stack(axes)

    def derived(self, name: str, corner: Sequence[int] = (), **more: Any) -> dict[str, Any]:
        """Return the attributes of a layer that looks like this one, and starts at its `corner`."""
        attributes = {key: self.state[key] for key in (*_PLACEMENT, *_LOOK)}
        if any(corner):
            steps = CompositeAffine(**{key: self.state[key] for key in _PLACEMENT[:4]})
            attributes["translate"] = steps(corner[: len(self.state["scale"])])
        return attributes | {"name": name, "rgb": False, **more}


def _is_length(unit: Any) -> bool:
    return bool(unit.is_compatible_with("um"))


def _in(unit: Any, wanted: str) -> float:
    """Return how many of `wanted` one `unit` is, or 1 if it is of another kind."""
    return float(f"{(1 * unit).m_as(wanted):.12g}") if unit.is_compatible_with(wanted) else 1.0
