"""What beads have shown of a microscope, and its file."""

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from cle_fft._camera.sharing import Estimate
from cle_fft._io.outputs import Protected, appearing_when_complete
from cle_fft._psf.patterns import model_of
from cle_fft._psf.zernike import aberrations_in_words
from cle_fft._version import __version__
from cle_fft.notes import Note, format_shape, worded

_KIND, _FORMAT = "cle-fft calibration", 1
_MAX_BYTES = 1 << 20
Triple = tuple[float, float, float]


@dataclass(frozen=True, kw_only=True)
class ChannelCalibration:
    """One channel of a `Calibration`. Each triple is z, y and x.

    Attributes
    ----------
    optics : mapping
        The name and the arguments of the model that the pupil is fitted on.
    aberrations : mapping
        In radians, as `psf.widefield` takes them for the beads' order of planes.
    blur_um : tuple
        The sigmas of a Gaussian for what no pupil gives, such as vibration or a camera's crosstalk.
    fwhm_um, ideal_fwhm_um : tuple
        The widths of the fitted PSF, which is free of the bead's size, and of the nominal one.
    bead_fwhm_um : tuple or None
        Those of the beads themselves, as measured.
    shift_um, shift_scatter_um : tuple or None
        How far it shows a bead from where the first channel does, and how much that differs among
        the beads. None if the two share no bead.
    camera : tuple or None
        Its ``background``, ``gain`` and ``read_noise``, in counts.
    misfit : float
        What the fit leaves of a typical bead beyond the noise, as a share of that bead.
    pictures : mapping
        The beads' mean as "measured" and as "fitted". They are not saved.
    """

    name: str | None
    optics: Mapping[str, Any]
    aberrations: Mapping[str, float]
    apodisation: float
    blur_um: Triple
    strehl_ratio: float
    fwhm_um: Triple
    ideal_fwhm_um: Triple
    bead_fwhm_um: Triple | None
    shift_um: Triple | None
    shift_scatter_um: Triple | None
    camera: Estimate | None
    num_beads: int
    dropped: Mapping[str, int]
    misfit: float
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)

    @property
    def wavelength_nm(self) -> float:
        """That of the emission, or for two photons of the laser."""
        return self.optics.get("wavelength_nm") or self.optics["excitation_nm"]

    @property
    def label(self) -> str:
        return f"{self.name or ''} {self.wavelength_nm:g} nm".strip()

    @property
    def summary(self) -> str:
        shift_um = self.shift_um or ()
        shift = f", shifted by {format_shape(shift_um)} um" if any(shift_um) else ""
        return (
            f"{self.label}, from {self.num_beads} bead(s): Strehl ratio {self.strehl_ratio:.2f}, "
            f"{aberrations_in_words(self.aberrations)}; FWHM "
            f"{format_shape(np.round(self.fwhm_um, 3))} um "
            f"(ideal {format_shape(np.round(self.ideal_fwhm_um, 3))}){shift}."
        )


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A microscope's own PSF, as `cle_fft.calibrate` measures it and `cle_fft.restore` takes it.

    Attributes
    ----------
    channels : tuple of psf.ChannelCalibration
        One for each channel of fluorescence.
    z_direction : str or None
        That of the beads' stack, if it was known.
    source, date : str or None
        The name of that stack, and the day of the fit.
    """

    channels: tuple[ChannelCalibration, ...]
    bead_diameter_um: float
    magnification: float | None
    z_direction: str | None
    source: str | None
    date: str
    version: str = __version__
    notes: tuple[Note, ...] = field(default=(), compare=False, repr=False)

    @property
    def na(self) -> float:
        return self.channels[0].optics["na"]

    @property
    def immersion_index(self) -> float:
        return self.channels[0].optics["immersion_index"]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write it as JSON."""
        try:
            Protected().check_output(Path(path), overwrite=overwrite)
        except FileExistsError as error:
            raise FileExistsError(worded(error, "{}=True".format)) from None
        channels = [
            _stored(channel) | {"camera": channel.camera and channel.camera._asdict()}
            for channel in self.channels
        ]
        stored = {"kind": _KIND, "format": _FORMAT} | _stored(self) | {"channels": channels}
        with appearing_when_complete(Path(path)) as partial:
            partial.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        remedy = "Give the file that `cle-fft calibrate` wrote."
        if not Path(path).is_file():
            raise FileNotFoundError(f"{path} is not a file. {remedy}")
        try:
            if Path(path).stat().st_size > _MAX_BYTES:
                raise ValueError("it is far too large")
            stored = dict(json.loads(Path(path).read_bytes()))
            if stored.pop("kind", None) != _KIND:
                raise ValueError("it is another program's JSON")
            if not (is_later := stored.pop("format") > _FORMAT):
                first, *others = map(_channel, stored.pop("channels"))
                calibration = cls(channels=(first, *others), **stored)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"{path} is no calibration: {cause}. {remedy}") from None
        if is_later:
            raise ValueError(f"{path} is from a later version of cle-fft. Upgrade to read it.")
        return calibration


def _stored(value: Calibration | ChannelCalibration) -> dict[str, Any]:
    return {
        part.name: getattr(value, part.name) for part in dataclasses.fields(value) if part.compare
    }


def _channel(stored: Mapping[str, Any]) -> ChannelCalibration:
    optics = dict(stored["optics"])
    optics["voxel_size_um"] = tuple(optics["voxel_size_um"])
    model_of(**optics, aberrations=stored["aberrations"], apodisation=stored["apodisation"])
    triples = {name: _triple(value) for name, value in stored.items() if name.endswith("_um")}
    camera = stored["camera"] and Estimate._make(map(float, Estimate(**stored["camera"])))
    return ChannelCalibration(**{**stored, **triples, "optics": optics, "camera": camera})


def _triple(values: Any) -> Triple | None:
    if values is None:
        return None
    z, y, x = np.asarray_chkfinite(values, float).tolist()
    return z, y, x
