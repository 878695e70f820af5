"""Which images some paths stand for: files, the files in folders, and numbered files as one."""

import collections
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from cle_fft._io.changes import described
from cle_fft._io.formats import Opened, bare_name, open_file
from cle_fft._io.numbered import (
    Numbered,
    checked_sequence,
    notes_on_planes,
    numbered_among,
    numbered_like,
    open_numbered,
)
from cle_fft._io.readers import READERS, TIFF_SUFFIXES, UNREAD_FORMATS, is_data_set
from cle_fft._model.records import InputRecord
from cle_fft.notes import Note

_RESULT_ENDINGS = ("_restored", "_deconvolved", "_convolved")
# Microscopes have too many formats to list, so any other file may be an image.
_NO_IMAGES = re.compile(
    r"\.(csv|db|docx|html?|ijm|ini|ipynb|json|log|md|ome|partial|py|sh|tsv|txt|xlsx|xml|ya?ml)",
    re.I,
)
_IMAGE_SUFFIXES = {suffix for reader in READERS for suffix in reader.suffixes}
_VENDOR_SUFFIXES = _IMAGE_SUFFIXES - {*TIFF_SUFFIXES, ".zarr", ".npy"}


class Input(NamedTuple):
    """A file, a folder that is one data set, or the first of some numbered files."""

    path: Path
    # Without suffixes, for its results.
    name: str
    # The files that are numbered like it. With a `sequence` they are one stack.
    numbered: Numbered | None = None
    sequence: str | None = None

    @classmethod
    def at(cls, path: Path, sequence: str | None = None) -> Self:
        """`sequence` is as for `read`."""
        if sequence is None:
            return cls(path, bare_name(path))
        numbered = numbered_like(path, len(letters := checked_sequence(sequence)))
        return cls(numbered.first, numbered.name, numbered, letters)

    @staticmethod
    def is_folder(path: Path) -> bool:
        """Tell a folder of inputs from one that is an input, such as a Zarr."""
        return path.is_dir() and not is_data_set(path)

    @property
    def paths(self) -> list[Path]:
        return list(self.numbered.files.values()) if self.numbered else [self.path]

    def open(self, axes: str | None = None, *, takes_axes: bool = True) -> Opened:
        """Return its ``stacks``, one for each position and unread, its ``files`` and ``notes``.

        `axes` is as for `read`. Unless the caller `takes_axes` from its user, no note suggests it.
        """
        if self.numbered and self.sequence:
            return open_numbered(self.numbered, self.sequence, axes)
        opened = open_file(self.path, axes, takes_axes=takes_axes)
        hint = notes_on_planes(self.numbered, opened) if self.numbered else []
        return opened._replace(notes=hint + opened.notes)

    def record(self, files: Iterable[Path]) -> InputRecord:
        """Describe it for an output's record, given the files that opening it found."""
        record = described(self.path, files)
        return record | {"sequence": self.sequence} if self.sequence else record


def find_inputs(
    paths: Sequence[Path], sequence: str | None = None, ignored: Iterable[Path] = ()
) -> tuple[list[Input], dict[Path, Note]]:
    """Return the inputs, and why the other entries of the folders among `paths` are left out.

    `sequence` is as for `read`. `ignored` files, such as a PSF beside the images, get no note.
    """
    seen = {path.resolve() for path in ignored} - {path.resolve() for path in paths}
    sources, left_out = [], {}
    for path in paths:
        is_listed = Input.is_folder(path)
        for source in _entries(path) if is_listed else [path]:
            if source.resolve() in seen:
                continue
            if is_listed and (reason := _reason_to_leave_out(source)):
                left_out[source] = reason
            else:
                seen.add(source.resolve())
                sources.append(source)
    if sequence is None:
        numbered = {group.first: group for group in numbered_among(sources, 1)}
        inputs = [Input(path, bare_name(path), numbered.get(path)) for path in sources]
    elif sources == list(paths[:1]) and not paths[1:]:
        inputs = [Input.at(paths[0], sequence)]
    else:
        groups = numbered_among(sources, len(letters := checked_sequence(sequence)))
        inputs = [Input(group.first, group.name, group, letters) for group in groups]
    return _told_apart(inputs), left_out


def _told_apart(inputs: list[Input]) -> list[Input]:
    """A microscope's file often lies beside its export. Then a.czi gives a_czi, and a.tif a."""
    counts = collections.Counter(source.name for source in inputs)
    return [
        source._replace(name=f"{source.name}_{source.path.suffix[1:]}")
        if counts[source.name] > 1 and source.path.suffix.lower() in _VENDOR_SUFFIXES
        else source
        for source in inputs
    ]


def _entries(folder: Path) -> list[Path]:
    """List all that may be an image or hold some."""
    paths = (folder / name for name in sorted(os.listdir(folder)) if not name.startswith("."))
    return [path for path in paths if not _NO_IMAGES.fullmatch(path.suffix)]


def _reason_to_leave_out(path: Path) -> Note | None:
    if path.suffix.lower() in _IMAGE_SUFFIXES or is_data_set(path):
        text = "{path} is left out as an earlier result. Name it as an input to take it."
        is_result = bare_name(path).endswith(_RESULT_ENDINGS)
        return Note("left_out", text, path=path) if is_result else None
    if path.is_dir():
        text = "The subfolder {path} is left out. Name it as an input to take its images."
        return Note("left_out", text, path=path)
    return Note(
        "format_unread",
        "{path} is left out, since {kind} is not read. If it is an image, convert it to OME-TIFF.",
        path=path,
        kind=UNREAD_FORMATS.get(path.suffix.lower(), "its format"),
    )
