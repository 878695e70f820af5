"""Writing files without ever losing one."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path


def check_output(path: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Raise, before any work is done, unless `path` may be written."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"The folder {path.parent} is not writeable. Choose another.")
    if not path.exists():
        return
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the output a file name.")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise FileExistsError(f"{path} is an input. Give the output another name.")
    if not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or add --overwrite.")


@contextlib.contextmanager
def appearing_when_complete(path: Path) -> Iterator[Path]:
    """Yield a name to write to; the file takes the name `path` only if the block succeeds."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
