"""The PSF or kernel of each channel, from files."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cle_fft._cli.messages import tell
from cle_fft._device.warn import warn
from cle_fft._io.formats import open_file
from cle_fft._io.stack import Stack, lengths_of, spatial_axes

_SAME_WAVELENGTH = 0.05


class Kernel(NamedTuple):
    values: np.ndarray
    # For the output's record, and in words for the user.
    description: dict[str, Any]
    origin: str


class Stored(NamedTuple):
    path: Path
    values: np.ndarray
    voxel_size_um: tuple[float | None, ...]
    wavelength_nm: float | None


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
                Stored(path, values.astype(np.float32), stack.voxel_size_um, channel.wavelength_nm)
                for values, channel in zip(channels, stack.channels, strict=True)
            ]
        for path, values, *_ in self.stored:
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
            _check_wavelength(self.stored[key[0]], number, stack.channels[number].wavelength_nm)
            if key not in self._fitted:
                self._fitted[key] = _fitted(self.stored[key[0]], stack)
            kernels.append(self._fitted[key])
        return kernels


def _check_wavelength(stored: Stored, channel: int, wavelength_nm: float | None) -> None:
    own = stored.wavelength_nm
    if own and wavelength_nm and abs(own / wavelength_nm - 1) > _SAME_WAVELENGTH:
        warn(
            f"Channel {channel} emits at {wavelength_nm:g} nm, and its PSF from {stored.path} is "
            f"for {own:g} nm. PSFs are paired with channels in order."
        )


def _fitted(stored: Stored, stack: Stack) -> Kernel:
    path, values, own_sizes, _ = stored
    from cle_fft._psf.matching import matched  # SciPy is slow to import.

    if values.ndim > len(spatial_axes(stack)):
        raise ValueError(
            f"{path} is a z stack, and the image has axes {stack.axes}. Give its focal plane, or "
            "name the image's z axis with --axes."
        )
    fitted, notes = matched(values, own_sizes, stack.voxel_size_um, str(path))
    for note in notes:
        tell("note", note)
    digest = hashlib.sha256(repr(values.shape).encode() + values.tobytes()).hexdigest()
    description: dict[str, Any] = {"file": path.name, "sha256": digest}
    if fitted is values:
        return Kernel(values, description, f"from {path}")
    description["resampled_from_um"] = own_sizes
    return Kernel(fitted, description, f"resampled from {path}")
