"""Tokens and merges as flat arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.errors import Error
from bytemill.spec import Bpe
from bytemill.support.cores import usable_cores

ID_LIMIT = _kernels.ID_LIMIT
# In the kernels' tables this stands for no token, and every id is below it.
NO_TOKEN = _kernels.NO_TOKEN


def flatten(tokens: Sequence[bytes]) -> tuple[bytes, NDArray[np.uint32]]:
    """Return a Bpe's `token_data` and bounds."""
    bounds = np.cumsum([0, *map(len, tokens)])
    if len(tokens) > ID_LIMIT or bounds[-1] >= 2**32:
        raise Error(f"the vocabulary is over the limit of {ID_LIMIT:,} tokens or 4 GB")
    return b"".join(tokens), bounds.astype(np.uint32)


def implied_merges(data: bytes, bounds: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return every way to make a token of two others, ranked by the id of the result."""
    return np.frombuffer(_kernels.implied_merges(data, bounds), np.uint32).reshape(-1, 4)


def merge_table(merges: NDArray[np.uint32]) -> bytes:
    """Return the kernels' hash table of these merges, built and ready to be stored."""
    return _kernels.merge_table(merges)


def reachable_merges(model: Bpe) -> NDArray[np.uint32]:
    """Return the merges that some text can reach: those that end the merging of their own token's text."""
    rows = _kernels.reachable_merges(
        model.token_data, model.bounds, model.merges, model.byte_level, usable_cores()
    )
    return np.frombuffer(rows, np.uint32).reshape(-1, 4)


def joined_bytes(model: Bpe, reachable: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Tell, at [x, y], whether a merge joins a token that ends in byte x to one that starts with y."""
    flags = _kernels.joined_bytes(model.token_data, model.bounds, reachable)
    return np.frombuffer(flags, bool).reshape(256, 256).copy()


def head_start(
    model: Bpe, reachable: NDArray[np.uint32], letters: NDArray[np.uint32]
) -> tuple[bytes, bytes, bytes, bytes]:
    """Return the four tables of the kernels' `HeadStart`. `letters` holds the id of each byte."""
    return _kernels.head_start(model.token_data, model.bounds, reachable, letters)
