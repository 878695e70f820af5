"""The before-and-after picture."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cle_fft.io._outputs import appearing_when_complete

_PANEL_INCHES = 4.0


def write_picture(path: Path, images: Mapping[str, np.ndarray], z_stretch: float = 1.0) -> None:
    """Draw the images side by side: a stack as its middle xy and xz sections."""
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    sections = [_sections(image, z_stretch) for image in images.values()]
    heights = [
        float(np.clip(plane.shape[0] * aspect / plane.shape[1], 0.15, 2))
        for plane, aspect in sections[0].values()
    ]
    size = (_PANEL_INCHES * len(images), _PANEL_INCHES * sum(heights) + 0.4 * len(heights))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(heights), len(images), squeeze=False, height_ratios=heights)
    for column, title, views in zip(panels.T, images, sections, strict=True):
        for panel, (view, (plane, aspect)) in zip(column, views.items(), strict=True):
            low, high = np.nanpercentile(plane, [0.1, 99.9])
            panel.imshow(plane, cmap="magma", vmin=low, vmax=high, aspect=aspect)
            panel.set_title(f"{title}, {view}")
            panel.set_axis_off()
    with appearing_when_complete(path) as partial:
        figure.savefig(partial, format="png", dpi=100)


def _sections(image: np.ndarray, z_stretch: float) -> dict[str, tuple[np.ndarray, float]]:
    if image.ndim < 3:
        return {"xy": (np.atleast_2d(image), 1.0)}
    depth, height, _ = image.shape
    return {"xy": (image[depth // 2], 1.0), "xz": (image[:, height // 2], z_stretch)}
