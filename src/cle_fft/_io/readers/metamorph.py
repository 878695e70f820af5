"""What MetaMorph's and MetaXpress's descriptions add to a TIFF: STK, and the later MetaSeries."""

import dataclasses
import datetime
import re
from typing import Any

import tifffile

from cle_fft._io import values
from cle_fft._io.axes import UNLABELLED
from cle_fft._io.readers import Contents
from cle_fft._model.stack import Channel, Stack, names_transmitted_light

_PLANES_COMPARED = 20


def refined(file: tifffile.TiffFile, series: tifffile.TiffPageSeries, found: Contents) -> Contents:
    stack = found.stacks[0]
    if file.is_metaseries:
        stack = _from_metaseries(file, stack)
    elif series.kind == "stk":
        stack = _from_stk(file.stk_metadata or {}, stack)
    return found._replace(stacks=[stack])


def _from_stk(metadata: dict[str, Any], stack: Stack) -> Stack:
    unit = metadata.get("CalibrationUnits") if metadata.get("SpatialCalibration") else None
    y, x = (values.size_um(metadata.get(f"{axis}Calibration"), unit) for axis in "YX")
    distance = values.number(next(iter(metadata.get("ZDistance", [])), None)) or 0
    times = metadata.get("TimeCreated", []) if "T" in stack.axes else []
    return dataclasses.replace(
        stack,
        voxel_size_um=(values.positive(abs(distance)), y, x),
        time_step_s=values.duration_s(values.even_step(times), "ms"),
        name=values.text(metadata.get("Name") or None),
    )


def _from_metaseries(file: tifffile.TiffFile, stack: Stack) -> Stack:
    pages = (file.pages[n].aspage() for n in range(len(file.pages))[:_PLANES_COMPARED])
    planes = [
        tifffile.tifffile.metaseries_description_metadata(page.description).get("PlaneInfo", {})
        for page in pages
        if page.is_metaseries
    ]
    first = planes[0]
    is_calibrated = first.get("spatial-calibration-state") is True
    unit = first.get("spatial-calibration-units") if is_calibrated else None
    y, x = (values.size_um(first.get(f"spatial-calibration-{axis}"), unit) for axis in "yx")
    depths = [plane.get("z-position") for plane in planes]
    z_step, time_step = values.even_step(depths), _time_step_s(planes)
    is_in_time = bool(time_step) and len(set(depths)) == 1 and depths[0] is not None
    stage = ("z-position", "stage-position-y", "stage-position-x")
    named = values.objective_fields(first.get("_MagSetting_"))
    return dataclasses.replace(
        stack,
        axes=stack.axes.replace(UNLABELLED, "Z" if z_step else "T" if is_in_time else UNLABELLED),
        voxel_size_um=(z_step, y, x),
        origin_um=tuple(values.number(first.get(name)) for name in stage),
        time_step_s=time_step if is_in_time else None,
        channels=(_channel(first),),
        na=values.positive(first.get("_MagNA_")) or named["na"],
        immersion_index=values.positive(first.get("_MagRI_")) or named["immersion_index"],
        magnification=named["magnification"],
        name=first.get("stage-label") or None,
    )


def _time_step_s(planes: list[dict[str, Any]]) -> float | None:
    stamps = [plane.get("acquisition-time-local") for plane in planes]
    known = [stamp for stamp in stamps if isinstance(stamp, datetime.datetime)]
    return values.even_step((stamp - known[0]).total_seconds() for stamp in known)


def _channel(plane: dict[str, Any]) -> Channel:
    name = plane.get("_IllumSetting_") or None
    if names_transmitted_light(name):
        return Channel(name=name, mode="BrightField")
    disk = re.match(r"IN\b.*?(\d+) um pinhole", str(plane.get("IXConfocal Module Disk")))
    return Channel(
        name=name,
        wavelength_nm=values.positive(plane.get("wavelength")),
        mode="SpinningDiskConfocal" if disk else None,
        pinhole_um=values.positive(disk[1]) if disk else None,
    )
