"""From a stack's metadata and the user's options to the PSF, or kernel, of each channel."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from cle_fft._blur.varying import DepthVaryingPsf, Psf
from cle_fft._camera.sharing import Estimate
from cle_fft._model.records import PsfRecord
from cle_fft._model.stack import Channel, Stack
from cle_fft._psf.calibrated import completed, pupil_for
from cle_fft._psf.calibration import Calibration
from cle_fft._psf.depth import Depths, depths_in
from cle_fft._psf.modes import (
    applied_to,
    described,
    for_each_lit,
    in_words,
    modes_of,
    require_known_optics,
)
from cle_fft._psf.patterns import HAZY, Model, model_of
from cle_fft._psf.supplied import Kernel, SuppliedKernel
from cle_fft._psf.zernike import checked_aberrations
from cle_fft.notes import Note, invalid, list_options, tell, tell_of
from cle_fft.options import Microscope

_SAME_WAVELENGTH = 0.05
_INCOMPARABLE = Note(
    "psf_assumed",
    "The file does not give its other channels' wavelengths. To compare the channels' brightness, "
    "make all their PSFs in one go, which gives them one depth.",
)
_AT_THE_COVERSLIP = Note(
    "psf_assumed",
    "The stack is taken to start at the coverslip. If not, give {depth} for its middle plane.",
)
# Of a hazy PSF's depth, over its default.
_MAX_DEEPENING = 2.5
# So that a folder of files with the same optics computes its PSFs once.
_CACHED_PSFS = 32


@dataclass(frozen=True)
class PsfSource:
    """Where the PSFs come from: those `supplied`, for all channels or for each, or the optics."""

    microscope: Microscope
    supplied: Sequence[SuppliedKernel] = ()
    # The option that supplies them.
    role: str = "psf"
    # How deep a hazy PSF should be, over the stack's depth.
    depth: float = 0
    # Whether supplied ones are prepared, or else taken just as they are given.
    are_prepared: bool = False
    # That of the `microscope`, read once.
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        given = self.calibration or self.microscope.calibration
        if isinstance(given, str | os.PathLike):
            given = Calibration.load(given)
        if not isinstance(given, Calibration | None):
            raise TypeError(f"calibration must be a Calibration or its file, got {type(given)}.")
        object.__setattr__(self, "calibration", given)


def kernels_for(
    stack: Stack,
    source: PsfSource,
    others: Sequence[Channel] = (),
    shape: Sequence[int] | None = None,
) -> tuple[Stack, list[Kernel]]:
    """Return the stack with what the user said of it, and a kernel for each of its channels.

    A computed PSF has `shape`, or else the one that it would have beside the file's `others`.
    The stack's data is not read, and may be None where there is no image.
    """
    if source.calibration:
        stack = completed(applied_to(stack, source.microscope), source.calibration)
    modes = modes_of(stack, source.microscope)
    stack = applied_to(stack, source.microscope)
    if source.supplied:
        return stack, _supplied(stack, modes, source)
    return stack, _computed(stack, modes, source, others, shape)


def models_for(stack: Stack) -> list[str]:
    """Name the model that a stack's metadata gives each channel, such as "confocal"."""
    return modes_of(stack, Microscope())


def arguments_in(description: PsfRecord) -> dict[str, Any]:
    """Return those of `model_of` in a computed PSF's description."""
    others = ("shape", "varying", "sheared")
    return {name: value for name, value in description.items() if name not in others}


def aberrated(description: PsfRecord, aberrations: Mapping[str, float]) -> Psf:
    """Return a computed PSF with these aberrations. A hazy one keeps its shape."""
    arguments, stored = arguments_in(description), cast(dict[str, Any], description)
    shape = stored.get("shape") or _model(**arguments).default_shape
    arguments["aberrations"] = checked_aberrations(aberrations)
    if arguments["model"] not in HAZY:
        shape = np.maximum(shape, _model(**arguments).default_shape).tolist()
    if not (varying := stored.get("varying")):
        return _rendered(_model(**arguments), tuple(shape))
    models = (_model(**arguments | {"depth_um": depth}) for depth in varying["depths_um"])
    return DepthVaryingPsf([_rendered(model, tuple(shape)) for model in models], varying["planes"])


def nominal(description: PsfRecord) -> np.ndarray:
    """Return a computed PSF without what a calibration has added."""
    ideal = {"aberrations": (), "apodisation": 0, "shift_um": (0, 0, 0), "blur_um": (0, 0, 0)}
    return _model(**arguments_in(description) | ideal).render(cast(Any, description.get("shape")))


def _copy_for(stack: Stack, ndim: int | None = None) -> Kernel:
    values = np.ones((1,) * (ndim or len(stack.spatial_axes)), np.float32)
    return Kernel(values, {"model": "transmitted"}, "transmitted light, so it is copied unchanged")


def _supplied(stack: Stack, modes: list[str], source: PsfSource) -> list[Kernel]:
    supplied, channels = source.supplied, len(stack.channels)
    is_lit = [mode != "transmitted" or source.role != "psf" for mode in modes]
    if not (any(is_lit) or source.are_prepared):
        is_lit = [True] * channels  # The PSF can be meant for nothing else.
    if len(supplied) not in (1, channels, sum(is_lit)):
        raise invalid(
            "{option} gives {given} channels, and the image has {channels}. Give one for all "
            "channels, or one for each.",
            option=list_options(source.role),
            given=len(supplied),
            channels=channels,
        )
    paired = for_each_lit(is_lit, supplied, source.role)
    for number, (channel, psf) in enumerate(zip(stack.channels, paired, strict=True)):
        own, wanted = psf and psf.wavelength_nm, channel.wavelength_nm
        if psf and own and wanted and abs(own / wanted - 1) > _SAME_WAVELENGTH:
            text = (
                f"Channel {number} emits at {wanted:g} nm, and its PSF from {psf.name} is for "
                f"{own:g} nm. PSFs are paired with channels in order."
            )
            tell_of("psf_wavelength", text)
    # All channels are tiled alike.
    ndim = supplied[0].fitted_to(stack).values.ndim
    return [psf.fitted_to(stack) if psf else _copy_for(stack, ndim) for psf in paired]


def _computed(
    stack: Stack,
    modes: list[str],
    source: PsfSource,
    others: Sequence[Channel],
    shape: Sequence[int] | None,
) -> list[Kernel]:
    if stack.data is None and set(modes) == {"transmitted"}:
        raise invalid("Transmitted light has no PSF. Give another {mode}.")
    require_known_optics(stack, modes, source.microscope, source.role)
    plans = {
        number: _planned(stack, channel, mode, source)
        for number, (channel, mode) in enumerate(zip(stack.channels, modes, strict=True))
        if mode != "transmitted"
    }
    hazy_shape = _hazy_shape(stack, list(plans.values()), source, others)
    kernels = [_copy_for(stack)] * len(modes)
    for number, plan in plans.items():
        lengths = hazy_shape if hazy_shape and modes[number] in HAZY else plan.model.default_shape
        lengths = _within_reach(stack, lengths) if shape is None else tuple(shape)
        # A description names a shape only where that is not the function's default.
        is_usual = shape is None and lengths == plan.model.default_shape
        kernels[number] = _kernel(plan, lengths, {} if is_usual else {"shape": lengths})
        if plan.model.warning:
            tell_of("psf_undersampled", plan.model.warning)
    return kernels


class _Plan(NamedTuple):
    """A channel's model at the stack's middle, and where else it needs PSFs."""

    arguments: dict[str, Any]
    model: Model
    depths: Depths | None
    camera: Estimate | None


def _planned(stack: Stack, channel: Channel, mode: str, source: PsfSource) -> _Plan:
    microscope, depths, camera = source.microscope, None, None
    arguments = described(stack, channel, mode, microscope)
    if source.calibration:
        pupil, camera = pupil_for(source.calibration, arguments, stack, channel)
        arguments |= pupil
    planes = 1 if stack.data is None else stack.lengths["Z"]
    if planes > 1 and microscope.sample_index not in (None, stack.immersion_index):
        depths = depths_in(planes, microscope.num_psfs, **arguments)
        arguments["depth_um"] = depths.middle_um
        if microscope.depth is None:
            tell(_AT_THE_COVERSLIP)
    return _Plan(arguments, _model(**arguments), depths, camera)


def _kernel(plan: _Plan, shape: tuple[int, ...], more: dict[str, object]) -> Kernel:
    arguments, model, depths, camera = plan
    words = in_words(arguments) + ", with the calibration's pupil" * ("aberrations" in arguments)
    kernel = Kernel(_rendered(model, shape), arguments | more, words, camera=camera)
    if not depths or len(depths.planes) == 1:
        return kernel
    psfs = [
        _rendered(_model(**arguments | {"depth_um": depth}), shape) for depth in depths.depths_um
    ]
    span = f"{min(depths.depths_um):g} to {max(depths.depths_um):g} um"
    return Kernel(
        kernel.values,
        kernel.description | {"varying": {"planes": depths.planes, "depths_um": depths.depths_um}},
        f"{kernel.origin}; {len(psfs)} PSFs are blended over the depths from {span}",
        DepthVaryingPsf(psfs, depths.planes),
        camera,
    )


@functools.lru_cache(_CACHED_PSFS)
def _model(*, model: str, **optics: Any) -> Model:
    return model_of(model, **optics)


@functools.lru_cache(_CACHED_PSFS)
def _rendered(model: Model, shape: tuple[int, ...]) -> np.ndarray:
    values = model.render(shape)
    values.flags.writeable = False
    return values


def _hazy_shape(
    stack: Stack, plans: list[_Plan], source: PsfSource, others: Sequence[Channel]
) -> tuple[int, ...] | None:
    """Return the one shape that the hazy channels need to keep their ratio, if there are any."""
    hazy = [plan for plan in plans if plan.arguments["model"] in HAZY]
    if "Z" not in stack.axes or not hazy:
        return None
    is_calibrated = source.calibration is not None
    for channel in others:
        # The user's modes are those of the stack's own channels.
        (mode,) = models_for(dataclasses.replace(stack, channels=(channel,)))
        if mode in HAZY and not channel.wavelength_nm:
            tell(_INCOMPARABLE)
        elif mode in HAZY:
            # A disk's default shape is the widefield one.
            hazy.append(_planned(stack, channel, mode if is_calibrated else "widefield", source))
    depth, *plane = np.max([plan.model.default_shape for plan in hazy], axis=0).tolist()
    if stack.data is not None:
        depth = max(depth, int(min(source.depth * stack.lengths["Z"], _MAX_DEEPENING * depth)) | 1)
    return depth, *plane


def _within_reach(stack: Stack, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Nothing beyond 2N - 1 carries light from one place in the image to another."""
    if stack.data is None:
        return shape
    lengths = [stack.lengths[axis] for axis in stack.spatial_axes]
    return tuple(min(taps, 2 * n - 1) for taps, n in zip(shape, lengths, strict=True))
