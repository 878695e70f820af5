"""PSFs computed from a description of the microscope."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from cle_fft._checks import non_negative
from cle_fft._device.warn import warn
from cle_fft._psf import arguments, radial
from cle_fft._psf.optics import Optics, checked_optics

# The share of their light that the planes of a default shape hold.
_WIDEFIELD_SHARES = {2: 0.97, 3: 0.9}
_CONFOCAL_SHARE = 0.99
_GAUSSIAN_REACH = 4
_WIDEST_PINHOLE_AU = 20


def widefield(
    *,
    na: float,
    wavelength_nm: float,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    shape: Sequence[int] | None = None,
    sample_index: float | None = None,
    depth_um: float = 0.0,
) -> np.ndarray:
    """Compute a widefield microscope's PSF by the Gibson-Lanni model, integrated over each pixel.

    Parameters
    ----------
    na : float
        The objective's numerical aperture.
    wavelength_nm : float
        The emission wavelength.
    immersion_index : float
        1.0 for air, 1.33 for water, about 1.515 for oil.
    voxel_size_um : (z, y, x) or (y, x)
        Two values give the focal plane alone.
    shape : sequence of int, optional
        By default, large enough for the light that matters.
    sample_index, depth_um : float, optional
        The specimen's refractive index, and the source's depth below the coverslip. A mismatch
        makes the PSF lopsided in z. Rising z then moves the focus towards the coverslip; use
        ``psf[::-1]``, with an odd shape, for a stack taken the other way.

    Examples
    --------
    >>> from cle_fft import psf
    >>> psf.widefield(
    ...     na=1.4, wavelength_nm=520, immersion_index=1.515, voxel_size_um=(0.25, 0.1, 0.1),
    ...     shape=(21, 41, 41),
    ... ).shape
    (21, 41, 41)
    """
    model = widefield_model(
        na, wavelength_nm, immersion_index, voxel_size_um, sample_index, depth_um
    )
    return _rendered(model, shape)


def confocal(
    *,
    na: float,
    wavelength_nm: float,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    shape: Sequence[int] | None = None,
    sample_index: float | None = None,
    depth_um: float = 0.0,
    pinhole_au: float = 1.0,
    excitation_nm: float | None = None,
) -> np.ndarray:
    """Compute a confocal PSF: the excitation's, times the emission's as seen through the pinhole.

    Parameters
    ----------
    na, wavelength_nm, immersion_index, voxel_size_um, shape, sample_index, depth_um
        As for `widefield`.
    pinhole_au : float, optional
        The pinhole's diameter in Airy units, of ``1.22 * wavelength / na`` in the specimen.
    excitation_nm : float, optional
        The laser's wavelength. By default, that of the emission.

    Examples
    --------
    >>> from cle_fft import psf
    >>> point = psf.confocal(
    ...     na=1.4, wavelength_nm=520, excitation_nm=488, immersion_index=1.515,
    ...     voxel_size_um=(0.04, 0.04),
    ... )
    >>> [round(width, 2) for width in psf.fwhm(point, voxel_size_um=(0.04, 0.04))]
    [0.18, 0.18]
    """
    model = confocal_model(
        na,
        wavelength_nm,
        immersion_index,
        voxel_size_um,
        sample_index,
        depth_um,
        pinhole_au,
        excitation_nm,
    )
    return _rendered(model, shape)


def gaussian(
    *,
    sigma_um: float | Sequence[float],
    voxel_size_um: Sequence[float],
    shape: Sequence[int] | None = None,
) -> np.ndarray:
    """Sample a Gaussian, as ``scipy.ndimage.gaussian_filter`` does.

    `sigma_um` is one value, or one for each axis; the full width at half maximum is 2.355 times it.
    By default the shape reaches four sigmas. For a sigma in voxels, give voxel sizes of 1.

    Examples
    --------
    >>> from cle_fft import psf
    >>> psf.gaussian(sigma_um=(3, 1, 1), voxel_size_um=(1, 1, 1)).shape
    (25, 9, 9)
    """
    voxel_size = arguments.voxel_size(voxel_size_um)
    sigmas = np.asarray(sigma_um, float)
    if sigmas.shape not in ((), voxel_size.shape) or not np.all(np.isfinite(sigmas) & (sigmas > 0)):
        raise ValueError(
            f"sigma_um must be one value above zero, or {len(voxel_size)}, got {sigma_um!r}."
        )
    sigmas = sigmas / voxel_size
    if shape is None:
        shape = [2 * math.ceil(round(_GAUSSIAN_REACH * sigma, 6)) + 1 for sigma in sigmas]
    profiles = [
        np.exp(-(((np.arange(length) - length // 2) / sigma) ** 2) / 2)
        for length, sigma in zip(arguments.psf_shape(shape, len(sigmas)), sigmas, strict=True)
    ]
    return arguments.normalised(functools.reduce(np.multiply.outer, profiles))


class Model:
    """A microscope's pattern on voxels of a known size, which can be rendered at any shape.

    The planes of its default shape hold `share` of their light.
    """

    def __init__(
        self, pattern: radial.RadialPattern, voxel_size_um: Sequence[float], share: float
    ) -> None:
        self._pattern, self._share = pattern, share
        self._voxel_size = arguments.voxel_size(voxel_size_um)
        self.warning = radial.check_sampling(pattern, self._voxel_size)

    @functools.cached_property
    def default_shape(self) -> tuple[int, ...]:
        return radial.default_shape(self._pattern, self._voxel_size, self._share)

    def render(self, shape: Sequence[int] | None) -> np.ndarray:
        ndim = len(self._voxel_size)
        lengths = self.default_shape if shape is None else arguments.psf_shape(shape, ndim)
        return arguments.normalised(radial.render(self._pattern, self._voxel_size, lengths))


def widefield_model(
    na: float,
    wavelength_nm: float,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    sample_index: float | None = None,
    depth_um: float = 0.0,
) -> Model:
    optics = checked_optics(na, wavelength_nm, immersion_index, sample_index, depth_um)
    share = _WIDEFIELD_SHARES[len(arguments.voxel_size(voxel_size_um))]
    return Model(radial.RadialPattern(optics, optics.intensity), voxel_size_um, share)


def confocal_model(
    na: float,
    wavelength_nm: float,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    sample_index: float | None = None,
    depth_um: float = 0.0,
    pinhole_au: float = 1.0,
    excitation_nm: float | None = None,
) -> Model:
    emission = checked_optics(na, wavelength_nm, immersion_index, sample_index, depth_um)
    excitation_nm = wavelength_nm if excitation_nm is None else excitation_nm
    excitation = checked_optics(
        na, excitation_nm, immersion_index, sample_index, depth_um, "excitation_nm"
    )
    if non_negative(pinhole_au, "pinhole_au") > _WIDEST_PINHOLE_AU:
        raise ValueError(f"pinhole_au is {pinhole_au}. Give it in Airy units, usually near 1.")
    intensity = functools.partial(_confocal_intensity, excitation, emission, pinhole_au)
    pattern = radial.RadialPattern(emission, intensity, 1 + wavelength_nm / excitation_nm)
    return Model(pattern, voxel_size_um, _CONFOCAL_SHARE)


# By the name of the public function, whose arguments each takes, but for the shape.
MODELS: dict[str, Callable[..., Model]] = {"widefield": widefield_model, "confocal": confocal_model}


def _rendered(model: Model, shape: Sequence[int] | None) -> np.ndarray:
    if model.warning:
        warn(model.warning)
    return model.render(shape)


def _confocal_intensity(
    excitation: Optics, emission: Optics, pinhole_au: float, defocus: np.ndarray, radii: np.ndarray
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
    detected = radial.weighted_means(emission.intensity(defocus, wider), positions, weights)
    return excitation.intensity(defocus, radii) * detected
