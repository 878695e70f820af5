"""What pylibCZIrw does not tell of a CZI file: its subblocks' own tags, and its time stamps."""

import re
import struct
from typing import Any, BinaryIO

from cle_fft._io.damage import CUT_SHORT, Unreadable

# In bytes: the header of any segment, a directory's entry without its dimensions, and one of those.
_HEADER, _ENTRY, _DIMENSION = 32, 32, 20
_ATTACHMENT_ENTRY = 128


class Segments:
    """Raises unless all subblocks lie within the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, 2)
        directory, self._attachments = self._unpacked(_HEADER + 52, "<q12xq")
        (count,), at = self._unpacked(directory + _HEADER, "<i"), directory + _HEADER + 128
        self._offsets = []
        for _ in range(count):
            offset, dimensions = self._unpacked(at, "<6xq14xI")
            self._offsets.append(offset)
            at += _ENTRY + _DIMENSION * dimensions
        if self._offsets:
            start, tags, data = self._layout(max(self._offsets))
            self._unpacked(start + tags + data, "")

    def tags(self, subblock: int) -> dict[str, str]:
        start, length, _ = self._layout(self._offsets[subblock])
        text = self._unpacked(start, f"{length}s")[0].decode("utf-8", "replace")
        return dict(re.findall(r"<(\w+)>([^<]*)</\1>", text))

    def time_stamps(self) -> tuple[float, ...]:
        """Return each time point's, in seconds."""
        if not self._attachments:
            return ()
        for number in range(self._unpacked(self._attachments + _HEADER, "<i")[0]):
            at = self._attachments + _HEADER + 256 + _ATTACHMENT_ENTRY * number
            offset, name = self._unpacked(at, "<12xq28x80s")
            if name.rstrip(b"\0") == b"TimeStamps":
                (count,) = self._unpacked(start := offset + _HEADER + 260, "<I")
                return self._unpacked(start + 4, f"<{count}d")
        return ()

    def _layout(self, offset: int) -> tuple[int, int, int]:
        """Return where a subblock's tags start, their length, and that of the pixels after them."""
        tags, data, dimensions = self._unpacked(offset + _HEADER, "<I4xq28xI")
        return offset + _HEADER + max(256, 16 + _ENTRY + _DIMENSION * dimensions), tags, data

    def _unpacked(self, offset: int, layout: str) -> tuple[Any, ...]:
        if not 0 <= offset <= self._size - (length := struct.calcsize(layout)):
            raise Unreadable(CUT_SHORT)
        self._file.seek(offset)
        return struct.unpack(layout, self._file.read(length))
