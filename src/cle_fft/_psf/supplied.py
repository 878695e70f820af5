"""PSFs and kernels that the user supplies, and bringing them to an image's voxel size."""

import dataclasses
import functools
import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft import _checks
from cle_fft._blur.mirror import psf_on_host
from cle_fft._blur.varying import DepthVaryingPsf, Psf, if_varying, typical
from cle_fft._camera.sharing import Estimate
from cle_fft._io.formats import open_still
from cle_fft._model.records import PsfRecord
from cle_fft._model.stack import Channel, Stack, channels_of
from cle_fft._psf.measured import resampled
from cle_fft._psf.raw import centred, on_one_shape, prepared_if_raw
from cle_fft._psf.widths import brightest
from cle_fft.notes import Note, collecting, format_shape, invalid, list_options, tell, tell_of

_Sizes = tuple[float | None, ...]

# Sizes that differ by less were probably just rounded differently.
_SAME_SIZE = 0.02
_MAX_RATIO = 50
# A PSF that is this much dimmer at its origin than at its peak shifts the image.
_OFF_CENTRE = 0.8


@dataclass(frozen=True)
class Kernel:
    """One channel's PSF or kernel, at the image's voxel size. Equal ones have equal values."""

    values: np.ndarray = field(compare=False)
    description: PsfRecord = field(hash=False)
    # The same in a few words, for the user.
    origin: str
    # If it varies with depth; `values` are then those at the stack's middle.
    varying: DepthVaryingPsf | None = field(default=None, compare=False)
    # That with which a calibration was taken.
    camera: Estimate | None = field(default=None, compare=False)

    @property
    def psf(self) -> Psf:
        return self.varying or self.values

    @property
    def is_copy(self) -> bool:
        """Whether the channel holds transmitted light or a lone plane, which no PSF describes."""
        return self.description.get("model") in ("transmitted", "lone_plane")


class SuppliedKernel:
    """One channel of a file, a stack or an array. Only a "psf" must be positive and centred."""

    def __init__(self, psf: Any, stack: Stack, path: Path | None, role: str, prepares: bool):
        self.name, self.path, self._role = stack.name or f"the {role} array", path, role
        self.wavelength_nm, self._varying = stack.channels[0].wavelength_nm, if_varying(psf)
        self.values = _checks.finite_kernel(typical(psf), self.name)
        _checks.require_real(self.values, self.name)
        if role == "psf" and not self.values.max() > 0:
            raise ValueError(f"{path}: " * bool(path) + _checks.EMPTY_PSF)
        self._sizes = tuple(stack.voxel_size_um) or (None,) * self.values.ndim
        # Before it is prepared.
        self.given, self.is_varying = (
            dataclasses.replace(stack, data=self.values),
            bool(self._varying),
        )
        every = self._varying.psfs if self._varying else self.values
        digest = hashlib.sha256(repr(every.shape).encode() + every.tobytes()).hexdigest()
        self._description: PsfRecord = {"file": path.name} if path else {"name": self.name}
        self._description["sha256"] = digest
        if self._varying:
            self._description["varying"] = {"planes": self._varying.planes}
        self._fitted = functools.cache(self._fit)
        with collecting() as self._notes:
            # Before it is resampled, which would spread a pedestal unevenly.
            if prepares:
                self._prepare()
            elif role == "psf":
                self._check_centre()

    def fitted_to(self, stack: Stack) -> Kernel:
        """Return it with the stack's voxel size. For a single plane, that is its focal plane."""
        is_flat = self.values.ndim == 3 and stack.lengths["Z"] == 1 and self._role == "psf"
        if self.values.ndim - is_flat > len(stack.spatial_axes):
            raise invalid(
                "{name} has {count} dimensions, and the image has axes {found}. Give its "
                "central plane alone, or name the image's z axis with {axes}.",
                name=self.name,
                count=self.values.ndim,
                found=stack.axes,
            )
        kernel, notes = self._fitted(stack.voxel_size_um, is_flat)
        tell(*self._notes, *notes)
        return kernel

    def _fit(self, sizes: _Sizes, is_flat: bool) -> tuple[Kernel, list[Note]]:
        values, varying, description = self.values, self._varying, dict(self._description)
        with collecting() as notes:
            if is_flat:
                plane = description["plane"] = brightest(values)[0]
                values, varying, sizes = values[plane], None, sizes[-2:]
                text = "The image is a single plane, so the focal plane of {name} is used."
                tell(Note("psf_resampled", text, name=self.name))
            matched = _matched(values, self._sizes[-values.ndim :], sizes, self.name)
        if matched is values:
            return Kernel(values, description, f"from {self.name}", varying), notes
        description["resampled_from_um"] = self._sizes
        origin = f"resampled from {self.name} to {format_shape(sizes)} um"
        return Kernel(matched, description, origin), notes

    def _prepare(self) -> None:
        if self._varying:
            psfs = on_one_shape([centred(psf) for psf in self._varying.psfs])
            self._varying = DepthVaryingPsf(psfs, self._varying.planes)
            self.values = typical(self._varying)
            return
        ready = prepared_if_raw(self.values, self.name)
        text = "{name} is a raw bead, so it is freed of its background, centred and trimmed."
        if ready is self.values:
            ready = centred(self.values)
            text = "{name} is brightest off its centre. It is centred, so that nothing shifts."
        if ready is not self.values:
            self.values, self._description["prepared"] = ready, True
            tell(Note("psf_prepared", text, name=self.name))

    def _check_centre(self) -> None:
        origin = tuple(taps // 2 for taps in self.values.shape)
        if self.values[origin] < _OFF_CENTRE * self.values.max():
            text = (
                f"{self.name} is brightest at {brightest(self.values)}, not at its centre "
                f"{origin}, so the result will be shifted. cle_fft.psf.prepare centres it, as does "
                "making a PSF from it as an image of beads."
            )
            tell_of("psf_off_centre", text)


def read_kernels(supplied: Any, role: str, prepares: bool) -> list[SuppliedKernel]:
    """Read and check every channel of every source. `role` is the option that gave them."""
    # Nested lists of numbers are one array.
    is_several = isinstance(supplied, list | tuple) and all(
        isinstance(item, str | os.PathLike | Stack) or getattr(item, "shape", ())
        for item in supplied
    )
    kernels = [
        SuppliedKernel(*channel, role, prepares)
        for source in (supplied if is_several else [supplied])
        for channel in _channels(source, role)
    ]
    if len({kernel.values.ndim for kernel in kernels}) != 1:
        found = "both planes and stacks. Give one kind" if kernels else "nothing"
        raise invalid("{option} gives {found}.", option=list_options(role), found=found)
    return kernels


def _channels(source: Any, role: str) -> Sequence[tuple[Any, Stack, Path | None]]:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path:
        source = dataclasses.replace(open_still(path, "a kernel"), name=str(source))
    if not isinstance(source, Stack):
        values = if_varying(source) or psf_on_host(source, role)
        return [(values, Stack(None, "", channels=(Channel(),)), None)]
    if source.axes not in ("YX", "ZYX", "CYX", "CZYX"):
        raise ValueError(f"{source.name or role} has axes {source.axes}. Give YX or ZYX, or C too.")
    channels = map(source.channel, range(len(channels_of(source))))
    return [(channel.data[()], channel, path) for channel in channels]


def _matched(kernel: np.ndarray, own_sizes: _Sizes, image_sizes: _Sizes, name: str) -> np.ndarray:
    """Return the kernel, resampled if need be."""
    if kernel.ndim < len(image_sizes):
        text = "{name} is a single plane, so each z slice is processed on its own."
        tell(Note("psf_assumed", text, name=name))
    sizes = image_sizes[-kernel.ndim :]
    pairs = list(zip(sizes, own_sizes, strict=True))
    ratios = [size / own if size and own else 1 for size, own in pairs]
    steps = np.array([1 if abs(ratio - 1) < _SAME_SIZE else ratio for ratio in ratios], float)
    both = (
        f"{name} has voxels of {format_shape(own_sizes)} um, and the image {format_shape(sizes)} um"
    )
    if any(own and not size for size, own in pairs):
        text = "{both}. Unknown sizes are taken as equal; if not, give {voxel_size}."
        tell(Note("psf_assumed", text, both=both))
    if np.all(steps == 1):
        return kernel
    if not 1 / _MAX_RATIO < steps.min() <= steps.max() < _MAX_RATIO:
        raise invalid("{both}, which cannot both be right. Give the true {voxel_size}.", both=both)
    tell(Note("psf_resampled", "{both}, so it is resampled.", both=both))
    return _stretched(kernel, steps)


def _stretched(kernel: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Keep the origin and the weight."""
    origin = np.array(kernel.shape) // 2
    shape = [2 * math.ceil(reach) + 1 for reach in (origin + 0.5) / steps - 0.5]
    result = resampled(kernel.astype(float), origin, steps, shape)
    if kernel.min() >= 0 and result.max() > 0:
        return result.clip(0) * (kernel.sum(dtype=float) / result.clip(0).sum())
    # Planes are point samples, which stand for more or less depth now.
    return result * (steps[0] if kernel.ndim == 3 else 1)
