"""One compressed file on several threads, if it has many members, as pzstd, bgzip, pbzip2 and cat give.

No format lists where its members start, but they all start with the same four bytes. So the file is cut
where those are found, and each run between two cuts is decompressed as a file of its own. Data can hold those
bytes by chance. Such a false cut is always noticed, since the run before it is then a truncated file.

Whatever cannot be read in this way is read by one thread, from that run to the end of the file. So the text,
and any error, are those that one thread would give.
"""

import io
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np

from bytemill.corpus.batch import Bytes
from bytemill.corpus.compression import decompressed
from bytemill.corpus.scan import find_all

MOST_THREADS = 16
# A run ends at the last cut in a block.
_BLOCK = 512 << 10
# The limits of one run. At level 19, pzstd puts 32 MiB of text in a frame.
_MOST_BLOCKS = 32
_MOST_TEXT = 40 << 20
# With two threads or more, the runs and their texts take no more than this for each.
BYTES_PER_THREAD = 96 << 20

_Run = list[Bytes]


class SideBySide(io.RawIOBase):
    """The text of `source`, whose first bytes are `head`. Closing it ends its threads."""

    def __init__(self, source: io.RawIOBase, head: bytes, compression: str, threads: int) -> None:
        self._source, self._compression, self._threads = source, compression, threads
        # A zstd file may start with a skippable frame, which has another mark.
        self._mark = b"\x28\xb5\x2f\xfd" if compression == "zstd" else head[:4]
        self._pool = ThreadPoolExecutor(threads, "bytemill-member")
        self._coming: deque[tuple[_Run, Future[tuple[Bytes, int] | None]]] = deque()
        self._open: _Run = []  # what has been read after the last cut
        self._spare: deque[Bytes] = deque()
        self._buffer: Bytes | None = None
        self._text: Bytes = np.empty(0, np.uint8)  # what is left to give of `_buffer`
        self._rest: Any = None  # the reader of all that follows, once one thread has taken over

    def readinto(self, buffer: Any) -> int:
        while not (len(self._text) or self._rest):
            self._take_run()
        if self._rest:
            return int(self._rest.readinto(buffer))
        count = min(len(buffer), len(self._text))
        np.frombuffer(buffer, np.uint8, count)[:] = self._text[:count]  # NumPy lets go of the GIL
        self._text = self._text[count:]
        return count

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._coming.clear()
        self._spare.clear()
        super().close()

    def _take_run(self) -> None:
        if self._buffer is not None:
            self._spare.append(self._buffer)
        while len(self._coming) <= self._threads and (run := self._read_run()):
            self._coming.append((run, self._pool.submit(self._decompress, run)))
        run, result = [], None
        if self._coming:
            run, future = self._coming.popleft()
            result = future.result()
        if result is None and self._coming:  # The cut may have been a false one.
            run = run + self._coming.popleft()[0]
            result = self._decompress(run)
        if result is None:
            blocks = chain(run, *(later for later, _ in self._coming), self._open)
            self._rest = decompressed(_Joined(blocks, self._source), self._compression)
            self._pool.shutdown(cancel_futures=True)
            self._coming.clear()
            self._spare.clear()
            self._open, self._buffer, self._text = [], None, np.empty(0, np.uint8)
        else:
            self._buffer, size = result
            self._text = self._buffer[:size]

    def _read_run(self) -> _Run | None:
        """None if no cut follows within the limit."""
        while len(self._open) <= _MOST_BLOCKS:
            block = np.empty(_BLOCK, np.uint8)
            if not len(block := block[: self._source.readinto(block.data)]):
                break
            cuts = find_all(block, self._mark)
            if len(cuts) and (cuts[-1] or self._open):
                run, self._open = [*self._open, block[: cuts[-1]]], [block[cuts[-1] :]]
                return run
            self._open.append(block)
        return None

    def _decompress(self, run: _Run) -> tuple[Bytes, int] | None:
        """A buffer and the size of the text in it, or None unless the run is whole members that fit."""
        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = np.empty(_MOST_TEXT, np.uint8)
        size = 0
        try:
            reader = decompressed(_Joined(run, io.BytesIO()), self._compression)
            while size < len(buffer) and (count := reader.readinto(buffer.data[size:])):
                size += count
        except Exception:  # Each decompressor has exceptions of its own.
            return None
        return (buffer, size) if size < len(buffer) else None


class _Joined(io.RawIOBase):
    """Some blocks, and then the rest of a stream."""

    def __init__(self, blocks: Iterable[Bytes], rest: io.RawIOBase | io.BytesIO) -> None:
        self._blocks, self._rest = deque(block.data for block in blocks if len(block)), rest

    def readinto(self, buffer: Any) -> int | None:
        if not self._blocks:
            return self._rest.readinto(buffer)
        block = self._blocks.popleft()
        count = min(len(buffer), len(block))
        buffer[:count] = block[:count]
        if count < len(block):
            self._blocks.appendleft(block[count:])
        return count
