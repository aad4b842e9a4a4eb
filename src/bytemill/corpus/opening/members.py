"""One compressed file on several threads, if it has many members, as pzstd, bgzip, pbzip2 and cat give.

No format lists where its members start, but they all start with the same four bytes. So the file is parted
where those are found, and each run is decompressed as a file of its own. Data can hold those bytes by chance.
That is always noticed, since the run before them is then a truncated file.

From a run that cannot be read in this way, one thread reads the rest. So the text, and any error, are those
that one thread would give.
"""

import io
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from bytemill._kernels import find_all
from bytemill.corpus.batch import Bytes
from bytemill.corpus.buffers import borrow
from bytemill.corpus.compression import decompressed
from bytemill.support.crew import Crew

_BLOCK = 1 << 20  # A run ends at the last mark in a block.
# The limits of a run. At level 19, pzstd puts 32 MiB of text in a frame.
_MOST_BLOCKS, _MOST_TEXT = 16, 40 << 20


class Joined(io.RawIOBase):
    """Blocks as one stream."""

    def __init__(self, blocks: Iterable[Bytes]) -> None:
        self._blocks: Iterator[Bytes] = filter(len, blocks)
        self._rest: Bytes | None = None

    def readinto(self, buffer: Any) -> int:
        if (block := next(self._blocks, None) if self._rest is None else self._rest) is None:
            return 0
        count = min(len(buffer), len(block))
        np.frombuffer(buffer, np.uint8, count)[:] = block[:count]  # NumPy lets go of the GIL.
        self._rest = block[count:] if count < len(block) else None
        return count


def texts_of(
    source: io.RawIOBase, head: bytes, compression: str, threads: int
) -> Generator[Bytes, None, None]:
    """Yields the text of a file whose first bytes are `head`. Closing the generator ends its threads."""
    # A zstd file may start with a skippable frame, which has another mark.
    mark = b"\x28\xb5\x2f\xfd" if compression == "zstd" else head[:4]
    blocks = _blocks(source)
    unread: deque[list[Bytes]] = deque([[]])  # the runs whose text has yet to come; the last is still open

    def runs() -> Iterator[list[Bytes]]:
        for block in blocks:
            if len(marks := find_all(block, mark)) and (marks[-1] or unread[-1]):
                unread[-1].append(block[: marks[-1]])
                unread.append([block[marks[-1] :]])
                yield unread[-2]
            else:
                unread[-1].append(block)
                if len(unread[-1]) > _MOST_BLOCKS:
                    return

    def text_of(run: list[Bytes]) -> Bytes | None:
        """Returns None unless the run is whole members that fit."""
        text, size = borrow(_MOST_TEXT), 0
        with suppress(Exception):  # Each decompressor has exceptions of its own.
            reader = decompressed(Joined(run), compression, 2 * _BLOCK)
            while size < len(text):
                if not (count := reader.readinto(text.data[size:])):
                    return text[:size]
                size += count
        return None

    with Crew(lambda: threads) as crew:
        texts = crew.map(text_of, runs())
        for text in texts:
            if text is None and next(texts, False) is not False:  # The mark may have been there by chance.
                unread.appendleft(unread.popleft() + unread.popleft())
                text = text_of(unread[0])
            if text is None:
                break
            unread.popleft()
            yield text
    yield from _blocks(decompressed(Joined(chain(*unread, blocks)), compression, _BLOCK))


def _blocks(source: io.RawIOBase) -> Iterator[Bytes]:
    while count := source.readinto((block := np.empty(_BLOCK, np.uint8)).data):
        yield block[:count]
