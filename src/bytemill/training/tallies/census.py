"""How many pieces occur how often, and so which threshold leaves how much."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bytemill.training.tallies.blocks import Block, Stream

_SMALL = 128


class Census:
    """For each count, how many pieces have it and their size. `least` is a threshold on the count."""

    def __init__(self) -> None:
        self._by_count: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])  # pieces, and their bytes

    @staticmethod
    def of(stream: Stream) -> "Census":
        census = Census()
        for _ in census.watch(stream):
            pass
        return census

    @staticmethod
    def sum(censuses: Iterable["Census"]) -> "Census":
        """Returns that of several tallies side by side, in which a piece may be more than once."""
        total = Census()
        for census in censuses:
            for count, (pieces, size) in census._by_count.items():
                total._by_count[count][0] += pieces
                total._by_count[count][1] += size
        return total

    def watch(self, stream: Stream) -> Iterator[Block]:
        """Passes the blocks on, and takes note of them."""
        for block in stream:
            # Nearly all counts are small, and those are their own bins. Only the others are sorted.
            large = block.counts >= _SMALL
            others, numbers = np.unique(block.counts[large], return_inverse=True)
            bins = block.counts.astype(np.intp)
            bins[large] = _SMALL + numbers
            pieces = np.bincount(bins)
            sizes = np.bincount(bins, np.diff(block.offsets)).astype(np.int64)
            counts = [*range(_SMALL), *others.tolist()]
            for count, number, size in zip(counts, pieces.tolist(), sizes.tolist(), strict=False):
                if number:
                    row = self._by_count[count]
                    row[0] += number
                    row[1] += size
            yield block

    def pieces(self, least: int = 0) -> int:
        return sum(pieces for count, (pieces, _) in self._by_count.items() if count >= least)

    def smallest_count(self) -> int:
        return min(filter(None, self._by_count))

    def text(self, least: int = 0) -> int:
        return sum(count * size for count, (_, size) in self._by_count.items() if count >= least)

    def cells(self, least: int) -> int:
        """Returns the size of what a trainer holds: a cell for each byte, and one after each piece."""
        return sum(sum(row) for count, row in self._by_count.items() if count >= least)

    def least_that_fits(self, cells: int) -> int:
        """Returns the smallest threshold that leaves no more than so many cells."""
        for count in sorted(self._by_count, reverse=True):
            if (cells := cells - sum(self._by_count[count])) < 0:
                return count + 1
        return 0


@dataclass(frozen=True)
class Counts:
    """A tally that can be read again and again. A trainer takes the pieces that count `least` or more."""

    blocks: Stream
    census: Census
    unit: int  # what one occurrence counts as
    least: int = 0
    size: int | None = None  # the bytes of text that those stand for, if the census is not one of bytes

    @property
    def text(self) -> int:
        return self.census.text(self.least) if self.size is None else self.size
