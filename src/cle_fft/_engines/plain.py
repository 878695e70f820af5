"""Plain transforms along any axes, from an engine's in-place ones along the last three."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import views
from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, fill, packed
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.programs import coalesced_sweep, load_program, longs
from cle_fft._device.strided import real_type
from cle_fft._device.summary import summarise
from cle_fft._engines.interface import Fourier, Triple, WrongAnswerError, as_triple

# The root-mean-square error allowed, relative to the signal. Sound plans stay below 1e-6.
_TOLERANCE = 2e-5


class Layout(NamedTuple):
    """`frames` grids, each transformed along its axes of more than one element."""

    frames: int
    grid_shape: Triple
    is_real: bool
    is_double: bool = False

    @property
    def row_floats(self) -> int:
        """A real row is followed by room for the one more complex value that its spectrum has."""
        width = self.grid_shape[2]
        return width + 2 if self.is_real else 2 * width

    @property
    def rows(self) -> int:
        return self.frames * self.grid_shape[0] * self.grid_shape[1]

    @property
    def nbytes(self) -> int:
        return (8 if self.is_double else 4) * self.rows * self.row_floats


class Transform(Protocol):
    """Unnormalised transforms, in place, of any buffer with one layout. Threads may share it."""

    @property
    def nbytes(self) -> int: ...

    def apply(self, values: cl_array.Array, *, inverse: bool) -> None: ...


class Library(NamedTuple):
    """Where transforms come from, and which layouts it takes."""

    transform_for: Callable[[Device, Layout], Transform]
    has_real_transforms: bool
    most_axes: int = 3


def transform(
    device: Device, library: Library, fourier: Fourier, source: AnyArray
) -> cl_array.Array:
    to_real = fourier.is_real and fourier.inverse
    # Only along a single axis is it plain which imaginary parts a real result ignores.
    together = 1 if to_real else library.most_axes
    if len(fourier.axes) > together:
        axes, lengths = fourier.axes, fourier.lengths
        last = fourier._replace(axes=axes[-together:], lengths=lengths[-together:])
        rest = fourier._replace(axes=axes[:-together], lengths=lengths[:-together], is_real=False)
        first, second = (rest, last) if to_real else (last, rest)
        return transform(device, library, second, transform(device, library, first, source))

    order = [axis for axis in range(source.ndim) if axis not in fourier.axes] + list(fourier.axes)
    result = _along_last_axes(device, library, fourier, views.transposed(source, order))
    return packed(device, views.transposed(result, np.argsort(order)), result.dtype)


def require_right_answer(
    device: Device,
    layout: Layout,
    candidate: Transform,
    maker: str,
    scratch: cl_array.Array | None = None,
) -> None:
    """Take a signal with a known spectrum there, and that spectrum back; see known_answer.cl."""
    program = load_program(
        device,
        "_engines/known_answer.cl",
        sweep=coalesced_sweep(device),
        IS_DOUBLE=int(layout.is_double),
    )
    grid = longs(*layout.grid_shape, layout.row_floats, layout.is_real)
    shape, pairs = (layout.nbytes // 4,), layout.row_floats // 2
    buffer = (empty(device, shape) if scratch is None else scratch).base_data
    floats = cl_array.Array(device.queue, shape, np.float32, data=buffer)
    for inverse in (False, True):
        program.over_rows("write_question", layout.rows, pairs, grid, np.int32(inverse), floats)
        candidate.apply(floats, inverse=inverse)
        program.over_rows("square_errors", layout.rows, pairs, grid, np.int32(inverse), floats)
        totals = summarise(device, floats).totals()
        error = math.nan if totals.non_finite else math.sqrt(totals.mean)
        if not error < _TOLERANCE:
            raise WrongAnswerError(
                f"{maker} gave a wrong answer (relative error {error:.1e}) on {device.name} for "
                f"the {'inverse' if inverse else 'forward'} transform of shape "
                f"{layout.grid_shape}. An update of the OpenCL driver may mend that."
            )


def _along_last_axes(
    device: Device, library: Library, fourier: Fourier, source: AnyArray
) -> cl_array.Array:
    """Return a view of the result."""
    batch, (*outer, length) = source.shape[: -len(fourier.axes)], fourier.lengths
    real, bins = real_type(source.dtype), length // 2 + 1
    is_real = fourier.is_real and library.has_real_transforms and length % 2 == 0
    shape = (*batch, *outer, bins if is_real else length)
    spectrum = empty(device, shape, np.result_type(real, np.complex64))
    signal = views.view(spectrum, lambda z: z.view(real)[..., :length]) if is_real else spectrum

    gain = _gain(fourier)
    if not (fourier.is_real and fourier.inverse):
        _load(device, source, signal, spectrum, gain)
    elif is_real:
        _load(device, source, spectrum, spectrum, gain)
        ends = views.imaginary_part(views.sliced(spectrum, np.s_[..., :: bins - 1]))
        fill(device, ends, views.broadcast(zeroed(device, empty(device, (1,), real)), ends.shape))
    else:
        # Doubling the positive frequencies gives the same real part as mirroring them.
        _load(device, views.sliced(source, np.s_[..., :bins]), spectrum, spectrum, 2 * gain)
        for own_mirror in {0, length // 2 * (length % 2 == 0)}:
            if own_mirror < source.shape[-1]:
                at = np.s_[..., own_mirror : own_mirror + 1]
                fill(device, views.sliced(spectrum, at), views.sliced(source, at), gain)

    # An axis of one element transforms to itself, and VkFFT refuses some of them.
    lengths = [n for n in fourier.lengths if n > 1]
    if lengths:
        layout = Layout(math.prod(batch), as_triple(lengths), is_real, real == np.float64)
        library.transform_for(device, layout).apply(spectrum, inverse=fourier.inverse)
    if not fourier.is_real:
        return spectrum
    return views.real_part(signal) if fourier.inverse else views.sliced(spectrum, np.s_[..., :bins])


def _load(
    device: Device, source: AnyArray, target: cl_array.Array, whole: cl_array.Array, gain: float
) -> None:
    """Cut or pad `source` into `target`, which is a view of `whole`."""
    common = tuple(map(min, source.shape, target.shape))
    if common != target.shape:
        zeroed(device, whole)
    origin = [0] * len(common)
    fill(device, views.box(target, origin, common), views.box(source, origin, common), gain)


def _gain(fourier: Fourier) -> float:
    count = math.prod(fourier.lengths)
    if fourier.norm == "ortho":
        return count**-0.5
    return 1 / count if fourier.inverse == (fourier.norm == "backward") else 1.0
