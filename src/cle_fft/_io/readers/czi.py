"""Opening Zeiss CZI files. Each scene is an image, with its mosaic's tiles put together."""

import collections
import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from pylibCZIrw.czi import CziReader

from cle_fft._io import ome_xml, values
from cle_fft._io.axes import COLOUR, POSITION, UNRELIABLE
from cle_fft._io.damage import Unreadable
from cle_fft._io.readers import CZI, Contents
from cle_fft._io.sources import Handle
from cle_fft._model.lazy import Box, Piecewise
from cle_fft._model.stack import Channel, Stack

# Blocks, views, illuminations and rotations are images of their own. H is the raw phases of
# Airyscan, Apotome or SIM, which are not.
_AXIS_CODES = dict.fromkeys("BVIR", POSITION) | {"H": UNRELIABLE, "T": "T", "C": "C", "Z": "Z"}
_DTYPES = {
    "Gray8": "uint8", "Gray16": "uint16", "Gray32Float": "float32",
    "Bgr24": "uint8", "Bgr48": "uint16", "Bgr96Float": "float32",
}  # fmt: skip
_Z_SIGNS = {"FromObjectiveToSpecimen": 1, "FromSpecimenToObjective": -1}
_NOTHING = Element("nothing")


class _Tile(NamedTuple):
    """A subblock at full resolution."""

    plane: dict[str, int]
    # Top, left, bottom and right.
    edges: tuple[int, int, int, int]
    pixel_type: str


class _Scene(Piecewise):
    """A scene's planes, of which libCZI composes any region."""

    def __init__(self, handle: Handle, number: int | None, tiles: list[_Tile]) -> None:
        self.indices = {
            name: sorted({tile.plane.get(name, 0) for tile in tiles}) for name in _AXIS_CODES
        }
        self._types = {tile.plane.get("C", 0): tile.pixel_type for tile in tiles}
        kinds = set(self._types.values())
        if not kinds <= _DTYPES.keys() or len({kind[:3] for kind in kinds}) > 1:
            raise Unreadable(
                f"its pixels are {' and '.join(sorted(kinds))}", "Export it as OME-TIFF."
            )
        self.is_colour = min(kinds).startswith("Bgr")
        edges = np.array([tile.edges for tile in tiles])
        self._corner = edges[:, :2].min(axis=0).tolist()
        plane = (edges[:, 2:].max(axis=0) - self._corner).tolist() + [3] * self.is_colour
        dtype = np.result_type(*(_DTYPES[kind] for kind in kinds))
        super().__init__([len(index) for index in self.indices.values()], plane, dtype)
        self._handle, self._number = handle, number

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        plane = {name: one[n] for (name, one), n in zip(self.indices.items(), place, strict=True)}
        lengths = self.shape[len(place) :]
        rows, columns = (range(n)[part] for n, part in zip(lengths, box[:2], strict=False))
        (top, bottom), (left, right) = (sorted((one[0], one[-1])) for one in (rows, columns))
        y, x = self._corner
        region = (x + left, y + top, right - left + 1, bottom - top + 1)
        with self._handle.opened() as file:
            pixels = file.read(region, plane, self._number, pixel_type=self._types[plane["C"]])
        pixels = pixels[:: rows.step, :: columns.step, ::-1]
        return pixels[..., box[2]] if self.is_colour else pixels[..., 0]


def open_images(path: Path) -> Contents:
    handle = Handle(path, _opened, CZI.libraries)
    file = _opened(path)
    try:
        scenes, text = _tiles_by_scene(file), file.raw_metadata
    finally:
        file.close()
    try:
        metadata = _child(ElementTree.fromstring(text), "Metadata")
    except ElementTree.ParseError as error:
        raise Unreadable(f"its metadata is broken: {error}") from error
    channels, shared = _channels(metadata), _shared_fields(metadata)
    stacks, warnings = [], []
    for number in sorted(scenes, key=lambda one: one or 0):
        scene = _Scene(handle, number, scenes[number])
        fields = shared | _scene_fields(metadata, number or 0)
        own = tuple(channels.get(index, Channel()) for index in scene.indices["C"])
        axes = "".join(_AXIS_CODES.values()) + "YX" + COLOUR * scene.is_colour
        stacks.append(Stack(scene, axes, channels=own, **fields))
        warnings += _gaps(scene, scenes[number], f"scene {len(stacks) - 1}")
    return Contents(stacks, warnings=warnings)


def _opened(path: Path) -> CziReader:
    return CziReader(str(path))


def _tiles_by_scene(file: CziReader) -> dict[int | None, list[_Tile]]:
    scenes = collections.defaultdict(list)

    def add(_index: int, block: Any) -> bool:
        plane, area = block.coordinate.to_dict(), block.logicalRect
        edges = (area.y, area.x, area.y + area.h, area.x + area.w)
        scenes[plane.get("S")].append(_Tile(plane, edges, block.pixelType.name))
        return True

    file.enumerate_subblocks_subset(add, only_layer0=True)
    return scenes


def _gaps(scene: _Scene, tiles: list[_Tile], name: str) -> list[str]:
    """libCZI fills in zeros, beside which a deconvolution rings."""
    planes = math.prod(map(len, scene.indices.values()))
    if missing := planes - len({frozenset(tile.plane.items()) for tile in tiles}):
        return [f"lacks {missing} of the {planes} planes of {name}, which are read as zeros."]
    areas = np.array(list({tile.edges for tile in tiles}))
    rows, columns = np.unique(areas[:, ::2]), np.unique(areas[:, 1::2])
    is_covered = np.zeros((len(rows) - 1, len(columns) - 1), bool)
    for area in areas:
        is_covered[
            slice(*rows.searchsorted(area[::2])), slice(*columns.searchsorted(area[1::2]))
        ] = True
    if is_covered.all():
        return []
    return [f"has a mosaic in {name} whose tiles leave gaps, which are read as zeros. Mask them."]


def _shared_fields(metadata: Element) -> dict[str, Any]:
    image = _child(metadata, "Information/Image")
    settings = _child(image, "ObjectiveSettings")
    objectives = metadata.findall("Information/Instrument/Objectives/Objective")
    wanted = _child(settings, "ObjectiveRef").get("Id")
    used = [objective for objective in objectives if objective.get("Id") == wanted] or objectives
    objective = used[0] if len(used) == 1 else _NOTHING
    named = values.objective_fields(objective.findtext("Manufacturer/Model", objective.get("Name")))
    sizes = (metadata.findtext(f"Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "ZYX")
    sign = _Z_SIGNS.get(image.findtext("Dimensions/Z/ZAxisDirection", ""), 0)
    places = [values.number(place) or 0 for place in _places(image, "Z")] or [0]
    travel = sign * (places[-1] - places[0])
    return {
        # ZEN's scale is in metres, and 1 if there is none.
        "voxel_size_um": tuple(
            None if values.number(size) == 1 else values.size_um(size, "m") for size in sizes
        ),
        "time_step_s": values.even_step(_places(image, "T")),
        "na": values.positive(objective.findtext("LensNA")) or named["na"],
        "magnification": values.positive(objective.findtext("NominalMagnification"))
        or named["magnification"],
        "immersion_index": values.positive(settings.findtext("RefractiveIndex"))
        or values.positive(objective.findtext("ImmersionRefractiveIndex"))
        or values.immersion_index(settings.findtext("Medium") or objective.findtext("Immersion"))
        or named["immersion_index"],
        "z_direction": ("away" if travel > 0 else "toward") if travel else None,
        # ZEN lists its processing steps as XML within a text.
        "is_deconvolved": "<Deconvolution" in metadata.findtext("CustomAttributes/AuditTrail", ""),
    }


def _places(image: Element, axis: str) -> list[str]:
    """Return the first places along an axis, relative to one another."""
    positions = _child(image, f"Dimensions/{axis}/Positions")
    step = positions.findtext("Interval/Increment")
    return ["0", step] if step else positions.findtext("List/Offsets", "").split()


def _scene_fields(metadata: Element, number: int) -> dict[str, Any]:
    scene = _child(metadata, f"Information/Image/Dimensions/S/Scenes/Scene[@Index='{number}']")
    place = _child(scene, "Positions/Position").attrib or dict(
        zip("XY", scene.findtext("CenterPosition", "").split(","), strict=False)
    )
    origin = tuple(values.number(place.get(axis)) for axis in "ZYX")
    return {"name": scene.get("Name"), "origin_um": origin}


def _channels(metadata: Element) -> dict[int, Channel]:
    shown = dict(enumerate(metadata.iterfind("DisplaySetting/Channels/Channel")))
    listed = metadata.iterfind("Information/Image/Dimensions/Channels/Channel")
    return {n: _channel(one, shown.get(n, _NOTHING)) for n, one in enumerate(listed)}


def _channel(channel: Element, shown: Element) -> Channel:
    def nanometres(tag: str) -> float | None:
        return values.positive(channel.findtext(tag))

    band = channel.findtext("DetectionWavelength/Ranges", "").split("-")
    return Channel(
        name=channel.get("Name") or channel.findtext("Fluor"),
        wavelength_nm=nanometres("EmissionWavelength") or values.middle(band),
        excitation_nm=nanometres("ExcitationWavelength"),
        mode=ome_xml.acquisition_mode(channel.findtext),
        pinhole_au=values.positive(channel.findtext("PinholeSizeAiry")),
        colour=values.hex_colour(shown.findtext("Color") or channel.findtext("Color")),
    )


def _child(element: Element, path: str) -> Element:
    found = element.find(path)
    return _NOTHING if found is None else found
