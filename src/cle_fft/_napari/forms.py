"""Forms that are made from declared options, and take the same text as their flags."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from magicgui.widgets import CheckBox
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QScrollArea, QWidget
from superqt import QCollapsible

import cle_fft
from cle_fft.io import Stack
from cle_fft.options import Microscope, Option

OPTICS = set(Microscope.replaced_by_a_psf())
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
    "correct_drift": "Correct drift",
    "psf_skew": "the PSF's skew",
}
_MIN_FIELD = 6
_FOLDED_HEIGHT = 180


def field_name(option: str) -> str:
    """Return the widgets' word for an option that a message names."""
    return _FIELD_NAMES.get(option, "the " + option.replace("_", " "))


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
    box.setMinimumContentsLength(_MIN_FIELD)


class Field:
    """An option as a switch or a line of text. While it is empty, the option is not given."""

    def __init__(self, name: str, option: Option) -> None:
        self._kind, self._is_switch = option.kind, option.default is False
        self.label = option.label or name.replace("_", " ").capitalize()
        if (unit := self._kind.unit.symbol) not in ("", "px", "counts"):
            self.label += f" ({unit})"
        if self._is_switch:
            self.native = QCheckBox(self.label)
            self.changed: Signal = self.native.toggled
        else:
            if suggestions := self._kind.choices or self._kind.suggestions:
                self.native = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
                self.native.addItems(["", *suggestions])
                keep_narrow(self.native)
                self._line = self.native.lineEdit()
            else:
                self.native = self._line = QLineEdit()
            self.changed, self.hint = self._line.textChanged, option.usual
        self.native.setToolTip(f"--{name.replace('_', '-')}: {option.explanation}")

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
        if (choices := self._kind.choices) and text not in choices:
            raise ValueError(f"{self.label} is {text!r}. Choose among {', '.join(choices)}.")
        try:
            return self._kind.read(text)
        except ValueError as error:
            raise ValueError(f"{self.label}: {error}") from None


class Form(dict[str, Field]):
    """A field for each of some options, by name."""

    def __init__(self, options: Mapping[str, Option], without: Collection[str]) -> None:
        super().__init__({n: Field(n, option) for n, option in options.items() if n not in without})

    def options(self, without: Collection[str] = ()) -> dict[str, Any]:
        return {
            name: one.value() for name, one in self.items() if one.is_set and name not in without
        }

    def show_optics(self, stack: Stack) -> None:
        """Show what is known of an image in the fields that would override it."""
        channels = stack.channels
        known: dict[str, Sequence[Any]] = {
            **optics_of(stack),
            "mode": cle_fft.psf.models_for(stack) if channels else [],
            "excitation": [channel.excitation_nm for channel in channels],
            "pinhole": [
                channel.pinhole_au or (channel.pinhole_um and f"{channel.pinhole_um:.4g} µm")
                for channel in channels
            ],
            "magnification": [stack.magnification],
            "z_direction": [stack.z_direction],
            "skew": [stack.skew_degrees or 0],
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
        count = sum(field.is_set for field in self._fields) + sum(
            bool(b.value) for b in self._boxes
        )
        self.setText(f"More options ({count} set)" if count else "More options")


def optics_of(stack: Stack) -> dict[str, Sequence[Any]]:
    """Return what any PSF needs, by the keyword that overrides it. None stands for unknown."""
    return {
        "voxel_size": stack.voxel_size_um,
        "na": [stack.na],
        "wavelength": [channel.wavelength_nm for channel in stack.channels],
        "immersion": [stack.immersion_index],
    }


def _listed(name: str, values: Iterable[Any]) -> str:
    words = [
        "?" if value is None else value if isinstance(value, str) else f"{value:.4g}"
        for value in values
    ]
    if set(words) <= {"?"}:
        return "unknown"
    return ", ".join(words if name == "voxel_size" or len(set(words)) > 1 else words[:1])
