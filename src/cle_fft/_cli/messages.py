"""Lines for the user, and progress bars that they do not tear."""

import sys
from typing import Any

from tqdm import tqdm

# A log file needs no smooth bar.
_SECONDS_BETWEEN_LOGGED_UPDATES = 10


def say(text: str) -> None:
    tqdm.write(text)
    sys.stdout.flush()


def tell(kind: str, text: object) -> None:
    tqdm.write(f"cle-fft: {kind}: {' '.join(str(text).split())}", sys.stderr)


def explained(error: Exception) -> str:
    is_ours = isinstance(error, ValueError | TypeError | OSError | MemoryError | RuntimeError)
    return str(error) if is_ours and str(error) else f"{type(error).__name__}: {error}"


def bar(description: str, total: int | None, initial: int, **options: Any) -> tqdm:
    interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOGGED_UPDATES
    return tqdm(desc=description, total=total, initial=initial, mininterval=interval, **options)


def crossed(values: Any) -> str:
    return "x".join(
        "?" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
        for value in values
    )
