"""The matches of a parsed pattern, found by the regex library.

That library has its own Unicode version and tests a class range by range. So the characters are
renumbered, in pattern and text alike, until all that the pattern cannot tell apart are neighbours.
Then every class is a few plain ranges, and the library needs to know nothing about Unicode.
"""

from array import array
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import regex
from numpy.typing import NDArray

from bytemill.patterns import sets
from bytemill.patterns.parser import parse
from bytemill.patterns.syntax import Chars, Ranges, walk
from bytemill.patterns.writer import write
from bytemill.spec import Pattern


@lru_cache(maxsize=8)
def regex_matcher(pattern: Pattern) -> Callable[[bytes], NDArray[np.int64]]:
    """Returns a function from valid UTF-8 to the byte spans of the successive matches, as an (n, 2) array."""
    return _Matcher(pattern)


class _Matcher:
    def __init__(self, pattern: Pattern) -> None:
        tree = parse(pattern)
        classes = {node.ranges for node in walk(tree) if isinstance(node, Chars)}
        self.ends, self.shifts, renumbered = _renumber(classes)
        source = write(
            tree, lambda node: _spell(renumbered[node.ranges]) if isinstance(node, Chars) else None
        )
        self.compiled = regex.compile(source, regex.VERSION0, cache_pattern=False)

    def __call__(self, data: bytes) -> NDArray[np.int64]:
        codes = np.frombuffer(str(data, "utf-8").encode("utf-32-le"), np.uint32)
        numbers = codes + self.shifts[np.searchsorted(self.ends, codes, "right")]
        text = str(numbers.data, "utf-32-le", "surrogatepass")
        spans = np.frombuffer(self.bounds(text), np.int64).reshape(-1, 2)
        if len(text) == len(data):
            return spans
        starts = np.flatnonzero(np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
        return np.append(starts, len(data))[spans]

    def bounds(self, text: str) -> "array[int]":
        """Returns the start and end of each match, in characters.

        As in tiktoken and tokenizers, the search moves on by one character after an empty match, and an empty
        match right after another match is dropped.
        """
        bounds = array("q")
        position = 0
        while position <= len(text):
            for found in self.compiled.finditer(text, position):
                start, position = span = found.span()
                if start < position or not bounds or bounds[-1] < position:
                    bounds.extend(span)
                if start == position:
                    position += 1
                    break
            else:
                break
        return bounds


def _renumber(classes: set[Ranges]) -> tuple[NDArray[np.uint32], NDArray[np.uint32], dict[Ranges, Ranges]]:
    """Numbers the characters anew, so that each class is a few ranges.

    The edges of the classes divide the code points into intervals, which are reordered whole. Returns the end
    of each interval, what to add to its code points, and each class in the new numbers.
    """
    ends = [last + 1 for ranges in classes for _, last in ranges]
    edges = np.unique([0, sets.LAST + 1, *(first for ranges in classes for first, _ in ranges), *ends])
    starts, lengths = edges[:-1], np.diff(edges)

    def members(ranges: Ranges) -> NDArray[np.bool_]:
        bounds = [bound for first, last in ranges for bound in (first, last + 1)]
        return np.asarray(np.searchsorted(bounds, starts, "right") % 2 == 1)

    # Each stable sort brings one class's intervals together, and may split those of earlier classes. So the
    # class with the most ranges goes last.
    order = np.arange(len(starts))
    for ranges in sorted(classes, key=lambda ranges: (len(ranges), ranges)):
        order = order[np.argsort(members(ranges)[order], kind="stable")]
    new_edges = np.append(0, np.cumsum(lengths[order]))
    shifts = np.empty_like(starts)
    shifts[order] = new_edges[:-1] - starts[order]

    def renumbered(ranges: Ranges) -> Ranges:
        bounds = new_edges[np.diff(members(ranges)[order], prepend=False, append=False)].tolist()
        return tuple((first, end - 1) for first, end in zip(bounds[::2], bounds[1::2], strict=True))

    new_classes = {ranges: renumbered(ranges) for ranges in classes}
    return edges[1:].astype(np.uint32), shifts.astype(np.uint32), new_classes


def _spell(ranges: Ranges) -> str:
    return "[" + "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in ranges) + "]" if ranges else "(?!)"
