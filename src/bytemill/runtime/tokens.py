"""The ids of many documents, in one array."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal, SupportsIndex, TypeVar, overload

import numpy as np

from bytemill import _kernels
from bytemill.errors import Error

# As in numpy.typing, whose import would slow a load from the cache. `typing.get_type_hints` looks it up.
_Scalar = TypeVar("_Scalar", bound=np.generic)
NDArray = np.ndarray[tuple[Any, ...], np.dtype[_Scalar]]
# Hints that lists with so many items in all are made next. It pays for a few megabytes of them.
expect_items = _kernels.expect_items


def as_list(ids: NDArray[np.uint32]) -> list[int]:
    """Makes a list of ids, faster than `tolist`, since all lists share one int object for each id."""
    lists: list[list[int]] = [[]]
    _kernels.fill_lists(lists, ids, np.array([0, len(ids)]), (), ())
    return lists[0]


def as_pairs(spans: NDArray[Any]) -> list[tuple[int, int]]:
    """Makes a list of the rows of `spans`, as tuples."""
    lists: list[list[tuple[int, int]]] = [[]]
    fill_pairs(lists, spans.astype(np.uint32), np.array([0, len(spans)]))
    return lists[0]


def empty_lists(count: int) -> list[list[int]]:
    """Makes lists for `fill_lists`.

    Every few hundred new lists set off the cycle collector, which then reads each item of the young ones.
    That can take longer than the encoding. So all the lists are made first, empty, and only then filled.
    """
    return [[] for _ in range(count)]


def fill_lists(
    lists: list[list[int]], tokens: Tokens, before: Sequence[int] = (), after: Sequence[int] = ()
) -> None:
    """Put each document's ids, between `before` and `after`, into a list that is empty."""
    _kernels.fill_lists(lists, tokens.ids, tokens.offsets, before, after)


def fill_pairs(
    lists: list[list[tuple[int, int]]], spans: NDArray[np.uint32], offsets: NDArray[np.int64]
) -> None:
    """Puts the rows of `spans` from one offset to the next, as tuples, into each list, which is empty."""
    _kernels.fill_pairs(lists, spans.reshape(-1), offsets)


class Tokens:
    """Document `i` is `ids[offsets[i]:offsets[i + 1]]`.

    If they were asked for, `spans` has a row for each id: its start and its end in its own document.
    """

    spans: NDArray[np.signedinteger[Any]] | None = None

    def __init__(
        self,
        ids: NDArray[np.uint32],
        offsets: NDArray[np.int64],
        spans: NDArray[np.signedinteger[Any]] | None = None,
    ) -> None:
        self.ids = ids
        self.offsets = offsets
        self.spans = spans

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: SupportsIndex) -> NDArray[np.uint32]: ...
    @overload
    def __getitem__(self, index: slice) -> Tokens: ...
    def __getitem__(self, index: SupportsIndex | slice) -> NDArray[np.uint32] | Tokens:
        """Returns a document's ids, or a slice of the documents. Without a step, neither is a copy."""
        if not isinstance(index, slice):
            if not -len(self) <= (row := operator.index(index)) < len(self):
                raise IndexError(f"document {row} is out of range: there are {len(self)}")
            return self.ids[self.offsets[row % len(self)] : self.offsets[row % len(self) + 1]]
        rows = range(len(self))[index]
        kept: slice | NDArray[np.int64]
        if rows.step == 1:
            offsets = self.offsets[rows.start : rows.start + len(rows) + 1]
            kept, offsets = slice(offsets[0], offsets[-1]), offsets - offsets[0]
        else:
            starts, sizes = self.offsets[:-1][index], np.diff(self.offsets)[index]
            offsets = np.append(0, np.cumsum(sizes))
            kept = np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
        return Tokens(self.ids[kept], offsets, None if self.spans is None else self.spans[kept])

    def __iter__(self) -> Iterator[NDArray[np.uint32]]:
        return (self.ids[start:end] for start, end in pairwise(self.offsets.data))

    def __repr__(self) -> str:
        return f"<Tokens: {len(self.ids):,} ids in {len(self):,} documents>"

    def to_lists(self) -> list[list[int]]:
        lists = empty_lists(len(self))
        fill_lists(lists, self)
        return lists

    def to_padded(
        self, pad_id: int, length: int | None = None, side: Literal["left", "right"] = "right"
    ) -> NDArray[np.uint32]:
        """Returns a row for each document, filled on `side` up to `length`, by default the longest's."""
        sizes = np.diff(self.offsets)
        longest = int(sizes.max(initial=0))
        if side not in ("left", "right"):
            raise Error(f"side must be 'left' or 'right', not {side!r}")
        if not 0 <= operator.index(pad_id) < 2**32:
            raise Error(f"pad_id must be a token id, not {pad_id}")
        if length is not None and length < longest:
            raise Error(
                f"a document has {longest:,} ids, more than length={length}: encode with limit={length}"
            )
        columns = np.arange(longest if length is None else length)
        matrix = np.full((len(self), len(columns)), pad_id, np.uint32)
        matrix[(columns if side == "right" else columns[::-1]) < sizes[:, None]] = self.ids
        return matrix

    def to_arrow(self) -> Any:
        """Returns a pyarrow LargeListArray over the same memory."""
        import pyarrow

        return pyarrow.LargeListArray.from_arrays(self.offsets, self.ids)

    def to_awkward(self) -> Any:
        """Returns an Awkward Array over the same memory. It needs the awkward package."""
        import awkward

        ids = awkward.contents.NumpyArray(self.ids)
        return awkward.Array(awkward.contents.ListOffsetArray(awkward.index.Index64(self.offsets), ids))
