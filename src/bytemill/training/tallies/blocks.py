"""A tally as a stream of blocks, whose pieces are all different and in the order of their bytes."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.runtime import training as kernels

_BLOCK_BYTES = 1 << 19


class Block(NamedTuple):
    """Piece `i` is `data[offsets[i]:offsets[i + 1]]`. There is at least one.

    In a tally the data are bytes. A trainer is given the same pieces as the uint32 ids of their symbols.
    """

    data: NDArray[Any]
    offsets: NDArray[np.int64]
    counts: NDArray[np.uint64]

    @staticmethod
    def of(raw: Sequence[NDArray[np.uint8]]) -> "Block":
        return Block(raw[0], raw[1].view(np.int64), raw[2].view(np.uint64))

    @property
    def nbytes(self) -> int:
        return int(self.offsets[-1] - self.offsets[0]) + 16 * len(self.counts)

    def rows(self, start: int, stop: int) -> "Block":
        return Block(self.data, self.offsets[start : stop + 1], self.counts[start:stop])

    def trimmed(self) -> "Block":
        """Returns the same pieces, without the data before and after them."""
        return Block(
            self.data[self.offsets[0] : self.offsets[-1]], self.offsets - self.offsets[0], self.counts
        )


Stream = Iterable[Block]


@dataclass(frozen=True)
class Derived:
    """A stream that is made anew of another each time that it is read."""

    make: Callable[[Stream], Iterator[Block]]
    stream: Stream

    def __iter__(self) -> Iterator[Block]:
        return self.make(self.stream)


def mapped(change: Callable[[Block], Block], stream: Stream) -> Stream:
    return Derived(partial(map, change), stream)


def added_up(streams: Iterable[Stream]) -> Iterator[Block]:
    """Merges sorted streams into one, in which equal pieces have the sum of their counts."""
    heads = {stream: head for stream in map(iter, streams) if (head := next(stream, None))}
    while heads:
        raw, left = kernels.combine(list(heads.values()))
        yield Block.of(raw)
        for (stream, head), rows in zip(list(heads.items()), left, strict=True):
            size = len(head.counts)
            if rest := head.rows(size - rows, size) if rows else next(stream, None):
                heads[stream] = rest
            else:
                del heads[stream]


def times(factor: int, block: Block) -> Block:
    """Returns the block with its counts multiplied."""
    if factor > 1 and int(block.counts.max()) * factor >= 2**64:
        raise Error("a weighted count is past 64 bits: use smaller weights, with fewer decimals")
    return block._replace(counts=block.counts * np.uint64(factor)) if factor > 1 else block


def in_even_blocks(stream: Stream) -> Iterator[Block]:
    """Yields the same pieces in blocks of one size.

    Where a stream's blocks end depends on threads and spills, but equal tallies must make equal files.
    """
    parts: list[Block] = []
    room = _BLOCK_BYTES
    for block in stream:
        while size := len(block.counts):
            rows = bisect_left(range(size), room, key=lambda stop: block.rows(0, stop).nbytes)
            parts.append(block.rows(0, rows).trimmed())
            room, block = room - parts[-1].nbytes, block.rows(rows, size)
            if room <= 0:
                yield _joined(parts)
                parts, room = [], _BLOCK_BYTES
    if parts:
        yield _joined(parts)


def _joined(parts: list[Block]) -> Block:
    data, offsets, counts = zip(*parts, strict=True)
    ends = [
        each[1:] + start for each, start in zip(offsets, accumulate(map(len, data), initial=0), strict=False)
    ]
    return Block(np.concatenate(data), np.concatenate([[0], *ends]), np.concatenate(counts))
