"""Numbers, units and records as files spell them. Whatever makes no sense is unknown."""

import datetime
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cle_fft._model.stack import MIN_TWO_PHOTON_NM, REFRACTIVE_INDICES
from cle_fft._model.units import MICROMETRES, NANOMETRES, SECONDS

UNIX_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_EVEN_STEPS = 0.1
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
    return MICROMETRES.converted(number(value), unit)


def size_um(value: Any, unit: Any) -> float | None:
    return positive(coordinate_um(value, unit))


def step_um(value: Any, unit: Any) -> float | None:
    """Return a voxel's size. Its sign tells only which way the stage ran."""
    return size_um(abs(number(value) or 0), unit)


def time_s(value: Any, unit: Any) -> float | None:
    return SECONDS.converted(number(value), unit)


def date(value: Any) -> datetime.datetime | None:
    """Take ISO 8601, also with slashes in the day or a space before the zone."""
    plain = re.sub(r" (?=[-+]\d{4}$)", "", str(value).strip(" -").replace("/", "-"))
    try:
        return datetime.datetime.fromisoformat(plain)
    except ValueError:
        return None


def date_after(epoch: datetime.datetime, seconds: Any) -> datetime.datetime | None:
    """Zero is what programs write for an unknown date."""
    try:
        return epoch + datetime.timedelta(seconds=found) if (found := positive(seconds)) else None
    except OverflowError:
        return None


def seconds_between(start: datetime.datetime | None, end: datetime.datetime | None) -> float | None:
    if start is None or end is None or (start.tzinfo is None) != (end.tzinfo is None):
        return None
    return (end - start).total_seconds()


def wavelength_nm(value: Any, unit: Any) -> float | None:
    return positive(NANOMETRES.converted(number(value), unit))


def duration_s(value: Any, unit: Any) -> float | None:
    return positive(time_s(value, unit))


def record(as_json: Any) -> Any:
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
    return max(below or [line for line in lines if line >= MIN_TWO_PHOTON_NM], default=None)


def colour(channels: Iterable[Any]) -> str | None:
    """Take red, green and blue from 0 to 255."""
    levels = [round(one) for one in map(number, channels) if one is not None and 0 <= one <= 255]
    return "#{:02X}{:02X}{:02X}".format(*levels) if len(levels) == 3 else None


def packed_colour(value: Any, shift: int = 0) -> str | None:
    """Take a signed integer in which red, green and blue end `shift` bits before the end."""
    found = number(value)
    return None if found is None else f"#{int(found) >> shift & 0xFFFFFF:06X}"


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
