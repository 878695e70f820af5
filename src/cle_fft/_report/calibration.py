"""The page of a calibration, which a facility can file as its microscope's check."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cle_fft._psf.calibration import Calibration, ChannelCalibration
from cle_fft._psf.patterns import model_of
from cle_fft._psf.zernike import aberrations_in_words
from cle_fft._report.pictures import Figure, Painter
from cle_fft._report.templates import write_html

# Maréchal's limit for a lens that is limited by diffraction, and that of a poor one.
_VERDICTS = ((0.8, "good", "Limited by diffraction"), (0.5, "Warning", "Aberrated"))
_MAX_MISFIT = 0.35
# Apodisation and blur widen a PSF whatever its Strehl ratio.
_MAX_WIDENING = 1.25


class _Channel(NamedTuple):
    """A channel on the page."""

    calibration: ChannelCalibration
    level: str
    verdict: str
    words: str
    panels: list[Figure]


def write_calibration(path: str | os.PathLike[str], calibration: Calibration) -> None:
    """Write a page of HTML: widths against theory, aberrations, shifts, and the beads' pictures."""
    channels = [
        _Channel(channel, *_verdict(channel), aberrations_in_words(channel.aberrations), panels)
        for channel in calibration.channels
        for panels in [_panels(channel)]
    ]
    write_html(Path(path), "calibration.html", calibration=calibration, channels=channels)


def _verdict(channel: ChannelCalibration) -> tuple[str, str]:
    if channel.misfit > _MAX_MISFIT:
        return "doubtful", "The model fits poorly"
    if max(np.divide(channel.fwhm_um, channel.ideal_fwhm_um)) > _MAX_WIDENING:
        return "Warning", "Wider than theory"
    reached = (verdict for least, *verdict in _VERDICTS if channel.strehl_ratio >= least)
    level, verdict = next(reached, ("doubtful", "Strongly aberrated"))
    return level, verdict


def _panels(channel: ChannelCalibration) -> list[Figure]:
    optics: dict[str, Any] = {**channel.optics, "z_direction": "toward"}
    pictures = channel.pictures
    nominal = model_of(**optics)
    fitted = model_of(
        **optics,
        aberrations=channel.aberrations,
        apodisation=channel.apodisation,
        blur_um=channel.blur_um,
    )
    shape = (2 * np.ceil((4, 6, 6) * nominal.radii / nominal.steps).astype(int) + 1).tolist()
    shape = pictures["measured"].shape if pictures else shape
    volumes = {f"Beads, {name}": volume for name, volume in pictures.items()}
    volumes |= {"Fitted PSF": fitted.render(shape), "Nominal PSF": nominal.render(shape)}
    painter = Painter(optics["voxel_size_um"], math.inf)
    return [
        painter.kernel(title, {"xy": volume[shape[0] // 2], "xz": volume[:, shape[1] // 2]})
        for title, volume in ((title, volume.clip(0)) for title, volume in volumes.items())
    ]
