"""The folder in which an output grows, and from which a run resumes.

It holds the output under its final name, `run.json` with what was decided at the start, and
`tiles.jsonl` with a line for each finished tile.
"""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from cle_fft._io.outputs import appearing_when_complete
from cle_fft._model.records import ChannelRecord, Parameters
from cle_fft._pipeline.releases import FIRST, SECOND
from cle_fft._tiled.tasks import Done
from cle_fft._version import __version__
from cle_fft.notes import Note, invalid

# The earlier formats name no version, and have a tile's warnings as text alone.
_FORMAT, _EARLIER_FORMATS = 3, {1: FIRST, 2: SECOND}
_LOCK = "cle-fft.lock"


class Start(NamedTuple):
    """What was decided before the first tile."""

    parameters: Parameters
    # Of each part.
    cores: list[list[int]]
    # The settings that the tiles of each group share.
    counts: dict[str, ChannelRecord]
    version: str = __version__


class Journal:
    """The files beside a growing output. Only the holder of the lock may change them."""

    def __init__(self, output: Path) -> None:
        self.folder = output.with_name(f"{output.name}.partial")
        self.growing = self.folder / output.name
        self._start, self._tiles = self.folder / "run.json", self.folder / "tiles.jsonl"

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
            is_spent = not self.has_work()
            if is_spent:
                self.clear()
            lock.release()
            if is_spent:
                shutil.rmtree(self.folder, ignore_errors=True)

    def has_work(self) -> bool:
        return self._start.exists() and self.growing.exists() and bool(self.finished_tiles())

    def clear(self) -> None:
        self._start.unlink(missing_ok=True)
        for entry in self.folder.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry, ignore_errors=True)
            elif entry.name != _LOCK:
                entry.unlink()

    def scratch(self) -> Path:
        """Return a new folder, which goes with this one."""
        return Path(tempfile.mkdtemp(dir=self.folder))

    def begin(self, start: Start) -> None:
        with appearing_when_complete(self._start) as partial:
            partial.write_text(json.dumps({"format": _FORMAT, **start._asdict()}))

    def start(self) -> Start:
        try:
            stored = json.loads(self._start.read_text())
            if stored["format"] in (_FORMAT, *_EARLIER_FORMATS):
                version = _EARLIER_FORMATS.get(stored["format"]) or stored["version"]
                counts = {group: {} | count for group, count in stored["counts"].items()}
                return Start(stored["parameters"], stored["cores"], counts, version)
            problem = "is from a later version of cle-fft. Upgrade,"
        except (ValueError, KeyError, TypeError, AttributeError):
            problem = "is damaged. Restore it,"
        raise invalid(
            "{path} {problem} or start again with {overwrite} alone.",
            path=self._start,
            problem=problem,
        )

    def add(self, done: Done) -> None:
        with self._tiles.open("a") as file:
            file.write(_line(done))

    def keep_only(self, tiles: Iterable[Done]) -> None:
        with appearing_when_complete(self._tiles) as partial:
            partial.write_text("".join(map(_line, tiles)))

    def finished_tiles(self) -> list[Done]:
        tiles = []
        for line in self._tiles.read_bytes().splitlines() if self._tiles.exists() else []:
            with contextlib.suppress(ValueError, TypeError):
                stored = dict(json.loads(line))
                notes = [Note(code, template) for code, template in stored.pop("notes", ())]
                notes += [Note.of("earlier_warning", text) for text in stored.pop("warnings", ())]
                tiles.append(Done(**stored, notes=notes))
        return tiles

    def _is_foreign(self) -> bool:
        return not self.folder.is_dir() or (any(self.folder.iterdir()) and not self._start.exists())


def _line(done: Done) -> str:
    """The line break comes first, to end a line that a kill has cut short."""
    notes = [(note.code, note.template) for note in done.notes]
    return "\n" + json.dumps(done._asdict() | {"notes": notes})
