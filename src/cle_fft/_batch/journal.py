"""The folder in which an output grows, and from which a run resumes.

It holds the output under its final name, `run.json` with what was decided at the start, and
`tiles.jsonl` with a line for each finished tile.
"""

import contextlib
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from cle_fft._io.outputs import appearing_when_complete
from cle_fft._methods.interface import Record
from cle_fft._words import Message

# Format 1 has no revisions, and no tile's rounding or warnings.
_FORMAT = 2
_LOCK = "cle-fft.lock"


class Done(NamedTuple):
    """A tile that is written."""

    part: int
    tile: list[int]
    negative: int
    saturated: int
    low: float
    high: float
    # What the method recorded, if the tile chose its own settings.
    chosen: Record | None
    # For an integer output: the sum of the values' magnitudes, and of what rounding changed.
    magnitude: float = 0.0
    rounding: float = 0.0
    warnings: Sequence[str] = ()


class Start(NamedTuple):
    """What was decided before the first tile."""

    parameters: Record
    # Of each part.
    cores: list[list[int]]
    # The settings that the tiles of each group share.
    counts: dict[str, Record]
    # Of each part's method. None in format 1, where all are 1.
    revisions: list[int] | None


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

    def begin(self, start: Start) -> None:
        with appearing_when_complete(self._start) as partial:
            partial.write_text(json.dumps({"format": _FORMAT, **start._asdict()}))

    def start(self) -> Start:
        try:
            stored = json.loads(self._start.read_text())
            if stored["format"] in (1, _FORMAT):
                counts = {group: dict(count) for group, count in stored["counts"].items()}
                return Start(stored["parameters"], stored["cores"], counts, stored.get("revisions"))
            problem = "is from a later version of cle-fft. Upgrade,"
        except (ValueError, KeyError, TypeError, AttributeError):
            problem = "is damaged. Restore it,"
        raise ValueError(
            Message(
                "{path} {problem} or start again with {overwrite} alone.",
                path=self._start,
                problem=problem,
            )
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
                tiles.append(Done(**json.loads(line)))
        return tiles

    def _is_foreign(self) -> bool:
        return not self.folder.is_dir() or (any(self.folder.iterdir()) and not self._start.exists())


def _line(done: Done) -> str:
    """The line break comes first, to end a line that a kill has cut short."""
    return "\n" + json.dumps(done._asdict())
