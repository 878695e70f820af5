"""Rows of fields, and those that describe a microscope."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, LineEdit
from qtpy.QtWidgets import QFormLayout, QWidget

from cle_fft._io.stack import REFRACTIVE_INDICES, Stack
from cle_fft._psf.choice import is_confocal

_FIELD_NAMES = {
    "axes": "the Axes field",
    "beads": "a layer of beads",
    "kernel": "a kernel layer",
    "na": "the NA",
    "psf": "a PSF layer",
    "sample_index": "a sample medium",
}


def field_name(option: str) -> str:
    """Return the widgets' word for an option that a message names."""
    return _FIELD_NAMES.get(option, "the " + option.replace("_", " "))


def rows(*fields: Any) -> QWidget:
    """Lay out magicgui widgets with their labels in one column."""
    box = QWidget()
    layout = QFormLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    for field in fields:
        label = [] if isinstance(field, CheckBox) else [field.label]
        layout.addRow(*label, field.native)
    return box


class Numbers(LineEdit):
    """A field for numbers above zero, in which ? stands for an unknown one."""

    def __init__(self, what: str, **settings: str) -> None:
        super().__init__(**settings)
        self._what = what
        self._shown: tuple[str, Sequence[float | None]] = ("", ())

    def show_numbers(self, numbers: Sequence[float | None]) -> None:
        text = ", ".join("?" if one is None else f"{one:.4g}" for one in numbers)
        self.value = text if any(numbers) else ""
        self._shown = (self.value, numbers)

    @property
    def is_edited(self) -> bool:
        return self.value != self._shown[0]

    def numbers(self) -> tuple[float | None, ...]:
        """Return them unrounded unless the user has changed them."""
        return _parsed(self.value, self._what) if self.is_edited else tuple(self._shown[1])


class VoxelSize(Numbers):
    """The field for the voxel size."""

    def __init__(self) -> None:
        tooltip = "z, y, x; or y, x. From the layer's scale"
        super().__init__("voxel size", label="Voxel size (µm)", tooltip=tooltip)
        self.show_numbers(())

    def show_numbers(self, numbers: Sequence[float | None]) -> None:
        super().show_numbers(numbers)
        self.native.setPlaceholderText("y, x" if len(numbers) == 2 else "z, y, x")

    def sizes_for(self, axes: str) -> tuple[float | None, ...]:
        """Return one for each of z, y and x that is among `axes`."""
        sizes, spatial = self.numbers(), [axis for axis in "zyx" if axis in axes.lower()]
        if sizes and len(sizes) != len(spatial):
            raise ValueError(f"Enter {len(spatial)} voxel sizes: {', '.join(spatial)}.")
        return sizes or (None,) * len(spatial)


class OpticsFields:
    """The fields that describe a microscope. A widget places `main` and `advanced` in its form."""

    def __init__(self) -> None:
        media = [(f"{name} ({index})", index) for name, index in REFRACTIVE_INDICES.items()]
        each = "One, or one for each channel"
        self.microscope = ComboBox(label="Microscope", choices=["widefield", "confocal"])
        self.na = FloatSpinBox(label="NA", value=1.4, min=0.01, max=1.7, step=0.05)
        self.na.native.setDecimals(2)
        self.wavelength = Numbers("emission wavelength", label="Emission (nm)", tooltip=each)
        self.wavelength.show_numbers([520])
        self.excitation = Numbers("excitation wavelength", label="Excitation (nm)", tooltip=each)
        self.excitation.native.setPlaceholderText("as the emission")
        self.immersion = ComboBox(label="Immersion", choices=media, value=REFRACTIVE_INDICES["oil"])
        self.pinhole = FloatSpinBox(label="Pinhole (AU)", value=1, min=0, max=20, step=0.1)
        self.sample = ComboBox(label="Sample medium", choices=[("as the immersion", 0.0), *media])
        self.depth = FloatSpinBox(label="Depth (µm)", max=1000, tooltip="Below the coverslip")
        self._confocal = [self.pinhole, self.excitation]
        self.main = [self.microscope, self.na, self.wavelength, self.immersion, *self._confocal]
        self.advanced = [self.sample, self.depth]
        self._is_shown = True
        self._files_na = math.nan
        self.microscope.changed.connect(lambda: self.set_visible(self._is_shown))

    def set_visible(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        for widget in (*self.main, *self.advanced):
            is_idle = widget in self._confocal and self.microscope.value != "confocal"
            field = widget.native
            for part in (field, field.parentWidget().layout().labelForField(field)):
                part.setVisible(is_shown and not is_idle)

    def show_what_is_known(self, stack: Stack) -> None:
        wavelengths = [channel.wavelength_nm for channel in stack.channels]
        if wavelengths and None not in wavelengths:
            self.wavelength.show_numbers(wavelengths)
        self.excitation.show_numbers([channel.excitation_nm for channel in stack.channels])
        self._files_na = stack.na or math.nan
        if stack.na:
            self.na.value = min(stack.na, self.na.max)
        if index := stack.immersion_index:
            if index not in self.immersion.choices:
                self.immersion.set_choice(f"{index:g}", index)
            self.immersion.value = index
        if any(channel.mode for channel in stack.channels):
            is_any_confocal = any(map(is_confocal, stack.channels))
            self.microscope.value = "confocal" if is_any_confocal else "widefield"

    def options(self, voxel_size_um: Sequence[float | None]) -> dict[str, Any]:
        """Return the keywords of a `Microscope`, but for the voxel size, which must be known."""
        if not voxel_size_um or None in voxel_size_um:
            raise ValueError("A PSF from the optics needs the voxel size. Enter it in micrometres.")
        wavelengths = self.wavelength.numbers()
        if not wavelengths or None in wavelengths:
            raise ValueError("Enter the emission wavelength in nanometres, such as 520.")
        options = {
            # The field has rounded it.
            "na": self._files_na if round(self._files_na, 2) == self.na.value else self.na.value,
            "wavelength": wavelengths,
            "immersion": self.immersion.value,
            "sample_index": self.sample.value or None,
            "depth": self.depth.value or None,
        }
        if self.microscope.value != "confocal":
            return options
        excitations = self.excitation.numbers()
        if None in excitations and self.excitation.is_edited:
            raise ValueError("Enter every excitation wavelength in nanometres, or none.")
        known = None if None in excitations else excitations
        return options | {"pinhole": self.pinhole.value, "excitation": known}

    def with_chosen_mode(self, stack: Stack) -> Stack:
        """Let the choice of widefield override a file that says confocal."""
        if self.microscope.value == "confocal":
            return stack
        channels = tuple(
            dataclasses.replace(channel, mode="WideField") if is_confocal(channel) else channel
            for channel in stack.channels
        )
        return dataclasses.replace(stack, channels=channels)


def _parsed(text: str, what: str) -> tuple[float | None, ...]:
    try:
        numbers = [None if part == "?" else float(part) for part in re.findall(r"[^\s,;x]+", text)]
    except ValueError:
        numbers = [math.nan]
    if not all(number is None or 0 < number < math.inf for number in numbers):
        raise ValueError(f"The {what} is {text!r}. Enter numbers above zero, as in 0.25, 0.1.")
    return tuple(numbers)
