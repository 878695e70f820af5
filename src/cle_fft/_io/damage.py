"""Telling a damaged file from a fault of ours, and the largest sizes that a header may claim."""

import contextlib
import math
import traceback
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

# A damaged header could otherwise exhaust the memory.
_MAX_PLANES = 1_000_000
_MAX_BYTES = 16 << 40
_MAX_CHUNK_BYTES = 4 << 30
# The best that Zstandard does on zeros is about 30,000.
_HIGHEST_COMPRESSION = 50_000

CUT_SHORT = "it is cut short or damaged"
_CHECK_IT = "Check that it is complete, or copy it again from where it was made."


class Unreadable(Exception):
    """What a reader finds wrong with a file: a clause that follows "cannot be read:"."""

    def __init__(self, cause: str, remedy: str = _CHECK_IT) -> None:
        super().__init__(cause)
        self.remedy = remedy


@contextlib.contextmanager
def reading(path: Path, libraries: Collection[str]) -> Iterator[None]:
    """Name the file in whatever goes wrong, and say whose fault it is.

    Damage can make `libraries`, the packages that decode the file, raise anything. Our own code
    raises `Unreadable` for damage, so any other error in it is a bug.
    """
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        if isinstance(error, Unreadable):
            raise ValueError(f"{path} cannot be read: {cause}. {error.remedy}") from error
        if isinstance(error, OSError) or _came_through(libraries, error):
            # The system's own errors have a number, and say what is wrong. A library's seldom do.
            if not getattr(error, "errno", None):
                cause = f"{CUT_SHORT} (its decoder says: {cause})"
            raise ValueError(f"{path} cannot be read: {cause}. {_CHECK_IT}") from error
        raise RuntimeError(
            f"cle-fft has a bug, which showed while it read {path} ({type(error).__name__}: "
            f"{cause}). The file may well be sound. Please report this."
        ) from error


def _came_through(libraries: Collection[str], error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(
        frame.f_globals.get("__name__", "").split(".")[0] in libraries for frame, _ in frames
    )


def check_planes(planes: float) -> None:
    if planes > _MAX_PLANES:
        raise Unreadable(f"it claims {planes:,.0f} planes, and the limit is {_MAX_PLANES:,}")


def check_image(shape: Sequence[int], itemsize: int, chunk: Sequence[int] = ()) -> None:
    if math.prod(shape) * itemsize > _MAX_BYTES:
        raise Unreadable(f"it claims a shape of {tuple(shape)}, and the limit is 16 TiB")
    if math.prod(chunk) * itemsize > _MAX_CHUNK_BYTES:
        raise Unreadable(f"it claims chunks of {tuple(chunk)}, and the limit is 4 GiB")


def check_stored(claimed: int, stored: int, *, is_compressed: bool) -> None:
    ratio = _HIGHEST_COMPRESSION if is_compressed else 1
    if claimed > ratio * stored:
        limit = f", and the limit for compression is {ratio:,} to 1" if is_compressed else ""
        raise Unreadable(f"it claims {claimed:,} bytes of image and holds {stored:,}{limit}")
