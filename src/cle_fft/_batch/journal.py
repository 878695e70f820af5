"""The folder in which an output grows, and from which a run resumes.

It holds the output under its final name, `run.json` with what was decided at the start, and
`tiles.jsonl` with a line for each finished tile.
"""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from cle_fft._deconvolve.loop import Deconvolved
from cle_fft._io.outputs import appearing_when_complete

_FORMAT = 1
_LOCK = "cle-fft.lock"


class Count(NamedTuple):
    iterations: int
    stop_reason: str
    history: list[float]

    @classmethod
    def of(cls, run: Deconvolved) -> "Count":
        return cls(run.num_iterations, run.stop_reason, list(run.history))


class Done(NamedTuple):
    """A tile that is written. It has a count only if it chose its own."""

    part: int
    tile: list[int]
    negative: int
    saturated: int
    low: float
    high: float
    chosen: Count | None


class Start(NamedTuple):
    parameters: dict[str, Any]
    cores: list[list[int]]
    counts: dict[str, Count]


class Journal:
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
        lock = filelock.FileLock(self.folder / _LOCK, blocking=False)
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
        counts = {group: count._asdict() for group, count in start.counts.items()}
        with appearing_when_complete(self._start) as partial:
            partial.write_text(json.dumps({"format": _FORMAT, **start._asdict(), "counts": counts}))

    def start(self) -> Start:
        try:
            stored = json.loads(self._start.read_text())
            if stored["format"] == _FORMAT:
                counts = {group: Count(**count) for group, count in stored["counts"].items()}
                return Start(stored["parameters"], stored["cores"], counts)
            problem = "is from a later version of cle-fft. Upgrade,"
        except (ValueError, KeyError, TypeError):
            problem = "is damaged. Restore it,"
        raise ValueError(f"{self._start} {problem} or start again with --overwrite alone.")

    def add(self, done: Done) -> None:
        entry = done._asdict() | {"chosen": done.chosen and done.chosen._asdict()}
        with self._tiles.open("a") as file:
            # The line break comes first, to end a line that a kill has cut short.
            file.write("\n" + json.dumps(entry))

    def finished_tiles(self) -> list[Done]:
        tiles = []
        for line in self._tiles.read_bytes().splitlines() if self._tiles.exists() else []:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                tiles.append(
                    Done(**entry | {"chosen": entry["chosen"] and Count(**entry["chosen"])})
                )
        return tiles

    def _is_foreign(self) -> bool:
        return not self.folder.is_dir() or (any(self.folder.iterdir()) and not self._start.exists())
