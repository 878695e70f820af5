"""Channels that were taken in one plane of a stack. It tells nothing of the light from others."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from cle_fft._model.stack import MODES, Channel, Stack, channels_of, valid_of
from cle_fft._psf.choice import PsfSource, kernels_for
from cle_fft._psf.supplied import Kernel

LONE_PLANE: dict[str, object] = {"model": "lone_plane"}
_ORIGIN = "taken in one plane only, so it is copied unchanged"


def kernels_beside_lone_planes(
    stack: Stack, source: PsfSource, others: Sequence[Channel]
) -> tuple[Stack, list[Kernel]]:
    """As `kernels_for`, but such channels are copied."""
    channels = channels_of(stack)
    lone = [n for n in range(len(channels)) if source.role == "psf" and _is_lone(stack.channel(n))]
    if lone and not source.supplied:
        # Like transmitted light, they need no optics.
        stand_in = Channel(mode=MODES["transmitted"])
        seen = tuple(stand_in if n in lone else channel for n, channel in enumerate(channels))
        stack = dataclasses.replace(stack, channels=seen)
    stack, kernels = kernels_for(stack, source, others)
    if not lone:
        return stack, kernels
    described = list(stack.channels)
    for number in lone:
        point = np.ones((1,) * kernels[number].values.ndim, np.float32)
        kernels[number], described[number] = Kernel(point, LONE_PLANE, _ORIGIN), channels[number]
    return dataclasses.replace(stack, channels=tuple(described)), kernels


def _is_lone(channel: Stack) -> bool:
    """Tell whether no frame has more than one measured plane."""
    if (valid := valid_of(channel)) is None or channel.lengths["Z"] == 1:
        return False
    for frame in np.ndindex(valid.shape[:-3]):
        measured = (z for z in range(valid.shape[-3]) if np.any(valid[(*frame, z)]))
        if len(list(itertools.islice(measured, 2))) > 1:
            return False
    return True
