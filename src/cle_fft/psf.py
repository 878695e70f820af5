"""Point spread functions, from the optics or from beads.

Every PSF here is a float32 NumPy array that sums to one, with its peak at ``K // 2``. Shapes and
voxel sizes are in array order: (z, y, x), or (y, x) in 2-D. A `DepthVaryingPsf` holds several.
"""

from cle_fft._blur.varying import DepthVaryingPsf
from cle_fft._psf.beads import from_beads
from cle_fft._psf.calibration import ChannelCalibration
from cle_fft._psf.choice import models_for
from cle_fft._psf.depth import depth_varying
from cle_fft._psf.making import MadePsfs, make
from cle_fft._psf.measured import prepare
from cle_fft._psf.models import (
    confocal,
    gaussian,
    light_sheet,
    spinning_disk,
    two_photon,
    widefield,
)
from cle_fft._psf.widths import fwhm

__all__ = [
    "ChannelCalibration",
    "DepthVaryingPsf",
    "MadePsfs",
    "confocal",
    "depth_varying",
    "from_beads",
    "fwhm",
    "gaussian",
    "light_sheet",
    "make",
    "models_for",
    "prepare",
    "spinning_disk",
    "two_photon",
    "widefield",
]
