"""TIFF files that are laid out first and then filled in any order, by any process."""

import itertools
import math
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile

from cle_fft._io import imagej, ome_xml
from cle_fft._io.outputs import require_space
from cle_fft._model.lazy import Box
from cle_fft._model.stack import Stack, by_axis, ome_mode
from cle_fft._version import __version__
from cle_fft.notes import tell_of

_MAX_CLASSIC_BYTES = (4 << 30) - (32 << 20)
_IFD_BYTES = 400
# Room for the findings and warnings that the record gains later. Beyond 4 GiB a tag could not move
# to the end.
_SPARE, _SPARE_PER_CHANNEL, _SPARE_PER_FRAME = 8000, 800, 8


class _TiffWriter:
    """Uncompressed planes, one after another in the order `_ORDER`."""

    _ORDER: str

    def __init__(self, path: Path, stacks: Sequence[Stack]) -> None:
        self._path = path.absolute()
        self._axes = [stack.axes for stack in stacks]
        self._shapes = [[stack.lengths[axis] for axis in self._ORDER] for stack in stacks]
        self._dtype = stacks[0].data.dtype.newbyteorder("<")
        self._offsets: list[int] = []
        planes = sum(math.prod(shape[:3]) for shape in self._shapes)
        self._nbytes = (
            sum(map(math.prod, self._shapes)) * self._dtype.itemsize + _IFD_BYTES * planes
        )

    def create(self, stacks: Sequence[Stack], _cores: Sequence[Sequence[int]]) -> None:
        require_space(self._path, self._nbytes)
        self._lay_out(stacks)
        self.reopen()

    def reopen(self) -> None:
        with tifffile.TiffFile(self._path) as file:
            planes = [math.prod(shape[:3]) for shape in self._shapes[:-1]]
            firsts = itertools.accumulate(planes, initial=0)
            self._offsets = [file.pages[first].dataoffsets[0] for first in firsts]

    def write(self, position: int, box: Box, block: np.ndarray) -> None:
        axes, shape = self._axes[position], self._shapes[position]
        starts = dict.fromkeys(self._ORDER, 0) | {
            axis: part.start for axis, part in zip(axes, box, strict=True)
        }
        with self._path.open("r+b") as file:
            for place in np.ndindex(block.shape[:-2]):
                steps = dict(zip(axes, place, strict=False))
                corner = [starts[axis] + steps.get(axis, 0) for axis in self._ORDER]
                first = int(np.ravel_multi_index(corner, shape))
                plane = np.ascontiguousarray(block[place], self._dtype)
                runs = plane.reshape(1, -1) if plane.shape[1] == shape[-1] else plane
                for row, values in enumerate(runs):
                    file.seek(self._offsets[position] + (first + row * shape[-1]) * plane.itemsize)
                    file.write(values.data)

    def finish(self, stacks: Sequence[Stack], _ranges: Sequence[Sequence[Sequence[float]]]) -> None:
        with tifffile.TiffFile(self._path, mode="r+") as file:
            self._describe(file.pages.first.tags, stacks)
        with self._path.open("r+b") as handle:
            os.fsync(handle.fileno())

    def _lay_out(self, stacks: Sequence[Stack]) -> None:
        raise NotImplementedError

    def _describe(self, tags: tifffile.TiffTags, stacks: Sequence[Stack]) -> None:
        raise NotImplementedError


class OmeTiffWriter(_TiffWriter):
    """An OME-TIFF, with an image for each position."""

    _ORDER = "TCZYX"

    def _lay_out(self, stacks: Sequence[Stack]) -> None:
        channels = (channel for stack in stacks for channel in stack.channels)
        for mode in {
            channel.mode for channel in channels if channel.mode and not ome_mode(channel.mode)
        }:
            tell_of(
                "mode_unknown",
                f'OME has no acquisition mode {mode!r}, so it is written as "Other".',
            )
        is_big = self._nbytes > _MAX_CLASSIC_BYTES
        with tifffile.TiffWriter(self._path, bigtiff=is_big, byteorder="<", ome=False) as file:
            for number, (stack, shape) in enumerate(zip(stacks, self._shapes, strict=True)):
                sizes = by_axis(stack.voxel_size_um)
                is_calibrated = all(1e-5 < sizes.get(axis, 0) < 1e4 for axis in "XY")
                file.write(
                    shape=(math.prod(shape[:3]), *shape[3:]),
                    dtype=self._dtype,
                    photometric="minisblack",
                    description=None if number else _xml(stacks),
                    resolution=(1e4 / sizes["X"], 1e4 / sizes["Y"]) if is_calibrated else None,
                    resolutionunit="centimeter" if is_calibrated else None,
                    metadata=None,
                )

    def _describe(self, tags: tifffile.TiffTags, stacks: Sequence[Stack]) -> None:
        tags["ImageDescription"].overwrite(_xml(stacks))


class ImagejWriter(_TiffWriter):
    """An ImageJ hyperstack."""

    _ORDER = "TZCYX"

    def __init__(self, path: Path, stacks: Sequence[Stack]) -> None:
        super().__init__(path, stacks)
        remedy = "End the output's name in .ome.tif or .ome.zarr."
        if len(stacks) > 1:
            raise ValueError(f"An ImageJ TIFF cannot hold {len(stacks)} positions. {remedy}")
        if self._dtype.name not in ("uint8", "uint16", "int16", "float32"):
            raise ValueError(f"An ImageJ TIFF cannot hold {self._dtype.name}. {remedy}")

    def _lay_out(self, stacks: Sequence[Stack]) -> None:
        (stack,), (shape,) = stacks, self._shapes
        spare = _SPARE_PER_CHANNEL + _SPARE_PER_FRAME * stack.lengths["T"]
        extras = imagej.extras(stack, _SPARE + spare * stack.lengths["C"])
        with warnings.catch_warnings():
            # Beyond 4 GiB only the first plane is listed, which is how ImageJ does it.
            warnings.filterwarnings("ignore", ".*truncating ImageJ file")
            with tifffile.TiffWriter(self._path, byteorder="<", imagej=True) as file:
                file.write(
                    shape=(*shape, 1),
                    dtype=self._dtype,
                    photometric="minisblack",
                    resolution=imagej.resolution(stack),
                    metadata=imagej.description(stack) | extras,
                    truncate=self._nbytes > _MAX_CLASSIC_BYTES,
                )

    def _describe(self, tags: tifffile.TiffTags, stacks: Sequence[Stack]) -> None:
        for code, _, count, value, _ in tifffile.imagej_metadata_tag(imagej.extras(stacks[0]), "<"):
            numbers = np.frombuffer(value, "<u4", count) if len(value) > count else None
            tags[code].overwrite(value if numbers is None else numbers.tolist())


def _xml(stacks: Sequence[Stack]) -> str:
    return ome_xml.to_xml(stacks, f"cle-fft {__version__}")
