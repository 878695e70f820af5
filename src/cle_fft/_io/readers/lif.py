"""Opening Leica LIF files. Each series is an image, and each tile of a tile scan a position."""

import dataclasses
import datetime
import functools
import math
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from cle_fft._io import plane_table, values
from cle_fft._io.axes import COLOUR, POSITION, with_rows
from cle_fft._io.damage import Unreadable
from cle_fft._io.readers import LIF, Contents, Position
from cle_fft._io.sources import Decoded, Handle, Raw
from cle_fft._model.lazy import Source
from cle_fft._model.stack import Channel, Stack, names_transmitted_light

_EMISSION, _EXCITATION = "\N{GREEK SMALL LETTER LAMDA}", "\N{GREEK CAPITAL LETTER LAMDA}"
_DIMENSION_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4, _EMISSION: 5}
_COLOURS = {
    "Red": "#FF0000", "Green": "#00FF00", "Blue": "#0000FF", "Cyan": "#00FFFF",
    "Magenta": "#FF00FF", "Yellow": "#FFFF00", "Gray": "#FFFFFF",
}  # fmt: skip
_HARDWARE = "Data/Image/Attachment[@Name='HardwareSetting']"
_CONFOCAL, _CAMERA = "ATLConfocalSettingDefinition", "ATLCameraSettingDefinition"
_NOTHING = Element("nothing")


def open_images(path: Path) -> Contents:
    stacks, positions, warnings, tables = [], [], [], []
    with liffile.LifFile(path) as file:
        for number, image in enumerate(file.images):
            if reason := _reason_to_leave_out(image, path.stat().st_size):
                warnings.append(f"has a series {image.path!r} that is left out, since {reason}.")
                continue
            stamps = np.empty(0, "datetime64[ms]") if image.timestamps is None else image.timestamps
            source, date = _source(path, number, image), _date(stamps)
            stack = Stack(source, _axes(image.sizes), date=date, **_fields(image))
            stacks.append(with_rows(stack))
            positions += _positions(image, stack)
            table = _table(image, stack, stamps)
            tables.append(table if table is None or "Y" in stack.axes else table[None])
    return Contents(stacks, positions=positions, warnings=warnings, tables=tables)


def _date(stamps: np.ndarray) -> datetime.datetime | None:
    return values.date(f"{stamps[0]}Z") if stamps.size else None


def _table(image: Any, stack: Stack, stamps: np.ndarray) -> np.ndarray | None:
    """There is a stamp for each frame, which is the last two axes and any colours."""
    outer = stack.axes[: -2 - (COLOUR in image.sizes)]
    times = (stamps - stamps[:1]) / np.timedelta64(1, "s")
    if len(times) != math.prod(stack.data.shape[: len(outer)]):
        times = np.full(math.prod(stack.data.shape[: len(outer)]), np.nan)
    table = plane_table.table(stack, outer, map(plane_table.row, times))
    cameras = _child(image.xml_element, f"{_HARDWARE}/{_CAMERA}").iter("WideFieldChannelInfo")
    exposures = (_child(one, ".//IndividualCameraInfo").get("ExposureTime") for one in cameras)
    more = plane_table.table(stack, "C", (plane_table.row(None, time) for time in exposures))
    return table if table is None or more is None else np.fmax(table, more)


def _reason_to_leave_out(image: Any, file_bytes: int) -> str | None:
    """Raise if the file is cut short. A series that is no use must not cost the others."""
    if image.is_flim:
        return "it holds photon arrival times"
    try:
        block = image.memory_block
    except KeyError:
        block = None
    if block is None or block.offset + block.size > file_bytes:
        raise Unreadable(f"it is cut short before the end of its series {image.path!r}")
    try:
        if "X" not in image.sizes:
            return "it has no x axis"
        return "it was not completed" if image.nbytes > block.size else None
    except ValueError:
        return "its channels differ in type"


def _axes(sizes: dict[str, int]) -> str:
    """A spectrum is the channel axis. Tiles, rotations, loops and the like are positions."""
    spectral = next((name for name in (_EMISSION, _EXCITATION, "C", COLOUR) if name in sizes), "")
    codes = {name: name for name in "TZYX"} | {spectral: COLOUR if spectral == COLOUR else "C"}
    return "".join(codes.get(name, POSITION) for name in sizes)


def _source(path: Path, number: int, image: Any) -> Source:
    if COLOUR not in image.sizes:
        return Raw(path, image.memory_block.offset, image.shape, image.dtype)
    # A colour camera's rows are padded and its colours reversed, which liffile undoes in memory.
    handle = Handle(path, functools.partial(_loaded, number), LIF.libraries)
    return Decoded(handle, image.shape, image.dtype)


def _loaded(number: int, path: Path) -> np.ndarray:
    with liffile.LifFile(path) as file:
        return file.images[number].asarray()


def _fields(image: Any) -> dict[str, Any]:
    element = image.xml_element
    settings = _settings(element)
    named = values.objective_fields(settings.get("ObjectiveName"))
    stage = [settings.get(name) for name in ("ZPosition", "StagePosY", "StagePosX")]
    return {
        "name": image.path,
        "voxel_size_um": tuple(values.size_um(*_step(element, axis)) for axis in "ZYX"),
        "origin_um": _in_the_image(stage, settings),
        "time_step_s": values.duration_s(*_step(element, "T")),
        "channels": _channels(element, image.sizes),
        # The scan head magnifies before the pinhole.
        "relay_magnification": None if _scanner(element) else 1.0,
        "na": values.positive(settings.get("NumericalAperture")) or named["na"],
        "magnification": values.positive(settings.get("Magnification")) or named["magnification"],
        "immersion_index": values.positive(settings.get("RefractionIndex"))
        or values.immersion_index(settings.get("Immersion"))
        or named["immersion_index"],
    }


def _in_the_image(stage: list[str | None], flags: dict[str, str]) -> tuple[float | None, ...]:
    """Turn a stage's z, y and x to the image's axes, in the order of Leica's own reader."""
    z, y, x = (values.coordinate_um(place, "m") for place in stage)
    if flags.get("SwapXY") == "1":
        y, x = x, y
    return (
        z,
        -y if y and flags.get("FlipY") == "1" else y,
        -x if x and flags.get("FlipX") == "1" else x,
    )


def _settings(element: Element) -> dict[str, str]:
    for tag in (_CONFOCAL, _CAMERA):
        if (found := element.find(f"{_HARDWARE}//{tag}")) is not None:
            return found.attrib | _child(element, f"{_HARDWARE}/{tag}").attrib
    # LAS AF lists its settings one by one.
    records = element.iterfind("Data/Image/Attachment//FilterSettingRecord")
    listed = {record.get("Attribute", ""): record.get("Variant", "") for record in records}
    renamed = {"ObjectiveName": "Objective", "StagePosX": "XPos", "StagePosY": "YPos"}
    return listed | {name: listed.get(old, "") for name, old in renamed.items()}


def _dimension(element: Element, axis: str) -> Element:
    path = "Data/Image/ImageDescription/Dimensions/DimensionDescription"
    return _child(element, f"{path}[@DimID='{_DIMENSION_IDS[axis]}']")


def _step(element: Element, axis: str) -> tuple[float | None, str | None]:
    """Return it with its unit. A length runs from the first sample to the last."""
    dimension = _dimension(element, axis)
    length = values.number(dimension.get("Length")) or 0
    steps = (values.number(dimension.get("NumberOfElements")) or 1) - 1
    return abs(length) / steps if steps else None, dimension.get("Unit")


def _positions(image: Any, stack: Stack) -> list[Position]:
    pairs = zip(stack.axes, stack.data.shape, strict=True)
    count = math.prod(length for code, length in pairs if code == POSITION)
    scan = _child(image.xml_element, "Data/Image/Attachment[@Name='TileScanInfo']")
    tiles = scan.findall("Tile")
    if count == 1 or len(tiles) != count:
        return [Position(None, stack.origin_um)] * count
    return [
        Position(
            f"{image.path} {number}",
            _in_the_image([tile.get(f"Pos{axis}") for axis in "ZYX"], scan.attrib),
        )
        for number, tile in enumerate(tiles)
    ]


def _channels(element: Element, sizes: dict[str, int]) -> tuple[Channel, ...]:
    stored = element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
    stored.sort(key=lambda one: values.number(one.get("BytesInc")) or 0)
    scanner = _scanner(element)
    found = _detectors(element) or _listed_detectors(element, scanner) or _camera_channels(element)
    if _EMISSION in sizes:
        return _spectrum(element, sizes[_EMISSION], found[0] if found else scanner)
    # Channels are matched by their order, which is lost if some were removed.
    if len(found) != len(stored):
        shared = set.intersection(*(set(item.items()) for item in found)) if found else set()
        found = [dict(shared) if "mode" in dict(shared) else scanner | dict(shared)] * len(stored)
    return tuple(
        Channel(colour=_COLOURS.get(one.get("LUTName", "")), **fields)
        for one, fields in zip(stored, found, strict=True)
    )


def _spectrum(element: Element, count: int, detector: dict[str, Any]) -> tuple[Channel, ...]:
    dimension, (step, unit) = _dimension(element, _EMISSION), _step(element, _EMISSION)
    start = values.number(dimension.get("Origin")) or 0
    step = math.copysign(step or 0, values.number(dimension.get("Length")) or 0)
    shared = Channel(**detector)
    wavelengths = (values.wavelength_nm(start + n * step, unit) for n in range(count))
    return tuple(
        dataclasses.replace(shared, name=None, wavelength_nm=wavelength)
        for wavelength in wavelengths
    )


def _scanner(element: Element) -> dict[str, Any]:
    """Return the fields that a point scanner's channels share, or none for a camera."""
    records = element.iterfind("Data/Image/Attachment//ScannerSettingRecord")
    listed = {record.get("Identifier"): record.get("Variant") for record in records}
    main = _child(element, f"Data/Image/Attachment//{_CONFOCAL}")
    if main is _NOTHING and not listed.keys() & {"dblPinhole", "dblPinholeAiry"}:
        return {}
    return {
        "mode": "STED" if main.get("IsSTEDActive") == "1" else "LaserScanningConfocalMicroscopy",
        "pinhole_au": values.positive(listed.get("dblPinholeAiry") or main.get("PinholeAiry")),
    }


def _listed_detectors(element: Element, scanner: dict[str, Any]) -> list[dict[str, Any]]:
    """The same as `_detectors` for LAS AF, which lists its settings one by one."""

    def records(kind: str, attribute: str) -> list[dict[str, str]]:
        path = f"FilterSettingRecord[@ClassName='{kind}'][@Attribute='{attribute}']"
        return [one.attrib for one in element.iterfind(f"Data/Image/Attachment//{path}")]

    def digits(record: dict[str, str], name: str) -> str:
        return "".join(re.findall(r"\d+", record.get(name, ""))[-1:])

    shining = (one for one in records("CAotf", "Intensity") if values.positive(one.get("Variant")))
    lines = [values.positive(digits(one, "Description")) or 0 for one in shining]
    mirrors, channels = records("CSpectrophotometerUnit", "Wavelength"), []
    for detector in records("CDetectionUnit", "State") if scanner else ():
        name, number = detector.get("ObjectName"), digits(detector, "ObjectName")
        if detector.get("Variant") != "Active":
            continue
        if names_transmitted_light(name):
            channels.append({"name": name, "mode": "BrightField"})
        elif "NDD" in str(name):  # It is not descanned, and so has no pinhole.
            channels.append({"name": name, "mode": "MultiPhotonMicroscopy"})
        else:
            edges = [one.get("Variant") for one in mirrors if digits(one, "ObjectName") == number]
            laser = values.exciting_line(lines, emission := values.middle(edges))
            optics: dict[str, Any] = {"wavelength_nm": emission, "excitation_nm": laser}
            channels.append(scanner | optics | {"name": name})
    return channels


def _detectors(element: Element) -> list[dict[str, Any]]:
    """Return the fields of a channel for each active detector, scan after scan."""
    main = _child(element, f"{_HARDWARE}/{_CONFOCAL}")
    scans = element.findall(f"{_HARDWARE}//LDM_Block_Sequential_List/{_CONFOCAL}") or [main]
    return [
        _detector(one, scan, main)
        for scan in scans
        for one in scan.iterfind("DetectorList/Detector[@IsActive='1']")
    ]


def _detector(detector: Element, scan: Element, main: Element) -> dict[str, Any]:
    name = detector.get("Name")
    if detector.get("ScanType") == "TLD" or names_transmitted_light(name):
        return {"name": name, "mode": "BrightField"}
    bands = (*scan.iter("MultiBand"), *main.iter("MultiBand"))
    band = next(
        (band for band in bands if band.get("Channel") == detector.get("Channel")), _NOTHING
    )
    edges = [band.get("LeftWorld"), band.get("RightWorld")]
    emission = values.middle(edges)
    lines = [
        values.positive(line.get("LaserLine")) or 0
        for line in scan.iter("LaserLineSetting")
        if values.positive(line.get("IntensityDev"))
    ]
    excitation = values.exciting_line(lines, emission)
    settings = main.attrib | scan.attrib
    fields = {
        "name": band.get("DyeName", "").rpartition("/")[2] or name,
        "wavelength_nm": emission,
        "excitation_nm": excitation,
    }
    if excitation and excitation > (emission or 0):
        return fields | {"mode": "MultiPhotonMicroscopy"}
    is_sted = settings.get("IsSTEDActive") == "1"
    return fields | {
        "mode": "STED" if is_sted else "LaserScanningConfocalMicroscopy",
        "pinhole_au": values.positive(settings.get("PinholeAiry")),
    }


def _camera_channels(element: Element) -> list[dict[str, Any]]:
    channels = []
    for one in _child(element, f"{_HARDWARE}/{_CAMERA}").iter("WideFieldChannelInfo"):
        method = one.get("ContrastingMethodName", "")
        is_transmitted = method.startswith("TL")
        mode = "WideField" if method.upper().startswith("FLUO") else method or "WideField"
        emission = values.positive(one.get("EmissionWavelength"))
        channels.append(
            {
                "name": one.get("UserDefName") or one.get("FluoCubeName") or None,
                "mode": "BrightField" if is_transmitted else mode,
                "wavelength_nm": None if is_transmitted else emission,
            }
        )
    return channels


def _child(element: Element, path: str) -> Element:
    found = element.find(path)
    return _NOTHING if found is None else found
