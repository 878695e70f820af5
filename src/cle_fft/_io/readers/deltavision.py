"""Opening DeltaVision files. mrc knows neither their positions nor their newer header."""

import datetime
import math
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mrc.lenses
import numpy as np

from cle_fft._io import plane_table, values
from cle_fft._io.axes import POSITION, UNRELIABLE
from cle_fft._io.damage import CUT_SHORT, Unreadable, check_planes
from cle_fft._io.readers import Contents
from cle_fft._io.sources import Raw, Reversed
from cle_fft._model.stack import Channel, Stack

_HEADER_BYTES = 1024
_BYTE_ORDERS = {b"\xa0\xc0": "<", b"\xc0\xa0": ">"}
_DTYPES = {0: "u1", 1: "i2", 2: "f4", 4: "c8", 5: "i2", 6: "u2", 7: "i4"}
# By their number in the header, with the fastest axis first.
_SEQUENCES = (
    "ZTCP", "CZTP", "ZCTP", "ZPCT", "ZCPT", "CZPT", "CPTZ", "PCTZ",
    "PTCZ", "PZCT", "PCZT", "CPZT", "CTPZ", "TCPZ", "TPCZ",
)  # fmt: skip
_NEW_TYPE = 100
# How softWoRx lays out a plane's record, and where some of its floats stand.
_RECORD_INTEGERS, _RECORD_FLOATS = 8, 14
_TIME, _X, _Y, _Z, _EXPOSURE, _EXCITATION, _EMISSION = 1, 2, 3, 4, 8, 10, 11
# The stage returns to a point more closely than this.
_SAME_POINT_UM = 1.0


class _Header:
    """The file's first bytes."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.bytes = file.read(_HEADER_BYTES)
        if len(self.bytes) < _HEADER_BYTES:
            raise Unreadable(CUT_SHORT)
        if self.bytes[96:98] not in _BYTE_ORDERS:
            raise Unreadable("it is no DeltaVision file", "Check its name.")
        self.order = _BYTE_ORDERS[self.bytes[96:98]]
        # Other programs keep the type's number, and write titles over its fields.
        self.is_new = self.at(160, "h") == _NEW_TYPE and 0 <= self.at(880, "i") <= self.at(8, "i")

    def at(self, offset: int, layout: str) -> Any:
        found = struct.unpack_from(self.order + layout, self.bytes, offset)
        return found if len(found) > 1 else found[0]


def open_images(path: Path) -> Contents:
    header = _Header(path)
    (width, height, planes, kind), start = header.at(0, "4i"), _HEADER_BYTES + header.at(92, "I")
    if kind not in _DTYPES or min(width, height, planes) < 1:
        raise Unreadable("its header is damaged")
    check_planes(planes)
    dtype, held = np.dtype(header.order + _DTYPES[kind]), path.stat().st_size - start
    if (whole := max(held, 0) // (width * height * dtype.itemsize)) < planes:
        raise Unreadable(f"it is cut short, after {whole:,} of its {planes:,} planes")
    # Without a calibration every size is 1.
    sizes = [values.step_um(f"{size:.7g}", "um") for size in header.at(40, "3f")[::-1]]
    if sizes[1:] == [1, 1]:
        sizes = [None if size == 1 else size for size in sizes]
    axes, lengths = _layout(header)
    records = _records(path, header).reshape(*lengths, _RECORD_FLOATS)
    if POSITION not in axes:
        axes, records = _with_point_list(axes, records, width * (sizes[2] or 0))
    stack = Stack(
        # The rows are stored from the bottom up.
        Reversed(Raw(path, start, (*records.shape[:-1], height, width), dtype), -2),
        axes + "YX",
        voxel_size_um=tuple(sizes),
        time_step_s=values.even_step(_along(records, axes, "T")[:, _TIME]),
        channels=_channels(header, _along(records, axes, "C")),
        date=_date(header),
        # softWoRx adds a title for each step of processing.
        is_deconvolved=b"DECON3D" in header.bytes[224:],
        **_objective(header.at(162, "h")),
    )
    facts = records[..., [_TIME, _EXPOSURE, _Z, _Y, _X]].reshape(planes, -1).tolist()
    rows = (plane_table.row(time, exposure, place) for time, exposure, *place in facts)
    return Contents([stack], tables=[plane_table.table(stack, axes, rows)])


def _layout(header: _Header) -> tuple[str, list[int]]:
    """Return the axes of the planes, slowest first, and their lengths."""
    planes, (times, sequence) = header.at(8, "i"), header.at(180, "HH")
    if header.is_new and times in (0, 0xFFFF) and header.at(852, "i") > 0:
        times = header.at(852, "i")
    panels = header.at(880, "i") if header.is_new else 0
    lengths = {"T": times or 1, "C": header.at(196, "H") or 1, POSITION: panels or 1}
    lengths["Z"], rest = divmod(planes, math.prod(lengths.values()))
    if rest:
        raise Unreadable(
            "its {} planes do not fill {T} times, {C} channels and {P} positions".format(
                planes, **lengths
            )
        )
    if sequence >= len(_SEQUENCES):
        raise Unreadable(
            f"its planes are in an unknown order, number {sequence}", "Export it as OME-TIFF."
        )
    axes = _SEQUENCES[sequence][::-1].replace(POSITION, POSITION * (panels > 1))
    return axes, [lengths[axis] for axis in axes]


def _records(path: Path, header: _Header) -> np.ndarray:
    """Return the floats of each plane in the extended header, or NaN."""
    planes, (integers, floats) = header.at(8, "i"), header.at(128, "2h")
    count = planes * (integers + floats)
    if integers != _RECORD_INTEGERS or floats < _RECORD_FLOATS or header.at(92, "I") < 4 * count:
        return np.full((planes, _RECORD_FLOATS), np.nan)
    stored = np.fromfile(path, header.order + "f4", count, offset=_HEADER_BYTES).reshape(planes, -1)
    # By way of text, a float32 of 0.1 stays 0.1.
    return stored[:, integers : integers + _RECORD_FLOATS].astype("f4").astype(str).astype(float)


def _along(records: np.ndarray, axes: str, axis: str) -> np.ndarray:
    """Return the record of the first plane at each place along an axis."""
    index = tuple(slice(None) if code == axis else 0 for code in axes)
    return records[index].reshape(-1, _RECORD_FLOATS)


def _with_point_list(axes: str, records: np.ndarray, field_um: float) -> tuple[str, np.ndarray]:
    """Older files count each visit to a point as a time."""
    stage, along = _along(records, axes, "T")[:, [_X, _Y]], axes.index("T")
    points = _points(stage, field_um)
    if points == 1:
        return axes, records
    if len(stage) % points:
        return axes.replace("T", UNRELIABLE), records
    shape = (*records.shape[:along], -1, points, *records.shape[along + 1 :])
    return axes.replace("T", "T" + POSITION), records.reshape(shape)


def _points(stage: np.ndarray, field_um: float) -> int:
    """Count the points that are visited in turn. A stage that follows a cell moves little."""
    if not np.isfinite(stage).all():
        return 1
    strides = np.linalg.norm(np.diff(stage, axis=0), axis=1)
    for near in (_SAME_POINT_UM, far := max(field_um / 4, _SAME_POINT_UM)):
        returns = np.flatnonzero(np.linalg.norm(stage - stage[0], axis=1) < near)
        points = int(returns[1]) if len(returns) > 1 else len(stage)
        drifts = np.linalg.norm(stage[points:] - stage[:-points], axis=1)
        if (strides >= (near if drifts.size else far)).all() and (drifts < near).all():
            return points
    return 1


def _channels(header: _Header, records: np.ndarray) -> tuple[Channel, ...]:
    """The header has room for five emissions."""
    emissions = [*header.at(198, "5h"), *records[5:, _EMISSION]]
    return tuple(map(_channel, emissions, records[:, _EXCITATION]))


def _channel(emission: float, excitation: float) -> Channel:
    # The polariser of transmitted light stands in the place of a filter, with a negative number.
    if emission < 0:
        return Channel(mode="BrightField")
    return Channel(
        wavelength_nm=values.positive(emission),
        excitation_nm=values.positive(excitation),
        mode="WideField",
    )


def _date(header: _Header) -> datetime.datetime | None:
    return values.date_after(values.UNIX_EPOCH, header.at(844, "d")) if header.is_new else None


def _objective(number: int) -> dict[str, Any]:
    lens: Mapping[str, Any] = mrc.lenses.D.get(number, {})
    name = lens.get("name")
    named = values.objective_fields(name)
    return {
        "na": values.positive(lens.get("lensNA")) or named["na"],
        "magnification": values.positive(lens.get("magnification")) or named["magnification"],
        # The table has no word for silicone, but the name does.
        "immersion_index": values.immersion_index(name)
        or values.immersion_index(lens.get("immersion"))
        or named["immersion_index"],
    }
