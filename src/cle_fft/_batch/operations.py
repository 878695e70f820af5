"""What each command does to a stack. The keywords are the flags, as Python names them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cle_fft import _checks
from cle_fft._batch.mask import Mask, MaskInput
from cle_fft._batch.options import checked
from cle_fft._blur.varying import Psf, is_same
from cle_fft._device.warn import warnings_to
from cle_fft._methods.adaptive.method import AdaptiveMethod
from cle_fft._methods.interface import Method
from cle_fft._methods.richardson_lucy import RichardsonLucyMethod, Settings, checked_regularization
from cle_fft._psf.choice import KernelOptions
from cle_fft._psf.microscope import Microscope, for_each_channel
from cle_fft._psf.supplied import KernelInput, SuppliedKernel
from cle_fft._restore import setup
from cle_fft._restore.bead import prepared_if_raw
from cle_fft._tiled.convolution import ConvolutionMethod
from cle_fft._words import Message

Kernels = KernelInput | Sequence[KernelInput] | None
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Operation:
    """A command's checked options, but for those of files and hardware."""

    # Ends the names of outputs in a folder.
    participle: str
    kernels: KernelOptions
    # From the kernel of each channel to its method.
    methods_for: Callable[[Sequence[Psf]], list[Method]]
    mask: Mask | None = None
    clips_negatives: bool = False
    _latest: list[tuple[Sequence[Psf], list[Method], list[str]]] = dataclasses.field(
        default_factory=list, init=False
    )

    @property
    def paths(self) -> list[Path]:
        """The files that it reads beside the image."""
        return [*self.kernels.paths, *(self.mask.paths if self.mask else [])]

    def methods(self, kernels: Sequence[Psf]) -> tuple[list[Method], list[str]]:
        """Return each channel's method, and warnings. A run of equal kernels is studied once."""
        for known, methods, warnings in self._latest:
            if len(known) == len(kernels) and all(map(is_same, known, kernels)):
                return methods, warnings
        warnings = []
        with warnings_to(warnings.append):
            methods = self.methods_for(kernels)
        self._latest[:] = [(kernels, methods, warnings)]
        return methods, warnings


def restoration(
    *,
    psf: Kernels = None,
    background: float | str | Iterable[float | str] = "auto",
    gain: float | str | Iterable[float | str] = "auto",
    mask: MaskInput | None = None,
    no_auto_mask: bool = False,
    smoothness: float = 1.0,
    max_iterations: int = 250,
    **optics: Any,
) -> Operation:
    levels = [checked(setup.background_level, one, "background") for one in _listed(background)]
    gains = [checked(setup.gain_factor, one, "gain") for one in _listed(gain)]
    weight = checked(setup.positive, smoothness, "smoothness")
    cap = checked(_checks.iteration_count, max_iterations, "max_iterations")

    def methods_for(psfs: Sequence[Psf]) -> list[Method]:
        backgrounds = for_each_channel(levels, len(psfs), "background")
        cameras = zip(backgrounds, for_each_channel(gains, len(psfs), "gain"), strict=True)
        return [
            AdaptiveMethod.of(one, setup.Settings(*camera, not no_auto_mask, weight, cap))
            for one, camera in zip(psfs, cameras, strict=True)
        ]

    kernels = KernelOptions(_microscope(optics), psf, is_automatic=True)
    # Before they are resampled, which would spread a pedestal unevenly.
    kernels.supplied = [_ready(one) for one in kernels.supplied]
    is_given = mask is not None and not setup.is_auto(mask)
    return Operation("restored", kernels, methods_for, Mask(mask) if is_given else None)  # type: ignore[arg-type]


def deconvolution(
    *,
    psf: Kernels = None,
    iterations: int | None = None,
    background: float | Iterable[float] = 0.0,
    regularization: float = 0.0,
    mask: MaskInput | None = None,
    **optics: Any,
) -> Operation:
    count = (
        None if iterations is None else checked(_checks.iteration_count, iterations, "iterations")
    )
    weight = checked_regularization(regularization)
    levels = [checked(_checks.non_negative, level, "background") for level in _listed(background)]

    def methods_for(psfs: Sequence[Psf]) -> list[Method]:
        return [
            RichardsonLucyMethod.of(one, Settings(count, weight, level))
            for one, level in zip(
                psfs, for_each_channel(levels, len(psfs), "background"), strict=True
            )
        ]

    kernels = KernelOptions(_microscope(optics), psf)
    return Operation(
        "deconvolved", kernels, methods_for, None if mask is None else Mask(mask), True
    )


def convolution(
    *,
    kernel: Kernels = None,
    psf: Kernels = None,
    correlate: bool = False,
    extend_edges: bool = False,
    **optics: Any,
) -> Operation:
    if kernel is not None and psf is not None:
        raise ValueError(Message("{psf} is another name for {kernel}. Give one."))

    def methods_for(kernels: Sequence[Psf]) -> list[Method]:
        return [
            ConvolutionMethod.of(one, correlate=bool(correlate), extend_edges=bool(extend_edges))
            for one in kernels
        ]

    kernels = KernelOptions(_microscope(optics), psf if kernel is None else kernel, "kernel")
    return Operation("convolved", kernels, methods_for)


def _ready(psf: SuppliedKernel) -> SuppliedKernel:
    if (values := prepared_if_raw(psf.values, psf.name)) is psf.values:
        return psf
    note = f"{psf.name} is a raw bead, so it is freed of its background, centred and trimmed."
    ready = dataclasses.replace(psf, values=values, notes=[*psf.notes, note], warnings=[])
    ready.description = psf.description | {"prepared": True}
    return ready


def _microscope(optics: Mapping[str, Any]) -> Microscope:
    if unknown := sorted(optics.keys() - {one.name for one in dataclasses.fields(Microscope)}):
        raise TypeError(
            f"There is no option {', '.join(unknown)}. The options have the names of the "
            "command's flags, such as iterations and voxel_size."
        )
    return Microscope(**optics)


def _listed(values: object) -> list[object]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return np.array(list(values), np.object_).ravel().tolist()
    return [values]
