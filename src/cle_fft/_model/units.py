"""Units, and numbers as users type them: 520nm, 0.3 µm, 0.3, 0.1, 0.1 and 0.3x0.1x0.1."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

_PREFIXES = {
    24: ("Y", "yotta"), 21: ("Z", "zetta"), 18: ("E", "exa"), 15: ("P", "peta"), 12: ("T", "tera"),
    9: ("G", "giga"), 6: ("M", "mega"), 3: ("k", "kilo"), 2: ("h", "hecto"), 1: ("da", "deca"),
    0: ("", ""), -1: ("d", "deci"), -2: ("c", "centi"), -3: ("m", "milli"), -6: ("μ", "micro"),
    -9: ("n", "nano"), -12: ("p", "pico"), -15: ("f", "femto"), -18: ("a", "atto"),
    -21: ("z", "zepto"), -24: ("y", "yocto"),
}  # fmt: skip


def _sizes(symbol: str, word: str, size: float, others: dict[float, str]) -> dict[str, float]:
    """Return the size of each unit, with every SI prefix. `others` has spellings by size."""
    units = {name: factor for factor, names in others.items() for name in names.split()}
    for power, (short, long) in _PREFIXES.items():
        units[short + symbol] = units[long + word] = size * 10.0**power
    return units


_LENGTHS = _sizes(
    "m",
    "meter",
    1e6,
    {
        1e-4: "å angstrom",
        1.0: "um micron \\u00b5m \\u03bcm",
        25.4: "thou",
        25400 / 72: "pt",
        25400 / 12: "li",
        25400.0: "in inch inches",
        304800.0: "ft foot",
        914400.0: "yd yard",
        1609344e3: "mi mile",
        1.495978707e17: "ua",
        9.4607304725808e21: "ly",
        3.0856775814914e22: "pc parsec",
    },
)
_DURATIONS = _sizes(
    "s",
    "second",
    1.0,
    {1e-6: "us", 1e-3: "msec", 1.0: "sec", 60.0: "min minute", 3600.0: "h hr hour", 864e2: "d day"},
)
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,4})?)([^\W\d]*)")
_BETWEEN_NUMBERS = re.compile(r"[\s,;]+|(?<!p)[x\N{MULTIPLICATION SIGN}](?![^\W\d])")
_BRACKETS = "()[] "
_TYPED_LENGTHS = ("nm", "um", "μm", "micron", "microns", "mm")
_UNIT_WORDS = re.compile("|".join(_TYPED_LENGTHS) + "|au|airy|px|counts|adu|[kmgt]i?b?")


class Unit(NamedTuple):
    """A unit, the size of each of its kind, and those that a user may type."""

    symbol: str = ""
    sizes: Mapping[str, float] = {}
    typed: tuple[str, ...] = ()

    def converted(self, amount: float | None, unit: object) -> float | None:
        """Return so many of `unit` in this one, or None if that makes no sense."""
        name = unicodedata.normalize("NFKC", str(unit)).strip()
        # Mm is not mm, but MM and Microns are what they seem.
        word = name.lower().replace("metre", "meter")
        size = (
            self.sizes.get(name) or self.sizes.get(word) or self.sizes.get(word.removesuffix("s"))
        )
        if amount is None or size is None:
            return None
        # The rounding makes 130nm the same float as 0.13.
        value = float(f"{amount * size / self.sizes[self.symbol.replace('µ', 'u')]:.12g}")
        return value if math.isfinite(value) else None


MICROMETRES = Unit("µm", _LENGTHS, _TYPED_LENGTHS)
NANOMETRES = Unit("nm", _LENGTHS, _TYPED_LENGTHS)
SECONDS = Unit("s", _DURATIONS)
AIRY_UNITS = Unit("AU", {"AU": 1, "au": 1, "airy": 1}, ("au", "airy"))
PIXELS = Unit("px", {"px": 1}, ("px",))
COUNTS = Unit("counts", {"counts": 1, "adu": 1}, ("counts", "adu"))
NO_UNIT = Unit()


def read_numbers(
    text: str, unit: Unit, *, are_whole: bool = False, may_be_zero: bool = False
) -> tuple[float, ...]:
    """Return them in `unit`. A unit after the last number holds for all."""
    plain = _plain(text).strip(_BRACKETS)
    if not are_whole and _has_decimal_comma(plain, may_be_zero):
        raise _decimal_comma(text)
    words = filter(None, _BETWEEN_NUMBERS.split(re.sub(r"\s+(?=[^\W\dx])", "", plain)))
    matches = [_NUMBER.fullmatch(word) for word in words]
    pairs = [match.groups() for match in matches if match]
    if not pairs or len(pairs) < len(matches):
        raise ValueError(f"{text!r} is not a number.")
    shared = "" if any(typed for _, typed in pairs[:-1]) else pairs[-1][1]
    numbers: list[float] = []
    for digits, typed in ((digits, typed or shared) for digits, typed in pairs):
        if typed and typed not in unit.typed:
            remedy = f"Use {', '.join(unit.typed)}, or none." if unit.typed else "Leave it out."
            raise ValueError(f"{text!r} has the unit {typed}, which does not fit. {remedy}")
        if are_whole and not re.fullmatch(r"[-+]?\d{1,100}(\.0*)?", digits):
            raise ValueError(f"{text!r} is not a whole number.")
        number = unit.converted(float(digits), typed) or float(digits)
        numbers.append(int(digits.partition(".")[0]) if are_whole else number)
    return tuple(numbers)


def without_comma(text: str) -> str:
    """Check the text of a single value."""
    if re.search(r"\d,\d", text):
        raise _decimal_comma(text)
    return text


def is_unit(word: str) -> bool:
    return bool(_UNIT_WORDS.fullmatch(_plain(word).strip(_BRACKETS + ",;")))


def are_quantities(text: str) -> bool:
    """Tell whether it holds nothing but numbers and units."""
    words = filter(None, _BETWEEN_NUMBERS.split(_plain(text).strip(_BRACKETS)))
    units = (match[2] if (match := _NUMBER.fullmatch(word)) else word for word in words)
    return all(not unit or is_unit(unit) for unit in units)


def _has_decimal_comma(text: str, may_be_zero: bool) -> bool:
    """A comma also separates numbers: 460,520 is two, but 0,3, 100,5 and 1,5 1,5 are not."""
    is_spaced = len(text.split()) > 1 and re.search(r"\d,\d\d?(?!\d)", text)
    has_tenths = re.fullmatch(r"\d\d+,[1-9]\D*", text)
    starts_with_zero = not may_be_zero and re.search(r"(?<!\d)0\d*,\d", text)
    return "." not in text and bool(is_spaced or has_tenths or starts_with_zero)


def _plain(text: str) -> str:
    """The micro sign and the Greek letter become one, as do the two minus signs."""
    return unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")


def _decimal_comma(text: str) -> ValueError:
    return ValueError(
        f"{text!r} seems to have a decimal comma. Write decimals with a point, as in 0.3, and "
        "several values with spaces between them."
    )
