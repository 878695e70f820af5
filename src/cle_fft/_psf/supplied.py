"""PSFs and kernels that the user supplies, and bringing them to an image's voxel size."""

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cle_fft._device.inputs import on_host
from cle_fft._io.formats import read_channels
from cle_fft._io.stack import Stack, channels_of
from cle_fft._psf.measured import resampled
from cle_fft._psf.widths import brightest
from cle_fft._words import Message, format_shape, list_options

KernelInput = str | os.PathLike[str] | Stack | ArrayLike
_Sizes = tuple[float | None, ...]

# Sizes that differ by less were probably just rounded differently.
_SAME_SIZE = 0.02
_WIDEST_RATIO = 50
# A PSF that is this much dimmer at its origin than at its peak shifts the image.
_OFF_CENTRE = 0.8


@dataclass(eq=False)
class SuppliedKernel:
    """One channel of a file, a stack or an array, as float32, and what the user should be told."""

    values: np.ndarray
    name: str
    voxel_size_um: _Sizes
    wavelength_nm: float | None = None
    path: Path | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        digest = hashlib.sha256(repr(self.values.shape).encode() + self.values.tobytes())
        source = {"file": self.path.name} if self.path else {"name": self.name}
        self.description: dict[str, object] = {**source, "sha256": digest.hexdigest()}
        self._sampled: dict[_Sizes, tuple[np.ndarray, list[str]]] = {}

    def sampled_at(self, voxel_size_um: _Sizes) -> tuple[np.ndarray, list[str]]:
        """Return the values, resampled if need be, and notes on that."""
        if voxel_size_um not in self._sampled:
            self._sampled[voxel_size_um] = _matched(
                self.values, self.voxel_size_um, voxel_size_um, self.name
            )
        return self._sampled[voxel_size_um]


def read_kernels(supplied: KernelInput | Sequence[KernelInput], role: str) -> list[SuppliedKernel]:
    """Read and check every channel of every source. `role` is the option that gave them."""
    sources: Sequence[KernelInput] = supplied if _is_several(supplied) else [supplied]  # type: ignore[assignment, list-item]
    kernels = [kernel for source in sources for kernel in _channels(source, role)]
    if len({kernel.values.ndim for kernel in kernels}) != 1:
        found = "both planes and stacks. Give one kind" if kernels else "nothing"
        raise ValueError(Message("{option} gives {found}.", option=list_options(role), found=found))
    for kernel in kernels:
        if non_finite := np.count_nonzero(~np.isfinite(kernel.values)):
            raise ValueError(
                f"{kernel.name} has {non_finite} values that are NaN or infinite. Set them to zero."
            )
        if role == "psf":
            _check_psf(kernel)
    return kernels


def _is_several(supplied: object) -> bool:
    """Nested lists of numbers are one array."""
    return isinstance(supplied, list | tuple) and all(
        isinstance(one, str | os.PathLike | Stack) or hasattr(one, "shape") for one in supplied
    )


def _channels(source: KernelInput, role: str) -> list[SuppliedKernel]:
    path, name = None, f"the {role} array"
    notes: list[str] = []
    if isinstance(source, str | os.PathLike):
        path, name = Path(source), str(source)
        stack, arrays, notes = read_channels(path, "a kernel")
    elif isinstance(source, Stack):
        stack, name = source, source.name or name
        if stack.axes not in ("YX", "ZYX", "CYX", "CZYX"):
            raise ValueError(f"{name} has axes {stack.axes}. Give YX or ZYX, with or without C.")
        whole = on_host(stack.data[()], role)
        arrays = list(whole) if "C" in stack.axes else [whole]
    else:
        arrays = [on_host(source, role)]
        stack = Stack(arrays[0], "ZYX"[-arrays[0].ndim :])
    first = arrays[0]
    if first.ndim not in (2, 3) or first.size == 0 or first.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} is {first.dtype} of shape {first.shape}. Give a real plane or z stack."
        )
    sizes = tuple(stack.voxel_size_um) or (None,) * first.ndim
    return [
        SuppliedKernel(values.astype(np.float32), name, sizes, channel.wavelength_nm, path, notes)
        for values, channel in zip(arrays, channels_of(stack), strict=True)
    ]


def _check_psf(psf: SuppliedKernel) -> None:
    if not psf.values.max() > 0:
        raise ValueError(f"{psf.name} has no positive value. Give the image of a point source.")
    origin = tuple(taps // 2 for taps in psf.values.shape)
    if psf.values[origin] < _OFF_CENTRE * psf.values.max():
        psf.warnings.append(
            f"{psf.name} is brightest at {brightest(psf.values)}, not at its centre {origin}, so "
            "the result will be shifted. cle_fft.psf.prepare centres it, as does making a PSF from "
            "it as an image of beads."
        )


def _matched(
    kernel: np.ndarray, own_sizes: _Sizes, image_sizes: _Sizes, name: str
) -> tuple[np.ndarray, list[str]]:
    """Return the kernel, resampled if need be, and what the user should be told about it."""
    notes: list[str] = []
    if kernel.ndim < len(image_sizes):
        notes.append(f"{name} is a single plane, so each z slice is processed on its own.")
    sizes = image_sizes[-kernel.ndim :]
    pairs = list(zip(sizes, own_sizes, strict=True))
    ratios = [size / own if size and own else 1 for size, own in pairs]
    steps = np.array([1 if abs(ratio - 1) < _SAME_SIZE else ratio for ratio in ratios], float)
    both = (
        f"{name} has voxels of {format_shape(own_sizes)} um, and the image {format_shape(sizes)} um"
    )
    if any(own and not size for size, own in pairs):
        notes.append(
            Message(
                "{both}. Unknown sizes are taken as equal; if not, give {voxel_size}.", both=both
            )
        )
    if np.all(steps == 1):
        return kernel, notes
    if not 1 / _WIDEST_RATIO < steps.min() <= steps.max() < _WIDEST_RATIO:
        raise ValueError(
            Message("{both}, which cannot both be right. Give the true {voxel_size}.", both=both)
        )
    return _stretched(kernel, steps), [*notes, f"{both}, so it is resampled."]


def _stretched(kernel: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Keep the origin and the weight."""
    origin = np.array(kernel.shape) // 2
    shape = [2 * math.ceil(reach) + 1 for reach in (origin + 0.5) / steps - 0.5]
    result = resampled(kernel.astype(float), origin, steps, shape)
    if kernel.min() >= 0 and result.max() > 0:
        return result.clip(0) * (kernel.sum(dtype=float) / result.clip(0).sum())
    # Planes are point samples, which stand for more or less depth now.
    return result * (steps[0] if kernel.ndim == 3 else 1)
