"""A stack's optics as JSON, for the formats that have no place for some of them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cle_fft._io import values
from cle_fft._model.stack import Z_DIRECTIONS, Channel, Stack, channels_of

_NUMBERS = ("na", "immersion_index", "magnification")


def optics_of(stack: Stack) -> dict[str, Any]:
    channels = [_known(dataclasses.asdict(channel)) for channel in channels_of(stack)]
    others = {name: getattr(stack, name) for name in (*_NUMBERS, "z_direction")}
    return {"channels": channels} | _known(others)


def optics_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the known fields of `Stack`."""
    channels, direction = stored.get("channels"), stored.get("z_direction")
    is_listed = isinstance(channels, list) and all(
        isinstance(channel, dict) for channel in channels
    )
    return _known(
        {name: values.positive(stored.get(name)) for name in _NUMBERS}
        | {
            "channels": tuple(map(_channel, channels)) if channels and is_listed else None,
            "z_direction": direction if direction in Z_DIRECTIONS else None,
        }
    )


def _channel(stored: Mapping[str, Any]) -> Channel:
    return Channel(
        name=values.text(stored.get("name")),
        wavelength_nm=values.positive(stored.get("wavelength_nm")),
        excitation_nm=values.positive(stored.get("excitation_nm")),
        mode=values.text(stored.get("mode")),
        pinhole_um=values.positive(stored.get("pinhole_um")),
        pinhole_au=values.positive(stored.get("pinhole_au")),
        colour=values.hex_colour(stored.get("colour")),
    )


def _known(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if value is not None}
