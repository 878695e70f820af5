"""An objective's pupil, and its diffraction pattern. Lengths are micrometres.

The phase is Gibson and Lanni's (1992). The vectorial pattern is Richards and Wolf's (1959), with
Fresnel's coefficients at the coverslip. It holds for dipoles that rotate freely, and for a laser
that is polarised circularly.
"""

import functools
import math
import numbers
from dataclasses import dataclass

import numpy as np
import scipy

from cle_fft._checks import non_negative
from cle_fft._psf.zernike import Aberrations, phase_of

_WAVELENGTHS_NM = (100, 20_000)
_LOWEST_NA = 0.001
_INDICES = (1.0, 2.5)
_SPLINE_STEPS_PER_AIRY_RADIUS = 8
_MIN_PUPIL_POINTS = 40
_MAX_APODISATION = 10


@dataclass(frozen=True)
class Optics:
    """An objective, one wavelength, and a source at `depth` below the coverslip."""

    na: float
    wavelength: float
    immersion_index: float
    sample_index: float
    depth: float
    is_vectorial: bool = False
    # In radians at this wavelength.
    aberrations: Aberrations = ()
    # The amplitude at the pupil's rim is exp(-apodisation).
    apodisation: float = 0.0

    @property
    def airy_radius(self) -> float:
        return 0.61 * self.wavelength / self.na

    @property
    def axial_radius(self) -> float:
        """The distance from the focus to the first dark point on the axis, without aberration."""
        index = self.immersion_index
        return self.wavelength / (index - math.sqrt(index**2 - self.na**2))

    @property
    def cone_slope(self) -> float:
        """How fast the light spreads with defocus, but for the faint rays at the very rim."""
        return math.tan(math.asin(0.97 * self.na / self.immersion_index))

    @property
    def is_aberrated(self) -> bool:
        """Beyond the critical angle, Fresnel's coefficients have a phase even at no depth."""
        has_phase = self.is_vectorial and self.na > self.sample_index
        is_mismatched = self.sample_index != self.immersion_index and (self.depth > 0 or has_phase)
        return is_mismatched or bool(self.aberrations)

    def intensity(self, defocus: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Return the intensity at (defocus, radius), with the round aberrations alone."""
        step = self.airy_radius / _SPLINE_STEPS_PER_AIRY_RADIUS
        knots = np.arange(math.ceil(radii.max() / step) + 4) * step
        if not self.is_vectorial or len(knots) >= len(radii):
            return self._integrated(defocus, radii)
        # Three integrals are slow, and the pattern is smooth.
        values, flat = self._integrated(defocus, knots), (1, np.zeros(len(defocus)))
        spline = scipy.interpolate.CubicSpline(knots, values, axis=1, bc_type=(flat, "not-a-knot"))
        return spline(radii).clip(0)

    def on_grid(self, defocus: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Return the intensity at (defocus, y, x), on the scale of `intensity`.

        The pupil is small, so two products of matrices beat a transform that is padded to the grid.
        """
        # A sampled pupil repeats its pattern, which has to stay clear of the samples.
        spread = self.cone_slope * (np.abs(defocus).max() + self.depth)
        period = samples[-1] + max(spread + 10 * self.airy_radius, samples[-1])
        count = max(8 * math.ceil(period * self.na / self.wavelength / 4), _MIN_PUPIL_POINTS)
        places, radii, angles, areas = _pupil_grid(count)
        advance, pupil, amplitudes = self._pupil(radii, angles)
        if self.is_vectorial:
            level, tilted, twisted = amplitudes
            turns = [turn(m * angles) for m in (1, 2) for turn in (np.cos, np.sin)]
            amplitudes = [level, *np.multiply([tilted, tilted, twisted, twisted], turns)]
        fields = (np.array(amplitudes) * (pupil * areas)).astype(np.complex64)
        phases = (defocus[:, None, None] * advance).astype(np.float32)
        fields = fields[:, None] * (np.cos(phases) + 1j * np.sin(phases))
        waves = np.exp(2j * np.pi * self.na / self.wavelength * np.outer(places, samples))
        waves = waves.astype(np.complex64)
        half = (fields.reshape(-1, count) @ waves).reshape(-1, count, len(samples))
        parts = (np.ascontiguousarray(waves.T) @ half).reshape(len(fields), -1).view(np.float32)
        squares = np.einsum("ij,ij->j", parts, parts)
        return (squares[::2] + squares[1::2]).reshape(len(defocus), len(samples), len(samples))

    def _pupil(
        self, radii: np.ndarray, angles: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Return the phase for a micrometre of defocus, the field in focus, and its amplitudes.

        Those are of the parts that turn 0, 1 and 2 times around the axis.
        """
        wavenumber = 2 * np.pi / self.wavelength
        outer, inner = self.immersion_index, self.sample_index
        in_immersion, in_sample = (
            np.emath.sqrt(index**2 - (self.na * radii) ** 2) for index in (outer, inner)
        )
        phase = wavenumber * self.depth * (in_sample - in_immersion)
        phase = phase + phase_of(self.aberrations, radii, angles)
        field = np.exp(1j * phase - self.apodisation * radii**2)
        amplitudes = [np.ones(radii.shape)]
        if self.is_vectorial:
            # Fresnel's coefficients, each times the 1 / sqrt(cos) of an aplanatic lens.
            shared = 2 * np.sqrt(outer * in_immersion)
            s = shared / (in_immersion + in_sample + 1e-12)
            p = shared / (in_immersion * inner / outer + in_sample * outer / inner + 1e-12)
            across, along = p * in_sample / inner, p * self.na * radii / inner
            amplitudes = [s + across, math.sqrt(2) * along, s - across]
        return wavenumber * in_immersion.real, field, amplitudes

    def _integrated(self, defocus: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """The integral over a round pupil is one product for each of its parts."""
        rings, weights = self._quadrature(np.abs(defocus).max(), radii.max())
        advance, pupil, amplitudes = self._pupil(rings)
        field = np.exp(1j * np.outer(defocus, advance)) * (pupil * rings * weights)
        phases = 2 * np.pi / self.wavelength * self.na * np.outer(rings, radii)
        bessels = [scipy.special.j0(phases)]
        if self.is_vectorial:
            j1 = scipy.special.j1(phases)
            j2 = np.divide(2 * j1, phases, out=np.ones_like(j1), where=phases > 0) - bessels[0]
            bessels += [j1, j2]
        return np.sum(list(map(_power, (field * part for part in amplitudes), bessels)), axis=0)

    @property
    def waves_per_depth(self) -> float:
        """The root mean square aberration that a micrometre of depth adds, less its defocus."""
        sines = min(self.na, self.sample_index) * np.sqrt((np.arange(64) + 0.5) / 64)
        defocus, path = (
            np.sqrt(n**2 - sines**2) for n in (self.immersion_index, self.sample_index)
        )
        fitted = np.polynomial.Polynomial.fit(defocus, path, 1)(defocus)
        return float(np.std(path - fitted)) / self.wavelength

    def on_axis(self, defocus: np.ndarray) -> np.ndarray:
        return self.intensity(defocus, np.zeros(1))[:, 0]

    @functools.cached_property
    def focus(self) -> float:
        """The defocus of the brightest point, which index mismatch moves."""
        if not self.is_aberrated:
            return 0.0
        step, reach = (
            self.axial_radius / 8,
            self.depth + (2 + 2 * self._radians) * self.axial_radius,
        )
        trials = np.arange(-reach, reach, step)
        best = trials[self.on_axis(trials).argmax()]
        return scipy.optimize.minimize_scalar(
            lambda z: -self.on_axis(np.array([z]))[0],
            bounds=(best - step, best + step),
            method="bounded",
        ).x

    @property
    def _radians(self) -> float:
        return sum(abs(size) for _, size in self.aberrations)

    def _quadrature(self, defocus: float, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Legendre nodes, enough for the waves across the pupil."""
        aberration = self.depth * math.sqrt(abs(self.sample_index**2 - self.immersion_index**2))
        waves = (self.na * radius + aberration) / self.wavelength + defocus / self.axial_radius
        count = 32 + math.ceil(3 * waves + 6 * self._radians)
        if self.is_vectorial:
            # The amplitudes are steep at the rim and at the kink, so the nodes crowd there.
            nodes, weights = _legendre(count + -count % 16)
            angles = np.pi / 2 * nodes
            nodes, weights = np.sin(angles), weights * np.pi / 2 * np.cos(angles)
        else:
            nodes, weights = _legendre(count)
        # The path has a kink where light turns evanescent.
        edges = np.unique([0, min(self.sample_index / self.na, 1), 1])
        starts, widths = edges[:-1, None], np.diff(edges)[:, None]
        return (starts + widths * (nodes + 1) / 2).ravel(), (widths * weights / 2).ravel()


@functools.lru_cache(64)
def _legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    return scipy.special.roots_legendre(count)


@functools.lru_cache(16)
def _pupil_grid(count: int) -> tuple[np.ndarray, ...]:
    """Return the places along a side, and each cell's radius, angle and area over 2 pi."""
    step = 2 / count
    places = step * (np.arange(count) + 0.5) - 1
    radii, angles = np.hypot(places[:, None], places), np.arctan2(places[:, None], places)
    inside = ((1 - radii) / step + 0.5).clip(0, 1)
    # A cell on the rim stands for its part within.
    radii = (radii - step * (1 - inside) / 2).clip(max=1)
    return places, radii, angles, inside * step**2 / (2 * np.pi)


def _power(field: np.ndarray, bessel: np.ndarray) -> np.ndarray:
    return (field.real @ bessel) ** 2 + (field.imag @ bessel) ** 2


def checked_optics(
    na: float,
    wavelength_nm: float,
    immersion_index: float,
    sample_index: float | None,
    depth_um: float,
    vectorial: bool,
    apodisation: float,
    wavelength_name: str = "wavelength_nm",
) -> Optics:
    sample_index = immersion_index if sample_index is None else sample_index
    for name, index in (("immersion_index", immersion_index), ("sample_index", sample_index)):
        if not (isinstance(index, numbers.Real) and _INDICES[0] <= float(index) <= _INDICES[1]):
            raise ValueError(
                f"{name} is {index!r}, which is no refractive index. "
                "Air has 1.0, water 1.33 and oil about 1.515."
            )
    if not _LOWEST_NA <= non_negative(na, "na") <= immersion_index:
        raise ValueError(
            f"na is {na}, but a numerical aperture is at least {_LOWEST_NA} and cannot exceed "
            f"the immersion_index, {immersion_index}. Check both on the objective's barrel."
        )
    if not _WAVELENGTHS_NM[0] <= non_negative(wavelength_nm, wavelength_name) <= _WAVELENGTHS_NM[1]:
        raise ValueError(
            f"{wavelength_name} is {wavelength_nm}. Give it in nanometres, not in micrometres or "
            "metres: green light is 520."
        )
    if non_negative(depth_um, "depth_um") > 2000:
        raise ValueError(f"depth_um is {depth_um}, deeper than objectives reach. Is it nanometres?")
    if not (isinstance(apodisation, numbers.Real) and abs(apodisation) <= _MAX_APODISATION):
        raise ValueError(f"apodisation is {apodisation!r}. Give a number, usually from 0 to 1.")
    media = (immersion_index, sample_index, depth_um)
    return Optics(na, wavelength_nm / 1000, *media, bool(vectorial), (), apodisation)
