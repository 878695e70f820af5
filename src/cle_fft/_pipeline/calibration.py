"""The steps that decide, before any tile, what is done to the channels of one stack."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from cle_fft._model.stack import Channel, Stack, channels_of
from cle_fft._pipeline.lone_planes import LONE_PLANE, kernels_beside_lone_planes
from cle_fft._psf.choice import PsfSource
from cle_fft._psf.direction import better_direction, is_direction_open
from cle_fft._psf.supplied import Kernel
from cle_fft._tiled.tiles import own_device
from cle_fft.notes import collecting, invalid, tell, tell_of
from cle_fft.options import CommandOptions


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


def find_direction(setup: Setup) -> None:
    """All positions are taken the same way."""
    if is_direction_open(setup.stack, setup.psfs.microscope):
        with own_device():
            direction = setup.first and setup.first.stack.z_direction
            direction = direction or better_direction(setup.stack, setup.psfs)
        setup.stack = dataclasses.replace(setup.stack, z_direction=direction)


def choose_psfs(setup: Setup) -> None:
    with collecting() as notes:
        setup.stack, setup.kernels = kernels_beside_lone_planes(
            setup.stack, setup.psfs, setup.others
        )
    for channel, kernel in enumerate(setup.kernels):
        if "model" in kernel.description:
            tell_of("psf_chosen", f"Channel {setup.label(channel)}: {kernel.origin}.")
    tell(*notes)


CALIBRATION = (choose_channels, find_direction, choose_psfs)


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
