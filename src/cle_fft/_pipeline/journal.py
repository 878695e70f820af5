"""The folder in which an output grows, and from which a run resumes.

It holds the output under its final name, `run.json` with what was decided at the start, and
`tiles.jsonl` with a line for each finished tile. A tile gets its line only once it is on the disk.
"""

import contextlib
import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from cle_fft._io.outputs import appearing_when_complete
from cle_fft._model.records import ChannelRecord, Parameters, notes_from, stored_notes
from cle_fft._pipeline.durable import OutputSync, sync
from cle_fft._pipeline.releases import FIRST, SECOND
from cle_fft._tiled.tasks import Done
from cle_fft._version import __version__
from cle_fft.notes import Note, invalid

# The earlier formats name no version, and have a tile's warnings as text alone.
_FORMAT, _EARLIER_FORMATS = 3, {1: FIRST, 2: SECOND}
_LOCK = "cle-fft.lock"
# Small tiles are synced several at a time, so that waiting for the disk takes this share at most.
_SYNCING_SHARE = 0.1


class Start(NamedTuple):
    """What was decided before the first tile."""

    parameters: Parameters
    # Of each part.
    cores: list[list[int]]
    # The settings that the tiles of each group share.
    counts: dict[str, ChannelRecord]
    version: str = __version__
    # What was said while those were chosen.
    notes: Sequence[Note] = ()


class Journal:
    """The files beside a growing output. Only the holder of the lock may change them."""

    def __init__(self, output: Path) -> None:
        self.folder = output.with_name(f"{output.name}.partial")
        self.growing = self.folder / output.name
        self._start, self._tiles = self.folder / "run.json", self.folder / "tiles.jsonl"
        self.sync_output = OutputSync()
        self._unlisted: list[Done] = []
        self._next_sync = 0.0

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. At the end, remove the folder unless it has finished tiles."""
        if self.folder.exists() and not (self.folder / _LOCK).exists() and self._is_foreign():
            raise FileExistsError(f"{self.folder} is in the way. Move it, or rename the output.")
        self.folder.mkdir(exist_ok=True)
        lock = filelock.FileLock(self.folder / _LOCK, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FileExistsError(
                f"Another cle-fft is writing {self.growing.name}. Wait for it, or stop it."
            ) from None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # They are then computed again.
                self._list_tiles()
            is_spent = not self.has_work()
            if is_spent:
                self.clear()
            lock.release()
            if is_spent:
                shutil.rmtree(self.folder, ignore_errors=True)

    def has_work(self) -> bool:
        return self._start.exists() and self.growing.exists() and bool(self.finished_tiles())

    def clear(self) -> None:
        self._unlisted.clear()
        had_tiles = self._tiles.exists()
        self._start.unlink(missing_ok=True)
        for entry in self.folder.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry, ignore_errors=True)
            elif entry.name != _LOCK:
                entry.unlink()
        if had_tiles:  # Or their list could come back, beside another run's output.
            sync(self.folder)

    def scratch(self) -> Path:
        """Return a new folder, which goes with this one."""
        return Path(tempfile.mkdtemp(dir=self.folder))

    def begin(self, start: Start) -> None:
        stored = {"format": _FORMAT, **start._asdict(), "notes": stored_notes(start.notes)}
        self._replace(self._start, json.dumps(stored))

    def start(self) -> Start:
        try:
            stored = json.loads(self._start.read_text())
            if stored["format"] in (_FORMAT, *_EARLIER_FORMATS):
                version = _EARLIER_FORMATS.get(stored["format"]) or stored["version"]
                counts = {group: {} | count for group, count in stored["counts"].items()}
                notes = notes_from(stored.get("notes"))
                return Start(stored["parameters"], stored["cores"], counts, version, notes)
            problem = "is from a later version of cle-fft. Upgrade,"
        except (ValueError, KeyError, TypeError, AttributeError):
            problem = "is damaged. Restore it,"
        raise invalid(
            "{path} {problem} or start again with {overwrite} alone.",
            path=self._start,
            problem=problem,
        )

    def add(self, done: Done, *, is_last: bool) -> None:
        """The last tile is listed only if the output then fails to be completed."""
        self._unlisted.append(done)
        if not is_last and time.monotonic() >= self._next_sync:
            self._list_tiles()

    def keep_only(self, tiles: Iterable[Done]) -> None:
        self._replace(self._tiles, "".join(map(_line, tiles)))

    def finished_tiles(self) -> list[Done]:
        tiles = []
        for line in self._tiles.read_bytes().splitlines() if self._tiles.exists() else []:
            with contextlib.suppress(ValueError, TypeError):
                stored = dict(json.loads(line))
                notes = notes_from(stored.pop("notes", None))
                notes += [Note.of("earlier_warning", text) for text in stored.pop("warnings", ())]
                tiles.append(Done(**stored, notes=notes))
        return tiles

    def _list_tiles(self) -> None:
        tiles, self._unlisted = self._unlisted, []
        if not tiles:
            return
        began = time.monotonic()
        self.sync_output(self.growing)
        if not self._tiles.exists():
            sync(self._start)
            sync(self.folder)
        with self._tiles.open("a") as file:
            file.write("".join(map(_line, tiles)))
        self._next_sync = began + (time.monotonic() - began) / _SYNCING_SHARE

    def _replace(self, path: Path, text: str) -> None:
        """Until a tile is listed, a power cut has nothing to spoil."""
        has_tiles = self._tiles.exists()
        with appearing_when_complete(path) as partial:
            partial.write_text(text)
            if has_tiles:
                sync(partial)
        if has_tiles:
            sync(self.folder)

    def _is_foreign(self) -> bool:
        return not self.folder.is_dir() or (any(self.folder.iterdir()) and not self._start.exists())


def _line(done: Done) -> str:
    """The line break comes first, to end a line that a kill has cut short."""
    return "\n" + json.dumps(done._asdict() | {"notes": stored_notes(done.notes)})
