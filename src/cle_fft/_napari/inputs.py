"""The fields that choose layers for a deconvolution: the image, its channels, PSFs and a mask."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from magicgui.widgets import ComboBox
from napari.layers import Image, Labels
from psygnal import Signal
from qtpy.QtWidgets import QCheckBox, QFormLayout, QGridLayout, QWidget

from cle_fft._napari.forms import rows, show_row
from cle_fft._napari.panel import Panel, axes_box, is_psf
from cle_fft._napari.selection import Selection, channel_layers
from cle_fft._napari.snapshot import Snapshot
from cle_fft.io import Channel, Stack

_CHANNELS_IN_A_ROW = 2
_MAX_CHANNEL_NAME = 14


class ChannelBoxes:
    """A row of ticks, which is shown if there are several channels."""

    label = "Channels"

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.native, self._on_change = QWidget(), on_change
        self.boxes: list[QCheckBox] = []
        self.names: list[str] = []
        QGridLayout(self.native).setContentsMargins(0, 0, 0, 0)

    def offer(self, names: list[str], *, keep_ticks: bool) -> None:
        if not (keep_ticks and names == self.names):
            for box in self.boxes:
                box.setParent(None)
            self.names, self.boxes = names, [self._box(*name) for name in enumerate(names)]
        show_row(self, len(names) > 1)

    def ticked(self) -> list[int]:
        return [n for n, box in enumerate(self.boxes) if box.isChecked()]

    def _box(self, number: int, name: str) -> QCheckBox:
        is_long = len(name) > _MAX_CHANNEL_NAME
        short = name[: _MAX_CHANNEL_NAME - 1] + "…" if is_long else name
        # A single ampersand would mark a shortcut.
        box = QCheckBox(short.replace("&", "&&"), checked=True)
        box.toggled.connect(lambda _: self._on_change())
        self.native.layout().addWidget(box, *divmod(number, _CHANNELS_IN_A_ROW))
        return box


class MaskLayer(NamedTuple):
    """A layer that is not zero where a voxel counts, and its axes."""

    layer: Snapshot
    axes: str

    def stack(self) -> Stack:
        stack = self.layer.stack(self.axes)
        return dataclasses.replace(stack, data=np.uint8(np.abs(stack.data[()]) > 0))


class Inputs:
    """Follows the viewer's layers. `changed` tells that the selection or the PSF may be another."""

    changed = Signal()

    def __init__(self, panel: Panel) -> None:
        self._panel, self._layers = panel, panel.viewer.layers
        self.image = panel.layer_box("Image")
        self.axes = axes_box(self.image)
        self.channels = ChannelBoxes(self._follow_channels)
        self.psf = panel.layer_box("PSF", none="from the optics")
        self.mask = panel.layer_box("Mask", lambda one: isinstance(one, Image | Labels), "none")
        self.mask.tooltip = "A layer that is 0 at the voxels to ignore"
        # Those of the channels after the first.
        self.more_psfs: list[ComboBox] = []
        self._watched: Any = None

    def rows(self, *more: Any) -> QWidget:
        box = rows(self.image, self.axes, self.channels, self.psf, *more)
        self._form: QFormLayout = box.layout()
        return box

    def start(self) -> None:
        """Begin to follow the layers, once the rows are laid out."""
        self.image.changed.connect(self._follow_image)
        self.axes.changed.connect(self._offer_channels)
        self.psf.changed.connect(self._follow_psf)
        self._layers.events.inserted.connect(self._on_new_layer)
        self._layers.events.removed.connect(self._on_other_layers)
        self._follow_image()
        self._guess_layers(self.image.choices)

    def layers(self) -> list[Any]:
        """Return the layers of the ticked channels."""
        every = self._channel_layers()
        return [every[n] for n in self.channels.ticked()] if every[1:] else [self.image.value]

    def selection(self) -> Selection:
        Snapshot.of(self.image.value).check_axes(self.axes.value)
        ticked = self.channels.ticked()
        if not ticked:
            raise ValueError("Tick at least one channel.")
        is_part = "C" in self.axes.value and len(ticked) < len(self.channels.boxes)
        layers = [Snapshot.of(layer) for layer in self.layers()]
        return Selection(layers, self.axes.value, ticked if is_part else None)

    def psfs(self) -> list[Snapshot]:
        """Return none, one for all channels, or one for each."""
        if not self.psf.value:
            return []
        others = self.more_psfs[: len(self.channels.ticked()) - 1]
        layers = [self.psf.value, *(box.value or self.psf.value for box in others)]
        if any(layer in self.layers() for layer in layers):
            raise ValueError("The image is chosen as its own PSF. Choose another, or the optics.")
        is_shared = all(layer == layers[0] for layer in layers)
        return [Snapshot.of(one) for one in (layers[:1] if is_shared else layers)]

    def mask_layer(self) -> MaskLayer | None:
        if not self.mask.value:
            return None
        layer, axes = Snapshot.of(self.mask.value), self.axes.value
        count = len(layer.finest.shape)
        own = axes if count == len(axes) else axes.replace("C", "")[-count:]
        return MaskLayer(layer, layer.known_axes or own)

    def _channel_layers(self) -> list[Any]:
        layer = self.image.value
        if not layer or "C" in (self.axes.value or ""):
            return [layer]
        return channel_layers(layer, self._layers)

    def _follow_image(self) -> None:
        for event in self._watched_events():
            event.disconnect(self._on_rescaled)
        self._watched = self.image.value
        for event in self._watched_events():
            event.connect(self._on_rescaled)
        self._offer_channels()

    def _watched_events(self) -> list[Any]:
        return [self._watched.events.scale, self._watched.events.units] if self._watched else []

    def _on_rescaled(self, _event: Any) -> None:
        if self._panel.is_alive:
            self.changed.emit()

    def _offer_channels(self, *, keep_ticks: bool = False) -> None:
        self.channels.offer(self._channel_names(), keep_ticks=keep_ticks)
        self._follow_channels()

    def _channel_names(self) -> list[str]:
        layers, axes = self._channel_layers(), self.axes.value or ""
        if layers[1:]:
            members = [one.membership for one in map(Snapshot.of, layers) if one.membership]
            return [_name(member.channels[member.number], member.number) for member in members]
        if not layers[0] or "C" not in axes or len(axes) != len(layers[0].data.shape):
            return [""]
        return [
            _name(channel, n)
            for n, channel in enumerate(Snapshot.of(layers[0]).stack(axes).channels)
        ]

    def _follow_channels(self) -> None:
        names = [self.channels.names[n] for n in self.channels.ticked()][1:] * bool(self.psf.value)
        while len(self.more_psfs) < len(names):
            box = self._panel.layer_box("PSF", none="the same")
            row = self._form.getWidgetPosition(self.psf.native)[0] + 1 + len(self.more_psfs)
            self._form.insertRow(row, "PSF", box.native)
            self.more_psfs.append(box)
        for number, box in enumerate(self.more_psfs):
            show_row(box, number < len(names))
            self._form.labelForField(box.native).setText(f"PSF of channel {number + 2}")
        self._pair_psfs()
        self.changed.emit()

    def _follow_psf(self) -> None:
        for box in self.more_psfs:
            box.value = False
        self._follow_channels()

    def _pair_psfs(self) -> None:
        """The channels of a PSF's file go with the image's, in order."""
        psfs = channel_layers(self.psf.value, self._layers) if self.psf.value else []
        ticked = self.channels.ticked()
        if ticked and len(psfs) == len(self.channels.boxes) > 1:
            for box, number in zip([self.psf, *self.more_psfs], ticked, strict=False):
                with box.changed.blocked():
                    box.value = psfs[number]

    def _on_new_layer(self, event: Any) -> None:
        if not self._panel.is_alive:
            return
        self._panel.reset_choices()
        layer = event.value
        if layer in self.image.choices:
            is_another_image = layer not in self._channel_layers() and not is_psf(layer)
            if layer.source.path and is_another_image:
                self.image.value = layer
            self._guess_layers([layer])
        self._on_other_layers(event)

    def _on_other_layers(self, _event: Any) -> None:
        if self._panel.is_alive:
            self._panel.reset_choices()
            self._offer_channels(keep_ticks=True)

    def _guess_layers(self, new_layers: Sequence[Any]) -> None:
        """A layer with PSF in its name is probably that, and not the image."""
        others = [layer for layer in self.image.choices if not is_psf(layer)]
        if others and is_psf(self.image.value):
            self.image.value = others[-1]
        if psfs := [layer for layer in new_layers if is_psf(layer)]:
            self.psf.value = channel_layers(psfs[-1], self._layers)[0]


def _name(channel: Channel, number: int) -> str:
    return channel.name or str(number)
