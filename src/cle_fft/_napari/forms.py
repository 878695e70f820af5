"""Forms that are made from a command's flags, so that both take and check the same values."""

import argparse
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from magicgui.widgets import CheckBox
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QScrollArea, QWidget
from superqt import QCollapsible

from cle_fft._cli import parser
from cle_fft._io.stack import REFRACTIVE_INDICES, Stack
from cle_fft._psf.microscope import MODES, Microscope, Pinhole
from cle_fft._psf.modes import modes_of
from cle_fft._psf.patterns import Z_DIRECTIONS

# The options that a supplied PSF replaces.
OPTICS = {one.name for one in dataclasses.fields(Microscope)} - {"voxel_size", "mode"}
_FIELD_NAMES = {
    "axes": "the Axes field",
    "beads": "a layer of beads",
    "kernel": "a kernel layer",
    "mask": "a mask layer",
    "mode": "the microscope",
    "na": "the NA",
    "psf": "a PSF layer",
    "sample_index": "a sample medium",
    "wavelength": "the emission",
    "dtype": "the data type",
}
# Any other option is labelled with its own name.
_LABELS = {
    "mode": "Microscope",
    "na": "NA",
    "wavelength": "Emission (nm)",
    "excitation": "Excitation (nm)",
    "voxel_size": "Voxel size (µm)",
    "depth": "Depth (µm)",
    "pinhole": "Pinhole (AU)",
    "sample_index": "Sample medium",
    "sheet_thickness": "Sheet (µm)",
    "num_psfs": "PSFs along z",
    "no_auto_mask": "Mask nothing automatically",
    "dtype": "Data type",
}
_SUGGESTIONS: dict[str, Iterable[str]] = {
    "immersion": REFRACTIVE_INDICES,
    "sample_index": REFRACTIVE_INDICES,
    "mode": MODES,
    "z_direction": Z_DIRECTIONS,
}
_ANSWERS = ("yes", "no")
_SHORTEST_FIELD = 6
_FOLDED_HEIGHT = 180


def field_name(option: str) -> str:
    """Return the widgets' word for an option that a message names."""
    return _FIELD_NAMES.get(option, "the " + option.replace("_", " "))


def flags_of(command: str) -> dict[str, argparse.Action]:
    """Return a command's flags by their keywords in Python."""
    (commands,) = (one for one in parser()._actions if isinstance(one, argparse._SubParsersAction))
    actions = commands.choices[command]._actions
    return {one.dest: one for one in actions if one.option_strings and one.dest != "help"}


def rows(*fields: Any) -> QWidget:
    """Lay out magicgui widgets and our fields with their labels in one column."""
    box = QWidget()
    layout = QFormLayout(box)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(3)
    for field in fields:
        is_switch = isinstance(field, CheckBox) or isinstance(field.native, QCheckBox)
        layout.addRow(*([] if is_switch else [field.label]), field.native)
    return box


def show_row(field: Any, is_shown: bool) -> None:
    widget = field.native
    for part in filter(None, (widget, widget.parentWidget().layout().labelForField(widget))):
        part.setVisible(is_shown)


def keep_narrow(box: QComboBox) -> None:
    """Long names must not widen the dock."""
    box.setSizeAdjustPolicy(box.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(_SHORTEST_FIELD)


class Field:
    """A flag as a switch or a line of text. While it is empty, the flag is not given."""

    def __init__(self, flag: argparse.Action) -> None:
        self._flag = flag
        self._is_yes_or_no = isinstance(flag, argparse.BooleanOptionalAction)
        self._is_switch = flag.nargs == 0 and not self._is_yes_or_no
        self.label = _LABELS.get(flag.dest, flag.dest.replace("_", " ").capitalize())
        if self._is_switch:
            self.native = QCheckBox(self.label)
            self.changed: Signal = self.native.toggled
        else:
            self._choices = _ANSWERS if self._is_yes_or_no else flag.choices
            if suggestions := self._choices or _SUGGESTIONS.get(flag.dest):
                self.native = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
                self.native.addItems(["", *suggestions])
                keep_narrow(self.native)
                self._line = self.native.lineEdit()
            else:
                self.native = self._line = QLineEdit()
            self.changed = self._line.textChanged
        self.native.setToolTip(f"{flag.option_strings[0]}: {flag.help}")

    @property
    def is_set(self) -> bool:
        return self.native.isChecked() if self._is_switch else bool(self._line.text().strip())

    @property
    def hint(self) -> str:
        """What holds while it is empty."""
        return self._line.placeholderText()

    @hint.setter
    def hint(self, text: str) -> None:
        self._line.setPlaceholderText(text)

    def enter(self, value: object) -> None:
        if self._is_switch:
            self.native.setChecked(bool(value))
        else:
            self._line.setText(str(value))

    def value(self) -> object:
        if self._is_switch:
            return self.native.isChecked()
        text = self._line.text().strip()
        try:
            value = self._flag.type(text) if callable(self._flag.type) else text
        except (argparse.ArgumentTypeError, ValueError) as error:
            raise ValueError(f"{self.label}: {error}") from None
        if self._choices and value not in self._choices:
            raise ValueError(f"{self.label} is {text!r}. Choose among {', '.join(self._choices)}.")
        if isinstance(value, Pinhole):  # As Python takes it.
            return f"{value.size}{value.unit}"
        return value == "yes" if self._is_yes_or_no else value


class Form(dict[str, Field]):
    """A field for each of some flags, by keyword."""

    def __init__(self, flags: Mapping[str, argparse.Action], without: Collection[str]) -> None:
        super().__init__({name: Field(one) for name, one in flags.items() if name not in without})

    def options(self, without: Collection[str] = ()) -> dict[str, Any]:
        return {
            name: one.value() for name, one in self.items() if one.is_set and name not in without
        }

    def show_optics(self, stack: Stack, *, is_automatic: bool = False) -> None:
        """Show what is known of an image in the fields that would override it."""
        channels = stack.channels
        known: dict[str, Sequence[Any]] = {
            **optics_of(stack),
            "mode": modes_of(stack, Microscope(), is_automatic=is_automatic) if channels else [],
            "excitation": [one.excitation_nm for one in channels],
            "pinhole": [
                one.pinhole_au or (one.pinhole_um and f"{one.pinhole_um:.4g} µm")
                for one in channels
            ],
            "magnification": [stack.magnification],
            "z_direction": [stack.z_direction],
        }
        for name, values in known.items():
            if name in self:
                self[name].hint = _listed(name, values)


class Folded(QCollapsible):
    """The rare options. Its title counts those that are set, so that none is forgotten."""

    def __init__(self, fields: Sequence[Field], first: Sequence[Any] = ()) -> None:
        super().__init__("More options")
        self._fields, self._boxes = fields, first
        area = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setWidget(rows(*first, *fields))
        area.setFixedHeight(min(_FOLDED_HEIGHT, area.widget().sizeHint().height()))
        self.addWidget(area)
        for layout in (self.layout(), self.content().layout()):
            layout.setContentsMargins(0, 0, 0, 0)
        for field in (*first, *fields):
            field.changed.connect(self._count)

    def _count(self) -> None:
        count = sum(one.is_set for one in self._fields) + sum(bool(b.value) for b in self._boxes)
        self.setText(f"More options ({count} set)" if count else "More options")


def optics_of(stack: Stack) -> dict[str, Sequence[Any]]:
    """Return what any PSF needs, by the keyword that overrides it. None stands for unknown."""
    return {
        "voxel_size": stack.voxel_size_um,
        "na": [stack.na],
        "wavelength": [one.wavelength_nm for one in stack.channels],
        "immersion": [stack.immersion_index],
    }


def _listed(name: str, values: Iterable[Any]) -> str:
    words = [
        "?" if one is None else one if isinstance(one, str) else f"{one:.4g}" for one in values
    ]
    if set(words) <= {"?"}:
        return "unknown"
    return ", ".join(words if name == "voxel_size" or len(set(words)) > 1 else words[:1])
