"""How each kind of microscope makes its PSF out of an objective's diffraction pattern."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cle_fft._checks import non_negative
from cle_fft._model.stack import MIN_TWO_PHOTON_NM, Z_DIRECTIONS
from cle_fft._psf import arguments, gridded, pinholes, radial, zernike
from cle_fft._psf.optics import Optics, checked_optics
from cle_fft._psf.radial import Pattern

# In pinhole diameters, as on Yokogawa's CSU-X1.
DISK_SPACING = 5.0
MAX_PINHOLE_AU = 20
# Each plane of these PSFs holds the same haze, so a deeper array gives a brighter result.
HAZY = ("widefield", "spinning_disk")
_MAX_SPACING_AU = 100
_SHEET_THICKNESSES_UM = (0.1, 200)
# The share of their light that the planes of a default shape hold.
_WIDEFIELD_SHARES = {2: 0.97, 3: 0.9}
_SECTIONED_SHARES = {2: 0.99, 3: 0.99}
# Of a hazy PSF's width without aberrations. Rays near the critical angle go much further, but
# what they add there is an even glow.
_MAX_WIDENING = 1.5

# Gives the objective's pattern for a wavelength in nanometres, and that argument's name.
_Objective = Callable[[float, str], Optics]


class _Recipe(NamedTuple):
    """A pattern, and what its default shape has to hold: `shares` of `envelope`, or of itself."""

    pattern: Pattern
    shares: dict[int, float]
    envelope: Pattern | None = None


class Model:
    """A microscope's pattern on voxels of a known size, which can be rendered at any shape."""

    def __init__(
        self,
        recipe: _Recipe,
        voxel_size_um: Sequence[float],
        z_direction: str,
        shift_um: Sequence[float],
        blur_um: Sequence[float],
    ) -> None:
        """With `shift_um`, along z, y and x, the peak lies so far from the middle.

        `blur_um` are the sigmas of a Gaussian that stands for what no pupil gives.
        """
        self._blur = np.array(blur_um, float)
        self._recipe, self.optics = recipe, recipe.pattern.optics
        self._voxel_size = arguments.voxel_size(voxel_size_um)
        self._shift = np.array(shift_um, float)[-len(self._voxel_size) :]
        self.warning = radial.check_sampling(recipe.pattern, self._voxel_size)
        if z_direction not in Z_DIRECTIONS:
            raise ValueError(f'z_direction is {z_direction!r}. Give "toward" or "away".')
        # Along z, of the defocus from one plane to the next.
        self.steps = self._voxel_size.copy()
        self.steps[:-2] *= -1 if z_direction == "away" else 1

    @functools.cached_property
    def default_shape(self) -> tuple[int, ...]:
        pattern, shares, envelope = self._recipe
        share = shares[len(self._voxel_size)]
        more = abs(self._shift) + 2 * self._blur[-len(self._shift) :]
        shape = radial.default_shape(envelope or pattern, self._voxel_size, share)
        shape = tuple((shape + 2 * np.rint(more / self._voxel_size)).astype(int).tolist())
        if shares is not _WIDEFIELD_SHARES or not self.optics.is_aberrated:
            return shape
        ideal = dataclasses.replace(self.optics, sample_index=self.optics.immersion_index)
        ideal = dataclasses.replace(ideal, aberrations=())
        *_, height, width = radial.default_shape(_of(ideal), self._voxel_size, share)
        widest = [*shape[:-2], *(int(_MAX_WIDENING * side) | 1 for side in (height, width))]
        return tuple(map(min, shape, widest))

    @property
    def pattern(self) -> Pattern:
        return self._recipe.pattern

    @property
    def radii(self) -> np.ndarray:
        """The distances to the first dark point along z, y and x, without aberrations."""
        return np.array([self.pattern.axial_radius, *[self.optics.airy_radius] * 2])

    @functools.cached_property
    def peak(self) -> np.ndarray:
        """The defocus, y and x of the point that comes to lie in the middle."""
        if zernike.are_round(self.optics.aberrations):
            return np.array([self.optics.focus, 0, 0])
        return gridded.peak_of(self.pattern)

    def render(self, shape: Sequence[int] | None) -> np.ndarray:
        ndim = len(self.steps)
        lengths = self.default_shape if shape is None else arguments.psf_shape(shape, ndim)
        if zernike.are_round(self.optics.aberrations) and not any([*self._shift, *self._blur]):
            return arguments.normalised(radial.render(self.pattern, self.steps, lengths))
        centre = self.peak - np.pad(np.sign(self.steps) * self._shift, (3 - ndim, 0))
        values = gridded.render(
            self.pattern, self.steps, lengths, centre.tolist(), self._blur.tolist()
        )
        return arguments.normalised(values)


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
    aberrations: object = None,
    apodisation: float = 0.0,
    shift_um: Sequence[float] = (0, 0, 0),
    blur_um: Sequence[float] = (0, 0, 0),
    **particulars: Any,
) -> Model:
    """Take the name of a public function, and its arguments but for the shape."""
    sizes, wavelengths = zernike.checked_aberrations(aberrations), []

    def objective(wavelength_nm: float, name: str) -> Optics:
        media = (immersion_index, sample_index, depth_um)
        optics = checked_optics(na, wavelength_nm, *media, vectorial, apodisation, name)
        # The radians are those of the first wavelength. Any other travels the same paths.
        wavelengths.append(wavelength_nm)
        own = zernike.scaled(sizes, wavelengths[0] / wavelength_nm)
        return dataclasses.replace(optics, aberrations=own)

    return Model(
        MODELS[model](objective, **particulars), voxel_size_um, z_direction, shift_um, blur_um
    )


def strehl_ratio(aberrations: object = None, **arguments: Any) -> float:
    """Return the peak of a pupil's pattern over that without its aberrations."""
    peaks = []
    for model in (model_of(**arguments, aberrations=aberrations), model_of(**arguments)):
        pattern = _of(model.optics)
        z, y, x = gridded.peak_of(pattern)
        peaks.append(gridded.render(pattern, np.zeros(3), (1, 1, 1), (z, y, x)).item())
    return peaks[0] / peaks[1]


def _of(optics: Optics) -> Pattern:
    return Pattern(optics, optics.intensity, optics.on_grid)


def _widefield(objective: _Objective, wavelength_nm: float) -> _Recipe:
    emission = objective(wavelength_nm, "wavelength_nm")
    return _Recipe(_of(emission), _WIDEFIELD_SHARES)


def _confocal(
    objective: _Objective,
    wavelength_nm: float,
    pinhole_au: float = 1.0,
    excitation_nm: float | None = None,
) -> _Recipe:
    emission = objective(wavelength_nm, "wavelength_nm")
    detected = Pattern(
        emission,
        functools.partial(pinholes.through_a_pinhole, emission, _checked_pinhole(pinhole_au)),
        functools.partial(pinholes.through_a_pinhole_on_grid, emission, pinhole_au),
    )
    return _Recipe(_scanned(objective, detected, excitation_nm), _SECTIONED_SHARES)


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
    disk = (envelope.optics, pinhole_au, spacing_au)
    detected = Pattern(
        envelope.optics,
        functools.partial(pinholes.through_a_disk, *disk),
        functools.partial(pinholes.through_a_disk_on_grid, *disk),
    )
    return _Recipe(_scanned(objective, detected, excitation_nm), shares, envelope)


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
    pattern = Pattern(
        laser, lambda *at: laser.intensity(*at) ** 2, lambda *at: laser.on_grid(*at) ** 2, 2
    )
    return _Recipe(pattern, _SECTIONED_SHARES)


def _light_sheet(objective: _Objective, wavelength_nm: float, sheet_thickness_um: float) -> _Recipe:
    emission = objective(wavelength_nm, "wavelength_nm")
    thickness = non_negative(sheet_thickness_um, "sheet_thickness_um")
    if not _SHEET_THICKNESSES_UM[0] <= thickness <= _SHEET_THICKNESSES_UM[1]:
        raise ValueError(
            f"sheet_thickness_um is {sheet_thickness_um}. Give the sheet's full width at half "
            "maximum in micrometres, usually 1 to 10."
        )

    def sheet(defocus: np.ndarray) -> np.ndarray:
        return 0.5 ** ((2 * (defocus[:, None] - emission.focus) / thickness) ** 2)

    pattern = Pattern(
        emission,
        lambda defocus, radii: sheet(defocus) * emission.intensity(defocus, radii),
        lambda defocus, samples: sheet(defocus)[..., None] * emission.on_grid(defocus, samples),
        thickness=thickness,
    )
    return _Recipe(pattern, _WIDEFIELD_SHARES)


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


def _scanned(objective: _Objective, detected: Pattern, excitation_nm: float | None) -> Pattern:
    """Multiply a laser's focus by the share of the emission that is `detected`."""
    emission = detected.optics
    laser = emission if excitation_nm is None else objective(excitation_nm, "excitation_nm")
    return Pattern(
        emission,
        lambda *at: laser.intensity(*at) * detected.intensity(*at),
        lambda *at: laser.on_grid(*at) * detected.on_grid(*at),
        1 + emission.wavelength / laser.wavelength,
    )
