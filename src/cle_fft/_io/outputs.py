"""Writing files without ever losing one."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from cle_fft.notes import Message


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


class Protected:
    """Inputs, which no output may replace. They are indexed, since a batch has thousands."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._by_place: dict[Path, Path] = {}
        self._by_folder: dict[Path, Path] = {}
        self._inodes: set[tuple[int, int]] = set()
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        for path in filter(Path.exists, paths):
            place = path.resolve()
            self._by_place[place] = path
            self._by_folder |= dict.fromkeys(place.parents, path)
            self._inodes.add(_inode(path))

    def check_overlap(self, path: Path) -> None:
        """Raise if `path` is an input, holds one or lies in one."""
        if path.exists() and _inode(path) in self._inodes:
            raise FileExistsError(f"{path} is an input. Give the output another name.")
        place = path.resolve()
        for source in [self._by_folder.get(place), *map(self._by_place.get, place.parents)]:
            if source:
                raise FileExistsError(f"{path} overlaps the input {source}. Write it elsewhere.")

    def check_output(self, path: Path, *, overwrite: bool) -> None:
        """Raise, before any work is done, unless `path` may be written."""
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(f"The folder {path.parent} is not writeable. Choose another.")
        self.check_overlap(path)
        if path.is_dir():
            _require_replaceable(path)
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(
                Message("{path} exists. Choose another name, or add {overwrite}.", path=path)
            )


def _inode(path: Path) -> tuple[int, int]:
    details = path.stat()
    return details.st_dev, details.st_ino


def _require_replaceable(folder: Path) -> None:
    if not (folder.suffix.lower() == ".zarr" and is_zarr(folder)):
        raise IsADirectoryError(f"{folder} is a folder. Give the output another name.")
    from cle_fft._io.readers.ome_zarr import is_replaceable  # Zarr is slow to import.

    if not is_replaceable(folder):
        raise FileExistsError(
            f"{folder} is not just one image: it may be a plate, or hold labels or other data. It "
            "is never replaced, so give the output another name."
        )


def require_space(path: Path, nbytes: int) -> None:
    free = shutil.disk_usage(path.parent).free
    if nbytes > free:
        raise OSError(
            errno.ENOSPC, f"{nbytes / 2**20:,.0f} MiB are needed and {free / 2**20:,.0f} MiB free"
        )


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Say which output a full disk has stopped."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            f"There is no room for {path}: {error.strerror}. Free some, or write elsewhere."
        ) from error


def publish(finished: Path, path: Path) -> None:
    """Rename a finished file or Zarr folder. A folder in its way moves beside `finished`."""
    if finished.is_dir() and os.path.lexists(path):
        path.rename(finished.with_name(f"replaced-{os.getpid()}"))
    finished.replace(path)


@contextlib.contextmanager
def appearing_when_complete(path: Path) -> Iterator[Path]:
    """Yield a name to write to; the result takes the name `path` only if the block succeeds."""
    with writing(path), tempfile.TemporaryDirectory(".partial", ".cle-fft-", path.parent) as folder:
        yield Path(folder, path.name)
        publish(Path(folder, path.name), path)
