"""What each command does to a stack. The keywords are the flags, as Python names them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cle_fft import _checks
from cle_fft._batch.mask import Mask, MaskInput
from cle_fft._batch.options import checked
from cle_fft._methods.interface import Method
from cle_fft._methods.richardson_lucy import RichardsonLucyMethod, Settings, checked_regularization
from cle_fft._psf.choice import KernelOptions
from cle_fft._psf.microscope import Microscope
from cle_fft._psf.supplied import KernelInput
from cle_fft._tiled.convolution import ConvolutionMethod
from cle_fft._words import Message

Kernels = KernelInput | Sequence[KernelInput] | None


@dataclass(frozen=True)
class Operation:
    """A command's checked options, but for those of files and hardware."""

    # Ends the names of outputs in a folder.
    participle: str
    kernels: KernelOptions
    # From the kernel of each channel to its method.
    methods_for: Callable[[Sequence[np.ndarray]], list[Method]]
    mask: Mask | None = None
    clips_negatives: bool = False

    @property
    def paths(self) -> list[Path]:
        """The files that it reads beside the image."""
        return [*self.kernels.paths, *(self.mask.paths if self.mask else [])]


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
    is_several = isinstance(background, Iterable) and not isinstance(background, str)
    levels = [
        checked(_checks.non_negative, level, "background")
        for level in (np.ravel(list(background)).tolist() if is_several else [background])  # type: ignore[arg-type]
    ]

    def methods_for(psfs: Sequence[np.ndarray]) -> list[Method]:
        return [
            RichardsonLucyMethod.of(one, Settings(count, weight, level))
            for one, level in zip(psfs, _for_each_channel(levels, len(psfs)), strict=True)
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

    def methods_for(kernels: Sequence[np.ndarray]) -> list[Method]:
        return [
            ConvolutionMethod.of(one, correlate=bool(correlate), extend_edges=bool(extend_edges))
            for one in kernels
        ]

    kernels = KernelOptions(_microscope(optics), psf if kernel is None else kernel, "kernel")
    return Operation("convolved", kernels, methods_for)


def _microscope(optics: Mapping[str, Any]) -> Microscope:
    if unknown := sorted(optics.keys() - {one.name for one in dataclasses.fields(Microscope)}):
        raise TypeError(
            f"There is no option {', '.join(unknown)}. The options have the names of the "
            "command's flags, such as iterations and voxel_size."
        )
    return Microscope(**optics)


def _for_each_channel(levels: list[float], channels: int) -> list[float]:
    if len(levels) not in (1, channels):
        raise ValueError(
            Message(
                "It has {channels} channel(s), so {background} takes as many values, or one for "
                "all; not {given}. A decimal comma reads as two values.",
                channels=channels,
                given=len(levels),
            )
        )
    return levels * (channels // len(levels))
