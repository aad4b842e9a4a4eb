"""Tables over all code points, and searches for the starts of strings."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.compiler.tables import CodeTable
from bytemill.unicode import Ranges

CODES = 0x110000
Flags = NDArray[np.bool_]


class Partition(NamedTuple):
    """The code points from `starts[i]` up to the next start are of class `classes[i]`."""

    starts: NDArray[np.int64]
    classes: NDArray[np.int64]

    @property
    def size(self) -> int:
        return int(self.classes.max()) + 1

    def of(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.classes[np.searchsorted(self.starts, codes, "right") - 1]

    def examples(self) -> NDArray[np.int64]:
        """Returns a code point of each class."""
        return self.starts[np.unique(self.classes, return_index=True)[1]]

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Returns, for every code point, the value of its class."""
        return np.repeat(values[self.classes], np.diff(self.starts, append=CODES))


def in_or_out(ranges: Ranges) -> Partition:
    """Parts the code points into a set, which is class 1, and the rest."""
    bounds = np.fromiter(chain([0], *ranges), np.int64)
    bounds[2::2] += 1
    classes = np.arange(len(bounds)) % 2
    filled = np.diff(bounds, append=CODES) > 0
    return Partition(bounds[filled], classes[filled])


def flags_of(ranges: Ranges) -> Flags:
    """Returns, for every code point, whether it is in the set."""
    return in_or_out(ranges).spread(np.array([False, True]))


def refine(partitions: Sequence[Partition]) -> Partition:
    """Returns the fewest classes that tell apart all that any of `partitions` does."""
    starts = np.array(sorted({0}.union(*(partition.starts.tolist() for partition in partitions))))
    classes = np.zeros(len(starts), np.int64)
    for partition in partitions:
        classes = np.unique(classes * partition.size + partition.of(starts), return_inverse=True)[1]
    return Partition(starts, classes)


def code_table(values: NDArray[Any]) -> CodeTable:
    """Packs a value for each code point into blocks. `values` has a multiple of 64, and at least 256."""
    rows = np.ascontiguousarray(values).reshape(-1, 64).view(np.uint64)  # Words compare faster.
    differs = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
    differs[:4] = True
    kept = [row.tobytes() for row in rows[:4]]
    known = {row: index for index, row in enumerate(kept)}
    numbers = [0, 1, 2, 3]
    for row in map(np.ndarray.tobytes, rows[differs][4:]):
        if known.setdefault(row, len(kept)) == len(kept):
            kept.append(row)
        numbers.append(known[row])
    return np.array(numbers, np.uint16)[np.cumsum(differs) - 1].tobytes(), b"".join(kept)


def starts_of(strings: Iterable[bytes]) -> bytes:
    """Returns rules that match at least wherever one of the strings starts."""
    tables, anything = [[0] * 256 for _ in range(3)], [0, 0, 0]  # Any byte may follow a short string.
    rules: dict[int, int] = {}
    for start in sorted({string[:3] for string in strings}):
        bit = rules.setdefault(start[0], 1 << len(rules) % 8)
        for place in range(3):
            if place < len(start):
                tables[place][start[place]] |= bit
            else:
                anything[place] |= bit
    return (np.array(tables, np.uint8) | np.array(anything, np.uint8)[:, None]).tobytes()
