"""The largest voxel that keeps all that a microscope resolves (Nyquist)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cle_fft._model.stack import MODES, Channel, Stack, ome_mode
from cle_fft._psf.widths import brightest, widths_at

_MODELS_OF_MODES = {ome: model for model, ome in MODES.items()}
# Up to these ratios to the limit, little is lost. A pinhole of usual size passes hardly anything
# in the upper part of its band.
_TOLERATED = {"confocal": 1.7, "spinning_disk": 1.7, "two_photon": 1.5}
_TOLERATED_OTHERWISE = 1.15


def sampling_in_words(
    stack: Stack, channel: Channel, description: Mapping[str, Any], psf: np.ndarray
) -> tuple[str, bool]:
    """Compare the voxel with the limit along z and x, and tell whether it is too coarse."""
    optics = {
        "model": _MODELS_OF_MODES.get(ome_mode(channel.mode) or ""),
        "na": stack.na,
        "immersion_index": stack.immersion_index,
        "wavelength_nm": channel.wavelength_nm,
        "excitation_nm": channel.excitation_nm,
        **description,
    }
    axes = "zyx"[-min(psf.ndim, len(stack.voxel_size_um)) :]
    sizes = dict(zip(axes, stack.voxel_size_um[-len(axes) :], strict=True))
    if None not in sizes.values() and (limits := _limits_um(optics)):
        basis = optics["model"].replace("_", " ")
        ratios = {axis: (size or 0) / limits[axis == "z"] for axis, size in sizes.items()}
    else:
        basis = "taken as half the PSF's width"
        widths = widths_at(psf.astype(float), brightest(psf))[-len(axes) :]
        ratios = {axis: 2 / n for axis, n in zip(axes, widths, strict=True) if np.isfinite(n)}
    if not ratios:
        return "Unknown: the optics are not given, and the PSF has no width to measure.", False
    if math.isclose(ratios.get("y", 0), ratios.get("x", -1), rel_tol=0.05):
        ratios["xy"] = max(ratios.pop("y"), ratios.pop("x"))
        sizes["xy"] = sizes["x"]
    each = "; ".join(_compared(axis, sizes[axis], ratio) for axis, ratio in ratios.items())
    tolerated = _TOLERATED.get(optics["model"], _TOLERATED_OTHERWISE)
    if coarse := [axis for axis, ratio in ratios.items() if ratio > tolerated]:
        judgement = f"Undersampled in {' and '.join(coarse)}: the finest detail was not recorded."
    else:
        judgement = "Little is lost." if max(ratios.values()) > 1 else "Fine enough."
    return f"{each} ({basis}). {judgement}", bool(coarse)


def _compared(axis: str, size_um: float | None, ratio: float) -> str:
    limit = f" of {size_um / ratio:.3g} µm" if size_um else ""
    return f"{axis} {ratio:.2f} times the Nyquist limit{limit}"


def _limits_um(optics: Mapping[str, Any]) -> tuple[float, float] | None:
    """Return the lateral and the axial limit. Where patterns multiply, their bands add."""
    model, na, index = optics["model"], optics["na"], optics["immersion_index"]
    emission = optics["wavelength_nm"]
    excitation = optics["excitation_nm"] or (emission if model != "two_photon" else None)
    wavelengths = {
        "widefield": [emission],
        "confocal": [emission, excitation],
        "spinning_disk": [emission, excitation],
        "two_photon": [excitation, excitation],
    }.get(model, [None])
    if not (na and index and all(wavelengths) and na <= index):
        return None
    waves_per_um = sum(1000 / wavelength for wavelength in wavelengths)
    return 1 / (4 * na * waves_per_um), 1 / (
        2 * (index - math.sqrt(index**2 - na**2)) * waves_per_um
    )
