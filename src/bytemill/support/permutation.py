"""A seeded shuffle that needs no table."""

import hashlib

import numpy as np
from numpy.typing import NDArray

_ROUNDS = 8


def permute(positions: NDArray[np.int64], count: int, *seed: object) -> NDArray[np.int64]:
    """Where a seeded permutation of `range(count)` sends `positions`.

    A Feistel network permutes the next power of four, and is applied again to whatever lands beyond `count`.
    It needs no table, and unlike NumPy's generators gives the same order in every release.
    """
    keys = np.frombuffer(hashlib.shake_128(repr(seed).encode()).digest(8 * _ROUNDS), "<u8")
    half = np.uint64(max(2, ((count - 1).bit_length() + 1) // 2))
    mask = np.uint64((1 << int(half)) - 1)
    values = positions.astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for round_key in keys:
            mixed = (right ^ round_key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            left, right = right, left ^ mixed >> (np.uint64(64) - half)
        values[pending] = left << half | right
        pending = pending[values[pending] >= count]
    return values.astype(np.int64)
