"""Opening and saving layers with their calibration."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from napari.utils.notifications import show_info, show_warning

from cle_fft._napari.layers import (
    LayerData,
    colormaps_of,
    contrast_limits,
    layer_of,
    metadata_by_channel,
)
from cle_fft._napari.progress import TaskProgress
from cle_fft._napari.snapshot import ORIGIN_KEY, Snapshot
from cle_fft._napari.source_file import UNKNOWN
from cle_fft.io import Input, Stack, stored_images, write

_SAMPLED_PLANES = 3
_SAMPLED_SIDE = 2048


def reader_for(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    is_image = isinstance(path, str) and Path(path).exists() and not Input.is_folder(Path(path))
    return _read if is_image else None


def write_layers(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Write one layer, or several as the channels of one image."""
    snapshots = [Snapshot(data, attributes) for data, attributes, _ in layers]
    snapshots.sort(key=lambda one: one.membership.number if one.membership else 0)
    save(Path(path), Stack.joined([_labelled(snapshot) for snapshot in snapshots]), TaskProgress())
    return [path]


def save(path: Path, stack: Stack, progress: TaskProgress) -> None:
    """napari's and our dialogs have already asked whether to replace a file."""
    progress.stage = f"Saving {path.name}"

    def unless_cancelled(block: np.ndarray) -> np.ndarray:
        progress.advance(0)
        return block

    data = stack.lazy().data
    write(
        path,
        dataclasses.replace(stack, data=data.map_blocks(unless_cancelled, meta=data._meta)),
        overwrite=True,
    )


def _labelled(layer: Snapshot) -> Stack:
    if layer.known_axes is None:
        raise ValueError(
            f"Nothing says what the axes of {layer.name} are, and the file would have to. Set the "
            "layer's axis_labels to t, c, z, y or x."
        )
    return layer.stack(layer.known_axes)


def _read(name: str) -> list[LayerData]:
    """Return a layer for each channel of each position. Values are read as they are shown."""
    source = Input.at(Path(name))
    stacks = stored_images(name)
    if any(UNKNOWN in stack.axes for stack in stacks):
        # What the file leaves open stays so. The widgets ask.
        stacks = [
            s if {"Y", "X"} <= set(s.axes) else dataclasses.replace(s, axes=s.axes[:-2] + "YX")
            for s in stacks
        ]
    else:
        stacks, _, notes = source.open(takes_axes=False)
        for note in notes:
            (show_warning if note.is_warning else show_info)(note)
    return [
        layer
        for position, stack in enumerate(stacks)
        for layer in _layers(stack, source.name + f" position {position}" * (len(stacks) > 1))
    ]


def _layers(stack: Stack, name: str) -> list[LayerData]:
    stack = dataclasses.replace(stack, name=name)
    if "C" not in stack.axes or UNKNOWN in stack.axes:
        is_coloured = len(stack.channels) == 1 and stack.channels[0].colour
        colormap = colormaps_of(stack.channels)[0] if is_coloured else "gray"
        return [_lazy_layer(stack, colormap=colormap)]
    looks = zip(metadata_by_channel(stack), colormaps_of(stack.channels), strict=True)
    layers = []
    for number, (metadata, colormap) in enumerate(looks):
        single = stack.channel(number)
        layers.append(
            _lazy_layer(
                single,
                name=f"{name} {single.channels[0].name or number}",
                metadata=metadata | {ORIGIN_KEY: dataclasses.replace(single, data=None)},
                colormap=colormap,
                blending="additive",
            )
        )
    return layers


def _lazy_layer(stack: Stack, **look: object) -> LayerData:
    """napari would take the contrast from the first plane, which is often dark."""
    *outer, height, width = stack.data.shape
    box: list[int | slice] = [length // 2 for length in outer[:-1]]
    for length in outer[-1:]:
        step = -(-length // _SAMPLED_PLANES)
        box.append(slice(step // 2, None, step))
    for length in (height, width):
        start = max(length - _SAMPLED_SIDE, 0) // 2
        box.append(slice(start, start + _SAMPLED_SIDE))
    sample = np.ma.masked_invalid(stack.data[tuple(box)])
    limits = contrast_limits(sample.min(), sample.max()) if sample.count() else (0, 1)
    return layer_of(stack.lazy(), contrast_limits=limits, **look)
