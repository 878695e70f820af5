"""Reading and writing OME-XML."""

import collections
import dataclasses
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from cle_fft._io import own_metadata, values
from cle_fft._io.damage import check_planes
from cle_fft._model.stack import Channel, Plane, Stack, by_axis, channels_of, ome_mode, planes_of

_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_RECORD_NAMESPACE = "cle-fft/record"
# For what OME has no place for.
_OPTICS_NAMESPACE = "cle-fft/optics"
_WITHOUT_A_PLACE = ("z_direction", "skew_degrees", "is_deconvolved")
_TRANSMITTED_CONTRASTS = ("Brightfield", "Phase", "DIC", "HoffmanModulation", "Darkfield")
_MICROMETRE = "\N{MICRO SIGN}m"
_NO_UNIT = "reference frame"
# Their scan heads magnify before the pinhole, each model by another factor.
_MAKERS_WITH_RELAY = re.compile(r"zeiss|leica|\bLSM|\bTCS|stellaris|Plan-Apochromat|PL APO", re.I)
_PIXEL_TYPES = {"float32": "float", "float64": "double"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_NOTHING = Element("nothing")


def parse(text: str | bytes) -> Element:
    """Parse the XML, and refuse sizes that tifffile would try to make lists of."""
    root = ElementTree.fromstring(text)
    planes = 0.0
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        planes += math.prod(values.positive(pixels.get(f"Size{axis}")) or 1 for axis in "ZCT")
        check_planes(planes)
        for block in pixels.iterfind("{*}TiffData"):
            check_planes(max((values.number(n) or 0 for n in block.attrib.values()), default=0))
    return root


def companion_name(root: Element) -> str | None:
    """Return the name of the file that holds the metadata, if this one does not."""
    return _child(root, "BinaryOnly").get("MetadataFile")


def file_uuids(root: Element) -> dict[str, str]:
    """Return the identity of each file of the set, by name."""
    entries = root.iterfind("{*}Image/{*}Pixels/{*}TiffData/{*}UUID")
    return {entry.get("FileName", ""): entry.text.strip() for entry in entries if entry.text}


def stack_fields(root: Element) -> list[dict[str, Any]]:
    """Return the fields of `Stack` for each image."""
    return [_image_fields(root, image) for image in root.iterfind("{*}Image")]


def listed_planes(root: Element) -> list[int | None]:
    """Count the planes that each image says are stored, or None if it just says all."""

    def count(pixels: Element) -> int | None:
        counts = [
            values.number(block.get("PlaneCount", "1" if "IFD" in block.attrib else None))
            for block in pixels.iterfind("{*}TiffData")
        ]
        return None if None in counts else int(sum(filter(None, counts)))

    return [count(_child(image, "Pixels")) for image in root.iterfind("{*}Image")]


def acquisition_mode(entry: Callable[[str], str | None]) -> str | None:
    """`entry` looks up a channel's entries, which CZI names as OME does."""
    contrast, illumination = entry("ContrastMethod"), entry("IlluminationType")
    is_transmitted = illumination == "Transmitted" and contrast != "Fluorescence"
    if contrast in _TRANSMITTED_CONTRASTS or is_transmitted:
        return "BrightField"
    return entry("AcquisitionMode")


def to_xml(stacks: Sequence[Stack], creator: str) -> str:
    """Describe planes that follow one another in the order T, C, Z. The result is ASCII."""
    root = Element("OME", xmlns=_SCHEMA, Creator=creator)
    for number, stack in enumerate(stacks):
        if _has_objective(stack):
            instrument = _add(root, "Instrument", ID=f"Instrument:{number}")
            _add(
                instrument,
                "Objective",
                ID=f"Objective:{number}",
                LensNA=stack.na,
                NominalMagnification=stack.magnification,
            )
    first_plane = 0
    for number, stack in enumerate(stacks):
        first_plane += _add_image(root, number, stack, first_plane)
    annotations = _add(root, "StructuredAnnotations")
    for number, stack in enumerate(stacks):
        for name, (namespace, value) in _annotations(number, stack).items():
            note = _add(annotations, "CommentAnnotation", ID=name, Namespace=namespace)
            _add(note, "Value").text = json.dumps(value)
    body = ElementTree.tostring(root, "us-ascii", xml_declaration=False).decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>{body}'


def _image_fields(root: Element, image: Element) -> dict[str, Any]:
    pixels, settings = _child(image, "Pixels"), _child(image, "ObjectiveSettings")
    objective = _objective(root, image)
    media = (settings.get("Medium"), objective.get("Immersion"))
    medium = next(filter(None, map(values.immersion_index, media)), None)
    own = own_metadata.stack_fields(_annotation(root, image, _OPTICS_NAMESPACE))
    channels = _channels(pixels, own.get("channels", ()))
    has_relay = any(channel.pinhole_um for channel in channels) and _has_relay(root, objective)
    return {
        "name": image.get("Name"),
        "voxel_size_um": tuple(
            values.step_um(*_quantity(pixels, f"PhysicalSize{axis}", "um")) for axis in "ZYX"
        ),
        "origin_um": _origin(channels),
        "time_step_s": values.duration_s(*_quantity(pixels, "TimeIncrement", "s"))
        or _even_step_s(pixels),
        "channels": channels,
        "na": values.positive(objective.get("LensNA")),
        "immersion_index": values.positive(settings.get("RefractiveIndex")) or medium,
        "magnification": values.positive(objective.get("NominalMagnification")),
        "relay_magnification": own.get("relay_magnification", None if has_relay else 1.0),
        "date": values.date(image.findtext("{*}AcquisitionDate")),
        "record": _annotation(root, image, _RECORD_NAMESPACE),
    } | {name: own[name] for name in _WITHOUT_A_PLACE if name in own}


def _origin(channels: Sequence[Channel]) -> tuple[float | None, ...]:
    """Return the first position, if it has a unit. Only the first slice's z is the stack's."""
    planes = (plane for channel in channels for plane in channel.planes)
    first = next((plane for plane in planes if plane.is_in_um and by_axis(plane.position)), Plane())
    return (None if first.z else first.position[0], *first.position[1:])


def _has_relay(root: Element, objective: Element) -> bool:
    parts = [objective, *root.iterfind("{*}Instrument/{*}Microscope")]
    names = (part.get(name, "") for part in parts for name in ("Manufacturer", "Model"))
    return any(map(_MAKERS_WITH_RELAY.search, names))


def _channels(pixels: Element, own: Sequence[Channel]) -> tuple[Channel, ...]:
    """`own` is what our annotation says of them."""
    planes = collections.defaultdict(dict[tuple[int, int], Plane])  # type: ignore[var-annotated]
    for element in pixels.iterfind("{*}Plane"):
        if (plane := _plane(element))[2:5] != Plane()[2:5]:
            planes[values.number(element.get("TheC", 0))][plane.t, plane.z] = plane
    channels = list(map(_channel, pixels.iterfind("{*}Channel")))
    if planes and not channels:
        channels = [Channel()] * int(values.positive(pixels.get("SizeC")) or 1)
    if len(own) == len(channels):
        channels = [
            dataclasses.replace(
                channel,
                pinhole_au=ours.pinhole_au,
                lut=ours.lut,
                mode=ours.mode if channel.mode == "Other" and ours.mode else channel.mode,
            )
            for channel, ours in zip(channels, own, strict=True)
        ]
    return tuple(
        dataclasses.replace(channel, planes=tuple(plane for _, plane in sorted(planes[n].items())))
        for n, channel in enumerate(channels)
    )


def _plane(element: Element) -> Plane:
    stated = [_quantity(element, f"Position{axis}", None) for axis in "ZYX"]
    position = tuple(values.coordinate_um(*quantity) for quantity in stated)
    bare = tuple(values.number(value) for value, _ in stated)
    is_in_um = bool(by_axis(position)) or not by_axis(bare)
    return Plane(
        int(values.number(element.get("TheT")) or 0),
        int(values.number(element.get("TheZ")) or 0),
        values.time_s(*_quantity(element, "DeltaT", "s")),
        values.duration_s(*_quantity(element, "ExposureTime", "s")),
        position if is_in_um else bare,
        is_in_um,
    )


def _even_step_s(pixels: Element) -> float | None:
    """Return the time between frames, if the planes' own times are evenly spaced."""
    firsts = pixels.findall("{*}Plane[@TheZ='0'][@TheC='0']")
    if not firsts or str(len(firsts)) != pixels.get("SizeT"):
        return None
    times = sorted((plane.get("DeltaT") for plane in firsts), key=lambda t: values.number(t) or 0)
    return values.duration_s(values.even_step(times), firsts[0].get("DeltaTUnit", "s"))


def _channel(channel: Element) -> Channel:
    return Channel(
        name=channel.get("Name") or channel.get("Fluor"),
        wavelength_nm=values.wavelength_nm(*_quantity(channel, "EmissionWavelength", "nm")),
        excitation_nm=values.wavelength_nm(*_quantity(channel, "ExcitationWavelength", "nm")),
        mode=acquisition_mode(channel.get),
        pinhole_um=values.size_um(*_quantity(channel, "PinholeSize", "um")),
        colour=values.packed_colour(channel.get("Color"), 8),
    )


def _objective(root: Element, image: Element) -> Element:
    """Return the objective that the image names, or else the only one."""
    objectives = root.findall("{*}Instrument/{*}Objective")
    wanted = _child(image, "ObjectiveSettings").get("ID")
    if wanted is not None:
        objectives = [objective for objective in objectives if objective.get("ID") == wanted]
    elif len(root.findall("{*}Image")) > 1 and root.find("*/{*}ObjectiveSettings") is not None:
        return _NOTHING
    return objectives[0] if len(objectives) == 1 else _NOTHING


def _annotation(root: Element, image: Element, namespace: str) -> dict[str, Any]:
    linked = {link.get("ID") for link in image.iterfind("{*}AnnotationRef")}
    for note in root.iterfind("{*}StructuredAnnotations/{*}CommentAnnotation"):
        if note.get("Namespace") == namespace and note.get("ID") in linked:
            return values.record(note.findtext("{*}Value"))
    return {}


def _quantity(element: Element, name: str, default_unit: str | None) -> tuple[Any, Any]:
    return element.get(name), element.get(f"{name}Unit", default_unit)


def _child(element: Element, tag: str) -> Element:
    found = element.find("{*}" + tag)
    return _NOTHING if found is None else found


def _add_image(root: Element, number: int, stack: Stack, first_plane: int) -> int:
    """Return the number of its planes."""
    image = _add(root, "Image", ID=f"Image:{number}", Name=stack.name)
    if stack.date:
        _add(image, "AcquisitionDate").text = stack.date.isoformat()
    if _has_objective(stack):
        _add(image, "InstrumentRef", ID=f"Instrument:{number}")
        index = stack.immersion_index
        _add(image, "ObjectiveSettings", ID=f"Objective:{number}", RefractiveIndex=index)
    lengths, dtype = stack.lengths, stack.data.dtype.name
    pixels = _add(
        image,
        "Pixels",
        ID=f"Pixels:{number}",
        DimensionOrder="XYZCT",
        Type=_PIXEL_TYPES.get(dtype, dtype),
        BigEndian="false",
        TimeIncrement=stack.time_step_s,
        **{f"Size{axis}": length for axis, length in lengths.items()},
        **_lengths("PhysicalSize", stack.voxel_size_um),
    )
    for count, channel in enumerate(channels_of(stack)):
        _add(
            pixels,
            "Channel",
            ID=f"Channel:{number}:{count}",
            SamplesPerPixel=1,
            Name=channel.name,
            EmissionWavelength=channel.wavelength_nm,
            ExcitationWavelength=channel.excitation_nm,
            AcquisitionMode=(ome_mode(channel.mode) or "Other") if channel.mode else None,
            IlluminationType="Transmitted" if ome_mode(channel.mode) == "BrightField" else None,
            PinholeSize=channel.pinhole_um,
            Color=channel.colour
            and int.from_bytes(bytes.fromhex(channel.colour[1:] + "FF"), signed=True),
        )
    planes = lengths["T"] * lengths["C"] * lengths["Z"]
    _add(pixels, "TiffData", IFD=first_plane, PlaneCount=planes)
    _add_planes(pixels, stack)
    for name in _annotations(number, stack):
        _add(image, "AnnotationRef", ID=name)
    return planes


def _add_planes(pixels: Element, stack: Stack) -> None:
    """The first plane's position is the origin."""
    planes = {
        (plane.t, number, plane.z): plane
        for number, own in enumerate(planes_of(stack))
        for plane in own
    }
    if corner := stack.corner_um:
        first = planes.get((0, 0, 0), Plane())
        corner = (by_axis(first.position) if first.is_in_um else {}) | corner
        planes[0, 0, 0] = first._replace(position=tuple(map(corner.get, "ZYX")), is_in_um=True)
    for (t, channel, z), plane in sorted(planes.items()):
        _add(
            pixels,
            "Plane",
            TheZ=z,
            TheT=t,
            TheC=channel,
            DeltaT=plane.time_s,
            ExposureTime=plane.exposure_s,
            **_lengths("Position", plane.position, _MICROMETRE if plane.is_in_um else _NO_UNIT),
        )


def _has_objective(stack: Stack) -> bool:
    return bool(stack.na or stack.immersion_index or stack.magnification)


def _annotations(number: int, stack: Stack) -> dict[str, tuple[str, dict[str, Any]]]:
    """Return the namespace and the value of each, by ID."""
    notes = {f"Annotation:{number}": (_RECORD_NAMESPACE, dict(stack.record))}
    optics = own_metadata.optics_of(stack)
    if optics.keys() & {*_WITHOUT_A_PLACE, "relay_magnification"} or any(
        channel.pinhole_au or channel.lut or (channel.mode and not ome_mode(channel.mode))
        for channel in stack.channels
    ):
        notes[f"Annotation:{number}:optics"] = (_OPTICS_NAMESPACE, optics)
    return notes


def _lengths(
    prefix: str, lengths: tuple[float | None, ...], unit: str = _MICROMETRE
) -> dict[str, Any]:
    known = by_axis(lengths)
    numbers = {prefix + axis: value for axis, value in known.items()}
    return numbers | {f"{prefix}{axis}Unit": unit for axis in known}


def _add(parent: Element, tag: str, **attributes: Any) -> Element:
    texts = {
        name: _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", str(value))
        for name, value in attributes.items()
        if value is not None
    }
    return SubElement(parent, tag, texts)
