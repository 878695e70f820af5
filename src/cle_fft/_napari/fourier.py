"""The Forward FFT and Inverse FFT widgets."""

import math
from dataclasses import dataclass
from typing import Any

import napari
import numpy as np
from magicgui.widgets import ComboBox
from napari.layers import Labels
from qtpy.QtWidgets import QPushButton

from cle_fft import fft
from cle_fft._napari.forms import rows
from cle_fft._napari.layers import LayerData, contrast_limits
from cle_fft._napari.panel import Panel, axes_box
from cle_fft._napari.progress import TaskProgress
from cle_fft._napari.snapshot import CHANNEL_KEY, Snapshot
from cle_fft._napari.worker import Task
from cle_fft.device import available_host_bytes

# In a layer's metadata.
_SPECTRUM_KEY = "cle_fft_spectrum"
# The image, its spectrum before and after centring, and the magnitude.
_BYTES_PER_VOXEL = 28


@dataclass(frozen=True, eq=False, repr=False)
class _Spectrum:
    """The complex values behind a layer that shows their magnitude."""

    values: np.ndarray  # Centred.
    axes: tuple[int, ...]
    is_of_real_image: bool
    # Those of the layer that it goes back to.
    attributes: dict[str, Any]


class ForwardFft(Panel):
    """Shows a layer's spectrum."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Transform")
        self.image = self.layer_box("Image")
        self.axes = axes_box(self.image)
        self.axes.tooltip = "Z, Y and X are transformed; T and C stay apart"
        self.form.addWidget(rows(self.image, self.axes))

    def task(self) -> Task:
        source = Snapshot.of(self.image.value)
        if source.state.get("rgb"):
            raise ValueError(f"{source.name} must be grey. Split it first.")
        source.check_axes(self.axes.value)
        axes = tuple(number for number, code in enumerate(self.axes.value) if code in "ZYX")
        return lambda progress: _forward(source, axes, progress)

    def finish(self, result: LayerData) -> None:
        (layer,) = self.add_layers([result])
        if len(layer.metadata[_SPECTRUM_KEY].axes) > 2:
            self.show_middle_slice(layer)
        self.status.setText("Done. Inverse FFT lets you paint on it and transform back.")


class InverseFft(Panel):
    """Transforms a spectrum back, with or without what is painted on it."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__(viewer, "Transform back")
        self.spectrum = self.layer_box("Spectrum", lambda layer: _SPECTRUM_KEY in layer.metadata)
        self.mask = self.layer_box("Mask", lambda layer: isinstance(layer, Labels), none="none")
        self.painted = ComboBox(
            label="What is painted", choices=[("is removed", False), ("is kept", True)]
        )
        self.painted.tooltip = "The opposite frequencies are treated alike, so paint one side only"
        self.new_mask_button = QPushButton("Paint a new mask")
        self.new_mask_button.clicked.connect(self._add_mask)
        self.form.addWidget(rows(self.spectrum, self.mask, self.painted))
        self.form.addWidget(self.new_mask_button)

    def task(self) -> Task:
        spectrum, keeps = self._chosen().metadata[_SPECTRUM_KEY], self.painted.value
        painted = np.asarray(self.mask.value.data) != 0 if self.mask.value else None
        shape = spectrum.values.shape
        if painted is not None and painted.shape != shape[-painted.ndim :]:
            raise ValueError(
                f"The mask has shape {painted.shape}, and the spectrum {shape}. "
                "Start one with 'Paint a new mask'."
            )
        return lambda progress: _inverse(spectrum, painted, keeps, progress)

    def finish(self, result: LayerData) -> None:
        self.add_layers([result])
        self.status.setText("Done.")

    def _chosen(self) -> Any:
        if not self.spectrum.value:
            raise ValueError("There is no spectrum. Make one with Forward FFT.")
        return self.spectrum.value

    def _add_mask(self) -> None:
        try:
            layer = self._chosen()
        except ValueError as error:
            self.fail(error)
            return
        # The mask starts at the first transformed axis, and so serves all frames before it.
        first = layer.metadata[_SPECTRUM_KEY].axes[0]
        mask = self.viewer.add_labels(
            np.zeros(layer.data.shape[first:], np.uint8),
            name=f"{layer.name} mask",
            **{key: getattr(layer, key)[first:] for key in ("scale", "translate", "units")},
        )
        mask.mode = "paint"
        self.mask.value = mask


def _forward(source: Snapshot, axes: tuple[int, ...], progress: TaskProgress) -> LayerData:
    progress.stage = "Transforming"
    needed, free = _BYTES_PER_VOXEL * math.prod(source.finest.shape), available_host_bytes()
    if needed > free:
        raise MemoryError(
            f"The spectrum of {source.name} needs {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} "
            "GiB are free. Crop the image first."
        )
    image = np.asarray(source.finest)
    is_real = image.dtype.kind != "c"
    if not np.isfinite(image).all():
        raise ValueError(f"{source.name} has NaN or infinite values. Replace them first.")
    values = fft.fftn(image.astype(np.float32 if is_real else np.complex64, copy=False), axes=axes)
    values = fft.fftshift(values, axes)
    magnitude = np.abs(values)
    # The floor follows the data, so that the picture does not depend on its units.
    shown = np.log10(np.maximum(magnitude, 1e-9 * magnitude.max() or 1), out=magnitude)
    back = source.derived(f"{source.name} filtered", metadata=source.state["metadata"].copy())
    for key in (_SPECTRUM_KEY, CHANNEL_KEY):
        back["metadata"].pop(key, None)
    attributes = {
        **{key: source.state[key] for key in ("scale", "translate", "units", "axis_labels")},
        "name": f"{source.name} spectrum",
        "rgb": False,
        "colormap": "magma",
        "contrast_limits": contrast_limits(np.percentile(shown.flat[::7], 5), shown.max()),
        "metadata": {_SPECTRUM_KEY: _Spectrum(values, axes, is_real, back)},
    }
    return shown, attributes, "image"


def _inverse(
    spectrum: _Spectrum, painted: np.ndarray | None, keeps: bool, progress: TaskProgress
) -> LayerData:
    progress.stage = "Transforming"
    axes = spectrum.axes
    values = fft.ifftshift(spectrum.values, axes)
    if painted is not None:
        painted = np.fft.ifftshift(np.broadcast_to(painted, values.shape), axes)
        if spectrum.is_of_real_image:
            painted = painted | np.roll(np.flip(painted, axes), 1, axes)
        values = values * (painted == keeps)
    image = fft.ifftn(values, axes=axes)
    image = np.ascontiguousarray(image.real if spectrum.is_of_real_image else np.abs(image))
    limits = contrast_limits(image.min(), image.max())
    return image, spectrum.attributes | {"contrast_limits": limits}, "image"
