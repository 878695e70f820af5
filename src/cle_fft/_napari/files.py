"""Opening and saving layers with their calibration."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from napari.utils.notifications import show_info, show_warning

from cle_fft._io.formats import bare_name, contents_of, open_file
from cle_fft._io.readers import is_data_set
from cle_fft._io.saving import value_range
from cle_fft._io.sources import View, as_dask
from cle_fft._io.stack import Stack
from cle_fft._napari.layers import (
    LayerData,
    colormaps_of,
    contrast_limits,
    layer_of,
    metadata_by_channel,
)
from cle_fft._napari.progress import Progress
from cle_fft._napari.selection import joined, one_channel
from cle_fft._napari.snapshot import Snapshot
from cle_fft._napari.source_file import UNKNOWN, stated_axes
from cle_fft.io import write

_SAMPLED_PLANES = 3
_SAMPLED_SIDE = 2048


def reader_for(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    is_image = isinstance(path, str) and (Path(path).is_file() or is_data_set(Path(path)))
    return _read if is_image else None


def write_layers(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Write one layer, or several as the channels of one image."""
    snapshots = [Snapshot(data, attributes) for data, attributes, _ in layers]
    snapshots.sort(key=lambda one: one.membership.number if one.membership else 0)
    save(Path(path), joined([_labelled(one) for one in snapshots]), Progress())
    return [path]


def save(path: Path, stack: Stack, progress: Progress) -> None:
    """napari's and our dialogs have already asked whether to replace a file."""
    progress.stage = f"Saving {path.name}"

    def unless_cancelled(block: np.ndarray) -> np.ndarray:
        progress.update(0)
        return block

    data = as_dask(View(stack.data, range(len(stack.axes))))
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
    path = Path(name)
    stored = contents_of(path).stacks
    if any(UNKNOWN in stated_axes(raw) for raw in stored):
        stacks = [_as_stored(raw, stated_axes(raw)) for raw in stored]
    else:
        opened = open_file(path, takes_axes=False)
        stacks = opened.stacks
        for note in opened.notes:
            show_info(note)
        for warning in opened.warnings:
            show_warning(warning)
    return [
        layer
        for position, stack in enumerate(stacks)
        for layer in _layers(stack, bare_name(path) + f" position {position}" * (len(stacks) > 1))
    ]


def _as_stored(raw: Stack, axes: str) -> Stack:
    """Leave the axes open that the file leaves open. The widgets ask."""
    kept = [n for n, code in enumerate(raw.axes) if raw.data.shape[n] > 1 or code in "YX"]
    labels = axes if {"Y", "X"} <= set(axes) else axes[:-2] + "YX"
    return dataclasses.replace(raw, data=View(raw.data, kept), axes=labels)


def _layers(stack: Stack, name: str) -> list[LayerData]:
    stack = dataclasses.replace(stack, name=name)
    if "C" not in stack.axes or UNKNOWN in stack.axes:
        is_coloured = len(stack.channels) == 1 and stack.channels[0].colour
        colormap = colormaps_of(stack.channels)[0] if is_coloured else "gray"
        return [_lazy_layer(stack, colormap=colormap)]
    looks = zip(metadata_by_channel(stack), colormaps_of(stack.channels), strict=True)
    layers = []
    for number, (metadata, colormap) in enumerate(looks):
        single = one_channel(stack, number)
        layers.append(
            _lazy_layer(
                single,
                name=f"{name} {single.channels[0].name or number}",
                metadata=metadata,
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
    limits = contrast_limits(*value_range(stack.data[tuple(box)]))
    lazy = dataclasses.replace(stack, data=as_dask(stack.data))
    return layer_of(lazy, contrast_limits=limits, **look)
