"""Opening OME-Zarr images, and plain Zarr arrays."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any, TypeVar, cast
from xml.etree.ElementTree import ParseError

import zarr

from cle_fft._io import ome_xml, own_metadata, values
from cle_fft._io.axes import UNLABELLED, UNRELIABLE
from cle_fft._io.damage import Unreadable, check_image, reading
from cle_fft._io.readers import ZARR, Contents
from cle_fft._io.sources import Decoded, Handle
from cle_fft._model.records import Record
from cle_fft._model.stack import Channel, Stack, by_axis

# Our own attribute, for what OME-Zarr has no place for.
OWN_KEY = "cle_fft"
# Marks a group whose images are its subgroups 0, 1 and so on.
SERIES_KEY = "bioformats2raw.layout"
_XML_FOLDER = "OME"
# What Zarr and file managers put into a group's folder, besides hidden files.
_NOT_CONTENT = {"zarr.json", "Thumbs.db", "desktop.ini"}

_Json = dict[str, Any]
_Kind = TypeVar("_Kind", str, list[Any], _Json)


def open_images(path: Path) -> Contents:
    """Return the finest level of each image."""
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        names = getattr(root.metadata, "dimension_names", None)
        axes = "".join(map(_axis_code, names)) if names else UNLABELLED * root.ndim
        return Contents([Stack(_source(path, root), axes)])
    stacks = [_image(path, group) for group in _image_groups(root)]
    xml = path / _XML_FOLDER / "METADATA.ome.xml"
    try:
        images = ome_xml.stack_fields(ome_xml.parse(xml.read_bytes())) if xml.is_file() else []
    except (ParseError, LookupError) as error:
        raise Unreadable(f"its {xml.name} is broken: {error}") from error
    if SERIES_KEY not in _ome_attributes(root) or len(images) != len(stacks):
        return Contents(stacks)
    # The XML also knows which sizes are real: the converter writes 1 for unknown ones.
    return Contents(
        [dataclasses.replace(stack, **image) for stack, image in zip(stacks, images, strict=True)]
    )


def is_replaceable(path: Path) -> bool:
    """Tell whether a Zarr folder holds one image or one output of ours, and nothing else."""
    try:
        with reading(path, ZARR.libraries):
            root = zarr.open(path, mode="r")
            if isinstance(root, zarr.Array):
                return True
            groups = _image_groups(root)
            expected = {group.path: _level_folders(group) for group in groups}
    except ValueError:
        return False
    if len(groups) > 1 and not all(OWN_KEY in group.attrs for group in groups):
        return False
    expected.setdefault("", {*expected, _XML_FOLDER})
    return all(
        entry.name in names | _NOT_CONTENT or entry.name.startswith(".")
        for folder, names in expected.items()
        for entry in (path / folder).iterdir()
    )


def _image_groups(root: zarr.Group) -> list[zarr.Group]:
    attributes = _ome_attributes(root)
    if "multiscales" in attributes:
        return [root]
    if SERIES_KEY not in attributes or "plate" in attributes:
        raise Unreadable(
            "it is a Zarr group but no OME-Zarr image",
            "Name an image inside it, such as a field of a plate.",
        )
    # The list of series has the order of the XML's images, whatever the folders are called.
    index = root.get(_XML_FOLDER)
    listed = _entry(_ome_attributes(index), "series", []) if isinstance(index, zarr.Group) else []
    members = map(root.get, map(str, listed or itertools.count()))
    groups = list(itertools.takewhile(lambda member: isinstance(member, zarr.Group), members))
    if len(groups) < len(listed):
        raise Unreadable(f"its series {listed[len(groups)]} is missing")
    if not groups:
        raise Unreadable("it holds no image")
    return groups  # type: ignore[return-value]


def _level_folders(group: zarr.Group) -> set[str]:
    pyramids = _objects(_ome_attributes(group), "multiscales", required=True)
    levels = _objects(pyramids[0], "datasets", required=True)
    return {_entry(level, "path", "").split("/")[0] for level in levels}


def _image(path: Path, group: zarr.Group) -> Stack:
    attributes, own = _ome_attributes(group), _entry(group.attrs.asdict(), OWN_KEY, {})
    pyramid = _objects(attributes, "multiscales", required=True)[0]
    finest = _objects(pyramid, "datasets", required=True)[0]
    array = group[_entry(finest, "path", "")]
    if not isinstance(array, zarr.Array):
        raise Unreadable("its finest level is no array")
    # Early versions give only names, or nothing.
    named = _entry(pyramid, "axes", list("tczyx"))
    axes = [one if isinstance(one, dict) else {"name": one} for one in named]
    codes = "".join(_axis_code(axis.get("name"), axis.get("type")) for axis in axes)
    if len(codes) != array.ndim:
        raise Unreadable(f"it names {len(codes)} axes for an array of shape {array.shape}")
    steps, origins = _steps_and_origins(codes, [finest, pyramid])
    units = {code: axis.get("unit") for code, axis in zip(codes, axes, strict=True)}
    optics: _Json = {"channels": _shown_channels(attributes), **own_metadata.stack_fields(own)}
    # A translation needs a unit, which an axis without a size lacks.
    corner = by_axis(optics.pop("origin_um", ()))
    corner |= by_axis(
        tuple(values.coordinate_um(origins.get(c) or None, units.get(c)) for c in "ZYX")
    )
    return Stack(
        _source(path, array),
        codes,
        voxel_size_um=tuple(values.step_um(steps.get(c), units.get(c)) for c in "ZYX"),
        origin_um=tuple(map(corner.get, "ZYX")),
        time_step_s=values.duration_s(steps.get("T"), units.get("T")),
        name=str(pyramid.get("name") or "").strip("/") or None,
        record=cast(Record, _entry(own, "record", {})),
        **optics,
    )


def _steps_and_origins(
    codes: str, holders: list[_Json]
) -> tuple[dict[str, float], dict[str, float]]:
    """Apply the coordinate transformations of each holder in turn."""
    steps, origins = dict.fromkeys(codes, 1.0), dict.fromkeys(codes, 0.0)
    for holder in holders:
        for change in _objects(holder, "coordinateTransformations"):
            for code, factor in zip(codes, _numbers(change, "scale"), strict=False):
                steps[code], origins[code] = steps[code] * factor, origins[code] * factor
            for code, shift in zip(codes, _numbers(change, "translation"), strict=False):
                origins[code] += shift
    return steps, origins


def _shown_channels(attributes: _Json) -> tuple[Channel, ...]:
    return tuple(
        Channel(name=values.text(one.get("label")), colour=values.hex_colour(one.get("color")))
        for one in _objects(_entry(attributes, "omero", {}), "channels")
    )


def _ome_attributes(group: zarr.Group) -> _Json:
    attributes = group.attrs.asdict()
    return _entry(attributes, "ome", attributes)


def _entry(holder: _Json, key: str, default: _Kind) -> _Kind:
    """Return an entry of the metadata, which must be of the default's type."""
    value = holder.get(key)
    if value is None:
        return default
    if not isinstance(value, type(default)):
        raise _malformed(key)
    return value


def _objects(holder: _Json, key: str, *, required: bool = False) -> list[_Json]:
    entries = _entry(holder, key, [])
    if (required and not entries) or not all(isinstance(entry, dict) for entry in entries):
        raise _malformed(key)
    return entries


def _numbers(holder: _Json, key: str) -> list[float]:
    numbers = [values.number(one) for one in _entry(holder, key, [])]
    if None in numbers:
        raise _malformed(key)
    return numbers  # type: ignore[return-value]


def _malformed(key: str) -> Unreadable:
    return Unreadable(f'"{key}" in its metadata is missing or malformed', "Export it again.")


def _axis_code(name: object, kind: object = None) -> str:
    letter = {"time": "T", "channel": "C"}.get(str(kind or name), str(name).upper())
    return letter if letter in ("T", "C", "Z", "Y", "X") else UNRELIABLE


def _source(path: Path, array: zarr.Array) -> Decoded:
    check_image(array.shape, array.dtype.itemsize, array.chunks)
    opener = functools.partial(zarr.open_array, path=array.path, mode="r")
    return Decoded(Handle(path, opener, ZARR.libraries), array.shape, array.dtype)
