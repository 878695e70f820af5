"""Numbers, units and records as files spell them. Whatever makes no sense is unknown."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cle_fft._io.stack import REFRACTIVE_INDICES

_PREFIXES = {
    24: ("Y", "yotta"), 21: ("Z", "zetta"), 18: ("E", "exa"), 15: ("P", "peta"), 12: ("T", "tera"),
    9: ("G", "giga"), 6: ("M", "mega"), 3: ("k", "kilo"), 2: ("h", "hecto"), 1: ("da", "deca"),
    0: ("", ""), -1: ("d", "deci"), -2: ("c", "centi"), -3: ("m", "milli"), -6: ("μ", "micro"),
    -9: ("n", "nano"), -12: ("p", "pico"), -15: ("f", "femto"), -18: ("a", "atto"),
    -21: ("z", "zepto"), -24: ("y", "yocto"),
}  # fmt: skip


def _units(symbol: str, word: str, size: float, others: dict[float, str]) -> dict[str, float]:
    """Return the size of each unit, with every SI prefix. `others` has spellings by size."""
    units = {name: factor for factor, names in others.items() for name in names.split()}
    for power, (short, long) in _PREFIXES.items():
        units[short + symbol] = units[long + word] = size * 10.0**power
    return units


_MICROMETRES = _units(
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
_SECONDS = _units(
    "s",
    "second",
    1.0,
    {1e-6: "us", 1e-3: "msec", 1.0: "sec", 60.0: "min minute", 3600.0: "h hr hour", 864e2: "d day"},
)
_EVEN_STEPS = 0.1
_SHORTEST_TWO_PHOTON_NM = 690
_TRANSMITTED = re.compile(
    r"(?<![a-z])(bf|bright.?field|dic|dia|phase|t.?pmt|td|tl|trans(mitted|mission)?)(?![a-z])", re.I
)
_IMMERSIONS = {
    "silicone": r"sil(icone?)?",
    "glycerol": r"glyc?(erol|erine?)?",
    "oil": "oil",
    "water": r"water(dipping)?|wi?",
    "air": "air|dry",
}


def number(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def positive(value: Any) -> float | None:
    result = number(value)
    return result if result and result > 0 else None


def text(value: Any) -> str | None:
    return None if value is None else str(value)


def coordinate_um(value: Any, unit: Any) -> float | None:
    return _converted(value, unit, _MICROMETRES)


def size_um(value: Any, unit: Any) -> float | None:
    return positive(coordinate_um(value, unit))


def wavelength_nm(value: Any, unit: Any) -> float | None:
    size = size_um(value, unit)
    return size and positive(f"{1000 * size:.12g}")


def duration_s(value: Any, unit: Any) -> float | None:
    return positive(_converted(value, unit, _SECONDS))


def record(as_json: Any) -> dict[str, Any]:
    try:
        value = json.loads(as_json)
    except (TypeError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def even_step(places: Iterable[Any]) -> float | None:
    """Return the distance between times or positions, if they are evenly spaced."""
    numbers = [number(place) for place in places]
    if len(numbers) < 2 or None in numbers:
        return None
    steps = np.diff(np.array(numbers))
    mean = abs(steps.mean())
    return positive(f"{mean:.9g}") if np.ptp(steps) <= _EVEN_STEPS * mean else None


def middle(band: Sequence[Any]) -> float | None:
    """Return the middle of a detector's band, given as its two edges or as one number."""
    edges = [edge for edge in map(positive, band) if edge]
    return round(sum(edges) / len(edges), 1) if 1 <= len(edges) == len(band) <= 2 else None


def exciting_line(lines: Sequence[float], emission: float | None) -> float | None:
    """Of lasers that shine at once, choose the nearest below the emission, or an infrared one."""
    below = [line for line in lines if 0 < line < (emission or 0)]
    return max(below or [line for line in lines if line >= _SHORTEST_TWO_PHOTON_NM], default=None)


def names_transmitted_light(name: Any) -> bool:
    return bool(_TRANSMITTED.search(str(name)))


def colour(channels: Iterable[Any]) -> str | None:
    """Take red, green and blue from 0 to 255."""
    levels = [round(one) for one in map(number, channels) if one is not None and 0 <= one <= 255]
    return "#{:02X}{:02X}{:02X}".format(*levels) if len(levels) == 3 else None


def hex_colour(value: Any) -> str | None:
    """Take RRGGBB or AARRGGBB, with or without #."""
    found = re.fullmatch(r"#?(?:[0-9A-F]{2})?([0-9A-F]{6})", str(value).strip().upper())
    return f"#{found[1]}" if found else None


def immersion_index(words: Any) -> float | None:
    """Return the index of the medium that a text names, such as "63x/1.30 GLYC"."""
    for medium, pattern in _IMMERSIONS.items():
        if re.search(rf"(?<![a-z])({pattern})(?![a-z/])", str(words), re.IGNORECASE):
            return REFRACTIVE_INDICES[medium]
    return None


def objective_fields(name: Any) -> dict[str, float | None]:
    """Return the fields of `Stack` that a name such as "Plan-Apochromat 63x/1.4 Oil" holds."""
    found = re.search(r"(\d+(?:\.\d+)?)\s?x(?:\s?/\s?([01][.,]\d+)(?![\d-]))?", str(name), re.I)
    na = positive(found[2].replace(",", ".")) if found and found[2] else None
    # Makers name the medium unless it is air.
    is_dry = na is not None and na < 1 and not re.search("imm|multi", str(name), re.I)
    return {
        "magnification": positive(found[1]) if found else None,
        "na": na,
        "immersion_index": immersion_index(name) or (1.0 if is_dry else None),
    }


def _converted(value: Any, unit: Any, units: dict[str, float]) -> float | None:
    amount, name = number(value), unicodedata.normalize("NFKC", str(unit)).strip()
    # Mm is not mm, but MM and Microns are what they seem.
    word = name.lower().replace("metre", "meter")
    singular = word.removesuffix("s")
    factor = units.get(name) or units.get(word) or units.get(singular)
    return None if amount is None or factor is None else number(f"{amount * factor:.12g}")
