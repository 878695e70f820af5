"""What Zeiss LSM's own tag adds to a TIFF."""

import dataclasses
import datetime
import itertools
from typing import Any

import numpy as np
import tifffile

from cle_fft._io import plane_table, values
from cle_fft._io.axes import POSITION, with_rows
from cle_fft._io.readers import Contents, Position
from cle_fft._model.stack import Channel, names_transmitted_light

# The step of an axis that was not scanned is a tiny number, not zero.
_MIN_STEP_UM = 1e-4
# The date counts days from this one.
_EPOCH = datetime.datetime(1899, 12, 30)


def refined(file: tifffile.TiffFile, series: tifffile.TiffPageSeries, found: Contents) -> Contents:
    metadata = file.lsm_metadata or {}
    scan = metadata.get("ScanInformation", {})
    sizes = (values.size_um(metadata.get(f"VoxelSize{axis}"), "m") for axis in "ZYX")
    stack = dataclasses.replace(
        found.stacks[0],
        # M is the tiles of a mosaic.
        axes=series.axes.replace("M", POSITION),
        voxel_size_um=tuple(size if size and size > _MIN_STEP_UM else None for size in sizes),
        time_step_s=values.even_step(metadata.get("TimeStamps", []))
        or values.positive(metadata.get("TimeIntervall")),
        channels=_channels(metadata, scan),
        name=scan.get("Name") or None,
        date=values.date_after(_EPOCH, 86400 * (values.number(scan.get("Sample0time")) or 0)),
        # The scan head magnifies before the pinhole, each model by another factor.
        relay_magnification=None,
        **values.objective_fields(scan.get("Objective")),  # type: ignore[arg-type]
    )
    tiles, places = (
        metadata.get(name, np.zeros((1, 3))) for name in ("TilePositions", "Positions")
    )
    positions = [
        Position(
            None, tuple(values.coordinate_um(one or None, "m") for one in (tile + place)[::-1])
        )
        for tile, place in itertools.product(tiles, places)
    ]
    stack, stamps = with_rows(stack), metadata.get("TimeStamps", [])
    table = plane_table.table(stack, "T", (plane_table.row(at - stamps[0]) for at in stamps))
    return found._replace(stacks=[stack], positions=positions, tables=[table])


def _channels(metadata: dict[str, Any], scan: dict[str, Any]) -> tuple[Channel, ...]:
    count = int(metadata.get("DimensionChannels", 1))
    tracks = [one for one in scan.get("Tracks", []) if one.get("Acquire")]
    detectors = [
        (track, detector)
        for track in tracks
        for detector in track.get("DetectionChannels", [])
        if detector.get("Acquire") and not track.get("IsBleachTrack")
    ]
    # One spectral detector gives all channels.
    if len(detectors) == 1:
        detectors *= count
    shown = metadata.get("ChannelColors", {})

    def entry(entries: Any, number: int, default: Any) -> Any:
        return entries[number] if len(entries) == count else default

    channels = []
    for number in range(count):
        track, detector = entry(detectors, number, ({}, {}))
        edges = entry(metadata.get("ChannelWavelength", []), number, [])
        band = [values.wavelength_nm(edge, "m") for edge in edges]
        channel = Channel(
            name=entry(shown.get("ColorNames", []), number, None) or None,
            colour=values.colour(entry(shown.get("Colors", []), number, [])[:3]),
        )
        channels.append(_with_optics(channel, values.middle(band), track, detector))
    return tuple(channels)


def _with_optics(
    channel: Channel, emission: float | None, track: dict[str, Any], detector: dict[str, Any]
) -> Channel:
    # ChD is the detector behind the condenser.
    name = channel.name or detector.get("ChannelName", "")
    if name.startswith("ChD") or names_transmitted_light(name):
        return dataclasses.replace(channel, mode="BrightField")
    band = [detector.get("SpiWavelengthStart"), detector.get("SpiWavelengthStop")]
    emission = emission or values.middle(band)
    lasers = track.get("IlluminationChannels", [])
    lines = [values.positive(laser.get("Wavelength")) or 0 for laser in lasers]
    excitation = values.exciting_line(lines, emission)
    is_two_photon = (excitation or 0) > (emission or np.inf)
    return dataclasses.replace(
        channel,
        wavelength_nm=emission,
        excitation_nm=excitation,
        mode="MultiPhotonMicroscopy" if is_two_photon else "LaserScanningConfocalMicroscopy",
        pinhole_um=None if is_two_photon else values.positive(detector.get("PinholeDiameter")),
    )
