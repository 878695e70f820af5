"""From a stack's metadata and the user's options to the PSF, or kernel, of each channel."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from cle_fft._io.stack import Channel, Stack, lengths_of, ome_mode, spatial_axes
from cle_fft._psf.microscope import Microscope
from cle_fft._psf.patterns import Model, model_of
from cle_fft._psf.supplied import KernelInput, SuppliedKernel, read_kernels
from cle_fft._words import Message, list_options

# Parts of OME's names for acquisition modes whose PSF is not the widefield one.
_CONFOCAL = "Confocal"
_UNMODELLED = ("MultiPhoton", "SPIM", "STED", "StructuredIllumination", "SecondHarmonic")
_SAME_WAVELENGTH = 0.05
_ORIGIN = "{model}, NA {na:g}, {wavelength_nm:g} nm, immersion index {immersion_index:g}"
_INCOMPARABLE = (
    "The file does not give its other channels' wavelengths. To compare the channels' brightness, "
    "make all their PSFs in one go, which gives them one depth."
)
# So that a folder of files with the same optics computes its PSFs once.
_CACHED_PSFS = 32


class Kernel(NamedTuple):
    """One channel's PSF or kernel, at the image's voxel size."""

    values: np.ndarray
    # For the output's record. A model's holds the arguments of its function in `cle_fft.psf`.
    description: dict[str, object]
    # The same in a few words, for the user.
    origin: str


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
    """

    def __init__(
        self,
        microscope: Microscope,
        supplied: KernelInput | Sequence[KernelInput] | None = None,
        role: Literal["psf", "kernel", "beads"] = "psf",
    ) -> None:
        self.microscope, self.role = microscope, role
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
    stack = options.microscope.applied_to(stack)
    choice = _supplied(stack, options) if options.supplied else _computed(stack, options, shape)
    return choice._replace(
        notes=list(dict.fromkeys(choice.notes)), warnings=list(dict.fromkeys(choice.warnings))
    )


def is_confocal(channel: Channel) -> bool:
    return _CONFOCAL in _mode(channel)


def _mode(channel: Channel) -> str:
    return ome_mode(channel) or channel.mode or ""


def _supplied(stack: Stack, options: KernelOptions) -> Choice:
    supplied, channels = options.supplied, len(stack.channels)
    if len(supplied) not in (1, channels):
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
    for number, channel in enumerate(stack.channels):
        one = supplied[number % len(supplied)]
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


def _computed(stack: Stack, options: KernelOptions, shape: Sequence[int] | None) -> Choice:
    _require_known_optics(stack, options)
    descriptions = [_described(stack, channel, options.microscope) for channel in stack.channels]
    models = [_model(**description) for description in descriptions]
    shapes = _shapes(stack, options, models) if shape is None else [tuple(shape)] * len(models)
    kernels = []
    for description, model, lengths in zip(descriptions, models, shapes, strict=True):
        # A description names a shape only where that is not the function's default.
        if shape is not None or lengths != model.default_shape:
            description["shape"] = lengths
        kernels.append(
            Kernel(_rendered(model, lengths), description, _ORIGIN.format(**description))
        )
    warnings = [model.warning for model in models if model.warning]
    is_any_unknown = not all(channel.wavelength_nm for channel in options.other_channels)
    notes = [_INCOMPARABLE] if is_any_unknown and _shares_a_shape(stack, options) else []
    return Choice(stack, kernels, notes, warnings)


@functools.lru_cache(_CACHED_PSFS)
def _model(*, model: str, **optics: Any) -> Model:
    return model_of(model, **optics)


@functools.lru_cache(_CACHED_PSFS)
def _rendered(model: Model, shape: tuple[int, ...]) -> np.ndarray:
    values = model.render(shape)
    values.flags.writeable = False
    return values


def _require_known_optics(stack: Stack, options: KernelOptions) -> None:
    modes = " ".join(map(_mode, stack.channels))
    pinhole, instead = options.microscope.pinhole, list_options(options.role)
    mode = next((one for one in _UNMODELLED if one in modes), None)
    if mode and pinhole is None:
        raise ValueError(
            Message(
                "Its acquisition mode is {mode}, for which there is no model. Give {instead}.",
                mode=mode,
                instead=instead,
            )
        )
    needed: dict[str, Sequence[float | None]] = {
        "na": [stack.na],
        "wavelength": [channel.wavelength_nm for channel in stack.channels],
        "immersion": [stack.immersion_index],
        "voxel_size": stack.voxel_size_um,
        "pinhole": [pinhole] if any(map(is_confocal, stack.channels)) else [],
    }
    if missing := [name for name, values in needed.items() if None in values]:
        raise ValueError(
            Message(
                "To compute {which} PSF, add {missing}. Or give {instead}.",
                which="its confocal" if "pinhole" in missing else "the",
                missing=list_options(*missing),
                instead=instead,
            )
        )


def _described(stack: Stack, channel: Channel, microscope: Microscope) -> dict[str, object]:
    """Return the name of a channel's model, and the arguments that are known."""
    has_pinhole = microscope.pinhole is not None
    every = {
        "model": "confocal" if has_pinhole else "widefield",
        "wavelength_nm": channel.wavelength_nm,
        "excitation_nm": channel.excitation_nm if has_pinhole else None,
        "na": stack.na,
        "immersion_index": stack.immersion_index,
        "voxel_size_um": stack.voxel_size_um,
        "sample_index": microscope.sample_index,
        "depth_um": microscope.depth,
        "pinhole_au": microscope.pinhole,
    }
    return {name: value for name, value in every.items() if value is not None}


def _shares_a_shape(stack: Stack, options: KernelOptions) -> bool:
    """Tell whether the channels need PSFs of one shape to keep their ratio.

    Each plane of a widefield PSF holds the same light, so a deeper array gives a brighter result.
    """
    return "Z" in stack.axes and options.microscope.pinhole is None


def _shapes(stack: Stack, options: KernelOptions, models: list[Model]) -> list[tuple[int, ...]]:
    shapes = np.array([model.default_shape for model in models])
    if _shares_a_shape(stack, options):
        others = [
            _model(**_described(stack, channel, options.microscope))
            for channel in options.other_channels
            if channel.wavelength_nm
        ]
        shapes[:] = np.max([model.default_shape for model in (*models, *others)], axis=0)
    if stack.data is not None:
        # Nothing beyond 2N - 1 carries light from one place in the image to another.
        lengths = np.array([lengths_of(stack)[axis] for axis in spatial_axes(stack)])
        shapes = np.minimum(shapes, 2 * lengths - 1)
    return [tuple(shape) for shape in shapes.tolist()]
