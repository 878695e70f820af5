"""The steps that decide, before any tile, what is done to the channels of one stack."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from cle_fft._io.saving import checked_stack
from cle_fft._model.stack import MODES, Channel, Stack, channels_of
from cle_fft._pipeline.lone_planes import LONE_PLANE, kernels_beside_lone_planes
from cle_fft._psf.choice import PsfSource
from cle_fft._psf.direction import better_direction, is_direction_open
from cle_fft._psf.modes import applied_to, modes_of
from cle_fft._psf.skew import sheared_kernels, upright
from cle_fft._psf.supplied import Kernel
from cle_fft._tiled.tiles import own_device
from cle_fft.notes import collecting, format_shape, invalid, list_options, tell, tell_of
from cle_fft.options import CommandOptions, Geometry


@dataclass
class Setup:
    """A stack on its way through the `CALIBRATION`. Each step fills in or changes some of it."""

    stack: Stack
    options: CommandOptions
    psfs: PsfSource
    # That of the file's first position, unless this is it.
    first: "Setup | None"
    # The numbers in the file of the stack's channels, and the file's other channels.
    chosen: Sequence[int] = ()
    others: Sequence[Channel] = ()
    kernels: Sequence[Kernel] = ()
    # Its number in the file.
    position: int = 0

    @property
    def is_skewed(self) -> bool:
        """Whether it is restored with sheared PSFs, and then deskewed."""
        return isinstance(self.options, Geometry) and bool(self.stack.skew_degrees)

    def label(self, channel: int) -> str:
        label = f"{self.chosen[channel]} {self.stack.channels[channel].name or ''}".strip()
        # It names a group, whose method a copy does not share.
        is_lone = self.kernels and self.kernels[channel].description == LONE_PLANE
        return f"{label} (one plane)" if is_lone else label


def choose_channels(setup: Setup) -> None:
    """They come in the order given. A word may be several, with commas between."""
    stack, channels = setup.stack, channels_of(setup.stack)
    names = {_plain(channel.name) for channel in channels}
    words = [
        part.strip()
        for word in setup.options.channel or ()
        for part in ([word] if _plain(word) in names else word.split(","))
    ]
    every = list(range(len(channels)))
    setup.chosen = list(dict.fromkeys(_number_of(word, channels) for word in words)) or every
    if setup.chosen != every:
        setup.others = [channels[n] for n in every if n not in setup.chosen]
        setup.stack = stack.with_channels(setup.chosen)


def settle_geometry(setup: Setup) -> None:
    """Leave the stack with the skew that holds, and all that its transforms need."""
    stack, options, microscope = setup.stack, setup.options, setup.psfs.microscope
    if not isinstance(options, Geometry):
        return
    for name, axis in (("correct_drift", "T"), ("skew", "Z")):
        if getattr(options, name) and checked_stack(stack).lengths[axis] < 2:
            raise invalid(
                "{option} needs a {axis} axis, and the image has {found} {shape}. Name its axes, "
                "or leave the option out.",
                option=list_options(name),
                axis=axis,
                found=stack.axes,
                shape=format_shape(stack.data.shape),
            )
    skew = Geometry.checked("skew", stack.skew_degrees if options.skew is None else options.skew)
    setup.stack = dataclasses.replace(stack, skew_degrees=None)
    if not skew or stack.lengths["Z"] < 2:
        return
    stack = applied_to(dataclasses.replace(stack, skew_degrees=skew), microscope)
    if not {"Z", "Y"} <= stack.steps.keys():
        raise invalid("A skewed stack needs its {voxel_size}, with the stage's step for z.")
    if microscope.sample_index not in (None, stack.immersion_index):
        raise invalid(
            "The model of {sample_index} needs planes that lie along the coverslip, and a skewed "
            "stack's do not. Leave it out, or give a measured {psf}."
        )
    # A light sheet's camera may call itself widefield.
    channels = tuple(
        dataclasses.replace(channel, mode=MODES["light_sheet"])
        if mode in ("widefield", "light_sheet") and not microscope.mode
        else channel
        for channel, mode in zip(stack.channels, modes_of(stack, microscope), strict=True)
    )
    setup.stack = dataclasses.replace(stack, channels=channels)


def find_direction(setup: Setup) -> None:
    """All positions are taken the same way."""
    if is_direction_open(setup.stack, setup.psfs.microscope):
        with own_device():
            direction = setup.first and setup.first.stack.z_direction
            direction = direction or better_direction(setup.stack, setup.psfs)
        setup.stack = dataclasses.replace(setup.stack, z_direction=direction)


def choose_psfs(setup: Setup) -> None:
    with collecting() as notes:
        source = _with_upright_psfs(setup)
        if setup.is_skewed:
            setup.kernels = sheared_kernels(setup.stack, source, setup.others)
        else:
            setup.stack, setup.kernels = kernels_beside_lone_planes(
                setup.stack, source, setup.others
            )
    for channel, kernel in enumerate(setup.kernels):
        if "model" in kernel.description:
            tell_of("psf_chosen", f"Channel {setup.label(channel)}: {kernel.origin}.")
    tell(*notes)


CALIBRATION = (choose_channels, settle_geometry, find_direction, choose_psfs)


def _with_upright_psfs(setup: Setup) -> PsfSource:
    source, options = setup.psfs, setup.options
    if not (source.supplied and isinstance(options, Geometry)):
        return source
    image = applied_to(setup.stack, source.microscope)
    psfs = [upright(psf, image, options.psf_skew, source.are_prepared) for psf in source.supplied]
    return dataclasses.replace(source, supplied=psfs)


def _plain(name: str | None) -> str:
    return " ".join((name or "").split()).casefold()


def _number_of(word: str, channels: Sequence[Channel]) -> int:
    named = {
        n for n, channel in enumerate(channels) if word and _plain(channel.name) == _plain(word)
    }
    # A channel's name may be a number, such as 488. One that is also an index is that index.
    found = {int(word)} if word.isdecimal() and int(word) < len(channels) else named
    if len(found) != 1:
        listed = (f"{n} {channel.name or ''}".strip() for n, channel in enumerate(channels))
        raise invalid(
            "{word!r} names {count} of its channels, which are {listed}. Give {channel} a "
            "name or a number among those.",
            word=word,
            count=len(found) or "none",
            listed=", ".join(listed),
        )
    return found.pop()
