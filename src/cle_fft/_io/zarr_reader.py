"""Opening OME-Zarr images, and plain Zarr arrays."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any

import zarr

from cle_fft._io import limits, ome_xml, values
from cle_fft._io.axes import UNLABELLED, UNRELIABLE
from cle_fft._io.sources import Decoded
from cle_fft._io.stack import Channel, Stack

# Our own attribute, for what OME-Zarr has no place for.
OWN_KEY = "cle_fft"


def open_zarr(path: Path) -> list[Stack]:
    """Return the finest level of each image, with the file's own axes."""
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        names = getattr(root.metadata, "dimension_names", None)
        axes = (
            "".join(map(_code, names)) if names else (UNLABELLED * root.ndim + "YX")[-root.ndim :]
        )
        return [Stack(_source(path, root), axes)]
    attributes = _ome_attributes(root)
    if "multiscales" in attributes:
        return [_image(path, root)]
    if "bioformats2raw.layout" not in attributes or "plate" in attributes:
        raise ValueError("it is a Zarr group but no OME-Zarr image; of a plate, name a field in it")
    numbered = itertools.takewhile(root.__contains__, map(str, itertools.count()))
    stacks = [_image(path, root[name]) for name in numbered]
    if not stacks:
        raise ValueError("it holds no image")
    xml = path / "OME" / "METADATA.ome.xml"
    images = ome_xml.described(ome_xml.parsed(xml.read_bytes())) if xml.is_file() else []
    if len(images) != len(stacks):
        return stacks
    # The XML also knows which sizes are real: the converter writes 1 for unknown ones.
    return [
        dataclasses.replace(stack, **image) for stack, image in zip(stacks, images, strict=True)
    ]


def _image(path: Path, group: Any) -> Stack:
    attributes, own = _ome_attributes(group), group.attrs.get(OWN_KEY, {})
    scales = attributes["multiscales"][0]
    finest = scales["datasets"][0]
    array = group[finest["path"]]
    # Early versions give only names, or nothing.
    axes = [one if isinstance(one, dict) else {"name": one} for one in scales.get("axes", "tczyx")]
    codes = "".join(_code(one["name"], one.get("type")) for one in axes)
    if len(codes) != array.ndim:
        raise ValueError(f"it names {len(codes)} axes for an array of shape {array.shape}")

    steps, origins = dict.fromkeys(codes, 1.0), dict.fromkeys(codes, 0.0)
    for holder in (finest, scales):
        for change in holder.get("coordinateTransformations", []):
            for code, factor in zip(codes, change.get("scale", []), strict=False):
                steps[code], origins[code] = steps[code] * factor, origins[code] * factor
            for code, shift in zip(codes, change.get("translation", []), strict=False):
                origins[code] += shift
    units = {code: one.get("unit") for code, one in zip(codes, axes, strict=True)}

    labels = attributes.get("omero", {}).get("channels", [])
    channels = [Channel(**one) for one in own.get("channels", [])]
    return Stack(
        _source(path, array),
        codes,
        voxel_size_um=tuple(values.size_um(steps.get(c), units.get(c)) for c in "ZYX"),
        origin_um=tuple(values.coordinate_um(origins.get(c) or None, units.get(c)) for c in "ZYX"),
        time_step_s=values.duration_s(steps.get("T"), units.get("T")),
        channels=tuple(channels or (Channel(name=one.get("label")) for one in labels)),
        na=values.positive(own.get("na")),
        immersion_index=values.positive(own.get("immersion_index")),
        name=str(scales.get("name") or "").strip("/") or None,
        record=own.get("record", {}),
    )


def _ome_attributes(group: Any) -> dict[str, Any]:
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)


def _code(name: str | None, kind: str | None = None) -> str:
    letter = {"time": "T", "channel": "C"}.get(kind or name or "", str(name).upper())
    return letter if letter in ("T", "C", "Z", "Y", "X") else UNRELIABLE


def _source(path: Path, array: Any) -> Decoded:
    limits.check_image(array.shape, array.dtype.itemsize, array.chunks)
    opener = functools.partial(zarr.open_array, path=array.path, mode="r")
    return Decoded(path, opener, array.shape, array.dtype)
