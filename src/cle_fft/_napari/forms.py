"""Rows of fields, and those that describe a microscope."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, LineEdit
from qtpy.QtWidgets import QFormLayout, QWidget

import cle_fft
from cle_fft._io.stack import REFRACTIVE_INDICES, Stack


def rows(*fields: Any) -> QWidget:
    """Lay out magicgui widgets with their labels in one column."""
    box = QWidget()
    layout = QFormLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    for field in fields:
        label = [] if isinstance(field, CheckBox) else [field.label]
        layout.addRow(*label, field.native)
    return box


class VoxelSize(LineEdit):
    def __init__(self) -> None:
        super().__init__(
            label="Voxel size (µm)", tooltip="z, y, x; or y, x. From the layer's scale"
        )
        self.native.setPlaceholderText("z, y, x")
        self._shown: tuple[str, Sequence[float | None]] = ("", ())

    def show_sizes(self, sizes: Sequence[float | None]) -> None:
        self.value = ", ".join("?" if one is None else f"{one:.4g}" for one in sizes) * any(sizes)
        self.native.setPlaceholderText("y, x" if len(sizes) == 2 else "z, y, x")
        self._shown = (self.value, sizes)

    def sizes(self) -> tuple[float | None, ...]:
        """Return them unrounded unless the user has changed them."""
        text, sizes = self._shown
        return tuple(sizes if self.value == text else _numbers(self.value, "voxel size"))


class Optics:
    def __init__(self) -> None:
        media = [(f"{name} ({index})", index) for name, index in REFRACTIVE_INDICES.items()]
        self.microscope = ComboBox(label="Microscope", choices=["widefield", "confocal"])
        self.na = FloatSpinBox(label="NA", value=1.4, min=0.01, max=1.7, step=0.05)
        self.na.native.setDecimals(2)
        self.wavelength = LineEdit(
            label="Emission (nm)", value="520", tooltip="One, or one for each channel"
        )
        self.immersion = ComboBox(label="Immersion", choices=media, value=REFRACTIVE_INDICES["oil"])
        self.pinhole = FloatSpinBox(label="Pinhole (AU)", value=1, min=0, max=20, step=0.1)
        self.sample = ComboBox(label="Sample medium", choices=[("as the immersion", 0.0), *media])
        self.depth = FloatSpinBox(label="Depth (µm)", max=1000, tooltip="Below the coverslip")
        self.main = [self.microscope, self.na, self.wavelength, self.immersion, self.pinhole]
        self.advanced = [self.sample, self.depth]
        self._is_shown = True
        self.microscope.changed.connect(lambda: self.set_visible(self._is_shown))

    def set_visible(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        for widget in (*self.main, *self.advanced):
            is_idle = widget is self.pinhole and self.microscope.value != "confocal"
            field = widget.native
            for part in (field, field.parentWidget().layout().labelForField(field)):
                part.setVisible(is_shown and not is_idle)

    def show_what_is_known(self, stack: Stack) -> None:
        wavelengths = [channel.wavelength_nm for channel in stack.channels]
        if wavelengths and None not in wavelengths:
            self.wavelength.value = ", ".join(f"{one:g}" for one in wavelengths)
        if stack.na:
            self.na.value = min(stack.na, self.na.max)
        if index := stack.immersion_index:
            if index not in self.immersion.choices:
                self.immersion.set_choice(f"{index:g}", index)
            self.immersion.value = index
        if modes := " ".join(channel.mode or "" for channel in stack.channels).strip():
            self.microscope.value = "confocal" if "Confocal" in modes else "widefield"

    def descriptions(self, voxel_size_um: Sequence[float | None]) -> list[dict[str, Any]]:
        """Return what `model_psf` needs, for each wavelength."""
        if not voxel_size_um or None in voxel_size_um:
            raise ValueError("A PSF from the optics needs the voxel size. Enter it in micrometres.")
        shared = {
            "model": self.microscope.value,
            "na": self.na.value,
            "immersion_index": self.immersion.value,
            "voxel_size_um": tuple(voxel_size_um),
            **(
                {"sample_index": self.sample.value, "depth_um": self.depth.value}
                if self.sample.value
                else {}
            ),
            **({"pinhole_au": self.pinhole.value} if self.microscope.value == "confocal" else {}),
        }
        wavelengths = _numbers(self.wavelength.value, "emission wavelength")
        if not wavelengths or None in wavelengths:
            raise ValueError("Enter the emission wavelength in nanometres, such as 520.")
        return [shared | {"wavelength_nm": wavelength} for wavelength in wavelengths]


def model_psf(model: str, **optics: Any) -> np.ndarray:
    return getattr(cle_fft.psf, model)(**optics)


def _numbers(text: str, what: str) -> list[float | None]:
    try:
        numbers = [None if part == "?" else float(part) for part in re.findall(r"[^\s,;x]+", text)]
    except ValueError:
        numbers = [math.nan]
    if not all(number is None or 0 < number < math.inf for number in numbers):
        raise ValueError(f"The {what} is {text!r}. Enter numbers above zero, as in 0.25, 0.1.")
    return numbers
