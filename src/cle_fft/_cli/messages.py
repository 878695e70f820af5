"""Lines for the user, and progress bars that they do not tear."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from cle_fft._words import worded

# A log file needs no smooth bar.
_SECONDS_BETWEEN_LOGGED_UPDATES = 10


def say(text: str) -> None:
    tqdm.write(text)
    sys.stdout.flush()


def tell(kind: str, *sentences: object) -> None:
    """Write an error, a warning or a note as one line."""
    text = " ".join(map(with_flags, sentences))
    tqdm.write(f"cle-fft: {kind}: {' '.join(text.split())}", sys.stderr)


def tell_all(kind: str, texts: Iterable[str]) -> None:
    for text in texts:
        tell(kind, text)


def with_flags(text: object) -> str:
    return worded(text, lambda option: "--" + option.replace("_", "-"))


class _Bar(tqdm):
    """Counts iterations. A line from another thread would tear it while it appears or goes."""

    def __init__(self, **options: Any) -> None:
        with self.get_lock():
            super().__init__(**options)

    def close(self) -> None:
        with self.get_lock():
            super().close()

    def iterated(self, _step: Any, _history: Any) -> None:
        self.update()


def bar(description: str, total: int | None, initial: int, **options: Any) -> tqdm:
    interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_UPDATES
    return _Bar(desc=description, total=total, initial=initial, mininterval=interval, **options)
