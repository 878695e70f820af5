"""Opening DeltaVision files."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mrc
import mrc.lenses

from cle_fft._io import values
from cle_fft._io.damage import Unreadable
from cle_fft._io.readers import Contents
from cle_fft._io.sources import Raw
from cle_fft._model.stack import Channel, Stack

# How softWoRx lays out a plane's record, which is what mrc assumes.
_RECORD_INTEGERS, _MIN_RECORD_FLOATS = 8, 14


def open_images(path: Path) -> Contents:
    with mrc.DVFile(path) as file:
        header = file.hdr
        if math.prod(file.shape[:3]) != header.n_sections:
            raise Unreadable(f"its {header.n_sections} planes do not fill a shape of {file.shape}")
        # Without a calibration every size is 1.
        sizes = [values.positive(f"{size:.7g}") for size in file.voxel_size[::-1]]
        if sizes[1:] == [1, 1]:
            sizes = [None if size == 1 else size for size in sizes]
        emissions = (header.wave1, header.wave2, header.wave3, header.wave4, header.wave5)
        excitations = [record.exWavelen for record in _records(file, "C")]
        first = _records(file, "Z")[:1]
        stage = [(one.stageZCoord, one.stageYCoord, one.stageXCoord) for one in first]
        stack = Stack(
            Raw(path, file.data.offset, file.shape, file.dtype),
            file.axes,
            voxel_size_um=tuple(sizes),
            origin_um=tuple(values.number(f"{place:.7g}") for one in stage for place in one),
            time_step_s=values.even_step(record.timeStampSeconds for record in _records(file, "T")),
            channels=tuple(
                _channel(emission, excitations[n] if excitations else None)
                for n, emission in enumerate(emissions[: header.nc])
            ),
            **_objective(header.lens_num),
        )
    return Contents([stack])


def _channel(emission: int, excitation: float | None) -> Channel:
    # The polariser of transmitted light stands in the place of a filter, with a negative number.
    if emission < 0:
        return Channel(mode="BrightField")
    return Channel(
        wavelength_nm=values.positive(emission),
        excitation_nm=values.positive(excitation),
        mode="WideField",
    )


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


def _records(file: mrc.DVFile, axis: str) -> list[Any]:
    """Return the extended header's record of the first plane at each place along an axis."""
    header, number = file.hdr, file.axes.index(axis)
    needed = 4 * (header.n_ints + header.n_floats) * header.n_sections
    is_usual = header.n_ints == _RECORD_INTEGERS and header.n_floats >= _MIN_RECORD_FLOATS
    if not (file.ext_hdr and is_usual and file.dtype.isnative and header.ext_hdr_len >= needed):
        return []
    stride = math.prod(file.shape[number + 1 : 3])
    return [file.ext_hdr.frame(stride * n) for n in range(file.shape[number])]
