"""The PSF or kernel of each channel, from files."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cle_fft._cli.messages import crossed, tell
from cle_fft.io._formats import open_file
from cle_fft.io._stack import Stack, lengths_of, spatial_axes

# Sizes that differ by less were probably just rounded differently.
_SAME_SIZE = 0.02
_WIDEST_RATIO = 50


class Kernel(NamedTuple):
    values: np.ndarray
    # For the output's record, and in words for the user.
    description: dict[str, Any]
    origin: str


class Stored(NamedTuple):
    path: Path
    values: np.ndarray
    voxel_size_um: tuple[float | None, ...]


def single_stack(path: Path, what: str) -> tuple[Stack, list[np.ndarray]]:
    """Read a file that may have channels, but no times or positions. Returns each channel."""
    stacks, _, notes = open_file(path)
    if len(stacks) > 1 or "T" in stacks[0].axes:
        raise ValueError(
            f"{path} has several times or positions, and {what} has one. Save one apart."
        )
    for note in notes:
        tell("note", note.partition(" If ")[0])
    stack = stacks[0]
    return stack, list(stack.data[()]) if "C" in stack.axes else [stack.data[()]]


class KernelFiles:
    """One kernel for all channels, or one for each: as several files, or as a file's channels."""

    def __init__(self, paths: Sequence[Path], flag: str) -> None:
        self._flag = flag
        self.stored: list[Stored] = []
        for path in paths:
            stack, channels = single_stack(path, "a kernel")
            self.stored += [
                Stored(path, one.astype(np.float32), stack.voxel_size_um) for one in channels
            ]
        for path, values, _ in self.stored:
            if non_finite := np.count_nonzero(~np.isfinite(values)):
                raise ValueError(
                    f"{path} has {non_finite} values that are NaN or infinite. Set them to zero."
                )
        self._fitted: dict[tuple[Any, ...], Kernel] = {}

    def __call__(self, stack: Stack) -> list[Kernel]:
        channels = lengths_of(stack)["C"]
        if len(self.stored) not in (1, channels):
            raise ValueError(
                f"{self._flag} gives {len(self.stored)} channels, and the image has {channels}. "
                f"Give {self._flag} once for all channels, or once for each."
            )
        if len({one.values.ndim for one in self.stored}) > 1:
            raise ValueError(f"{self._flag} gives both planes and stacks. Give one kind.")
        kernels = []
        for number in range(channels):
            key = (number % len(self.stored), stack.voxel_size_um)
            if key not in self._fitted:
                self._fitted[key] = _fitted(self.stored[key[0]], stack)
            kernels.append(self._fitted[key])
        return kernels


def _fitted(stored: Stored, stack: Stack) -> Kernel:
    path, values, own_sizes = stored
    if values.ndim > len(spatial_axes(stack)):
        raise ValueError(
            f"{path} is a z stack, and the image has axes {stack.axes}. Give its focal plane, or "
            "name the image's z axis with --axes."
        )
    if values.ndim < len(spatial_axes(stack)):
        tell("note", f"{path} is a single plane, so each z slice is processed on its own.")
    sizes = stack.voxel_size_um[-values.ndim :]
    ratios = [size / own if size and own else 1 for size, own in zip(sizes, own_sizes, strict=True)]
    steps = np.array([1 if abs(ratio - 1) < _SAME_SIZE else ratio for ratio in ratios], float)
    digest = hashlib.sha256(repr(values.shape).encode() + values.tobytes()).hexdigest()
    description: dict[str, Any] = {"file": path.name, "sha256": digest}
    both = f"voxels of {crossed(own_sizes)} um, and the image {crossed(sizes)} um"
    if any(own and not size for size, own in zip(sizes, own_sizes, strict=True)):
        tell("note", f"{path} has {both}. Unknown sizes are taken as equal; see --voxel-size.")
    if np.all(steps == 1):
        return Kernel(values, description, f"from {path}")
    if not 1 / _WIDEST_RATIO < steps.min() <= steps.max() < _WIDEST_RATIO:
        raise ValueError(f"{path} has {both}, which cannot both be right. Give --voxel-size.")
    tell("note", f"{path} has {both}, so it is resampled.")
    description["resampled_to_um"] = sizes
    return Kernel(_resampled(values, steps), description, f"resampled from {path}")


def _resampled(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Keep the origin and the weight."""
    from cle_fft.psf._measured import resampled  # SciPy is slow to import.

    origin = np.array(values.shape) // 2
    shape = [
        2 * math.ceil((reach + 0.5) / step - 0.5) + 1
        for reach, step in zip(origin, steps, strict=True)
    ]
    result = resampled(values.astype(float), origin, steps, shape)
    if values.min() >= 0 and result.max() > 0:
        return result.clip(0) * (values.sum(dtype=float) / result.clip(0).sum())
    # Planes are point samples, which stand for more or less depth now.
    return result * (steps[0] if values.ndim == 3 else 1)
