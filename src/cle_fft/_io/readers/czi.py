"""Opening Zeiss CZI files. Each scene is an image, with its mosaic's tiles put together."""

import collections
import dataclasses
import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from pylibCZIrw.czi import CziReader

from cle_fft._io import ome_xml, plane_table, values
from cle_fft._io.axes import COLOUR, PHASE, POSITION
from cle_fft._io.damage import Unreadable, check_planes
from cle_fft._io.readers import CZI, Contents, lacking
from cle_fft._io.readers.czi_segments import Segments
from cle_fft._io.sources import Handle
from cle_fft._model.lazy import Box, Piecewise
from cle_fft._model.stack import Channel, Stack

# Blocks, views, illuminations and rotations are images of their own. H is the raw phases of
# Airyscan, Apotome or SIM, which are not.
_AXIS_CODES = dict.fromkeys("BVIR", POSITION) | {"H": PHASE, "T": "T", "C": "C", "Z": "Z"}
_DTYPES = {
    "Gray8": "uint8", "Gray16": "uint16", "Gray32Float": "float32",
    "Bgr24": "uint8", "Bgr48": "uint16", "Bgr96Float": "float32",
}  # fmt: skip
_Z_SIGNS = {"FromObjectiveToSpecimen": 1, "FromSpecimenToObjective": -1}
# A Lattice Lightsheet 7 looks at 60 degrees to the coverslip's normal.
_SKEWS = {"Skew60": 30.0}
_NOTHING = Element("nothing")
_Edges = tuple[int, int, int, int]


class _Tile(NamedTuple):
    """A subblock at full resolution."""

    plane: dict[str, int]
    # Top, left, bottom and right.
    edges: _Edges
    pixel_type: str
    number: int


class _Scene(Piecewise):
    """A scene's planes, of which libCZI composes any region."""

    def __init__(self, handle: Handle, number: int | None, tiles: list[_Tile]) -> None:
        self.indices = {
            name: sorted({tile.plane.get(name, 0) for tile in tiles}) for name in _AXIS_CODES
        }
        # A slice or a time that every channel lacks still takes up its room.
        for name in "TZ":
            check_planes(self.indices[name][-1] - self.indices[name][0])
            self.indices[name] = list(range(self.indices[name][0], self.indices[name][-1] + 1))
        check_planes(math.prod(map(len, self.indices.values())))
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

    def by_place(self, tiles: list[_Tile]) -> dict[tuple[int, ...], list[_Tile]]:
        """Group its tiles by their place along its axes, with edges counted from its corner."""
        steps = {name: {at: n for n, at in enumerate(one)} for name, one in self.indices.items()}
        groups, (y, x) = collections.defaultdict(list), self._corner
        for tile in tiles:
            top, left, bottom, right = tile.edges
            place = tuple(steps[name][tile.plane.get(name, 0)] for name in steps)
            groups[place].append(tile._replace(edges=(top - y, left - x, bottom - y, right - x)))
        return dict(groups)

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


class _Covered(Piecewise):
    """True where a plane of a scene has a tile."""

    def __init__(
        self, shape: tuple[int, ...], areas: dict[tuple[int, ...], frozenset[_Edges]]
    ) -> None:
        super().__init__(shape[: len(_AXIS_CODES)], shape[len(_AXIS_CODES) :], np.dtype(bool))
        self._areas = areas

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        lengths = self.shape[len(place) :]
        rows, columns = (np.arange(n)[part] for n, part in zip(lengths, box[:2], strict=False))
        covered = _is_covered(rows, columns, self._areas.get(place, frozenset()))
        return covered[..., None] if len(lengths) > 2 else covered


def _is_covered(rows: np.ndarray, columns: np.ndarray, areas: frozenset[_Edges]) -> np.ndarray:
    covered = np.zeros((len(rows), len(columns)), bool)
    for top, left, bottom, right in areas:
        covered[np.ix_((top <= rows) & (rows < bottom), (left <= columns) & (columns < right))] = (
            True
        )
    return covered


def open_images(path: Path) -> Contents:
    handle = Handle(path, _opened, CZI.libraries)
    file = _opened(path)
    try:
        (scenes, warnings), text = _tiles_by_scene(file), file.raw_metadata
    finally:
        file.close()
    try:
        metadata = _child(ElementTree.fromstring(text), "Metadata")
    except ElementTree.ParseError as error:
        raise Unreadable(f"its metadata is broken: {error}") from error
    channels, shared = _channels(metadata), _shared_fields(metadata)
    stacks, tables = list[Stack](), []
    with path.open("rb") as stream:
        segments = Segments(stream)
        for number in sorted(scenes, key=lambda one: one or 0):
            scene = _Scene(handle, number, scenes[number])
            fields, tiles = (
                shared | _scene_fields(metadata, number or 0),
                scene.by_place(scenes[number]),
            )
            own = tuple(channels.get(index, Channel()) for index in scene.indices["C"])
            axes = "".join(_AXIS_CODES.values()) + "YX" + COLOUR * scene.is_colour
            valid, lacks = _gaps(scene, tiles, f"scene {len(stacks)}")
            stacks.append(stack := Stack(scene, axes, channels=own, valid=valid, **fields))
            warnings += lacks
            rows = _rows(stack, tiles, segments, metadata)
            tables.append(plane_table.table(stack, axes[: len(_AXIS_CODES)], rows))
    return Contents(stacks, warnings=warnings, tables=tables)


def _rows(
    stack: Stack, tiles: dict[tuple[int, ...], list[_Tile]], segments: Segments, metadata: Element
) -> list[list[float]]:
    """Return the plane table. To be quick, only the tags of each volume's first plane are read."""
    image, scene = _child(metadata, "Information/Image"), stack.data
    listed = image.findtext("Dimensions/T/Positions/List/Offsets", "").split()
    stamps = segments.time_stamps()
    times = dict(enumerate(listed or [stamp - stamps[0] for stamp in stamps]))
    channels = image.iterfind("Dimensions/Channels/Channel")
    exposures = dict(enumerate(channel.findtext("ExposureTime") for channel in channels))
    rows = dict.fromkeys(np.ndindex(scene.shape[: len(_AXIS_CODES)]), plane_table.row())
    for _, places in itertools.groupby(sorted(tiles), lambda place: place[:-1]):
        first, *others = tiles[place := next(places)]
        tags = segments.tags(first.number)
        time = values.seconds_between(stack.date, values.date(tags.get("AcquisitionTime")))
        names = ("FocusPosition", "StageYPosition", "StageXPosition")
        rows[place] = plane_table.row(
            times.get(first.plane.get("T", 0)) if time is None else time,
            values.duration_s(exposures.get(first.plane.get("C", 0)), "ns"),
            # One tile's position is not its mosaic's.
            () if others else [tags.get(name) for name in names],
        )
    return list(rows.values())


def _opened(path: Path) -> CziReader:
    return CziReader(str(path))


def _tiles_by_scene(file: CziReader) -> tuple[dict[int | None, list[_Tile]], list[str]]:
    """Return them, and warnings."""
    scenes, scaled = collections.defaultdict(list), set()

    def add(index: int, block: Any) -> bool:
        plane, area, stored = block.coordinate.to_dict(), block.logicalRect, block.physicalSize
        if (stored.w, stored.h) == (area.w, area.h):
            edges = (area.y, area.x, area.y + area.h, area.x + area.w)
            scenes[plane.get("S")].append(_Tile(plane, edges, block.pixelType.name, index))
        else:
            scaled.add(plane.get("C", 0))
        return True

    file.enumerate_subblocks(add)
    # Those that also have plain tiles are the levels of a pyramid.
    scaled -= {tile.plane.get("C", 0) for tiles in scenes.values() for tile in tiles}
    cause = "stored at another size than it covers, as PALM's renderings are"
    if scaled and not scenes:
        raise Unreadable(f"its image is {cause}", "Export it from ZEN as OME-TIFF.")
    return scenes, [f"has a channel {n} that is left out, since it is {cause}." for n in scaled]


def _gaps(
    scene: _Scene, tiles: dict[tuple[int, ...], list[_Tile]], name: str
) -> tuple[_Covered | None, list[str]]:
    """Return where the scene was measured, unless that is everywhere, and warnings."""
    # Most planes have the same tiles, and share one set.
    layouts: dict[frozenset[_Edges], frozenset[_Edges]] = {}
    areas = {
        place: layouts.setdefault(edges := frozenset(tile.edges for tile in own), edges)
        for place, own in tiles.items()
    }
    planes, lacks = math.prod(map(len, scene.indices.values())), []
    if missing := planes - len(tiles):
        lacks.append(lacking(f"{missing} of the {planes} planes of {name}"))
    height, width = scene.shape[len(_AXIS_CODES) :][:2]
    for layout in layouts:
        # A gap starts at the scene's corner or at a tile's edge.
        starts = np.array([(0, 0, 0, 0), *layout])
        rows, columns = np.unique(starts[:, ::2]), np.unique(starts[:, 1::2])
        if not _is_covered(rows[rows < height], columns[columns < width], layout).all():
            lacks.append(lacking(f"pixels in {name}, whose tiles or channels leave gaps"))
            break
    return _Covered(scene.shape, areas) if lacks else None, lacks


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
            None if values.number(size) == 1 else values.step_um(size, "m") for size in sizes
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
        "is_deconvolved": "<Deconvolution" in metadata.findtext("CustomAttributes/AuditTrail", "")
        or _is_airyscan_result(metadata),
        "skew_degrees": _SKEWS.get(image.findtext("Dimensions/Z/ZAxisShear", "").strip()),
        "date": values.date(
            image.findtext("AcquisitionDateAndTime")
            or image.findtext("Dimensions/T/StartTime")
            or metadata.findtext("Information/Document/CreationDate")
        ),
        # The scan head magnifies before the pinhole, each model by another factor.
        "relay_magnification": None if image.find(".//LaserScanInfo") is not None else 1.0,
    }


def _is_airyscan_result(metadata: Element) -> bool:
    has_phases = (values.number(metadata.findtext("Information/Image/SizeH")) or 1) > 1
    return metadata.find("Information/Processing/Airyscan") is not None and not has_phases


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
    channels = {}
    for number, element in enumerate(listed):
        channel, kind = (
            _channel(element, shown.get(number, _NOTHING)),
            element.findtext("ChannelType", ""),
        )
        # The type outranks the mode. An Airyscan's pinhole is open, and says nothing of its PSF.
        is_airyscan = kind.lower().startswith("airyscan") and not _is_airyscan_result(metadata)
        if is_airyscan or (kind.startswith(("Sim", "Pal")) and not kind.endswith("Widefield")):
            channel = dataclasses.replace(channel, mode=kind, pinhole_au=None)
        channels[number] = channel
    return channels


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
