"""What MetaMorph's and MetaXpress's descriptions add to a TIFF: STK, and the later MetaSeries."""

import dataclasses
import re
from typing import Any

import numpy as np
import tifffile

from cle_fft._io import plane_table, values
from cle_fft._io.axes import UNLABELLED
from cle_fft._io.readers import Contents
from cle_fft._model.stack import Channel, Stack, names_transmitted_light

_Described = tuple[Stack, list[list[float]]]


def refined(file: tifffile.TiffFile, series: tifffile.TiffPageSeries, found: Contents) -> Contents:
    if file.is_metaseries:
        stack, rows = _from_metaseries(file, found.stacks[0])
    elif series.kind == "stk":
        stack, rows = _from_stk(file.stk_metadata or {}, found.stacks[0])
    else:
        return found
    table = plane_table.table(stack, "TZ" + UNLABELLED, rows)
    return found._replace(stacks=[stack], tables=[table])


def _from_stk(metadata: dict[str, Any], stack: Stack) -> _Described:
    unit = metadata.get("CalibrationUnits") if metadata.get("SpatialCalibration") else None
    y, x = (values.size_um(metadata.get(f"{axis}Calibration"), unit) for axis in "YX")
    distance = values.number(next(iter(metadata.get("ZDistance", [])), None)) or 0
    times = metadata.get("TimeCreated", []) if "T" in stack.axes else []
    stamps = np.ravel(metadata.get("DatetimeCreated", [])).astype("datetime64[ms]")
    dates = list(map(values.date, stamps))
    rows = [plane_table.row(values.seconds_between(dates[0], date)) for date in dates]
    stack = dataclasses.replace(
        stack,
        date=next(iter(dates), None),
        voxel_size_um=(values.positive(abs(distance)), y, x),
        time_step_s=values.duration_s(values.even_step(times), "ms"),
        name=values.text(metadata.get("Name") or None),
    )
    return stack, rows


def _from_metaseries(file: tifffile.TiffFile, stack: Stack) -> _Described:
    pages = (file.pages[n].aspage() for n in range(len(file.pages)))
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
    dates = [values.date(plane.get("acquisition-time-local")) for plane in planes]
    times = [values.seconds_between(dates[0], date) for date in dates]
    z_step, time_step = values.even_step(depths), values.even_step(times)
    is_in_time = any(times) and len(set(depths)) == 1 and depths[0] is not None
    stage = ("z-position", "stage-position-y", "stage-position-x")
    named = values.objective_fields(first.get("_MagSetting_"))
    rows = [
        plane_table.row(time, _exposure_s(plane), [plane.get(name) for name in stage])
        for time, plane in zip(times, planes, strict=True)
    ]
    stack = dataclasses.replace(
        stack,
        date=dates[0],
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
    return stack, rows


def _exposure_s(plane: dict[str, Any]) -> float | None:
    amount, _, unit = str(plane.get("Exposure Time")).partition(" ")
    return values.duration_s(amount, unit)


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
