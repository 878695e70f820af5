"""PSFs computed from a description of the microscope."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cle_fft._psf import arguments
from cle_fft._psf.patterns import DISK_SPACING, model_of
from cle_fft.notes import tell_of

_GAUSSIAN_REACH = 4


def widefield(
    *,
    na: float,
    wavelength_nm: float,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    shape: Sequence[int] | None = None,
    sample_index: float | None = None,
    depth_um: float = 0.0,
    vectorial: bool = False,
    z_direction: str = "toward",
    aberrations: Mapping[str, float] | None = None,
    apodisation: float = 0.0,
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
        makes the PSF asymmetric in z.
    vectorial : bool, optional
        Take polarisation into account, for dyes that rotate freely. At NA 1.4 the scalar model is
        9% too narrow.
    z_direction : {"toward", "away"}, optional
        Whether rising z moves the focus toward the coverslip or away from it, into the specimen.
    aberrations : mapping, optional
        Zernike modes and their root mean squares in radians, such as ``{"spherical": 0.6}``. The
        manual lists their names. The PSF is centred on its brightest point.
    apodisation : float, optional
        The amplitude falls toward the pupil's rim, where it is ``exp(-apodisation)``.

    Examples
    --------
    >>> from cle_fft import psf
    >>> psf.widefield(
    ...     na=1.4, wavelength_nm=520, immersion_index=1.515, voxel_size_um=(0.25, 0.1, 0.1),
    ...     shape=(21, 41, 41),
    ... ).shape
    (21, 41, 41)
    """
    return _rendered("widefield", **locals())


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
    vectorial: bool = False,
    z_direction: str = "toward",
    aberrations: Mapping[str, float] | None = None,
    apodisation: float = 0.0,
) -> np.ndarray:
    """Compute a confocal PSF: the excitation's, times the emission's as seen through the pinhole.

    Parameters
    ----------
    na, wavelength_nm, immersion_index, voxel_size_um, shape, sample_index, depth_um
        As for `widefield`, as are `vectorial`, `z_direction`, `aberrations` and `apodisation`.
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
    return _rendered("confocal", **locals())


def spinning_disk(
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
    disk_spacing: float = DISK_SPACING,
    vectorial: bool = False,
    z_direction: str = "toward",
    aberrations: Mapping[str, float] | None = None,
    apodisation: float = 0.0,
) -> np.ndarray:
    """Compute a spinning disk's PSF: a confocal one, with the haze that the other pinholes admit.

    The arguments are those of `confocal`. `disk_spacing` is the distance between neighbouring
    pinholes, in their diameters: 5 for 50 um pinholes that are 250 um apart.

    Examples
    --------
    >>> from cle_fft import psf
    >>> point = psf.spinning_disk(
    ...     na=1.4, wavelength_nm=520, immersion_index=1.515, voxel_size_um=(0.25, 0.1, 0.1)
    ... )
    >>> planes = point.sum(axis=(1, 2))
    >>> bool(0.02 < planes[0] / planes.max() < 0.1)
    True
    """
    return _rendered("spinning_disk", **locals())


def two_photon(
    *,
    na: float,
    wavelength_nm: float | None = None,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    shape: Sequence[int] | None = None,
    sample_index: float | None = None,
    depth_um: float = 0.0,
    excitation_nm: float | None = None,
    vectorial: bool = False,
    z_direction: str = "toward",
    aberrations: Mapping[str, float] | None = None,
    apodisation: float = 0.0,
) -> np.ndarray:
    """Compute a two-photon PSF: the square of the laser's, with no pinhole.

    The arguments are those of `confocal`. The emission has no effect, so `wavelength_nm` counts
    only where `excitation_nm` is not given, and must then be an infrared laser's.

    Examples
    --------
    >>> from cle_fft import psf
    >>> point = psf.two_photon(
    ...     na=1.0, excitation_nm=920, immersion_index=1.333, voxel_size_um=(0.05, 0.05)
    ... )
    >>> [round(width, 2) for width in psf.fwhm(point, voxel_size_um=(0.05, 0.05))]
    [0.34, 0.34]
    """
    return _rendered("two_photon", **locals())


def light_sheet(
    *,
    na: float,
    wavelength_nm: float,
    immersion_index: float,
    voxel_size_um: Sequence[float],
    shape: Sequence[int] | None = None,
    sample_index: float | None = None,
    depth_um: float = 0.0,
    sheet_thickness_um: float,
    vectorial: bool = False,
    z_direction: str = "toward",
    aberrations: Mapping[str, float] | None = None,
    apodisation: float = 0.0,
) -> np.ndarray:
    """Compute a light sheet's PSF: the detection's, times a Gaussian sheet in the focal plane.

    The arguments are those of `widefield`, for the detecting objective, whose axis is z.
    `sheet_thickness_um` is the full width at half maximum of the sheet's intensity.

    Examples
    --------
    >>> from cle_fft import psf
    >>> point = psf.light_sheet(
    ...     na=0.3, wavelength_nm=520, immersion_index=1.333, voxel_size_um=(0.5, 0.4, 0.4),
    ...     sheet_thickness_um=4,
    ... )
    >>> round(psf.fwhm(point, voxel_size_um=(0.5, 0.4, 0.4))[0], 1)
    3.8
    """
    return _rendered("light_sheet", **locals())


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


def _rendered(name: str, shape: Sequence[int] | None, **optics: Any) -> np.ndarray:
    model = model_of(name, **optics)
    if model.warning:
        tell_of("psf_undersampled", model.warning)
    return model.render(shape)
