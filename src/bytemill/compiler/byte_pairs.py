"""Pairs of bytes that are sure to merge, and so can start as one token. That saves half of all merges.

In `a b c d`, the bytes b and c merge unless b first merges with a token that ends in a, or c with one that
starts with d. So it is enough to know three ranks: that of (b, c), the lowest of any (...a, b), and the
lowest of any (c, d...). Merely comparing with the ranks of (a, b) and (c, d) would give wrong ids.

As in characters.py, a token may start early only if every merge that uses it ranks after its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.spec import Model
from bytemill.vocabulary import NO_TOKEN

# It never occurs in UTF-8, so the kernel puts it between words.
_SEPARATOR = 0xFF
_NEVER = 0xFFFF


def byte_pair_tables(
    model: Model, merges: NDArray[np.uint32], units: NDArray[np.uint32]
) -> tuple[bytes, bytes]:
    """A `BytePair` of the kernels for every two bytes, and the ids of the bytes and then of the pairs."""
    data, bounds = np.frombuffer(model.token_data, np.uint8), model.bounds
    left, right, result, rank = merges.T
    single = np.diff(bounds) == 1
    # The two bytes that meet in each merge, as the kernel reads them: the first is the low one.
    seams = data[bounds[left + 1] - 1] | data[bounds[right]].astype(np.uint16) << 8

    def lowest_rank(
        size: int, keys: NDArray[np.integer[Any]], ranks: NDArray[np.uint32]
    ) -> NDArray[np.uint32]:
        lowest = np.full(size, 2**32 - 1, np.uint32)
        np.minimum.at(lowest, keys, ranks)
        return lowest

    first_use = np.minimum(lowest_rank(model.size, left, rank), lowest_rank(model.size, right, rank))
    pairs = np.flatnonzero(single[left] & single[right] & (first_use[result] > rank))[:_NEVER]

    # Ranks become places among the pairs, which fit 16 bits. Of equal ranks the leftmost merges first.
    takes_second = lowest_rank(1 << 16, seams[single[right]], rank[single[right]])
    takes_first = lowest_rank(1 << 16, seams[single[left]], rank[single[left]])
    table = np.full((1 << 16, 4), _NEVER, np.uint16)
    table[seams[pairs], 0] = np.arange(len(pairs))
    table[:, 1] = np.searchsorted(rank[pairs], takes_second, "left")
    table[:, 2] = np.searchsorted(rank[pairs], takes_first, "right")

    by_bytes = table.reshape(256, 256, 4)
    # A byte without a token is dropped, so that anything may become its neighbour's neighbour.
    by_bytes[units == NO_TOKEN, :, 1:] = by_bytes[:, units == NO_TOKEN, 1:] = 0
    by_bytes[_SEPARATOR] = by_bytes[:, _SEPARATOR] = _NEVER
    ids = np.append(units, result[pairs])
    ids[_SEPARATOR] = NO_TOKEN
    return table.tobytes(), ids.tobytes()
