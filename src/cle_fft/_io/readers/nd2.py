"""Opening Nikon ND2 files."""

import contextlib
import datetime
import math
import re
import threading
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from cle_fft._io import plane_table, values
from cle_fft._io.axes import COLOUR, UNRELIABLE
from cle_fft._io.damage import Unreadable
from cle_fft._io.readers import ND2, Contents, Position, with_absent
from cle_fft._io.sources import Handle, Reversed
from cle_fft._model.lazy import Box, Piecewise, Source
from cle_fft._model.stack import Channel, Stack, names_transmitted_light

# The first flag that a channel has decides.
_MODES = {
    "transmitDetector": "BrightField",
    "brightfield": "BrightField",
    "phaseContrast": "BrightField",
    "diContrast": "BrightField",
    "multiphoton": "MultiPhotonMicroscopy",
    "SIM": "StructuredIllumination",
    "TIRF": "TIRF",
    "spinningDiskConfocal": "SpinningDiskConfocal",
    "sora": "SpinningDiskConfocal",
    "dsdConfocal": "SpinningDiskConfocal",
    "sweptFieldConfocalPinhole": "SweptFieldConfocal",
    "sweptFieldConfocalSlit": "SweptFieldConfocal",
    "laserScanConfocal": "LaserScanningConfocalMicroscopy",
    # OME has no names for these.
    **{flag: flag for flag in ("iSIM", "RCM", "VCS", "liveSR")},
    "nonDescannedDetector": "MultiPhotonMicroscopy",
    **dict.fromkeys(("pmt", "gaasp", "vaasIF", "vaasNF"), "LaserScanningConfocalMicroscopy"),
    "spectral": "SpectralImaging",
    "fluorescence": "WideField",
}
_FRAME_AXES = "CYXS"
_TIMES_COMPARED = 20
_JULIAN_DAY_OF_UNIX_EPOCH = 2440587.5


class _File:
    """The file is mapped for a frame at a time, since mapped pages count as resident."""

    def __init__(self, path: Path) -> None:
        self._file, self._lock = nd2.ND2File(path), threading.Lock()
        self._file.close()

    def frame(self, number: int, shape: tuple[int, ...], box: Box) -> np.ndarray:
        with self._lock, self._file:
            return self._file.read_frame(number).reshape(shape)[box].copy()


class _Frames(Piecewise):
    """The frames of all loops. Each has every channel."""

    def __init__(self, path: Path, is_held: np.ndarray, frame: list[int], dtype: np.dtype) -> None:
        super().__init__(is_held.shape, frame, dtype)
        self._handle, self._is_held = Handle(path, _File, ND2.libraries), is_held

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        if not self._is_held[place]:
            return np.zeros((), self.dtype)
        number = int(np.ravel_multi_index(place, self.shape[: len(place)])) if place else 0
        with self._handle.opened() as file:
            return file.frame(number, self.shape[len(place) :], box)


def open_images(path: Path) -> Contents:
    with nd2.ND2File(path) as file:
        loops = {axis: n for axis, n in file.sizes.items() if axis not in _FRAME_AXES}
        frame = {axis: file.sizes.get(axis, 1) for axis in _FRAME_AXES}
        warnings = _cut_to_what_was_taken(loops, file.attributes.sequenceCount)
        is_held = _held(file, loops)
        source: Source = _Frames(path, is_held, list(frame.values()), file.dtype)
        if frame[COLOUR] == 3 and not file.is_legacy:
            source = Reversed(source, -1)  # It is stored as blue, green, red.
        # A custom loop may count anything.
        axes = "".join(loops).replace("U", UNRELIABLE) + _FRAME_AXES
        times = {"time_step_s": _time_step_s(file, loops), "date": _date(file)}
        stack, lacks = with_absent(Stack(source, axes, **times, **_optics(file)), is_held)  # type: ignore[arg-type]
        table = plane_table.table(stack, axes[:-3], _rows(file, is_held.size, frame["C"]))
        return Contents([stack], frozenset(), _positions(file, loops), warnings + lacks, [table])


def _cut_to_what_was_taken(loops: dict[str, int], frames: int) -> list[str]:
    """End the outermost loop of an experiment that was stopped with the last step that it began."""
    planned = math.prod(loops.values())
    if frames < 1:
        raise Unreadable(f"it holds none of its {planned} frames")
    if frames >= planned:
        return []
    axis, length = next(iter(loops.items()))
    loops[axis] = -(-frames // (planned // length))
    return [f"was stopped early, after {loops[axis]} of {length} steps along {axis}."]


def _held(file: nd2.ND2File, loops: dict[str, int]) -> np.ndarray:
    """nd2 gives zeros for an absent frame, and has no public way to tell."""
    numbers = np.arange(math.prod(loops.values())).reshape(list(loops.values()))
    if file.is_legacy:
        return np.asarray(numbers < file.attributes.sequenceCount)
    offsets, size = file._rdr._frame_offsets, Path(file.path).stat().st_size  # type: ignore[attr-defined]
    return np.isin(numbers, [number for number, offset in offsets.items() if offset < size])


def _date(file: nd2.ND2File) -> datetime.datetime | None:
    for first in _along(file, {}, "T"):
        days = first.time.absoluteJulianDayNumber - _JULIAN_DAY_OF_UNIX_EPOCH
        seconds = 86400 * days - first.time.relativeTimeMs / 1000
        return values.date_after(values.UNIX_EPOCH, round(seconds, 3))
    return None


def _rows(file: nd2.ND2File, frames: int, channels: int) -> list[list[float]]:
    """Return a row of the plane table for each channel of each frame."""
    if file.is_legacy:
        return []
    stated = re.findall(r"Exposure: *([\d.,]+) *(\w+)", file.text_info.get("description", ""))
    exposures = [values.duration_s(amount.replace(",", "."), unit) for amount, unit in stated]
    exposures = exposures if len(exposures) == channels else [None] * channels
    events = {event.get("Index"): event for event in file.events()}
    rows = []
    for event in (events.get(number, {}) for number in range(frames)):
        # A stage that is not logged is at zero.
        stage = [event.get(f"{axis} Coord [\N{MICRO SIGN}m]") or None for axis in "ZYX"]
        rows += [plane_table.row(event.get("Time [s]"), exposure, stage) for exposure in exposures]
    return rows


def _optics(file: nd2.ND2File) -> dict[str, Any]:
    channels = file.metadata.channels
    if not channels:
        return {}
    microscope, volume = channels[0].microscope, channels[0].volume
    x, y = (
        values.positive(volume.axesCalibration[axis])
        if volume.axesCalibrated[axis] and volume.axesInterpretation[axis] == "distance"
        else None
        for axis in (0, 1)
    )
    steps = (loop.parameters.stepUm for loop in file.experiment if loop.type == "ZStackLoop")
    named = values.objective_fields(microscope.objectiveName)
    # Before a camera the zoom is a lens. On a scanner it is that of the scan.
    has_camera = any(_mode(one) in ("SpinningDiskConfocal", "iSIM", "VCS") for one in channels)
    zoom = values.positive(microscope.zoomMagnification) if has_camera else None
    return {
        "relay_magnification": zoom or 1.0,
        "voxel_size_um": (values.positive(abs(next(steps, 0))), y, x),
        "channels": tuple(map(_channel, channels)),
        "na": values.positive(microscope.objectiveNumericalAperture) or named["na"],
        "immersion_index": values.positive(microscope.immersionRefractiveIndex)
        or named["immersion_index"],
        "magnification": values.positive(microscope.objectiveMagnification)
        or named["magnification"],
    }


def _mode(entry: nd2.structures.Channel) -> str | None:
    return next(
        (mode for flag, mode in _MODES.items() if flag in entry.microscope.modalityFlags), None
    )


def _channel(entry: nd2.structures.Channel) -> Channel:
    """The excitation is left out: in real files it is often another channel's."""
    channel, mode = entry.channel, _mode(entry)
    emission = values.positive(channel.emissionLambdaNm)
    # NIS-Elements calls whatever a camera takes fluorescence, unless it is told otherwise.
    if emission is None and names_transmitted_light(channel.name):
        mode = "BrightField"
    has_pinhole = mode not in ("WideField", "BrightField", "TIRF")
    return Channel(
        name=channel.name or None,
        wavelength_nm=emission,
        mode=mode,
        pinhole_um=values.positive(entry.microscope.pinholeDiameterUm) if has_pinhole else None,
        colour=values.colour(channel.color[:3]),
    )


def _along(
    file: nd2.ND2File, loops: dict[str, int], axis: str, most: int | None = None
) -> list[Any]:
    """Return the metadata of the first frame at each place of a loop, if the file has any."""
    names = list(loops)
    stride = (
        math.prod(loops[name] for name in names[names.index(axis) + 1 :]) if axis in loops else 1
    )
    numbers = range(loops.get(axis, 1))[:most]
    with contextlib.suppress(LookupError):
        if not file.is_legacy:
            return [file.frame_metadata(stride * n).channels[0] for n in numbers]  # type: ignore[union-attr]
    return []


def _time_step_s(file: nd2.ND2File, loops: dict[str, int]) -> float | None:
    times = [one.time.relativeTimeMs for one in _along(file, loops, "T", _TIMES_COMPARED)]
    return values.duration_s(values.even_step(times), "ms")


def _positions(file: nd2.ND2File, loops: dict[str, int]) -> list[Position]:
    return [
        Position(one.position.name, tuple(map(values.number, one.position.stagePositionUm[::-1])))
        for one in _along(file, loops, "P")
    ]
