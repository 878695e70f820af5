"""Opening Nikon ND2 files."""

import contextlib
import math
import threading
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from cle_fft._io import values
from cle_fft._io.axes import UNLABELLED
from cle_fft._io.damage import Unreadable
from cle_fft._io.readers import ND2, Contents, Position
from cle_fft._io.sources import Handle
from cle_fft._model.lazy import Box, Piecewise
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
    "fluorescence": "WideField",
}
_FRAME_AXES = "CYXS"
_TIMES_COMPARED = 20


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

    def __init__(self, path: Path, loops: list[int], frame: list[int], dtype: np.dtype) -> None:
        super().__init__(loops, frame, dtype)
        self._handle = Handle(path, _File, ND2.libraries)

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        number = int(np.ravel_multi_index(place, self.shape[: len(place)])) if place else 0
        with self._handle.opened() as file:
            return file.frame(number, self.shape[len(place) :], box)


def open_images(path: Path) -> Contents:
    with nd2.ND2File(path) as file:
        loops = {axis: n for axis, n in file.sizes.items() if axis not in _FRAME_AXES}
        frame = {axis: file.sizes.get(axis, 1) for axis in _FRAME_AXES}
        warnings = _cut_to_what_was_taken(loops, file.attributes.sequenceCount)
        source = _Frames(path, list(loops.values()), list(frame.values()), file.dtype)
        axes = "".join(loops).replace("U", UNLABELLED) + _FRAME_AXES
        stack = Stack(source, axes, time_step_s=_time_step_s(file, loops), **_optics(file))
        return Contents([stack], positions=_positions(file, loops), warnings=warnings)


def _cut_to_what_was_taken(loops: dict[str, int], frames: int) -> list[str]:
    """Shorten the outermost loop of an experiment that was stopped. nd2 would fill in zeros."""
    planned = math.prod(loops.values())
    if frames >= planned:
        return []
    axis, length = next(iter(loops.items()), ("T", 1))
    loops[axis] = frames // (planned // length)
    if not loops[axis]:
        raise Unreadable(f"it holds {frames} of {planned} frames")
    return [
        f"was stopped early: {loops[axis]} of {length} along {axis} are complete, and are read."
    ]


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
    return {
        "voxel_size_um": (values.positive(abs(next(steps, 0))), y, x),
        "channels": tuple(map(_channel, channels)),
        "na": values.positive(microscope.objectiveNumericalAperture) or named["na"],
        "immersion_index": values.positive(microscope.immersionRefractiveIndex)
        or named["immersion_index"],
        "magnification": values.positive(microscope.objectiveMagnification)
        or named["magnification"],
    }


def _channel(entry: nd2.structures.Channel) -> Channel:
    """The excitation is left out: in real files it is often another channel's."""
    channel, flags = entry.channel, entry.microscope.modalityFlags
    mode = next((mode for flag, mode in _MODES.items() if flag in flags), None)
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
