"""Merges of equal rank, of which the leftmost wins, in a format that gives each merge its own rank."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import UnsupportedError
from bytemill.spec import Bpe


def untied(model: Bpe) -> NDArray[np.uint32]:
    """Return the merges in an order that encodes alike when no two have the same rank.

    Merges with the same result never compete, since only one of them is ever reached. Different results tie
    only in SentencePiece. Published models give one score to all runs of spaces, and there "leftmost first"
    can be had as "longest left side first".
    """
    merges = model.merges
    left, _, result, rank = merges.T
    tied = np.unique(rank[1:][(rank[1:] == rank[:-1]) & (result[1:] != result[:-1])])
    if not len(tied):
        return merges
    tokens = model.tokens()
    for value in tied:
        ids = np.unique(result[rank == value])
        pieces = [tokens[id].decode() for id in ids]
        # The tied pieces must each be a run of one character, which no merge of another rank builds on.
        # Runs of different characters never overlap, so their order among each other does not matter.
        runs = all(len(set(piece)) == 1 for piece in pieces)
        lengths = defaultdict(set)
        for piece in pieces:
            lengths[piece[0]].add(len(piece))
        parts = np.setdiff1d(merges[rank == value, :2], ids)
        apart = len(parts) == len(lengths) and not np.isin(merges[rank != value, :2], ids).any()
        if not (runs and apart and all(map(_grows_from_the_left, lengths.values()))):
            raise UnsupportedError(
                "tokenizer.json cannot express this tokenizer: "
                f"the pieces {pieces[0]!r} and {pieces[1]!r} have the same score"
            )
    order: NDArray[np.intp] = np.lexsort((-np.diff(model.bounds.astype(np.int64))[left], rank))
    return merges[order]


def _grows_from_the_left(lengths: set[int]) -> bool:
    """Whether, in a run merged leftmost first, no merge has a shorter left side than right side."""
    longest = max(lengths)
    stack: list[int] = []
    for _ in range(4 * longest):
        stack.append(1)
        while len(stack) > 1 and stack[-2] + stack[-1] in lengths:
            if stack[-2] < stack[-1]:
                return False
            stack[-2:] = [stack[-2] + stack[-1]]
        if stack[-1] == longest:  # nothing merges with this, so the rest of the run starts afresh
            return True
    return False
