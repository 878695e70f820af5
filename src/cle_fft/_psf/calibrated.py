"""What a calibration says of another stack's channels."""

import dataclasses
import math
from typing import Any

from cle_fft._camera.sharing import Estimate
from cle_fft._model.stack import MODES, Channel, Stack, channels_of
from cle_fft._psf import zernike
from cle_fft._psf.calibration import Calibration, ChannelCalibration
from cle_fft.notes import Note, invalid, tell

# Files round the NA, and oils differ a little.
_SAME_NA, _SAME_INDEX, _SAME_MAGNIFICATION = 0.015, 0.03, 0.02
# A bead's dye and the specimen's differ by so much behind one filter.
_SAME_FILTER = 0.06


def completed(stack: Stack, calibration: Calibration) -> Stack:
    """Fill in the optics that a stack does not state. Raise if it states another objective."""
    for name, own, known, tolerance in (
        ("NA", stack.na, calibration.na, _SAME_NA),
        ("immersion index", stack.immersion_index, calibration.immersion_index, _SAME_INDEX),
        ("magnification", stack.magnification, calibration.magnification, _SAME_MAGNIFICATION),
    ):
        if own and known and abs(own / known - 1) > tolerance:
            raise invalid(
                "The calibration is of another objective: its {name} is {known:g}, and the "
                "image's {own:g}. Calibrate this one, or leave out {calibration}.",
                name=name,
                known=known,
                own=own,
            )
    channels = list(channels_of(stack))
    lit = [number for number, channel in enumerate(channels) if not channel.is_transmitted]
    for place, number in enumerate(lit):
        channel = channels[number]
        if channel.wavelength_nm:
            channels[number] = _with_optics(channel, _nearest(calibration, channel.wavelength_nm))
        elif len(lit) == len(calibration.channels):
            channels[number] = _with_optics(channel, calibration.channels[place])
    return dataclasses.replace(
        stack,
        channels=tuple(channels),
        na=stack.na or calibration.na,
        immersion_index=stack.immersion_index or calibration.immersion_index,
    )


def pupil_for(
    calibration: Calibration, arguments: dict[str, Any], stack: Stack, channel: Channel
) -> tuple[dict[str, Any], Estimate | None]:
    """Return what to add to the `arguments` of a channel's model, and the beads' camera."""
    wavelength = arguments.get("wavelength_nm") or arguments["excitation_nm"]
    known = _nearest(calibration, wavelength, arguments["model"], channel.name)
    if known.optics["model"] != arguments["model"]:
        raise invalid(
            "The calibration is of {known} images, and this is a {own} one. Calibrate this light "
            "path, correct {mode}, or leave out {calibration}.",
            known=known.optics["model"].replace("_", "-"),
            own=arguments["model"].replace("_", "-"),
        )
    sizes = zernike.scaled(known.aberrations.items(), known.wavelength_nm / wavelength)
    z, y, x = known.shift_um or (0, 0, 0)
    if abs(math.log(wavelength / known.wavelength_nm)) > _SAME_FILTER:
        text = (
            "The calibration has no channel near {wavelength:g} nm. The pupil of {known} is taken, "
            "but the channel's shift is unknown, and stays."
        )
        tell(Note("shift_unknown", text, wavelength=wavelength, known=known.label))
        z = y = x = 0
    elif known.shift_um is None:
        text = "The calibration has no shift for {known}, so that channel is not lined up."
        tell(Note("shift_unknown", text, known=known.label))
    directions = {calibration.z_direction, stack.z_direction}
    if directions == {"away", "toward"}:
        sizes, z = zernike.mirrored(sizes), -z
    # The model mirrors its own pattern for this direction.
    if arguments.get("z_direction") == "away":
        sizes = zernike.mirrored(sizes)
    rounded = tuple((name, round(size, 3)) for name, size in sizes)
    pupil = {"aberrations": rounded, "apodisation": known.apodisation, "shift_um": (z, y, x)}
    return pupil | {"blur_um": known.blur_um}, known.camera


def _nearest(
    calibration: Calibration, wavelength: float, model: str = "", name: str | None = None
) -> ChannelCalibration:
    """Two photons excite all channels by one laser, so there the name decides."""
    return min(
        calibration.channels,
        key=lambda known: (
            known.optics["model"] != model,
            abs(known.wavelength_nm - wavelength),
            known.name != name,
        ),
    )


def _with_optics(channel: Channel, known: ChannelCalibration) -> Channel:
    optics, emission = known.optics, known.optics.get("wavelength_nm")
    is_same = (
        not channel.wavelength_nm
        or abs(channel.wavelength_nm / known.wavelength_nm - 1) < _SAME_FILTER
    )
    has_pinhole = channel.pinhole_au or channel.pinhole_um
    return dataclasses.replace(
        channel,
        wavelength_nm=channel.wavelength_nm or emission,
        excitation_nm=channel.excitation_nm or (optics.get("excitation_nm") if is_same else None),
        mode=channel.mode or (None if has_pinhole else MODES[optics["model"]]),
        pinhole_au=channel.pinhole_au or (None if has_pinhole else optics.get("pinhole_au")),
    )
