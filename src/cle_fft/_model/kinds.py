"""The kinds of value that options take: how each is checked, and how it is read from text.

A problem is raised as the rest of a sentence that starts with the option's name.
"""

import math
import numbers
import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cle_fft._model import units
from cle_fft._model.stack import MODES, REFRACTIVE_INDICES, ome_mode
from cle_fft.notes import Message, list_options


class Kind:
    """Text, unless a subclass says otherwise. Checking a checked value changes nothing."""

    metavar: str | None = None
    unit = units.NO_UNIT
    # All that may be typed, or only some examples.
    choices: tuple[str, ...] = ()
    suggestions: tuple[str, ...] = ()
    # Whether its flag may be repeated, and whether it takes several words.
    is_repeated = is_several = False

    def check(self, value: Any) -> Any:
        """Take a value from Python, and return it in its plainest form."""
        return str(value)

    def checked(self, value: Any, name: str) -> Any:
        """As `check`, with errors that name the option."""
        try:
            return self.check(value)
        except (ValueError, TypeError) as error:
            text = Message("{option} {problem}", option=list_options(name), problem=str(error))
            raise type(error)(text) from None

    def read(self, text: str) -> Any:
        """Take what a user typed, and return the value for Python."""
        return text

    def is_continued_by(self, word: str) -> bool:
        """Tell whether a further word of a command line may belong to the value."""
        return False


class Switch(Kind):
    """Yes or no."""

    choices = ("yes", "no")

    def check(self, value: Any) -> bool:
        return bool(value)

    def read(self, text: str) -> bool:
        return text == "yes"


@dataclass
class Number(Kind):
    """A finite number, above zero unless it has a `least`."""

    metavar: str | None = None
    unit: units.Unit = units.NO_UNIT
    _: KW_ONLY
    least: float | None = None
    most: float = math.inf
    why_not_more: str = ""
    is_whole: bool = False
    # It may be "auto".
    has_auto: bool = False

    def check(self, value: Any) -> Any:
        if self.has_auto and (value is None or (isinstance(value, str) and value == "auto")):
            return "auto"
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            auto = ' or "auto"' * self.has_auto
            raise TypeError(f"must be a number{auto}, got {value!r}.")
        # By way of text, a float32 of 0.1 stays 0.1.
        number = float(str(value)) if isinstance(value, np.floating) else float(value)
        is_high_enough = number > 0 if self.least is None else number >= self.least
        if self.is_whole and not (is_high_enough and number.is_integer()):
            least = 1 if self.least is None else self.least
            raise ValueError(f"must be a whole number of at least {least}, got {value}.")
        if not (is_high_enough and math.isfinite(number)):
            bound = (
                " and above zero" if self.least is None else " and not negative" * (not self.least)
            )
            raise ValueError(f"must be finite{bound}, got {value}.")
        if number > self.most:
            raise ValueError(f"is {value}, and the limit is {self.most:g}. {self.why_not_more}")
        return int(number) if self.is_whole else number

    def read(self, text: str) -> Any:
        value, *others = self._read_all(units.without_comma(text))
        if others:
            raise ValueError(f"{text!r} is several numbers. Give one.")
        return value

    def is_continued_by(self, word: str) -> bool:
        return units.is_unit(word) and not os.path.exists(word)

    def _read_all(self, text: str) -> tuple[Any, ...]:
        if self.has_auto and text.strip().lower() == "auto":
            return ("auto",)
        may_be_zero = self.least is not None
        return units.read_numbers(text, self.unit, are_whole=self.is_whole, may_be_zero=may_be_zero)


class Numbers(Number):
    """One number or several, as a tuple."""

    is_several = True

    def check(self, value: Any) -> tuple[Any, ...] | None:
        return tuple(map(super().check, listed(value))) or None

    def read(self, text: str) -> tuple[Any, ...]:
        return self._read_all(text)

    def is_continued_by(self, word: str) -> bool:
        # An input may follow a single level, and a folder may be named by its date.
        may_be_input = self.unit is units.COUNTS or not word[:1].isdigit()
        return units.are_quantities(word) and not (may_be_input and os.path.exists(word))


class Choice(Kind):
    """One of some words."""

    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def check(self, value: Any) -> str:
        word = self.read(np.dtype(value).name if isinstance(value, type) else str(value))
        if word not in self.choices:
            raise ValueError(f"is {value!r}. Choose among {', '.join(self.choices)}.")
        return word

    def read(self, text: str) -> str:
        return text.strip().lower().replace("towards", "toward")


class Letters(Kind):
    """Axes."""

    metavar = "AXES"

    def check(self, value: Any) -> str:
        return str(value).upper()


class FileName(Kind):
    """A path."""

    metavar = "FILE"

    def check(self, value: Any) -> Path:
        return Path(value)


@dataclass
class Image(Kind):
    """A path, an array or a stack. Whoever reads it checks it."""

    is_repeated: bool = False
    metavar = "FILE"

    def check(self, value: Any) -> Any:
        return value


class Names(Kind):
    """Channels, by name or by number."""

    metavar, is_repeated = "NAME[,NAME]", True

    def check(self, value: Any) -> tuple[str, ...]:
        if not (words := tuple(str(name).strip() for name in listed(value))):
            raise ValueError("names no channel. Give a name or a number.")
        return words


class ByteCount(Number):
    """A size in bytes, or text such as 4GiB."""

    def check(self, value: Any) -> int:
        from dask.utils import parse_bytes  # Slow to import, and only tiles need it.

        try:
            # dask would read a bare unit as one of it.
            count = parse_bytes(value) if any(map(str.isdigit, str(value))) else 0
        except (ValueError, TypeError, AttributeError, OverflowError):
            count = 0
        if count < 1:
            raise ValueError(f"must be a size such as 500MB or 4GiB, got {value!r}.")
        return count

    def read(self, text: str) -> str:
        return units.without_comma(text)


class Medium(Kind):
    """A refractive index, or a medium's name."""

    metavar, suggestions = "MEDIUM", tuple(REFRACTIVE_INDICES)

    def check(self, value: Any) -> float:
        try:
            return REFRACTIVE_INDICES.get(str(value).strip().lower()) or float(str(value))
        except ValueError:
            media = ", ".join(REFRACTIVE_INDICES)
            raise ValueError(f"is {value!r}: neither a refractive index nor {media}.") from None

    def read(self, text: str) -> float:
        return self.check(units.without_comma(text))


class Modes(Kind):
    """Kinds of microscope, in any spelling that a file may have, and with commas between."""

    metavar, suggestions = "MODE[,MODE]", tuple(MODES)

    def check(self, value: Any) -> tuple[str, ...]:
        names = {ome: mode for mode, ome in MODES.items()}
        words = [word.strip() for word in ",".join(map(str, listed(value))).split(",")]
        if unknown := [word for word in words if ome_mode(word) not in names]:
            raise ValueError(f"is {unknown[0]!r}. Choose among {', '.join(MODES)}.")
        return tuple(names[ome_mode(word) or ""] for word in words)


class Pinhole(NamedTuple):
    """A diameter: in Airy units, or that of the pinhole itself in micrometres."""

    size: float
    is_physical: bool


class PinholeSize(Number):
    """A number of Airy units, or text with a unit of length."""

    def check(self, value: Any) -> Pinhole:
        value = self.read(value) if isinstance(value, str) else value
        if isinstance(value, str):
            return Pinhole(super().check(float(value.removesuffix("um"))), True)
        return value if isinstance(value, Pinhole) else Pinhole(super().check(value), False)

    def read(self, text: str) -> float | str:
        is_length = "m" in text.lower()
        return f"{Number(unit=units.MICROMETRES).read(text)}um" if is_length else super().read(text)


def listed(value: object) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(value.ravel())
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
