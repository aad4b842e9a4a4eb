"""Batches of ids as Python lists, which the libraries that we stand in for return."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from bytemill.runtime.engine import thread_count
from bytemill.tokenizer import Tokenizer

# How many characters one thread encodes at a time.
_GROUP = 1 << 19


def encode_lists(
    tokenizer: Tokenizer, texts: Sequence[str], threads: int | None, **options: Any
) -> list[list[int]]:
    """The ids of each text, with the `options` of `Tokenizer.encode_batch`.

    Making lists needs the GIL. So a large batch of short texts is encoded in groups on other threads, while
    this one makes the lists of the groups that are done.
    """
    sizes = list(map(len, texts))
    if sum(sizes) < 4 * _GROUP or max(sizes) > _GROUP or threads == 1:
        return tokenizer.encode_batch(texts, threads=threads, **options).to_lists()
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _GROUP, prepend=-1)).tolist()
    groups = (texts[start:end] for start, end in pairwise([*starts, len(texts)]))
    pool = ThreadPoolExecutor(thread_count(threads), "bytemill-encode")
    try:
        batches = pool.map(lambda group: tokenizer.encode_batch(group, threads=1, **options), groups)
        return [ids for tokens in batches for ids in tokens.to_lists()]
    finally:
        pool.shutdown(cancel_futures=True)
