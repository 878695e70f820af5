"""What the user should know about a file, beside its result."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from cle_fft._device.warn import warnings_to
from cle_fft._words import Message, explained

_NUMBER = re.compile(r"\d[\d,]*\.?\d*(e[-+]?\d+)?")


class Note(NamedTuple):
    """A remark or a warning. One about the PSF comes with every file that uses that PSF."""

    text: str
    is_warning: bool = False
    is_about_psf: bool = False


class Notes:
    """The distinct notes of one file, in the order in which they arose."""

    def __init__(self) -> None:
        self._notes: dict[str, Note] = {}

    def __iter__(self) -> Iterator[Note]:
        return iter(list(self._notes.values()))

    def add(self, *texts: str, is_warning: bool = False, is_about_psf: bool = False) -> None:
        for text in texts:
            self._notes.setdefault(text, Note(text, is_warning, is_about_psf))

    def taking_warnings(self) -> contextlib.AbstractContextManager[None]:
        return warnings_to(lambda text: self.add(text, is_warning=True))


def kind_of(text: str) -> str:
    """Return what warnings have in common that differ only in their figures."""
    return _NUMBER.sub("#", text)


def message_of(error: BaseException) -> str:
    """Return an error's text, as a `Message` if it is one, to put into another."""
    is_message = len(error.args) == 1 and isinstance(error.args[0], Message)
    return error.args[0] if is_message else explained(error)
