"""Numbers as users type them: 520nm, 0.3 µm, 0.3, 0.1, 0.1 and 0.3x0.1x0.1."""

import re
import unicodedata
from argparse import ArgumentTypeError
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

_NANOMETRES = {"nm": 1, "um": 1000, "μm": 1000, "micron": 1000, "microns": 1000, "mm": 10**6}
# For each unit that may be typed, the factor that leads to the unit in the name.
NANOMETRES = {unit: Decimal(size) for unit, size in _NANOMETRES.items()}
MICROMETRES = {unit: size / 1000 for unit, size in NANOMETRES.items()}
AIRY_UNITS = {"au": Decimal(1), "airy": Decimal(1)}
PIXELS = {"px": Decimal(1)}
COUNTS = {"counts": Decimal(1), "adu": Decimal(1)}

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,4})?)([^\W\d]*)")
_BETWEEN_NUMBERS = re.compile(r"[\s,;]+|(?<!p)[x\N{MULTIPLICATION SIGN}](?![^\W\d])")
_BRACKETS = "()[] "
_UNIT_WORDS = re.compile("|".join([*NANOMETRES, *AIRY_UNITS, *PIXELS, *COUNTS, "[kmgt]i?b?"]))


@dataclass(frozen=True, eq=False)
class Numbers:
    """The type of a flag that takes several numbers. A unit after the last one holds for all."""

    kind: type[int] | type[float] = float
    units: Mapping[str, Decimal] = field(default_factory=dict)
    allows_zero: bool = False

    def __call__(self, text: str) -> tuple[float, ...]:
        plain = _plain(text).strip(_BRACKETS)
        if self._has_decimal_comma(plain):
            raise ArgumentTypeError(_decimal_comma(text))
        words = filter(None, _BETWEEN_NUMBERS.split(re.sub(r"\s+(?=[^\W\dx])", "", plain)))
        matches = [_NUMBER.fullmatch(word) for word in words]
        pairs = [match.groups() for match in matches if match]
        if not pairs or len(pairs) < len(matches):
            raise ArgumentTypeError(f"{text!r} is not a number.")
        shared = "" if any(unit for _, unit in pairs[:-1]) else pairs[-1][1]
        return tuple(self._converted(text, digits, unit or shared) for digits, unit in pairs)

    def _has_decimal_comma(self, text: str) -> bool:
        """A comma also separates numbers: 460,520 is two, but 0,3, 100,5 and 1,5 1,5 are not."""
        if self.kind is int or "." in text:
            return False
        is_spaced = len(text.split()) > 1 and re.search(r"\d,\d\d?(?!\d)", text)
        has_tenths = re.fullmatch(r"\d\d+,[1-9]\D*", text)
        starts_with_zero = not self.allows_zero and re.search(r"(?<!\d)0\d*,\d", text)
        return bool(is_spaced or has_tenths or starts_with_zero)

    def _converted(self, text: str, digits: str, unit: str) -> float:
        if unit and unit not in self.units:
            remedy = f"Use {', '.join(self.units)}, or none." if self.units else "Leave it out."
            raise ArgumentTypeError(f"{text!r} has the unit {unit}, which does not fit. {remedy}")
        if self.kind is int and not re.fullmatch(r"[-+]?\d{1,100}(\.0*)?", digits):
            raise ArgumentTypeError(f"{text!r} is not a whole number.")
        # Decimals make 130nm the same float as 0.13.
        return self.kind(Decimal(digits) * self.units.get(unit, 1))


class Number(Numbers):
    """The type of a flag that takes one number."""

    def __call__(self, text: str) -> float:  # type: ignore[override]
        value, *others = super().__call__(without_comma(text))
        if others:
            raise ArgumentTypeError(f"{text!r} is several numbers. Give one.")
        return value


def without_comma(text: str) -> str:
    """The type of a flag whose one value is read later."""
    if re.search(r"\d,\d", text):
        raise ArgumentTypeError(_decimal_comma(text))
    return text


def is_unit(word: str) -> bool:
    return bool(_UNIT_WORDS.fullmatch(_plain(word).strip(_BRACKETS + ",;")))


def continues_numbers(word: str) -> bool:
    """Tell whether a word of the command line could belong to a list of numbers."""
    parts = filter(None, _BETWEEN_NUMBERS.split(_plain(word).strip(_BRACKETS)))
    return all(_is_quantity(part) or is_unit(part) for part in parts)


def _is_quantity(word: str) -> bool:
    match = _NUMBER.fullmatch(word)
    return bool(match and (not match[2] or is_unit(match[2])))


def _plain(text: str) -> str:
    """The micro sign and the Greek letter become one, as do the two minus signs."""
    return unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")


def _decimal_comma(text: str) -> str:
    return (
        f"{text!r} seems to have a decimal comma. Write decimals with a point, as in 0.3, and "
        "several values with spaces between them."
    )
