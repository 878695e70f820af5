"""Whole transforms of large images, several lines at a time; see periodic.cl.

The convolver's grid is negacyclic and padded, so it cannot serve a filter that must be periodic.
"""

import enum
import functools
import math
import re
from collections.abc import Sequence
from importlib import resources

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import strided
from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty
from cle_fft._device.programs import Program, longs, vector_sweep
from cle_fft._engines.cache import cached_plan
from cle_fft._engines.lines import PRIMES, as_nibbles, cheapest_passes, twiddles_and_roots
from cle_fft._engines.sizes import smooth_lengths

_SOURCES = ("butterflies.cl", "cpu/lookahead.cl", "cpu/passes.cl", "cpu/periodic.cl")
# As in periodic.cl.
_SETS, _CELL_BYTES, _MAX_ROUGH = 4, 64, 49
_GROUPS_PER_CORE = 4
# Below this, SciPy is done before the kernels are launched. Longer lines leave the cache.
_MIN_SIZE, _MAX_LENGTH = 1 << 17, 1 << 14


class _Kind(enum.IntEnum):
    COMPLEX = 0
    FROM_REAL = 1
    TO_REAL = 2


def suits(lengths: Sequence[int]) -> bool:
    """Tell whether a frame of this shape has enough lines to fill the lanes."""
    is_large = math.prod(lengths) >= _MIN_SIZE
    return is_large and max(lengths) <= _MAX_LENGTH and lengths[-1] > 1


def forward(device: Device, image: cl_array.Array, ndim: int) -> cl_array.Array:
    """Return `rfftn` of a real packed image along its last `ndim` axes, or else `fftn`."""
    *outer, width = image.shape
    is_real = image.dtype.kind != "c"
    dtype = np.result_type(image.dtype, np.complex64)
    spectrum = empty(device, (*outer, width // 2 + 1 if is_real else width), dtype)
    if is_real:
        _real_lines(device, _Kind.FROM_REAL, image.shape, ndim, image, spectrum)
    else:
        _complex_lines(device, -1, image, spectrum, is_inverse=False)
    for axis in range(-2, -ndim - 1, -1):
        _complex_lines(device, axis, spectrum, spectrum, is_inverse=False)
    return spectrum


def inverse(
    device: Device, spectrum: cl_array.Array, lengths: Sequence[int], is_real: bool
) -> cl_array.Array:
    """Undo `forward`, overwriting the spectrum."""
    for axis in range(-len(lengths), -is_real):
        _complex_lines(device, axis, spectrum, spectrum, is_inverse=True)
    if not is_real:
        return spectrum
    image = empty(device, (*spectrum.shape[:-1], lengths[-1]), strided.real_type(spectrum.dtype))
    _real_lines(device, _Kind.TO_REAL, image.shape, len(lengths), spectrum, image)
    return image


class _Plan:
    """The tables and scratch for lines of one length."""

    def __init__(self, device: Device, length: int, real: np.dtype) -> None:
        smooth = max(n for n in smooth_lengths(1, length, PRIMES) if length % n == 0)
        rough = length // smooth
        if rough > _MAX_ROUGH:
            candidates = smooth_lengths(2 * length - 1, 4 * length, PRIMES)
            smooth, rough = min(candidates, key=lambda n: n * (cheapest_passes(n).cost + 2)), 1
        padded, radices = smooth * rough, (*cheapest_passes(smooth).radices, rough)
        # The twiddles of lines.py are in single precision, but its roots are exact.
        roots = [twiddles_and_roots(radices[:n], 0)[1] for n in range(len(radices) + 1)]
        turns = [np.outer(roots[n] / r, np.arange(1, r)).ravel() for n, r in enumerate(radices)]
        frequencies = np.rint(-roots[-1] * padded).astype(int) % padded
        order, factors = np.argsort(frequencies), None
        if rough > 1:
            last_turns = np.outer(np.append(roots[-2], 1), np.arange(rough) / rough)
            factors = np.exp(2j * np.pi * last_turns.ravel())
        elif padded > length:
            order, response = np.arange(length), np.zeros(padded, complex)
            chirp = np.exp(-1j * np.pi * (order**2 % (2 * length)) / length)
            response[order] = response[-order] = chirp.conj() / padded
            factors = np.concatenate([chirp, np.fft.fft(response)[frequencies]])
        # An odd number of cells between the sets keeps them out of each other's cache sets.
        self.layout = smooth, as_nibbles(radices[:-1]), 0, rough, _SETS * (padded | 1)
        dtype = np.result_type(real, np.complex64)
        self.groups = _GROUPS_PER_CORE * device.compute_units
        self.arrays = (
            packed_copy(device, np.exp(2j * np.pi * np.concatenate([*turns, [0]])), dtype),
            None if factors is None else packed_copy(device, factors, dtype),
            packed_copy(device, np.append(order, order[0]), np.int32),
            empty(device, (self.groups * self.layout[-1] * _CELL_BYTES,), np.uint8),
        )
        self.nbytes = sum(array.nbytes for array in self.arrays if array is not None)


def _complex_lines(
    device: Device, axis: int, source: cl_array.Array, result: cl_array.Array, *, is_inverse: bool
) -> None:
    outer, (length, *inner) = math.prod(source.shape[:axis]), source.shape[axis:]
    jobs = -(-source.size // length // (_SETS * _CELL_BYTES // source.dtype.itemsize))
    task = _Kind.COMPLEX, is_inverse, length, outer, math.prod(inner)
    _launch(device, task, jobs, source, result)


def _real_lines(
    device: Device,
    kind: _Kind,
    shape: tuple[int, ...],
    ndim: int,
    source: cl_array.Array,
    result: cl_array.Array,
) -> None:
    frames, lines = math.prod(shape[:-ndim]), math.prod(shape[-ndim:-1])
    jobs = frames * -(-lines // (_CELL_BYTES // strided.real_type(source.dtype).itemsize))
    _launch(device, (kind, False, shape[-1], frames, lines), jobs, source, result)


def _launch(
    device: Device, task: Sequence[int], jobs: int, source: cl_array.Array, result: cl_array.Array
) -> None:
    length, real = task[2], strided.real_type(source.dtype)
    with cached_plan(device, (_Plan, length, real), lambda: _Plan(device, length, real)) as plan:
        _program(device, is_double=real == np.float64).launch(
            "transform_lines",
            plan.groups,
            longs(*task, *plan.layout),
            np.int32(jobs),
            packed_copy(device, np.zeros(1), np.int32),
            *plan.arrays,
            source,
            result,
        )


@functools.lru_cache(maxsize=8)
def _program(device: Device, *, is_double: bool) -> Program:
    def text(path: str) -> str:
        return resources.files("cle_fft").joinpath(path).read_text(encoding="utf-8")

    sweep = vector_sweep()
    macros = {"LANES": sweep.lanes, "GROUP": sweep.group, "SEGMENT": sweep.segment, "LOCALITY": 3}
    passes = "\n".join(text(f"_engines/{name}") for name in _SOURCES)
    if is_double:
        # The same code, with four doubles for eight floats. Its constants have all their digits.
        passes = re.sub(r"(?<=\d)f\b|(?<=M_SQRT1_2)_F", "", passes)
        passes = passes.replace("float", "double").replace("voxels", "double4")
    macros["LINES"] = 4 if is_double else 8
    lines = [f"#define {name} {value}" for name, value in macros.items()]
    return Program(device, "\n".join([*lines, text("_device/voxels.cl"), passes]), sweep)
