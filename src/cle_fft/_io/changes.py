"""Telling an input by what changes with it, and noticing when something else writes it."""

import time
from collections.abc import Iterable
from pathlib import Path

from cle_fft._model.records import InputRecord

# The share of the time that watching may take.
_WATCHING_SHARE = 0.02


class InputChangedError(ValueError):
    """Tiles may have been computed from other data than the record names."""


class FolderWatch:
    """Watches the Zarr inputs. A chunk that is gone reads as zeros, so reading cannot tell."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._states = {path: _state(path) for path in paths if path.is_dir()}
        self._due = 0.0

    def check(self) -> None:
        started = time.monotonic()
        for path, state in self._states.items():
            if _state(path) != state:
                raise InputChangedError(
                    f"{path} has changed since it was opened. Run again once it is complete."
                )
        self._due = started + (time.monotonic() - started) / _WATCHING_SHARE

    def check_now_and_then(self) -> None:
        if time.monotonic() >= self._due:
            self.check()


def described(source: Path, files: Iterable[Path]) -> InputRecord:
    """Return an input as its output records it: by what changes with it, without reading it."""
    every = [one for path in files for one in (path.rglob("*") if path.is_dir() else [path])]
    details = [file.stat() for file in every if file.is_file()]
    return {
        "name": source.resolve().name,
        "bytes": sum(detail.st_size for detail in details),
        "modified_ns": max(detail.st_mtime_ns for detail in details),
    }


def _state(folder: Path) -> int | None:
    """The folder's own change time also shows that it was moved away and back."""
    try:
        entries = ((str(path), path.stat()) for path in folder.rglob("*"))
        stamps = sum(hash((name, one.st_size, one.st_mtime_ns)) for name, one in entries)
        return hash((stamps, folder.stat().st_ctime_ns))
    except FileNotFoundError:
        return None
