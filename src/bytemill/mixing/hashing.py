"""A hash of each document's content: XXH3-64 of its ids, as little-endian uint32, with the seed modulo 2^64.

Validation sets depend on this rule, so it may never change.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import xxhash
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Worker
from bytemill.mixing.copying import in_order
from bytemill.mixing.file_array import FileArray
from bytemill.mixing.lists import LENGTH, START

_AT_ONCE = 1 << 20  # tokens


def hash_documents(ids: FileArray, rows: Offsets, seed: int, worker: Worker) -> NDArray[np.uint64]:
    """Returns the hashes of documents that follow each other in `ids`, which gives uint32."""
    ends = rows[:, START] + rows[:, LENGTH]
    edges = np.flatnonzero(np.diff(ends // _AT_ONCE)) + 1
    # A document that may be larger than memory makes a group of its own.
    edges = np.unique([0, *edges, *np.flatnonzero(rows[:, LENGTH] > _AT_ONCE) + 1, len(rows)])
    groups = (rows[first:stop] for first, stop in pairwise(edges))
    return np.concatenate(list(in_order(partial(_hash_group, ids, seed % 2**64), groups, worker)))


def _hash_group(ids: FileArray, seed: int, rows: Offsets) -> NDArray[np.uint64]:
    start, stop = rows.item(0, START), rows.item(-1, START) + rows.item(-1, LENGTH)
    hashes = np.empty(len(rows), np.uint64)
    if rows.item(0, LENGTH) > _AT_ONCE:
        digest = xxhash.xxh3_64(seed=seed)
        for first in range(start, stop, _AT_ONCE):
            digest.update(ids.read(first, min(stop, first + _AT_ONCE)).data)
        hashes[0] = digest.intdigest()
    else:
        _kernels.hash_documents(ids.read(start, stop), np.ascontiguousarray(rows[:, LENGTH]), seed, hashes)
    return hashes
