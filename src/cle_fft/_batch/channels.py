"""Choosing some of a stack's channels, and copying those that are not to be changed."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cle_fft._io.sources import Box, Source
from cle_fft._io.stack import Channel, Stack, channels_of
from cle_fft._methods.interface import Amount, Record, Result, Survey, Tile, Watcher
from cle_fft._words import Message


def channel_words(value: int | str | Iterable[int | str]) -> tuple[str, ...]:
    """Take the option's value before any file is known."""
    several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not (words := tuple(str(one).strip() for one in several)):
        raise ValueError(Message("{channel} names no channel. Give a name or a number."))
    return words


def chosen_channels(stack: Stack, words: Sequence[str] | None) -> list[int]:
    """Return their numbers, in the order given. A word may be several, with commas between."""
    channels = channels_of(stack)
    if words is None:
        return list(range(len(channels)))
    names = {_plain(channel.name) for channel in channels}
    parts = [
        one for word in words for one in ([word] if _plain(word) in names else word.split(","))
    ]
    return list(dict.fromkeys(_number_of(part.strip(), channels) for part in parts))


def _plain(name: str | None) -> str:
    return " ".join((name or "").split()).casefold()


def _number_of(word: str, channels: Sequence[Channel]) -> int:
    named = {n for n, one in enumerate(channels) if word and _plain(one.name) == _plain(word)}
    # A channel's name may be a number, such as 488. One that is also an index is that index.
    found = {int(word)} if word.isdecimal() and int(word) < len(channels) else named
    if len(found) != 1:
        listed = (f"{n} {channel.name or ''}".strip() for n, channel in enumerate(channels))
        raise ValueError(
            Message(
                "{word!r} names {count} of its channels, which are {listed}. Give {channel} a "
                "name or a number among those.",
                word=word,
                count=len(found) or "none",
                listed=", ".join(listed),
            )
        )
    return found.pop()


def with_only(stack: Stack, numbers: Sequence[int]) -> Stack:
    channels = channels_of(stack)
    if list(numbers) == list(range(len(channels))):
        return stack
    data = _SomeChannels(stack, numbers)
    return dataclasses.replace(stack, data=data, channels=tuple(channels[n] for n in numbers))


class _SomeChannels(Source):
    """Reads none of the others."""

    def __init__(self, stack: Stack, numbers: Sequence[int]) -> None:
        self._data, self._axis, self._numbers = stack.data, stack.axes.index("C"), list(numbers)
        shape = list(stack.data.shape)
        shape[self._axis] = len(numbers)
        super().__init__(shape, stack.data.dtype)

    def _read(self, box: Box) -> np.ndarray:
        before, after = box[: self._axis], box[self._axis + 1 :]
        numbers = self._numbers[box[self._axis]]
        parts = [np.asarray(self._data[(*before, n, *after)]) for n in numbers]
        return np.stack(parts, self._axis)


@dataclass(frozen=True, eq=False)
class CopyMethod:
    """A `Method` that changes nothing. It has the `parameters` of the one that it replaces."""

    kernel: np.ndarray
    parameters: Record

    needs_sample = False
    num_iterations = 0
    revision = revision_in_tiles = 1

    @property
    def halo(self) -> tuple[int, ...]:
        return (0,) * self.kernel.ndim

    def nbytes(self, grid_voxels: Amount) -> Amount:
        return 0 * grid_voxels

    def choose_shared(self, survey: Survey[Self]) -> Record:
        return {}

    def with_shared(self, shared: Record) -> Self:
        return self

    def run(self, tile: Tile, watch: Watcher) -> Result:
        return Result(tile.image[tile.core].astype(np.float32), {})

    def summary(self, shared: Record, tiles: Sequence[Record]) -> Record:
        return {}
