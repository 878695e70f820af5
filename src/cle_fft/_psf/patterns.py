"""How each kind of microscope makes its PSF out of an objective's diffraction pattern."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from cle_fft._checks import non_negative
from cle_fft._model.stack import MIN_TWO_PHOTON_NM, Z_DIRECTIONS
from cle_fft._psf import arguments, radial
from cle_fft._psf.optics import Optics, checked_optics
from cle_fft._psf.radial import RadialPattern

# In pinhole diameters, as on Yokogawa's CSU-X1.
DISK_SPACING = 5.0
MAX_PINHOLE_AU = 20
_MAX_SPACING_AU = 100
_SHEET_THICKNESSES_UM = (0.1, 200)
# The share of their light that the planes of a default shape hold.
_WIDEFIELD_SHARES = {2: 0.97, 3: 0.9}
_SECTIONED_SHARES = {2: 0.99, 3: 0.99}

# Gives the objective's pattern for a wavelength in nanometres, and that argument's name.
_Objective = Callable[[float, str], Optics]


class _Recipe(NamedTuple):
    """A pattern, and what its default shape has to hold: `shares` of `envelope`, or of itself."""

    pattern: RadialPattern
    shares: dict[int, float]
    envelope: RadialPattern | None = None


class Model:
    """A microscope's pattern on voxels of a known size, which can be rendered at any shape."""

    def __init__(self, recipe: _Recipe, voxel_size_um: Sequence[float], z_direction: str) -> None:
        self._recipe, self.optics = recipe, recipe.pattern.optics
        self._voxel_size = arguments.voxel_size(voxel_size_um)
        self.warning = radial.check_sampling(recipe.pattern, self._voxel_size)
        if z_direction not in Z_DIRECTIONS:
            raise ValueError(f'z_direction is {z_direction!r}. Give "toward" or "away".')
        self._steps = self._voxel_size.copy()
        self._steps[:-2] *= -1 if z_direction == "away" else 1

    @functools.cached_property
    def default_shape(self) -> tuple[int, ...]:
        pattern, shares, envelope = self._recipe
        share = shares[len(self._voxel_size)]
        return radial.default_shape(envelope or pattern, self._voxel_size, share)

    def render(self, shape: Sequence[int] | None) -> np.ndarray:
        ndim = len(self._voxel_size)
        lengths = self.default_shape if shape is None else arguments.psf_shape(shape, ndim)
        return arguments.normalised(radial.render(self._recipe.pattern, self._steps, lengths))


def model_of(
    model: str,
    *,
    na: float,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    sample_index: float | None = None,
    depth_um: float = 0.0,
    vectorial: bool = False,
    z_direction: str = "toward",
    **particulars: Any,
) -> Model:
    """Take the name of a public function, and its arguments but for the shape."""

    def objective(wavelength_nm: float, name: str) -> Optics:
        media = (immersion_index, sample_index, depth_um)
        return checked_optics(na, wavelength_nm, *media, vectorial, name)

    return Model(MODELS[model](objective, **particulars), voxel_size_um, z_direction)


def _widefield(objective: _Objective, wavelength_nm: float) -> _Recipe:
    emission = objective(wavelength_nm, "wavelength_nm")
    return _Recipe(RadialPattern(emission, emission.intensity), _WIDEFIELD_SHARES)


def _confocal(
    objective: _Objective,
    wavelength_nm: float,
    pinhole_au: float = 1.0,
    excitation_nm: float | None = None,
) -> _Recipe:
    emission = objective(wavelength_nm, "wavelength_nm")
    detected = functools.partial(_through_a_pinhole, emission, _checked_pinhole(pinhole_au))
    return _Recipe(_scanned(objective, emission, detected, excitation_nm), _SECTIONED_SHARES)


def _spinning_disk(
    objective: _Objective,
    wavelength_nm: float,
    pinhole_au: float = 1.0,
    excitation_nm: float | None = None,
    disk_spacing: float = DISK_SPACING,
) -> _Recipe:
    # Its haze reaches as far as a widefield microscope's.
    envelope, shares, _ = _widefield(objective, wavelength_nm)
    spacing_au = _checked_pinhole(pinhole_au) * non_negative(disk_spacing, "disk_spacing")
    if disk_spacing < 1 or not 0 < spacing_au <= _MAX_SPACING_AU:
        raise ValueError(
            f"Pinholes of {pinhole_au} Airy units, {disk_spacing} diameters apart, make no disk. "
            "Give the spacing in pinhole diameters, usually 5 or 10, and a pinhole above zero."
        )
    detected = functools.partial(_through_a_disk, envelope.optics, pinhole_au, spacing_au)
    return _Recipe(_scanned(objective, envelope.optics, detected, excitation_nm), shares, envelope)


def _two_photon(
    objective: _Objective, wavelength_nm: float | None = None, excitation_nm: float | None = None
) -> _Recipe:
    if excitation_nm is not None:
        laser = objective(excitation_nm, "excitation_nm")
    elif wavelength_nm and non_negative(wavelength_nm, "wavelength_nm") >= MIN_TWO_PHOTON_NM:
        laser = objective(wavelength_nm, "wavelength_nm")
    else:
        raise ValueError(
            "A two-photon PSF depends on the laser's wavelength and not on the emission's. "
            "Give excitation_nm, such as 920."
        )
    pattern = RadialPattern(laser, lambda defocus, radii: laser.intensity(defocus, radii) ** 2, 2)
    return _Recipe(pattern, _SECTIONED_SHARES)


def _light_sheet(objective: _Objective, wavelength_nm: float, sheet_thickness_um: float) -> _Recipe:
    emission = objective(wavelength_nm, "wavelength_nm")
    thickness = non_negative(sheet_thickness_um, "sheet_thickness_um")
    if not _SHEET_THICKNESSES_UM[0] <= thickness <= _SHEET_THICKNESSES_UM[1]:
        raise ValueError(
            f"sheet_thickness_um is {sheet_thickness_um}. Give the sheet's full width at half "
            "maximum in micrometres, usually 1 to 10."
        )

    def intensity(defocus: np.ndarray, radii: np.ndarray) -> np.ndarray:
        sheet = 0.5 ** ((2 * (defocus - emission.focus) / thickness) ** 2)
        return sheet[:, None] * emission.intensity(defocus, radii)

    return _Recipe(RadialPattern(emission, intensity, thickness=thickness), _WIDEFIELD_SHARES)


# By the name of the public function.
MODELS: dict[str, Callable[..., _Recipe]] = {
    "widefield": _widefield,
    "confocal": _confocal,
    "spinning_disk": _spinning_disk,
    "two_photon": _two_photon,
    "light_sheet": _light_sheet,
}


def _checked_pinhole(pinhole_au: float) -> float:
    if non_negative(pinhole_au, "pinhole_au") > MAX_PINHOLE_AU:
        raise ValueError(f"pinhole_au is {pinhole_au}. Give it in Airy units, usually near 1.")
    return pinhole_au


def _scanned(
    objective: _Objective,
    emission: Optics,
    detected: Callable[[np.ndarray, np.ndarray], np.ndarray],
    excitation_nm: float | None,
) -> RadialPattern:
    """Multiply a laser's focus by the share of the emission that is `detected`."""
    laser = emission if excitation_nm is None else objective(excitation_nm, "excitation_nm")
    return RadialPattern(
        emission,
        lambda defocus, radii: laser.intensity(defocus, radii) * detected(defocus, radii),
        1 + emission.wavelength / laser.wavelength,
    )


def _through_a_pinhole(
    emission: Optics, pinhole_au: float, defocus: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    pinhole, step = pinhole_au * emission.airy_radius, radii[1]
    # Points that cover half of the pinhole; the other half mirrors them.
    rings, ring_weights = radial.legendre_nodes(pinhole, emission.airy_radius)
    rings = (rings + 1) / 2
    spokes = 2 * len(rings)
    points = pinhole * np.outer(rings, np.exp(1j * np.pi * (np.arange(spokes) + 0.5) / spokes))
    weights = np.outer(rings * ring_weights, np.ones(spokes))

    wider = np.arange(len(radii) + math.ceil(pinhole / step) + 1) * step
    positions = np.abs(radii[:, None] - points.ravel()) / step
    return radial.weighted_means(emission.intensity(defocus, wider), positions, weights)


def _through_a_disk(
    emission: Optics, pinhole_au: float, spacing_au: float, defocus: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Sum over an endless hexagonal lattice of pinholes, and average over its turning.

    That is a Fourier series, which ends at the objective's highest frequency.
    """
    airy = emission.airy_radius
    lowest, highest = 1 / (math.sqrt(3) * spacing_au * airy), 2 * emission.na / emission.wavelength
    steps = np.arange(-math.ceil(1.2 * highest / lowest), math.ceil(1.2 * highest / lowest) + 1)
    squares = np.add.outer(steps**2, steps**2) + np.outer(steps, steps)
    squares, counts = np.unique(squares[squares < (highest / lowest) ** 2], return_counts=True)
    frequencies = 2 * np.pi * lowest * np.sqrt(squares)

    # Beyond the cone of rays and some rings, the light is faint.
    slope = math.tan(math.asin(0.97 * emission.na / emission.immersion_index))
    reach = slope * (np.abs(defocus - emission.focus).max() + abs(emission.focus)) + 30 * airy
    nodes, weights = radial.legendre_nodes(reach, airy)
    rings = reach * (nodes + 1) / 2
    light = emission.intensity(defocus, rings) * (rings * weights * reach)
    transfer = light @ scipy.special.j0(np.outer(rings, frequencies))
    rim = frequencies * pinhole_au * airy
    pinhole = counts * (scipy.special.j0(rim) + scipy.special.jv(2, rim))
    return ((transfer * pinhole) @ scipy.special.j0(np.outer(frequencies, radii))).clip(0)
