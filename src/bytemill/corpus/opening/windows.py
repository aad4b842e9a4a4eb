"""A window that slides over a file's text, and where in the file its bytes lie."""

import codecs
import functools

import numpy as np
from msgspec import Struct

from bytemill._kernels import count_newlines
from bytemill.corpus.batch import Bytes
from bytemill.corpus.buffers import borrow
from bytemill.corpus.opening.content import Content
from bytemill.errors import Error
from bytemill.storage.download import will_read_to
from bytemill.storage.listing import File

_LINE_BLOCK = 4 << 20
# Naming a line means reading all that comes before it. Further into a file, a byte offset is given.
_FURTHEST_LINE = 16 << 30


class Window(Struct, frozen=True):
    data: Bytes
    offset: int  # of `data` in the text
    last: bool
    progress: int  # the bytes on disk that were read for it


class Slider:
    """Windows over the text from `start` to `stop`, which only a seekable file may set."""

    def __init__(self, content: Content, size: int, start: int = 0, stop: int | None = None) -> None:
        self._content = content
        self._size = size
        self._stop = content.file.size if stop is None and content.seekable else stop
        will_read_to(content.raw, self._stop or 0)
        self._data: Bytes = np.empty(0, np.uint8)
        self._end = start
        self._reported = start
        if start == 0 and content.stream.head.startswith(codecs.BOM_UTF8):
            self._end = len(codecs.BOM_UTF8)
            if not content.seekable:
                content.stream.read(self._end)

    def advance(self, keep: int = 0) -> Window:
        """Returns the last `keep` bytes of the previous window, and then more."""
        offset = self._end - keep
        wanted = keep + max(self._size, keep)  # doubling keeps the work on a long record linear
        if self._content.seekable:
            assert self._stop is not None
            self._data = self._read_at(offset, max(0, min(wanted, self._stop - offset)))
            last = offset + wanted >= self._stop
            position = offset + len(self._data)
        else:
            self._data = self._read_on(self._data[len(self._data) - keep :], wanted)
            last = len(self._data) < wanted
            position = self._content.stored.count
        self._end = offset + len(self._data)
        progress, self._reported = position - self._reported, position
        return Window(self._data, offset, last, progress)

    def _read_on(self, kept: Bytes, wanted: int) -> Bytes:
        """Returns `kept`, and then the stream's next bytes, `wanted` in all unless it ends."""
        data = borrow(wanted)
        data[: len(kept)] = kept
        return data[: len(kept) + self._content.stream.readinto(data[len(kept) :])]

    def _read_at(self, offset: int, size: int) -> Bytes:
        # The file is not mapped, since touching a mapping of a file that has shrunk kills the process.
        raw, file = self._content.raw, self._content.file
        data = borrow(size)
        raw.seek(offset)
        if raw.readinto(data) < size:  # type: ignore[attr-defined]
            raise Error(f"{file.name} became shorter while it was being read")
        return data


def lines_before(file: File, offset: int) -> int | None:
    """Returns how many lines of a seekable file end before `offset`, or None if that is too far to count."""
    if offset > _FURTHEST_LINE:
        return None
    blocks = range(0, offset, _LINE_BLOCK)
    return sum(_lines_in(file, start, min(_LINE_BLOCK, offset - start)) for start in blocks)


@functools.lru_cache(2 * _FURTHEST_LINE // _LINE_BLOCK)
def _lines_in(file: File, start: int, size: int) -> int:
    with file.open() as raw:
        raw.seek(start)
        return count_newlines(np.frombuffer(raw.read(size), np.uint8))
