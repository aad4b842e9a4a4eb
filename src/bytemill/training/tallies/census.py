"""How many pieces occur how often, and so which threshold leaves how much."""

from collections.abc import Iterable
from dataclasses import dataclass

from bytemill.runtime import training as kernels
from bytemill.training.tallies.blocks import Stream


@dataclass(frozen=True)
class Census:
    """Each row has a count, how many pieces have it, and their size. `least` is a threshold on the count."""

    rows: list[list[int]]

    @staticmethod
    def of(stream: Stream) -> "Census":
        counting = kernels.Census()
        for block in stream:
            counting.add(block.offsets, block.counts)
        return Census(counting.rows())

    @staticmethod
    def sum(censuses: Iterable["Census"]) -> "Census":
        """Returns that of several tallies side by side, in which a piece may be more than once."""
        return Census([row for census in censuses for row in census.rows])

    def pieces(self, least: int = 0) -> int:
        return sum(pieces for count, pieces, _ in self.rows if count >= least)

    def smallest_count(self) -> int:
        return min(count for count, _, _ in self.rows if count)

    def text(self, least: int = 0) -> int:
        return sum(count * size for count, _, size in self.rows if count >= least)

    def cells(self, least: int) -> int:
        """Returns the size of what a trainer holds: a cell for each byte, and one after each piece."""
        return sum(pieces + size for count, pieces, size in self.rows if count >= least)

    def least_that_fits(self, cells: int) -> int:
        """Returns the smallest threshold that leaves no more than so many cells."""
        for count, pieces, size in sorted(self.rows, reverse=True):
            if (cells := cells - pieces - size) < 0:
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

    @staticmethod
    def of(blocks: Stream, unit: int) -> "Counts":
        return Counts(blocks, Census.of(blocks), unit)

    @property
    def cells(self) -> int:
        return self.census.cells(self.least)

    @property
    def text(self) -> int:
        return self.census.text(self.least) if self.size is None else self.size
