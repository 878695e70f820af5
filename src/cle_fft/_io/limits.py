"""The largest sizes that a header may claim. A damaged one could otherwise exhaust the memory."""

import math
from collections.abc import Sequence

_MOST_PLANES = 1_000_000
_MOST_BYTES = 16 << 40
_MOST_CHUNK_BYTES = 4 << 30
# The best that Zstandard does on zeros is about 30,000.
_HIGHEST_COMPRESSION = 50_000


def check_planes(planes: float) -> None:
    if planes > _MOST_PLANES:
        raise ValueError(f"it claims {planes:,.0f} planes, and the limit is {_MOST_PLANES:,}")


def check_image(shape: Sequence[int], itemsize: int, chunk: Sequence[int] = ()) -> None:
    if math.prod(shape) * itemsize > _MOST_BYTES:
        raise ValueError(f"it claims a shape of {tuple(shape)}, and the limit is 16 TiB")
    if math.prod(chunk) * itemsize > _MOST_CHUNK_BYTES:
        raise ValueError(f"it claims chunks of {tuple(chunk)}, and the limit is 4 GiB")


def check_stored(claimed: int, stored: int, *, is_compressed: bool) -> None:
    ratio = _HIGHEST_COMPRESSION if is_compressed else 1
    if claimed > ratio * stored:
        limit = f", and the limit for compression is {ratio:,} to 1" if is_compressed else ""
        raise ValueError(f"it claims {claimed:,} bytes of image and holds {stored:,}{limit}")
