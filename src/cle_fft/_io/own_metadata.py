"""A stack's description as JSON, for the formats that have no place for some of it."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from cle_fft._io import values
from cle_fft._model.stack import Z_DIRECTIONS, Channel, Plane, Stack, channels_of, planes_of

_NUMBERS = ("na", "immersion_index", "magnification")
_FLAT = ("z_direction", "skew_degrees")


def optics_of(stack: Stack) -> dict[str, Any]:
    channels = [
        _known(vars(channel) | {"planes": None, "lut": channel.lut and channel.lut.hex()})
        for channel in channels_of(stack)
    ]
    # Zero stands for unknown, since an absent one is 1.
    relay = None if stack.relay_magnification == 1 else stack.relay_magnification or 0
    return _known(
        {"channels": channels}
        | {name: getattr(stack, name) for name in (*_NUMBERS, *_FLAT)}
        | {"relay_magnification": relay, "is_deconvolved": stack.is_deconvolved or None}
    )


def description_of(stack: Stack) -> dict[str, Any]:
    """Return the optics, and when and where the image was taken."""
    stored = optics_of(stack)
    for channel, planes in zip(stored["channels"], planes_of(stack), strict=True):
        channel |= {"planes": planes} if planes else {}
    date = stack.date and stack.date.isoformat()
    return stored | _known({"date": date, "origin_um": stack.corner_um or None})


def stack_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the known fields of `Stack`."""
    channels, direction = stored.get("channels"), stored.get("z_direction")
    is_listed = isinstance(channels, list) and all(
        isinstance(channel, dict) for channel in channels
    )
    fields = _known(
        {name: values.positive(stored.get(name)) for name in _NUMBERS}
        | {
            "channels": tuple(map(_channel, channels)) if channels and is_listed else None,
            "z_direction": direction if direction in Z_DIRECTIONS else None,
            "skew_degrees": values.number(stored.get("skew_degrees")),
            "is_deconvolved": stored.get("is_deconvolved") is True or None,
            "date": values.date(stored.get("date")),
        }
    )
    if isinstance(corner := stored.get("origin_um"), dict):
        fields["origin_um"] = tuple(values.number(corner.get(axis)) for axis in "ZYX")
    if "relay_magnification" in stored:
        fields["relay_magnification"] = values.positive(stored["relay_magnification"])
    return fields


def plain_plane(plane: Plane) -> Plane:
    """Give it Python's own numbers. Raises TypeError or ValueError if it is no plane."""
    z, y, x = map(values.number, plane.position)
    time, exposure = values.number(plane.time_s), values.positive(plane.exposure_s)
    return Plane(int(plane.t), int(plane.z), time, exposure, (z, y, x), bool(plane.is_in_um))


def _channel(stored: Mapping[str, Any]) -> Channel:
    lut = re.fullmatch("[0-9a-f]{1536}", str(stored.get("lut")))
    channel = Channel(
        name=values.text(stored.get("name")),
        wavelength_nm=values.positive(stored.get("wavelength_nm")),
        excitation_nm=values.positive(stored.get("excitation_nm")),
        mode=values.text(stored.get("mode")),
        pinhole_um=values.positive(stored.get("pinhole_um")),
        pinhole_au=values.positive(stored.get("pinhole_au")),
        colour=values.hex_colour(stored.get("colour")),
        lut=bytes.fromhex(lut[0]) if lut else None,
    )
    try:
        planes = tuple(plain_plane(Plane(*entry)) for entry in stored.get("planes", ()))
    except (TypeError, ValueError, OverflowError):
        return channel
    return dataclasses.replace(channel, planes=planes)


def _known(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if value is not None}
