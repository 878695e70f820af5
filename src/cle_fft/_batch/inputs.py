"""Keeping the inputs from being written, and noticing when something else writes them."""

import time
from collections.abc import Iterable
from pathlib import Path

# The share of the time that watching may take.
_WATCHING_SHARE = 0.02


class InputChangedError(ValueError):
    """Tiles may have been computed from other data than the record names."""


class Protected:
    """The inputs of a batch, indexed so that checking an output does not go through them all."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._by_place: dict[Path, Path] = {}
        self._by_folder: dict[Path, Path] = {}
        self._by_inode: dict[tuple[int, int], Path] = {}
        for path in filter(Path.exists, paths):
            place = path.resolve()
            self._by_place[place] = self._by_inode[_inode(path)] = path
            self._by_folder |= dict.fromkeys(place.parents, path)

    def touched_by(self, output: Path) -> list[Path]:
        """Return an input that `output` is, one that it holds, and those that hold it."""
        place = output.resolve()
        found = [
            self._by_inode.get(_inode(output)) if output.exists() else None,
            self._by_folder.get(place),
            *map(self._by_place.get, place.parents),
        ]
        return [path for path in found if path]


class FolderWatch:
    """Watches the Zarr inputs. A chunk that is gone reads as zeros, so reading cannot tell."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._states = {path: _state(path) for path in paths if path.is_dir()}
        self._due = 0.0

    def including(self, path: Path) -> "FolderWatch":
        watch = FolderWatch([path])
        watch._states |= self._states
        return watch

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


def described(source: Path, files: Iterable[Path]) -> dict[str, object]:
    """Return an input as its output records it: by what changes with it, without reading it."""
    every = [one for path in files for one in (path.rglob("*") if path.is_dir() else [path])]
    details = [file.stat() for file in every if file.is_file()]
    return {
        "name": source.resolve().name,
        "bytes": sum(one.st_size for one in details),
        "modified_ns": max(one.st_mtime_ns for one in details),
    }


def _inode(path: Path) -> tuple[int, int]:
    details = path.stat()
    return details.st_dev, details.st_ino


def _state(folder: Path) -> int | None:
    """The folder's own change time also shows that it was moved away and back."""
    try:
        entries = ((str(path), path.stat()) for path in folder.rglob("*"))
        stamps = sum(hash((name, one.st_size, one.st_mtime_ns)) for name, one in entries)
        return hash((stamps, folder.stat().st_ctime_ns))
    except FileNotFoundError:
        return None
