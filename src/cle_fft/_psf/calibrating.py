"""From a stack of beads to a calibration."""

import dataclasses
import datetime
import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from cle_fft._camera import model
from cle_fft._camera.sharing import Estimate
from cle_fft._io.formats import open_still
from cle_fft._io.saving import checked_stack
from cle_fft._model.stack import Channel, Stack
from cle_fft._model.tile import Tile
from cle_fft._psf import zernike
from cle_fft._psf.bead_fit import BeadFit, fit_beads
from cle_fft._psf.calibration import Calibration, ChannelCalibration
from cle_fft._psf.choice import PsfSource, arguments_in, kernels_for
from cle_fft._psf.patterns import model_of, strehl_ratio
from cle_fft._psf.supplied import Kernel
from cle_fft._psf.widths import brightest, widths_at
from cle_fft.notes import Note, collecting, invalid, message_of, tell
from cle_fft.options import CalibrateOptions, takes_options

_MIN_PLANES = 7
# No objective shifts one colour further from another, along z and sideways.
_MAX_SHIFT_UM = np.array([3.0, 1.5, 1.5])


@takes_options(CalibrateOptions, without=["bead_size", "calibration", "num_psfs"])
def calibrate(beads: Any, *, bead_diameter_um: float = 0.1, **options: Any) -> Calibration:
    """Fit each channel's pupil to all usable beads of a stack, and measure the channels' shifts.

    The beads' own size is removed. The result serves any voxel size and depth with that objective.
    The options override the stack's metadata.

    Parameters
    ----------
    beads : io.Stack, path, or (z, y, x) or (c, z, y, x) array
        Sparse beads, as the camera gave them. For the shifts they have to shine in every channel.
    bead_diameter_um : float, optional

    Examples
    --------
    >>> import numpy as np
    >>> import cle_fft
    >>> bead = cle_fft.psf.widefield(
    ...     na=0.8, wavelength_nm=520, immersion_index=1, voxel_size_um=(0.4, 0.15, 0.15),
    ...     shape=(21, 41, 41), vectorial=True, aberrations={"spherical": 0.4},
    ... )
    >>> image = 100 + np.random.default_rng(0).poisson(1e6 * bead)
    >>> calibration = cle_fft.calibrate(
    ...     image, na=0.8, wavelength=520, immersion="air", voxel_size=(0.4, 0.15, 0.15)
    ... )
    >>> round(calibration.channels[0].aberrations["spherical"], 1)
    0.4
    """
    given = CalibrateOptions.of({"bead_size": bead_diameter_um, **options})
    with collecting() as notes:
        stack = _stack_of(beads)
        stack, kernels = kernels_for(stack, PsfSource(given, role="beads"))
        lit = [number for number, kernel in enumerate(kernels) if not kernel.is_copy]
        if not lit:
            raise invalid("The beads are in transmitted light alone. Give another {mode}.")
        fits = [_fitted(stack, number, kernels[number], given.bead_size) for number in lit]
        channels = [_with_shift(channel, fit, fits[0][1]) for channel, fit in fits]
    tell(*notes)
    return Calibration(
        channels=tuple(channels),
        bead_diameter_um=given.bead_size,
        magnification=stack.magnification,
        z_direction=stack.z_direction,
        source=Path(beads).name if isinstance(beads, str | os.PathLike) else stack.name,
        date=datetime.date.today().isoformat(),
        notes=tuple(notes),
    )


def _stack_of(beads: Any) -> Stack:
    if isinstance(beads, str | os.PathLike):
        stack = open_still(Path(beads), "an image of beads")
    elif isinstance(beads, Stack):
        stack = checked_stack(beads)
    else:
        if (ndim := len(np.shape(beads))) not in (2, 3, 4):
            raise ValueError(f"beads has {ndim} axes. Give z, y and x, with channels first.")
        stack = checked_stack(Stack(beads, "CZYX"[-ndim:]))
    if stack.lengths["Z"] < _MIN_PLANES or "T" in stack.axes:
        raise ValueError(
            f"The beads have axes {stack.axes} of shape {stack.data.shape}. A pupil shows only out "
            f"of focus: give one z stack of {_MIN_PLANES} or more planes, from below them to above."
        )
    return stack


def _fitted(
    stack: Stack, number: int, kernel: Kernel, diameter: float
) -> tuple[ChannelCalibration, BeadFit]:
    raw, optics = np.asarray(stack.channel(number).data[()]), arguments_in(kernel.description)
    tile = Tile.whole(raw)
    try:
        seen = model.measured([model.sample_of(tile)], kernel.values)
        camera = model.camera_from(seen, None, None)
        photons = model.photons_of(tile, camera, kernel.values, finds_faults=True)
        values = photons.with_nans()
        fit = fit_beads(np.nan_to_num(raw, nan=camera.background), values, optics, diameter)
    except ValueError as error:
        where = _named(number, stack.channels[number]) * (stack.lengths["C"] > 1)
        raise invalid("{where}{problem}", where=where, problem=message_of(error)) from None

    pupil: dict[str, Any] = {"aberrations": fit.aberrations, "apodisation": fit.apodisation}
    blur = _rounded(fit.blur_um)
    is_mirrored = optics.get("z_direction") == "away"
    bead_widths = widths_at(fit.measured.astype(float), brightest(fit.fitted))
    bead_widths *= optics["voxel_size_um"]
    is_raw = camera.noise == "white" and camera.read_noise is not None
    channel = ChannelCalibration(
        name=stack.channels[number].name,
        optics=optics,
        aberrations=dict(zernike.mirrored(fit.aberrations) if is_mirrored else fit.aberrations),
        apodisation=fit.apodisation,
        blur_um=blur,
        strehl_ratio=round(strehl_ratio(**optics, **pupil), 3),
        fwhm_um=_widths(optics | pupil | {"blur_um": blur}),
        ideal_fwhm_um=_widths(optics),
        bead_fwhm_um=_rounded(bead_widths) if np.isfinite(bead_widths).all() else None,
        shift_um=None,
        shift_scatter_um=None,
        camera=Estimate(camera.background, camera.gain, camera.read_noise or 0) if is_raw else None,
        num_beads=len(fit.places_um),
        dropped=fit.dropped,
        misfit=round(fit.misfit, 3),
        pictures={"measured": fit.measured, "fitted": fit.fitted},
    )
    return channel, fit


def _named(number: int, channel: Channel) -> str:
    return f"Channel {number} {channel.name or ''}".strip() + ": "


def _widths(arguments: dict[str, Any]) -> Any:
    """They are the optics' own, so the pixels are made fine."""
    steps = model_of(**arguments).radii / 8
    psf = model_of(**arguments | {"voxel_size_um": steps}).render((129, 49, 49))
    return _rounded(np.nan_to_num(widths_at(psf.astype(float), brightest(psf))) * steps)


def _with_shift(channel: ChannelCalibration, fit: BeadFit, first: BeadFit) -> ChannelCalibration:
    """Pair each bead with the nearest of the first channel."""
    distances, partners = scipy.spatial.KDTree(first.places_um / _MAX_SHIFT_UM).query(
        fit.places_um / _MAX_SHIFT_UM
    )
    shifts = (fit.places_um - first.places_um[partners])[distances < 1]
    # Beads of one colour each have neighbours only by chance.
    if 2 * len(shifts) < min(len(fit.places_um), len(first.places_um)):
        text = (
            "{channel} shares too few beads with the first channel, so its shift is unknown. Use "
            "beads that shine in all colours."
        )
        tell(Note("shift_unknown", text, channel=channel.label))
        return channel
    scatter = scipy.stats.median_abs_deviation(shifts, scale="normal")
    return dataclasses.replace(
        channel,
        shift_um=_rounded(scipy.stats.trim_mean(shifts, 0.25)),
        shift_scatter_um=_rounded(scatter),
    )


def _rounded(values: np.ndarray) -> Any:
    return tuple((values.round(4) + 0).tolist())
