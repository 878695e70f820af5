"""The aberrations of a pupil, as Zernike polynomials with a root mean square of one."""

import math
import numbers
from collections.abc import Iterable, Mapping

import numpy as np
import scipy

# Pairs of a mode's name and its size in radians.
Aberrations = tuple[tuple[str, float], ...]

# The radial and the angular order. A negative one stands for the sine of the angle from x to y.
MODES = {
    "astigmatism": (2, 2),
    "astigmatism_45": (2, -2),
    "coma_x": (3, 1),
    "coma_y": (3, -1),
    "trefoil_x": (3, 3),
    "trefoil_y": (3, -3),
    "spherical": (4, 0),
    "secondary_astigmatism": (4, 2),
    "secondary_astigmatism_45": (4, -2),
    "quadrafoil": (4, 4),
    "quadrafoil_22": (4, -4),
    "secondary_coma_x": (5, 1),
    "secondary_coma_y": (5, -1),
    "secondary_spherical": (6, 0),
}
_MAX_RADIANS = 5
# A smaller one takes under 0.3% off the peak.
_WORTH_A_WORD = 0.05
_CAUSES = {
    "spherical": "the correction collar, the coverslip's thickness or the medium's index",
    "coma": "a tilted coverslip or objective",
    "astigmatism": "a bent dichroic mirror",
}


def checked_aberrations(value: object) -> Aberrations:
    """Take a mapping or pairs. The result has the order of `MODES`, and no zeros."""
    try:
        sizes = dict(value or ())  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise TypeError(
            f'aberrations must be a mapping such as {{"spherical": 0.6}}, got {value!r}.'
        ) from None
    for name, size in sizes.items():
        if name not in MODES:
            raise ValueError(f"There is no aberration {name!r}. Give some of {', '.join(MODES)}.")
        if not (isinstance(size, numbers.Real) and abs(float(size)) <= _MAX_RADIANS):
            raise ValueError(
                f"The aberration {name} is {size!r}. Give its root mean square in radians, up to "
                f"{_MAX_RADIANS}: a tenth of a wave is 0.63."
            )
    return tuple((name, float(sizes[name])) for name in MODES if sizes.get(name))


def phase_of(aberrations: Aberrations, radii: np.ndarray, angles: np.ndarray | None) -> np.ndarray:
    """The pupil's radius is one. Without `angles`, only the modes that are round count."""
    phase = np.zeros(radii.shape)
    for name, size in aberrations:
        n, m = MODES[name]
        around = 1.0 * (m == 0)
        if m and angles is not None:
            around = math.sqrt(2) * (np.cos if m > 0 else np.sin)(abs(m) * angles)
        radial = scipy.special.eval_jacobi((n - abs(m)) // 2, 0, abs(m), 2 * radii**2 - 1)
        phase += size * math.sqrt(n + 1) * radii ** abs(m) * radial * around
    return phase


def are_round(aberrations: Aberrations) -> bool:
    return not any(MODES[name][1] for name, _ in aberrations)


def scaled(aberrations: Iterable[tuple[str, float]], factor: float) -> Aberrations:
    return tuple((name, size * factor) for name, size in aberrations)


def mirrored(aberrations: Iterable[tuple[str, float]]) -> Aberrations:
    """Return those whose PSF is the mirror image along z."""
    return tuple((name, size if MODES[name][1] % 2 else -size) for name, size in aberrations)


def aberrations_in_words(aberrations: Mapping[str, float]) -> str:
    """Name each kind that matters, the largest first, with its likely cause."""
    kinds: dict[str, float] = {}
    for name, size in aberrations.items():
        order = MODES[name][0], abs(MODES[name][1])
        first = next(other for other, orders in MODES.items() if orders == order)
        kind = first.removesuffix("_x").replace("_", " ")
        kinds[kind] = math.hypot(kinds.get(kind, 0), size)
    words = [
        f"{size:.2f} rad of {kind}{' aberration' * kind.endswith('spherical')}"
        + (f" (as from {_CAUSES[kind]})" if kind in _CAUSES and size > 4 * _WORTH_A_WORD else "")
        for kind, size in sorted(kinds.items(), key=lambda pair: -pair[1])
        if size >= _WORTH_A_WORD
    ]
    return ", ".join(words) or "no aberration that matters"
