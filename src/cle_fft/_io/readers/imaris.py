"""Opening Imaris files: HDF5, with a padded volume for each level, time and channel."""

import re
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import hdf5plugin  # type: ignore  # noqa: F401  It gives h5py the LZ4 filter.
import numpy as np

from cle_fft._io import plane_table, values
from cle_fft._io.damage import Unreadable
from cle_fft._io.readers import IMARIS, Contents
from cle_fft._io.sources import Handle
from cle_fft._model.lazy import Box, Piecewise
from cle_fft._model.stack import Channel, Stack, ome_mode

_VOLUME = "{}/ResolutionLevel 0/TimePoint {}/Channel {}"
_NO_NAME = "(name not specified)"


class _Volumes(Piecewise):
    """The finest level of a data set, without its padding."""

    def __init__(self, handle: Handle, name: str, shape: list[int], dtype: np.dtype) -> None:
        super().__init__(shape[:2], shape[2:], dtype)
        self._handle, self._name = handle, name

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        unpadded = (slice(*part.indices(n)) for n, part in zip(self.shape[2:], box, strict=True))
        with self._handle.opened() as file:
            return file[_VOLUME.format(self._name, *place)]["Data"][tuple(unpadded)]


def open_images(path: Path) -> Contents:
    handle = Handle(path, _opened, IMARIS.libraries)
    with _opened(path) as file:
        names = [name for name in file if re.fullmatch(r"DataSet\d*", name)]
        names.sort(key=lambda name: (len(name), name))
        images = [_image(file, handle, name) for name in names]
    return Contents([stack for stack, _ in images], tables=[table for _, table in images])


def _opened(path: Path) -> h5py.File:
    # Network drives often have no locks.
    return h5py.File(path, "r", locking=False)


def _image(file: h5py.File, handle: Handle, name: str) -> tuple[Stack, np.ndarray | None]:
    """Return it with its plane table."""
    first = file[_VOLUME.format(name, 0, 0)]
    times = sum(key.startswith("TimePoint") for key in first.parent.parent)
    channels = sum(key.startswith("Channel") for key in first.parent)
    for time, channel in np.ndindex(times, channels):
        if _VOLUME.format(name, time, channel) + "/Data" not in file:
            raise Unreadable(f"it lacks channel {channel} of time point {time}")
    info = name.replace("DataSet", "DataSetInfo")
    image, stated = _texts(file, f"{info}/Image"), _texts(file, first.name)
    volume = [
        int(values.positive(stated.get(f"ImageSize{axis}") or image.get(axis)) or padded)
        for axis, padded in zip("ZYX", first["Data"].shape, strict=False)
    ]
    if len(volume) != 3 or np.greater(volume, first["Data"].shape).any():
        raise Unreadable(f"it claims a volume of {volume} and holds {first['Data'].shape}")
    described = [_texts(file, f"{info}/Channel {number}") for number in range(channels)]
    optics = described[0] | image
    magnification = values.positive(optics.get("LensPower", "").rstrip("xX"))
    stamps = _texts(file, f"{info}/TimeInfo")
    dates = [values.date(stamps.get(f"TimePoint{number + 1}")) for number in range(times)]
    seconds = [values.seconds_between(dates[0], date) for date in dates]
    stack = Stack(
        _Volumes(handle, name, [times, channels, *volume], first["Data"].dtype),
        "TCZYX",
        time_step_s=values.even_step(seconds),
        date=dates[0] or values.date(image.get("RecordingDate")),
        channels=tuple(_channel(image | {"Name": ""} | one) for one in described),
        na=values.positive(optics.get("NumericalAperture")),
        immersion_index=values.positive(optics.get("RefractionIndexImmersion")),
        magnification=None if magnification == 1 else magnification,
        **_extent(image, volume),
    )
    return stack, plane_table.table(stack, "T", map(plane_table.row, seconds))


def _texts(file: h5py.File, group: str) -> dict[str, str]:
    """Imaris stores each attribute as an array of characters."""
    attributes = file[group].attrs if group in file else {}
    return {
        name: (
            value.tobytes().decode("utf-8", "replace") if hasattr(value, "tobytes") else str(value)
        ).strip("\0 ")
        for name, value in attributes.items()
    }


def _extent(image: dict[str, str], volume: list[int]) -> dict[str, Any]:
    unit = image.get("Unit") or "um"
    lows, highs = (
        [values.coordinate_um(image.get(f"Ext{end}{axis}"), unit) for axis in (2, 1, 0)]
        for end in ("Min", "Max")
    )
    sizes = [
        None if low is None or high is None else values.size_um(abs(high - low) / length, "um")
        for low, high, length in zip(lows, highs, volume, strict=True)
    ]
    # Without a calibration every size is 1.
    if sizes[1:] == [1, 1]:
        return {"voxel_size_um": tuple(None if size == 1 else size for size in sizes)}
    return {"voxel_size_um": tuple(sizes), "origin_um": tuple(lows)}


def _channel(entries: dict[str, str]) -> Channel:
    """The pinhole is left out, since converters fill it in without a unit."""

    def nanometres(name: str) -> float | None:
        return values.middle(entries.get(name, "").removesuffix("nm").split("-"))

    mode = entries.get("MicroscopeMode", "")
    shares = map(values.number, entries.get("Color", "").split())
    return Channel(
        name=entries["Name"].removeprefix(_NO_NAME) or None,
        wavelength_nm=nanometres("LSMEmissionWavelength"),
        excitation_nm=nanometres("LSMExcitationWavelength"),
        mode=ome_mode(mode) or (None if mode.lower() in ("", "unknown") else mode),
        colour=values.colour(255 * share for share in shares if share is not None),
    )
