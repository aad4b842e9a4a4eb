"""Characters of three bytes that can start merging as one token, which saves their own merges.

Take "中", the bytes E4 B8 AD, which is whole after a merge of rank 300. Only two things can keep that from
happening: the token on its left takes its start first, or the token on its right takes its end. If " " + E4
has rank 200, a space before "中" is such a rival; if it has rank 400, it is not. So for each character we
note the kinds of neighbouring byte that end, or start, a rival token. Where neither neighbour is of such a
kind, the character is sure to become its token.

Making that token early must also leave the order of the other merges as it is. That holds if every merge
that uses the token ranks after those that make it. A character for which this fails always starts as bytes.
"""

import numpy as np
from numpy.typing import NDArray

from bytemill.spec import Model
from bytemill.vocabulary import NO_TOKEN

# A character's entry has its token in the low 21 bits. Then comes a bit that matches every neighbour, for
# "never", then a bit for each of 28 kinds of byte before the character, and for each of 14 kinds after it.
_NEVER = 21
_BYTES = np.arange(256)
_BEFORE = _NEVER + 1 + np.select([_BYTES == 0x20, _BYTES < 0x80], [0, 1], 2 + _BYTES % 26)
_AFTER = _NEVER + 29 + np.where(_BYTES < 0x80, 0, 1 + _BYTES % 13)


def character_tables(
    model: Model, merges: NDArray[np.uint32], units: NDArray[np.uint32]
) -> tuple[bytes, bytes]:
    """Each character's entry, and each byte's kind as a neighbour. `merges` has at most one for a token."""
    data, bounds = np.frombuffer(model.token_data + b"\0\0", np.uint8).astype(np.int64), model.bounds
    sizes = np.diff(bounds)
    left, right, result, rank = merges.astype(np.int64).T
    never = np.iinfo(np.int64).max
    first_use, row_of = np.full(model.size, never), np.zeros(model.size, np.int64)
    np.minimum.at(first_use, left, rank)
    np.minimum.at(first_use, right, rank)
    row_of[result] = np.arange(len(merges))

    lead = data[bounds[result]]
    rows = np.flatnonzero((lead >> 4 == 0xE) & (sizes[result] == 3))
    x, y, z = (data[bounds[result[rows]] + index] for index in range(3))
    codes = (x & 0xF) << 12 | (y & 0x3F) << 6 | z & 0x3F
    valid = (y >> 6 == 2) & (z >> 6 == 2) & (codes >= 0x800)
    rows, codes = rows[valid], codes[valid]

    # An inner merge makes one side of the last.
    inner = np.where(sizes[left[rows]] > 1, row_of[left[rows]], rows)
    inner = np.where(sizes[right[rows]] > 1, row_of[right[rows]], inner)
    done = np.maximum(rank[rows], rank[inner])

    def rival_kinds(side: np.ndarray, bits: np.ndarray) -> np.ndarray:
        """For one end of each character, the kinds of neighbour that can merge with that end too early.

        `side[0]` is each merge's token at that end, and `side[1]` its other token. `bits` is the kind of the
        byte that each merge would find beside the character.
        """
        ends = np.concatenate([side[0][rows], side[0][inner]])
        tokens, numbers = np.unique(ends, return_inverse=True)
        rivals = np.flatnonzero(np.isin(side[1], tokens))
        earliest = np.full((len(tokens), 64), never)
        np.minimum.at(earliest, (np.searchsorted(tokens, side[1][rivals]), bits[rivals]), rank[rivals])
        outer_end, inner_end = earliest[numbers].reshape(2, len(rows), 64)
        exposed = (sizes[side[0][rows]] > 1)[:, None]
        flags = (outer_end <= done[:, None]) | (exposed & (inner_end <= rank[inner][:, None]))
        return np.packbits(flags, axis=1, bitorder="little").view(np.uint64).ravel()

    before = rival_kinds(np.array([left, right]), _BEFORE[data[bounds[left + 1] - 1]])
    after = rival_kinds(np.array([right, left]), _AFTER[data[bounds[right]]])
    entries = np.full(0x10000, ~np.uint64(0))
    late = first_use[result[rows]] > done
    entries[codes[late]] = (result[rows].astype(np.uint64) | before | after)[late]

    # Past a byte that is dropped, anything may be the neighbour.
    bits = np.where(np.tile(units == NO_TOKEN, 2), -1 << _NEVER, 1 << np.append(_BEFORE, _AFTER))
    bits[[0xFF, 256 + 0xFF]] = 0  # The kernel puts this byte between words.
    return entries.tobytes(), (bits | 1 << _NEVER).astype(np.int64).tobytes()
