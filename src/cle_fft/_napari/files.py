"""Opening and saving layers with their calibration."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_info

from cle_fft._io.formats import bare_name, open_file
from cle_fft._io.sources import as_dask
from cle_fft._io.stack import Stack, channel_view
from cle_fft._napari.layers import LayerData, layer_of
from cle_fft._napari.progress import Progress
from cle_fft._napari.snapshot import OTHER_CHANNELS_KEY, Snapshot
from cle_fft.io import write

_LARGEST_IN_MEMORY = 1 << 30
_COLORMAPS = ("green", "magenta", "cyan", "yellow", "red", "blue")


def reader_for(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return _read if isinstance(path, str) and Path(path).exists() else None


def write_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    save(Path(path), Snapshot(data, attributes), Progress())
    return [path]


def save(path: Path, layer: Snapshot, progress: Progress) -> None:
    """napari's and our dialogs have already asked whether to replace a file."""
    progress.stage = f"Saving {path.name}"
    stack = layer.stack(next(iter(layer.axes_choices()), ""))

    def unless_cancelled(block: np.ndarray) -> np.ndarray:
        progress.update(0)
        return block

    data = as_dask(stack.data)
    write(
        path,
        dataclasses.replace(stack, data=data.map_blocks(unless_cancelled, meta=data._meta)),
        overwrite=True,
    )


def _read(path: str) -> list[LayerData]:
    """Return a layer for each channel of each position."""
    opened = open_file(Path(path), takes_axes=False)
    stacks = opened.stacks
    for note in opened.notes:
        show_info(note)
    nbytes = sum(math.prod(one.data.shape) * one.data.dtype.itemsize for one in stacks)
    layers = []
    for position, stack in enumerate(stacks):
        name = bare_name(Path(path)) + f" position {position}" * (len(stacks) > 1)
        for number in range(len(stack.channels)):
            layers.append(_channel_layer(stack, number, name, is_lazy=nbytes > _LARGEST_IN_MEMORY))
    return layers


def _channel_layer(stack: Stack, number: int, name: str, *, is_lazy: bool) -> LayerData:
    axes, channel = stack.axes.replace("C", ""), stack.channels[number]
    view = channel_view(stack, number)
    data = as_dask(view) if is_lazy else view[()]
    single = dataclasses.replace(stack, data=data, axes=axes, channels=(channel,), name=name)
    if "C" not in stack.axes:
        return layer_of(single)
    colormap = _COLORMAPS[number % len(_COLORMAPS)]
    data, attributes, kind = layer_of(
        single, name=f"{name} {channel.name or number}", colormap=colormap, blending="additive"
    )
    others = stack.channels[:number] + stack.channels[number + 1 :]
    attributes["metadata"][OTHER_CHANNELS_KEY] = others
    return data, attributes, kind
