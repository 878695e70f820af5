"""From a stack's metadata and the user's options to the PSF, or kernel, of each channel."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from cle_fft._blur.varying import DepthVaryingPsf, Psf
from cle_fft._io.stack import Channel, Stack, lengths_of, spatial_axes
from cle_fft._psf.depth import Depths, depths_in
from cle_fft._psf.microscope import Microscope, for_each_lit
from cle_fft._psf.modes import described, in_words, modes_of, require_known_optics
from cle_fft._psf.patterns import Model, model_of
from cle_fft._psf.supplied import KernelInput, SuppliedKernel, read_kernels
from cle_fft._words import Message, list_options

_SAME_WAVELENGTH = 0.05
# Each plane of these PSFs holds the same haze, so a deeper array gives a brighter result.
_HAZY = ("widefield", "spinning_disk")
_INCOMPARABLE = (
    "The file does not give its other channels' wavelengths. To compare the channels' brightness, "
    "make all their PSFs in one go, which gives them one depth."
)
_AT_THE_COVERSLIP = Message(
    "The stack is taken to start at the coverslip. If not, give {depth} for its middle plane."
)
# Of a hazy PSF's depth: over the stack's, and at most over its default.
_PLANES_PER_PLANE, _MOST_DEEPENING = 1.4, 2.5
# So that a folder of files with the same optics computes its PSFs once.
_CACHED_PSFS = 32


class Kernel(NamedTuple):
    """One channel's PSF or kernel, at the image's voxel size."""

    values: np.ndarray
    # For the output's record. A model's holds the arguments of its function in `cle_fft.psf`.
    description: dict[str, object]
    # The same in a few words, for the user.
    origin: str
    # If it varies with depth; `values` are then those at the stack's middle.
    varying: DepthVaryingPsf | None = None

    @property
    def psf(self) -> Psf:
        return self.varying or self.values

    @property
    def is_copy(self) -> bool:
        """Whether the channel holds transmitted light, which no PSF of fluorescence describes."""
        return self.description.get("model") == "transmitted"


class Choice(NamedTuple):
    """A kernel for each channel of `stack`, whose metadata now includes what the user gave."""

    stack: Stack
    kernels: list[Kernel]
    notes: list[str]
    warnings: list[str]


class KernelOptions:
    """All that the user says about PSFs or kernels. Making one checks it, and reads any files.

    `supplied` serves all channels, or is a list with one for each. Without it, PSFs are computed.
    `role` is the option that supplies them. Only a "psf" must be positive and centred.
    What `is_automatic` is vectorial, varies with depth, and gets a laser if the file has none.
    """

    def __init__(
        self,
        microscope: Microscope,
        supplied: KernelInput | Sequence[KernelInput] | None = None,
        role: Literal["psf", "kernel", "beads"] = "psf",
        *,
        is_automatic: bool = False,
    ) -> None:
        self.microscope, self.role, self.is_automatic = microscope, role, is_automatic
        self.supplied: list[SuppliedKernel] = []
        # For a stack that holds only some of a file's channels. They share in a PSF's shape.
        self.other_channels: Sequence[Channel] = ()
        if supplied is not None:
            microscope.require_no_optics(role)
            self.supplied = read_kernels(supplied, role)
        elif role == "kernel":
            raise ValueError(Message("There is nothing to convolve with. Give {kernel}."))
        microscope.require_pairs()
        self.paths = list(dict.fromkeys(one.path for one in self.supplied if one.path))


def kernels_for(stack: Stack, options: KernelOptions, shape: Sequence[int] | None = None) -> Choice:
    """Choose each channel's kernel. A computed PSF has `shape`, or else a size to suit the stack.

    The stack's data is not read, and may be None where there is no image.
    """
    modes = modes_of(stack, options.microscope, is_automatic=options.is_automatic)
    stack = options.microscope.applied_to(stack)
    if options.supplied:
        choice = _supplied(stack, modes, options)
    else:
        choice = _computed(stack, modes, options, shape)
    return choice._replace(
        notes=list(dict.fromkeys(choice.notes)), warnings=list(dict.fromkeys(choice.warnings))
    )


def _copy_for(stack: Stack, ndim: int | None = None) -> Kernel:
    values = np.ones((1,) * (ndim or len(spatial_axes(stack))), np.float32)
    return Kernel(values, {"model": "transmitted"}, "transmitted light, so it is copied unchanged")


def _supplied(stack: Stack, modes: list[str], options: KernelOptions) -> Choice:
    supplied, channels = options.supplied, len(stack.channels)
    is_lit = [mode != "transmitted" or options.role != "psf" for mode in modes]
    if not (any(is_lit) or options.is_automatic):
        is_lit = [True] * channels  # The PSF can be meant for nothing else.
    if len(supplied) not in (1, channels, sum(is_lit)):
        raise ValueError(
            Message(
                "{option} gives {given} channels, and the image has {channels}. Give one for all "
                "channels, or one for each.",
                option=list_options(options.role),
                given=len(supplied),
                channels=channels,
            )
        )
    choice = Choice(stack, [], [], [])
    paired = for_each_lit(is_lit, tuple(supplied), options.role)
    for number, (channel, one) in enumerate(zip(stack.channels, paired, strict=True)):
        if one is None:
            choice.kernels.append(_copy_for(stack, supplied[0].values.ndim))
            continue
        if one.values.ndim > len(spatial_axes(stack)):
            raise ValueError(
                Message(
                    "{name} is a z stack, and the image has axes {found}. If the image has no z, "
                    "give the focal plane alone; otherwise name its z axis with {axes}.",
                    name=one.name,
                    found=stack.axes,
                )
            )
        values, notes = one.sampled_at(stack.voxel_size_um)
        if values is one.values:
            choice.kernels.append(Kernel(values, one.description, f"from {one.name}"))
        else:
            description = one.description | {"resampled_from_um": one.voxel_size_um}
            choice.kernels.append(Kernel(values, description, f"resampled from {one.name}"))
        choice.notes.extend([*one.notes, *notes])
        choice.warnings.extend(one.warnings)
        own, wanted = one.wavelength_nm, channel.wavelength_nm
        if own and wanted and abs(own / wanted - 1) > _SAME_WAVELENGTH:
            choice.warnings.append(
                f"Channel {number} emits at {wanted:g} nm, and its PSF from {one.name} is for "
                f"{own:g} nm. PSFs are paired with channels in order."
            )
    return choice


def _computed(
    stack: Stack, modes: list[str], options: KernelOptions, shape: Sequence[int] | None
) -> Choice:
    if stack.data is None and set(modes) == {"transmitted"}:
        raise ValueError(Message("Transmitted light has no PSF. Give another {mode}."))
    require_known_optics(stack, modes, options.microscope, options.role)
    choice = Choice(stack, [], [], [])
    plans = {
        number: _planned(stack, channel, mode, options, choice.notes)
        for number, (channel, mode) in enumerate(zip(stack.channels, modes, strict=True))
        if mode != "transmitted"
    }
    hazy_shape = _hazy_shape(stack, list(plans.values()), options, choice.notes)
    for number, mode in enumerate(modes):
        if number not in plans:
            choice.kernels.append(_copy_for(stack))
            continue
        plan = plans[number]
        lengths = hazy_shape if hazy_shape and mode in _HAZY else plan.model.default_shape
        lengths = _within_reach(stack, lengths) if shape is None else tuple(shape)
        # A description names a shape only where that is not the function's default.
        is_usual = shape is None and lengths == plan.model.default_shape
        choice.kernels.append(_kernel(plan, lengths, {} if is_usual else {"shape": lengths}))
        choice.warnings.extend(filter(None, [plan.model.warning]))
    return choice


class _Plan(NamedTuple):
    """A channel's model at the stack's middle, and where else it needs PSFs."""

    arguments: dict[str, Any]
    model: Model
    depths: Depths | None


def _planned(
    stack: Stack, channel: Channel, mode: str, options: KernelOptions, notes: list[str]
) -> _Plan:
    microscope, depths = options.microscope, None
    arguments, assumed = described(
        stack, channel, mode, microscope, is_automatic=options.is_automatic
    )
    notes.extend(assumed)
    count = microscope.num_psfs or ("auto" if options.is_automatic else None)
    planes = 1 if stack.data is None else lengths_of(stack)["Z"]
    if count and planes > 1 and microscope.sample_index not in (None, stack.immersion_index):
        depths = depths_in(planes, None if count == "auto" else int(count), **arguments)
        arguments["depth_um"] = depths.middle_um
        notes.extend([_AT_THE_COVERSLIP] if microscope.depth is None else [])
    return _Plan(arguments, _model(**arguments), depths)


def _kernel(plan: _Plan, shape: tuple[int, ...], more: dict[str, object]) -> Kernel:
    arguments, model, depths = plan
    kernel = Kernel(_rendered(model, shape), arguments | more, in_words(arguments))
    if not depths or len(depths.planes) == 1:
        return kernel
    psfs = [_rendered(_model(**arguments | {"depth_um": one}), shape) for one in depths.depths_um]
    span = f"{min(depths.depths_um):g} to {max(depths.depths_um):g} um"
    return Kernel(
        kernel.values,
        kernel.description | {"varying": {"planes": depths.planes, "depths_um": depths.depths_um}},
        f"{kernel.origin}; {len(psfs)} PSFs are blended over the depths from {span}",
        DepthVaryingPsf(psfs, depths.planes),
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
    stack: Stack, plans: list[_Plan], options: KernelOptions, notes: list[str]
) -> tuple[int, ...] | None:
    """Return the one shape that the hazy channels need to keep their ratio, if there are any."""
    hazy = [plan for plan in plans if plan.arguments["model"] in _HAZY]
    if "Z" not in stack.axes or not hazy:
        return None
    for channel in options.other_channels:
        other = dataclasses.replace(stack, channels=(channel,))
        # The user's modes are those of the stack's own channels.
        (mode,) = modes_of(other, Microscope(), is_automatic=options.is_automatic)
        if mode in _HAZY and not channel.wavelength_nm:
            notes.append(_INCOMPARABLE)
        elif mode in _HAZY:
            # A disk's default shape is the widefield one.
            hazy.append(_planned(stack, channel, "widefield", options, []))
    depth, *plane = np.max([plan.model.default_shape for plan in hazy], axis=0).tolist()
    if options.is_automatic and stack.data is not None:
        # Haze from where a PSF's array ends would be taken for a layer of the specimen.
        wanted = min(_PLANES_PER_PLANE * lengths_of(stack)["Z"], _MOST_DEEPENING * depth)
        depth = max(depth, int(wanted) | 1)
    return depth, *plane


def _within_reach(stack: Stack, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Nothing beyond 2N - 1 carries light from one place in the image to another."""
    if stack.data is None:
        return shape
    lengths = [lengths_of(stack)[axis] for axis in spatial_axes(stack)]
    return tuple(min(taps, 2 * n - 1) for taps, n in zip(shape, lengths, strict=True))
