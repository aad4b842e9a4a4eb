"""A seeded shuffle that needs no table."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels

_ROUNDS = 8


def permute(positions: NDArray[np.int64], count: int, *seed: object) -> NDArray[np.int64]:
    """Returns where a seeded permutation of `range(count)` sends `positions`.

    Unlike NumPy's generators, it gives the same order in every release.
    """
    keys = np.frombuffer(hashlib.shake_128(repr(seed).encode()).digest(8 * _ROUNDS), np.uint64)
    values = positions.astype(np.int64)
    _kernels.permute(values.view(np.uint64), count, keys)
    return values
