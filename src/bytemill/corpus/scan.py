"""Loops over a batch's bytes."""

import numpy as np

from bytemill import _kernels
from bytemill.corpus.batch import Batch, Bytes, Offsets


def find_all(data: Bytes, needle: bytes, threads: int = 1) -> Offsets:
    return np.frombuffer(_kernels.find_all(data, needle, threads), np.int64)


def pack(documents: list[str | bytes]) -> Batch:
    """Joins documents into a batch. A lone surrogate becomes bytes that are not UTF-8."""
    data, packed = _kernels.pack(documents)
    bounds = np.frombuffer(packed, np.int64)
    return Batch(data, bounds[:-1], bounds[1:])
