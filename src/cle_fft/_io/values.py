"""Numbers, units and records as files spell them. Whatever makes no sense is unknown."""

import json
import math
import unicodedata
from typing import Any

_MICROMETRES = {
    1e-6: ("pm", "picometer"),
    1e-4: ("å", "angstrom"),
    1e-3: ("nm", "nanometer", "nanometre"),
    1.0: ("um", "μm", "\\u00b5m", "\\u03bcm", "micron", "micrometer", "micrometre"),
    1e3: ("mm", "millimeter", "millimetre"),
    1e4: ("cm", "centimeter", "centimetre"),
    25400.0: ("in", "inch", "inches"),
    1e6: ("m", "meter", "metre"),
}
_SECONDS = {
    1e-6: ("us", "μs", "microsecond"),
    1e-3: ("ms", "msec", "millisecond"),
    1.0: ("s", "sec", "second"),
    60.0: ("min", "minute"),
    3600.0: ("h", "hr", "hour"),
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


def _converted(value: Any, unit: Any, table: dict[float, tuple[str, ...]]) -> float | None:
    amount, name = number(value), unicodedata.normalize("NFKC", str(unit)).strip().lower()
    for factor, spellings in table.items():
        if amount is not None and (name in spellings or name.removesuffix("s") in spellings):
            return number(f"{amount * factor:.12g}")
    return None
