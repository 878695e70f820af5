"""The before-and-after picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft._io.outputs import appearing_when_complete
from cle_fft._model.lazy import View
from cle_fft._model.records import ChannelRecord
from cle_fft._model.stack import Stack
from cle_fft._pipeline.deskew import deskew

_PANEL_INCHES = 4.0
_CURVE_INCHES = 2.2
_MAX_PIXELS_ACROSS = 2000


def write_picture(path: Path, stacks: Mapping[str, Stack], summary: ChannelRecord) -> None:
    """Draw the middle sections of each stack's first frame under its title, and the stopping curve.

    `summary` is the first of a result's ``channels``.
    """
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    if not all(stack.skew_degrees for stack in stacks.values()):
        stacks = {title: deskew(stack) for title, stack in stacks.items()}
    voxel_size = next(iter(stacks.values())).voxel_size_um or (None,)
    z_stretch = voxel_size[0] / voxel_size[-1] if voxel_size[0] and voxel_size[-1] else 1.0
    columns = {title: _sections(_first_frame(stack), z_stretch) for title, stack in stacks.items()}
    heights = [
        0.4 + _PANEL_INCHES * float(np.clip(plane.shape[0] * aspect / plane.shape[1], 0.15, 2))
        for plane, aspect in next(iter(columns.values())).values()
    ]
    heights += [_CURVE_INCHES] * bool(summary.get("history"))
    figure = Figure(figsize=(_PANEL_INCHES * len(columns), sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), len(columns), height_ratios=heights)
    for column, (title, sections) in enumerate(columns.items()):
        for row, (view, (plane, aspect)) in enumerate(sections.items()):
            _draw_section(figure.add_subplot(grid[row, column]), f"{title}, {view}", plane, aspect)
    if summary.get("history"):
        _draw_curve(figure.add_subplot(grid[-1, :]), summary)
    with appearing_when_complete(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=100)


def _first_frame(stack: Stack) -> View:
    """Return the first channel at the first time."""
    return View(stack.data, range(len(stack.axes))[-len(stack.spatial_axes) :])


def _draw_section(panel: Any, title: str, plane: np.ndarray, aspect: float) -> None:
    low, high = np.percentile(plane, [0.1, 99.9])
    panel.imshow(plane, cmap="magma", vmin=low, vmax=high, aspect=aspect)
    panel.set_title(title)
    panel.set_axis_off()


def _draw_curve(panel: Any, summary: ChannelRecord) -> None:
    history = np.array(summary["history"])
    # Richardson-Lucy judges every iteration but the last. `restore` looks at every few.
    is_restored = "gain" in summary
    step = summary["iterations"] // len(history) if is_restored else 1
    panel.plot(step * np.arange(1, len(history) + 1), history, marker=".")
    if history.min() > 0:
        panel.set_yscale("log")
    panel.axvline(summary["iterations"], color="grey", linestyle=":")
    panel.set_xlabel("Iteration")
    panel.set_ylabel("Change" if is_restored else "Held-out error")
    panel.set_title("Stopped after {iterations} iterations ({stop_reason})".format(**summary))


def _sections(image: Any, z_stretch: float) -> dict[str, tuple[np.ndarray, float]]:
    step = -(-max(image.shape[-2:]) // _MAX_PIXELS_ACROSS)
    if image.ndim < 3:
        return {"xy": (image[::step, ::step], 1.0)}
    depth, height, _ = image.shape
    return {
        "xy": (image[depth // 2, ::step, ::step], 1.0),
        "xz": (image[:, height // 2, ::step], z_stretch / step),
    }
