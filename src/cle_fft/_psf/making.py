"""PSFs as stacks: those that an image would get from its optics, or averages of its beads."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cle_fft._io.formats import open_still
from cle_fft._model.records import PsfRecord, Record
from cle_fft._model.stack import Channel, Stack
from cle_fft._psf.beads import from_beads
from cle_fft._psf.choice import PsfSource, kernels_for
from cle_fft._psf.modes import applied_to
from cle_fft._psf.raw import on_one_shape
from cle_fft._psf.widths import widths_in_words
from cle_fft._version import __version__
from cle_fft.notes import Note, collecting, tell
from cle_fft.options import PsfOptions, takes_options


class MadePsfs(NamedTuple):
    """What `make` returns."""

    # With a channel for each PSF, padded to one shape.
    stack: Stack
    # Each by itself.
    channels: list[Stack]
    # For each, its widths and how many beads it is made of.
    summaries: list[str]
    notes: list[Note]


@takes_options(PsfOptions)
def make(like: Stack | None = None, **options: Any) -> MadePsfs:
    """Make a PSF for each channel, as `cle_fft.restore` would, or average them from beads.

    Parameters
    ----------
    like : io.Stack, optional
        Its metadata gives the optics, which the options override. Its data is not used.

    Examples
    --------
    >>> from cle_fft import psf
    >>> psf.make(na=1.4, wavelength=520, immersion="oil", voxel_size=(0.04, 0.04)).summaries
    ['FWHM y 0.211, x 0.211 um']
    """
    given = PsfOptions.of(options)
    with collecting() as notes:
        stack, psfs, descriptions = (
            _computed(like, given) if given.beads is None else _averaged(given)
        )
    tell(*notes)

    def stack_of(numbers: range, data: np.ndarray, axes: str) -> Stack:
        record = Record(
            version=__version__, parameters={"psf": [[descriptions[n] for n in numbers]]}
        )
        channels = tuple(stack.channels[n] for n in numbers)
        return dataclasses.replace(
            stack, data=data, axes=axes, channels=channels, origin_um=(), record=record, date=None
        ).without_planes()

    axes, summaries = stack.spatial_axes, []
    for psf in psfs:
        summaries.append(widths_in_words(psf, stack.voxel_size_um))
        if given.beads is not None:
            dropped = ", ".join(f"{count} {reason}" for reason, count in psf.dropped.items())
            summaries[-1] += f"\nBeads averaged: {psf.num_beads}. Dropped: {dropped}."
    each = [stack_of(range(n, n + 1), np.array(psf), axes) for n, psf in enumerate(psfs)]
    whole = stack_of(range(len(psfs)), np.stack(on_one_shape(psfs)), "C" + axes)
    return MadePsfs(whole, each, summaries, notes)


def _computed(like: Stack | None, options: PsfOptions) -> tuple[Stack, list[Any], list[PsfRecord]]:
    like = like or Stack(None, "ZYX")
    count = max(
        len(values or [0]) for values in (options.wavelength, options.excitation, options.mode)
    )
    axes = "YX" if len(options.voxel_size or like.spatial_axes) == 2 else "ZYX"
    channels = like.channels if len(like.channels) >= count else (Channel(),) * count
    blank = dataclasses.replace(like, data=None, axes=axes, channels=channels)
    stack, kernels = kernels_for(blank, PsfSource(options, role="beads"), shape=options.shape)
    return stack, [kernel.values for kernel in kernels], [kernel.description for kernel in kernels]


def _averaged(options: PsfOptions) -> tuple[Stack, list[Any], list[PsfRecord]]:
    beads = options.beads
    stack = beads if isinstance(beads, Stack) else open_still(Path(beads), "an image of beads")
    stack = applied_to(stack, options)
    channels = map(stack.channel, range(len(stack.channels)))
    averages = [from_beads(channel.data[()], shape=options.shape) for channel in channels]
    source = {"name": stack.name} if isinstance(beads, Stack) else {"file": Path(beads).name}
    return stack, averages, [{**source, "beads": average.num_beads} for average in averages]
