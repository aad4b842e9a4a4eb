"""Pairs of tokenizers of which one was made from the other, by pruning, extending or training further."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.matching import matching_ids

# A batch's ids, and how many of them each document has.
Encoded = tuple[NDArray[Any], NDArray[np.int64]]

_SAMPLE = 1000


class Relatives:
    """Two tokenizers, by their places in the comparison."""

    def __init__(self, tokenizers: Sequence[Tokenizer], first: int, second: int) -> None:
        self.first, self.second = first, second
        self.old_ids = matching_ids(tokenizers[first], tokenizers[second])
        self._as_old = np.full(tokenizers[second].vocab_size, -1, np.int32)
        self._as_old[list(self.old_ids)] = list(self.old_ids.values())

    def changed(self, first: Encoded, second: Encoded) -> NDArray[np.bool_]:
        """Returns for each document whether the two give it other tokens, whatever their ids."""
        changed: NDArray[np.bool_] = first[1] != second[1]
        old, new = (ids[np.repeat(~changed, lengths)] for ids, lengths in (first, second))
        ends = np.cumsum(first[1] * ~changed)
        changed[ends.searchsorted(np.flatnonzero(old != self._as_old[new]), "right")] = True
        return changed


def find_relatives(tokenizers: Sequence[Tokenizer]) -> list[Relatives]:
    """Pairs each tokenizer with the first one before it that it is related to, if there is any."""
    if len(tokenizers) == 1:
        return []
    ids = [{token: id for id, token in enumerate(each.spec.model.tokens()) if token} for each in tokenizers]
    pairs = []
    for second in range(1, len(tokenizers)):
        if (first := next((i for i in range(second) if _are_related(ids[i], ids[second])), None)) is not None:
            pairs.append(Relatives(tokenizers, first, second))
    return pairs


def _are_related(*vocabularies: dict[bytes, int]) -> bool:
    """Whether much of the smaller vocabulary is in the larger, and in the same order.

    Those that were trained apart share many tokens too, but only half of the neighbours keep their order.
    """
    smaller, larger = sorted(vocabularies, key=len)
    neighbours = list(pairwise(smaller))[:: max(1, len(smaller) // _SAMPLE)]
    shared = [larger[a] < larger[b] for a, b in neighbours if a in larger and b in larger]
    return len(shared) > len(neighbours) / 4 and sum(shared) >= 0.9 * len(shared)
