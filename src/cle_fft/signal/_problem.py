"""What `mode` and `axes` ask for: a box out of the full convolution."""

from typing import NamedTuple

from cle_fft._checks import distinct_axes
from cle_fft._device.inputs import AnyArray


class Problem(NamedTuple):
    """Along `paired` axes each signal has its own kernel; along all others they are convolved.

    Broadcasting needs no case of its own, being convolution with a single element.
    """

    signal: AnyArray
    kernel: AnyArray
    paired: tuple[int, ...]
    starts: tuple[int, ...]
    lengths: tuple[int, ...]

    @property
    def spread_axes(self) -> list[int]:
        """The axes along which the kernel reaches."""
        sizes = enumerate(self.kernel.shape)
        return [axis for axis, taps in sizes if taps > 1 and axis not in self.paired]

    @property
    def overlap_axes(self) -> tuple[int, ...]:
        """Those of them along which there is anything to add up."""
        return tuple(axis for axis in self.spread_axes if self.signal.shape[axis] > 1)


def require_mode(mode: str) -> None:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"acceptable mode flags are 'valid', 'same', or 'full', got {mode!r}.")


def describe(first: AnyArray, second: AnyArray, mode: str, axes: object = None) -> Problem:
    """Choose the kernel so that the starts lie inside it, and if possible as the smaller."""
    named = range(first.ndim) if axes is None else distinct_axes(axes, first.ndim)
    if not named:
        raise ValueError("when provided, axes cannot be empty.")
    sizes = list(zip(first.shape, second.shape, strict=True))
    overlapping = [axis for axis, pair in enumerate(sizes) if min(pair) > 1]
    paired = tuple(axis for axis in overlapping if axis not in named)
    if any(sizes[axis][0] != sizes[axis][1] for axis in paired):
        raise ValueError(
            f"incompatible shapes for in1 and in2: {first.shape} and {second.shape}. Axes that are "
            "not convolved must be equal, or 1."
        )

    swap = mode == "full" and second.size > first.size
    if mode == "valid":
        excesses = [sizes[axis][1] - sizes[axis][0] for axis in overlapping]
        swap = max(excesses, default=0) > 0
        if swap and min(excesses) < 0:
            raise ValueError(
                "For 'valid' mode, one must be at least as large as the other in every dimension, "
                f"got {first.shape} and {second.shape}."
            )
    starts, lengths = [], []
    for axis, (n, k) in enumerate(sizes):
        full = length = n if axis in paired else n + k - 1
        if mode == "same":
            length = n
        elif mode == "valid" and axis in overlapping and axis not in paired:
            length = abs(n - k) + 1
        starts.append((full - length) // 2)
        lengths.append(length)
    signal, kernel = (second, first) if swap else (first, second)
    return Problem(signal, kernel, paired, tuple(starts), tuple(lengths))
