"""Opening Leica LIF files. Each series is an image, and each tile of a tile scan a position."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from cle_fft._io import values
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
    stacks, positions, warnings = [], [], []
    with liffile.LifFile(path) as file:
        for number, image in enumerate(file.images):
            if reason := _reason_to_leave_out(image, path.stat().st_size):
                warnings.append(f"has a series {image.path!r} that is left out, since {reason}.")
                continue
            fields = _fields(image)
            stack = Stack(_source(path, number, image), _axes(image.sizes), **fields)
            stacks.append(with_rows(stack))
            positions += _positions(image, stack)
    return Contents(stacks, positions=positions, warnings=warnings)


def _reason_to_leave_out(image: Any, file_bytes: int) -> str | None:
    """Raise if the file is cut short. A series that is no use must not cost the others."""
    if image.is_flim:
        return "it holds photon arrival times"
    try:
        block = image.memory_block
    except KeyError:
        block = None
    if block is None or block.offset + block.size > file_bytes:
        raise Unreadable(f"it breaks off before the end of its series {image.path!r}")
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
    stage = (settings.get(name) for name in ("ZPosition", "StagePosY", "StagePosX"))
    return {
        "name": image.path,
        "voxel_size_um": tuple(values.size_um(*_step(element, axis)) for axis in "ZYX"),
        "origin_um": tuple(values.coordinate_um(place, "m") for place in stage),
        "time_step_s": values.duration_s(*_step(element, "T")),
        "channels": _channels(element, image.sizes),
        "na": values.positive(settings.get("NumericalAperture")) or named["na"],
        "magnification": values.positive(settings.get("Magnification")) or named["magnification"],
        "immersion_index": values.positive(settings.get("RefractionIndex"))
        or values.immersion_index(settings.get("Immersion"))
        or named["immersion_index"],
    }


def _settings(element: Element) -> dict[str, str]:
    for tag in (_CONFOCAL, _CAMERA):
        if (found := element.find(f"{_HARDWARE}//{tag}")) is not None:
            return found.attrib | _child(element, f"{_HARDWARE}/{tag}").attrib
    # LAS AF lists its settings one by one.
    records = element.iterfind("Data/Image/Attachment//FilterSettingRecord")
    listed = {record.get("Attribute", ""): record.get("Variant", "") for record in records}
    return listed | {"ObjectiveName": listed.get("Objective", "")}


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
    tiles = image.xml_element.findall("Data/Image/Attachment[@Name='TileScanInfo']/Tile")
    if count == 1 or len(tiles) != count:
        return [Position(None, stack.origin_um)] * count
    return [
        Position(
            f"{image.path} {number}",
            tuple(values.coordinate_um(tile.get(f"Pos{axis}"), "m") for axis in "ZYX"),
        )
        for number, tile in enumerate(tiles)
    ]


def _channels(element: Element, sizes: dict[str, int]) -> tuple[Channel, ...]:
    stored = element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
    stored.sort(key=lambda one: values.number(one.get("BytesInc")) or 0)
    found = _detectors(element) or _camera_channels(element)
    if _EMISSION in sizes:
        return _spectrum(element, sizes[_EMISSION], found[0] if found else {})
    # Channels are matched by their order, which is lost if some were removed.
    if len(found) != len(stored):
        shared = set.intersection(*(set(item.items()) for item in found)) if found else set()
        found = [dict(shared)] * len(stored)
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
        is_transmitted = one.get("ContrastingMethodName", "").startswith("TL")
        emission = values.positive(one.get("EmissionWavelength"))
        channels.append(
            {
                "name": one.get("UserDefName") or one.get("FluoCubeName") or None,
                "mode": "BrightField" if is_transmitted else "WideField",
                "wavelength_nm": None if is_transmitted else emission,
            }
        )
    return channels


def _child(element: Element, path: str) -> Element:
    found = element.find(path)
    return _NOTHING if found is None else found
