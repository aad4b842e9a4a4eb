"""Characters of two or three bytes that can start merging as one token.

A character's bytes merge into its token whatever surrounds them, unless a neighbour takes an end of it first.
Doing those merges early changes nothing if, besides, the token itself takes part only in later merges.
"""

import numpy as np
from numpy.typing import NDArray

from bytemill._kernels import NO_TOKEN
from bytemill.spec import Model

# Above an atom's id is a bit that says "never", then bits for kinds of byte before it, and after it.
_NEVER = 21
_BYTES = np.arange(256)
_BEFORE = _NEVER + 1 + np.select([_BYTES == 0x20, _BYTES < 0x80], [0, 1], 2 + _BYTES % 26)
_AFTER = _NEVER + 29 + np.where(_BYTES < 0x80, 0, 1 + _BYTES % 13)


def atoms_and_threats(
    model: Model, merges: NDArray[np.uint32], units: NDArray[np.uint32]
) -> tuple[bytes, bytes]:
    """`merges` has at most one for each token."""
    data, bounds = np.frombuffer(model.token_data + b"\0\0", np.uint8).astype(np.int64), model.bounds
    sizes = np.diff(bounds)
    left, right, result, rank = merges.astype(np.int64).T
    never = np.iinfo(np.int64).max
    first_use, row_of = np.full(model.size, never), np.zeros(model.size, np.int64)
    np.minimum.at(first_use, left, rank)
    np.minimum.at(first_use, right, rank)
    row_of[result] = np.arange(len(merges))

    lead = data[bounds[result]]
    rows = np.flatnonzero((lead >= 0xC2) & (lead < 0xF0) & (sizes[result] == 2 + (lead >= 0xE0)))
    x, y, z = (data[bounds[result[rows]] + index] for index in range(3))
    codes = np.where(x < 0xE0, (x & 0x1F) << 6 | y & 0x3F, (x & 0xF) << 12 | (y & 0x3F) << 6 | z & 0x3F)
    valid = (y >> 6 == 2) & ((x < 0xE0) | ((z >> 6 == 2) & (codes >= 0x800)))
    rows, codes = rows[valid], codes[valid]

    # In a character of three bytes, an inner merge makes one side of the last.
    inner = np.where(sizes[left[rows]] > 1, row_of[left[rows]], rows)
    inner = np.where(sizes[right[rows]] > 1, row_of[right[rows]], inner)
    done = np.maximum(rank[rows], rank[inner])

    def threatened(side: np.ndarray, bits: np.ndarray) -> np.ndarray:
        """The bits of the neighbours whose merges with this end rank no later than it is used up."""
        ends = np.concatenate([side[0][rows], side[0][inner]])
        tokens, numbers = np.unique(ends, return_inverse=True)
        rivals = np.flatnonzero(np.isin(side[1], tokens))
        earliest = np.full((len(tokens), 64), never)
        np.minimum.at(earliest, (np.searchsorted(tokens, side[1][rivals]), bits[rivals]), rank[rivals])
        outer_end, inner_end = earliest[numbers].reshape(2, len(rows), 64)
        exposed = (sizes[side[0][rows]] > 1)[:, None]
        flags = (outer_end <= done[:, None]) | (exposed & (inner_end <= rank[inner][:, None]))
        return np.packbits(flags, axis=1, bitorder="little").view(np.uint64).ravel()

    before = threatened(np.array([left, right]), _BEFORE[data[bounds[left + 1] - 1]])
    after = threatened(np.array([right, left]), _AFTER[data[bounds[right]]])
    atoms = np.full(0x10000, ~np.uint64(0))
    late = first_use[result[rows]] > done
    atoms[codes[late]] = (result[rows].astype(np.uint64) | before | after)[late]

    # Past a byte that is dropped, anything may be the neighbour.
    bits = np.where(np.tile(units == NO_TOKEN, 2), -1 << _NEVER, 1 << np.append(_BEFORE, _AFTER))
    return atoms.tobytes(), (np.append(bits, 0) | 1 << _NEVER).astype(np.int64).tobytes()
