"""Sorting ScanImage's pages. Channels change fastest, then frames, slices and volumes."""

import contextlib
import dataclasses
import datetime
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from cle_fft._io import plane_table, values
from cle_fft._io.damage import check_planes
from cle_fft._io.readers import Contents, with_absent
from cle_fft._io.sources import Scattered
from cle_fft._model.stack import Channel


class _Scan(NamedTuple):
    """How a volume was taken."""

    channels: int
    frames: int
    slices: int
    # Frames that are stored after the last slice, while the focus returns.
    flyback: int
    z_step_um: float | None
    frame_period_s: float | None


def refined(file: tifffile.TiffFile, series: tifffile.TiffPageSeries, found: Contents) -> Contents:
    keyframe, scan = series.keyframe, _scan(_settings(file))
    if scan is None or not keyframe.is_final or keyframe.ndim != 2:
        return found
    offsets = np.array([page.dataoffsets[0] for page in series if page is not None])
    numbers = _sorted(len(offsets), scan)
    is_held = numbers < len(offsets)
    offsets = np.where(is_held, offsets.take(numbers, mode="clip"), -1)
    places = np.stack([np.zeros_like(offsets), offsets], axis=-1)
    dtype = np.dtype(file.byteorder + series.dtype.char)
    stack = found.stacks[0]
    # Frames of one slice follow one another, but volumes of several frames a slice do not.
    frames_a_step = scan.slices + scan.flyback if scan.frames == 1 else None
    stack = dataclasses.replace(
        stack,
        data=Scattered([Path(file.filehandle.path)], places, keyframe.shape, dtype),
        axes="TZCYX",
        voxel_size_um=(scan.z_step_um, *stack.voxel_size_um[1:]),
        time_step_s=values.positive((scan.frame_period_s or 0) * (frames_a_step or 0)),
        channels=(Channel(mode="MultiPhotonMicroscopy"),) * scan.channels,
        date=_date(file.pages.first.description),
    )
    stack, warnings = with_absent(stack, is_held)
    rows = (plane_table.row(_time_s(file, number)) for number in numbers[:, 0, 0].tolist())
    table = plane_table.table(stack, "T", rows)
    return found._replace(stacks=[stack], warnings=warnings, tables=[table])


def _time_s(file: tifffile.TiffFile, page: int) -> str | None:
    # Beyond 2 GiB, the pages of old files have no tags that could be found.
    with contextlib.suppress(IndexError, ValueError):
        text = file.pages[page].aspage().description
        return re.findall(r"frameTimestamps_sec *= *(\S+)", text)[0]
    return None


def _date(description: str) -> datetime.datetime | None:
    with contextlib.suppress(IndexError, ValueError, TypeError, OverflowError):
        *start, seconds = (
            re.findall(r"epoch *= *\[(.*)\]", description)[0].replace(",", " ").split()
        )
        minute = datetime.datetime(*map(int, start))  # type: ignore[arg-type]
        return minute + datetime.timedelta(seconds=float(seconds))
    return None


def _sorted(pages: int, scan: _Scan) -> np.ndarray:
    """Return the pages' numbers along time, z and channel. The last volume may lack some."""
    wanted = scan.slices * scan.frames * scan.channels
    stride = wanted + scan.flyback * scan.channels
    check_planes(stride)
    volumes = -(-pages // stride)
    numbers = stride * np.arange(volumes)[:, None] + np.arange(wanted)
    numbers = numbers.reshape(volumes, scan.slices, scan.frames, scan.channels).swapaxes(1, 2)
    numbers = numbers.reshape(-1, scan.slices, scan.channels)
    return numbers[numbers[:, 0, 0] < pages]


def _settings(file: tifffile.TiffFile) -> dict[str, Any]:
    """Return them by the last two parts of their names, and by the last alone."""
    page = file.pages.first
    stored = (file.scanimage_metadata or {}).get("FrameData") or tifffile.matlabstr2py(
        (page.software if page.software.startswith("SI.") else page.description).replace("\r", "\n")
    )
    if not isinstance(stored, dict):
        return {}
    return {
        ".".join(name.split(".")[-parts:]): value
        for parts in (1, 2)
        for name, value in stored.items()
    }


def _scan(settings: dict[str, Any]) -> _Scan | None:
    def first(*names: str) -> float | None:
        """The names are those of the newest version first."""
        numbers = (values.number(settings.get(name)) for name in names)
        return next((abs(number) for number in numbers if number), None)

    saved = settings.get("channelSave", settings.get("channelsSave"))
    channels = first("acq.numberOfChannelsSave") if saved is None else np.size(saved)
    if not channels:
        return None
    slices = first("actualNumSlices", "numSlices", "stackNumSlices", "acq.numberOfZSlices") or 1
    if not settings.get("hStackManager.enable", True):
        slices = 1
    is_fast = bool(first("hFastZ.enable", "fastZEnable")) and slices > 1
    if settings.get("hStackManager.stackMode") == "slow":
        is_fast = False
    frames = first("framesPerSlice", "acqNumFrames", "acq.numberOfFrames") or 1
    averaged = first("logAverageFactor", "acqNumAveragedFrames", "acq.numAvgFramesSave") or 1
    if first("acq.averaging"):
        averaged = frames
    stored = first("numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume")
    frames = max(frames // averaged, 1) if slices > 1 else 1
    flyback = first("numDiscardFlybackFrames", "fastZNumDiscardFrames") or 0
    if stored:
        flyback = max(stored - slices * frames, 0)
    period = first("scanFramePeriod") if is_fast or slices == 1 else None
    # With arbitrary depths the step that is set means nothing.
    depths = np.ravel(settings.get("hStackManager.zs", []))
    step = first("actualStackZStepSize", "stackZStepSize", "acq.zStepSize")
    return _Scan(
        int(channels),
        int(frames),
        max(int(slices), 1),
        int(flyback) * is_fast,
        values.even_step(depths) if len(depths) == slices else step,
        period and period * averaged,
    )
