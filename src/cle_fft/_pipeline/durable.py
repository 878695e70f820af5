"""Making what was written outlast a power cut."""

import contextlib
import os
from pathlib import Path


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    is_folder = path.is_dir()
    # Windows and some network file systems cannot do that for a folder.
    with contextlib.suppress(OSError) if is_folder else contextlib.nullcontext():
        descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class OutputSync:
    """Syncs growing outputs: a file whole, and of a Zarr folder what is new."""

    def __init__(self) -> None:
        self._synced: dict[str, tuple[int, int]] = {}

    def __call__(self, path: Path) -> None:
        if path.is_dir():
            self._sync_folder(path)
        else:
            sync(path)

    def _sync_folder(self, folder: Path) -> bool:
        """Return whether it held anything new. Zarr replaces a file, and never changes one."""
        has_news = False
        for entry in list(os.scandir(folder)):
            if entry.is_dir():
                has_news |= self._sync_folder(Path(entry))
            elif self._synced.get(entry.path) != (
                state := (entry.inode(), entry.stat().st_mtime_ns)
            ):
                sync(Path(entry))
                self._synced[entry.path], has_news = state, True
        if has_news:
            sync(folder)
        return has_news
