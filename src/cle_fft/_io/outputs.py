"""Writing files without ever losing one."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from cle_fft._words import Message


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def check_output(path: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Raise, before any work is done, unless `path` may be written."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"The folder {path.parent} is not writeable. Choose another.")
    protect(path, inputs)
    if path.is_dir():
        _require_replaceable(path)
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(
            Message("{path} exists. Choose another name, or add {overwrite}.", path=path)
        )


def _require_replaceable(folder: Path) -> None:
    if not (folder.suffix.lower() == ".zarr" and is_zarr(folder)):
        raise IsADirectoryError(f"{folder} is a folder. Give the output another name.")
    from cle_fft._io.readers.ome_zarr import is_replaceable  # Zarr is slow to import.

    if not is_replaceable(folder):
        raise FileExistsError(
            f"{folder} is not just one image: it may be a plate, or hold labels or other data. It "
            "is never replaced, so give the output another name."
        )


def protect(path: Path, inputs: Iterable[Path]) -> None:
    """Raise if writing `path` would change an input."""
    target, exists = path.resolve(), path.exists()
    for source in filter(Path.exists, inputs):
        if exists and path.samefile(source):
            raise FileExistsError(f"{path} is an input. Give the output another name.")
        if target in source.resolve().parents or source.resolve() in target.parents:
            raise FileExistsError(f"{path} overlaps the input {source}. Write it elsewhere.")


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
    with (
        writing(path),
        tempfile.TemporaryDirectory(".partial", ".cle-fft-", path.parent) as folder,
    ):
        yield Path(folder, path.name)
        publish(Path(folder, path.name), path)
