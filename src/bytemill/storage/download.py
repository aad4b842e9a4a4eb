"""Reading a remote file in few requests, without fetching much that is never read."""

import io
import os
from collections.abc import Callable
from typing import Any

# A file of up to this size costs more in requests than in bytes, so it is fetched whole.
_SMALL = 256 << 10
_MOST_AHEAD = 32 << 20


class Download(io.BufferedIOBase):
    """A remote file, whose bytes from `start` to `stop` are `fetch(start, stop)`.

    How far it reads ahead follows from how much has been read in a row. Up to where the reader is expected
    to go, a request adds twice that. Elsewhere it adds an eighth, so at most a ninth is fetched in vain.
    A reader that has never sought is expected to go to the end, and any other can call `will_read_to`.
    """

    def __init__(
        self, fetch: Callable[[int, int], bytes], size: int | None, seekable: bool, close: Callable[[], None]
    ) -> None:
        self._fetch, self._size, self._seekable, self._close = fetch, size, seekable, close
        self._position = 0
        self._run_start = 0  # where the reads that follow each other began
        self._has_sought = False
        self.expected_stop = 0
        self._kept, self._kept_start = memoryview(b""), 0  # the last answer
        self.requests = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._seekable

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if not self._seekable:
            raise io.UnsupportedOperation("this file can only be read from start to end")
        position = max(0, (0, self._position, self._size or 0)[whence] + offset)
        # A reader of records steps back to the start of the one that it has only a part of.
        if not self._run_start <= position <= self._position:
            self._run_start = position
        self._position, self._has_sought = position, True
        return position

    def read(self, size: int | None = -1) -> bytes:
        pieces, left = [], -1 if size is None else size
        while left and (piece := self._next(left if left > 0 else _MOST_AHEAD)):
            pieces.append(piece)
            left -= len(piece)
        return b"".join(pieces)

    read1 = read

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view) and (piece := self._next(len(view) - filled)):
            view[filled : filled + len(piece)] = piece
            filled += len(piece)
        return filled

    def _next(self, wanted: int) -> memoryview:
        """Return up to `wanted` bytes from the position, and go past them. None are left at the end."""
        if not 0 <= self._position - self._kept_start < len(self._kept):
            start, stop = self._position, self._position + wanted
            run, expected = start - self._run_start, self.expected_stop - stop
            if not self._has_sought:
                ahead = 2 * run
            elif expected >= 0:
                ahead = min(2 * run, expected)
            else:
                ahead = run // 8
            stop += min(ahead, _MOST_AHEAD)
            if self._size is not None:
                if start >= self._size:
                    return memoryview(b"")
                small = self._size <= _SMALL and self._seekable
                start, stop = (0, self._size) if small else (start, min(stop, self._size))
            self._kept, self._kept_start = memoryview(self._fetch(start, stop)), start
            self.requests += 1
        piece = self._kept[self._position - self._kept_start :][:wanted]
        self._position += len(piece)
        return piece

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._kept = memoryview(b"")
            self._close()


def will_read_to(stream: object, stop: int) -> None:
    """Say that an open file will be read in a row up to `stop`, which saves requests if it is remote."""
    if isinstance(stream, Download):
        stream.expected_stop = stop
