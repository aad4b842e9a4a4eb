"""Batches of ids as Python lists, which the libraries that we stand in for return."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from threading import main_thread
from typing import Any

import numpy as np

from bytemill.runtime.engine import thread_count
from bytemill.runtime.tokens import Tokens, empty_lists, expect_items, fill_lists
from bytemill.tokenizer import Tokenizer

# How many characters one thread encodes at a time.
_GROUP = 1 << 19


def encode_lists(
    tokenizer: Tokenizer, texts: Sequence[str], threads: int | None, **options: Any
) -> list[list[int]]:
    """Returns the ids of each text, with the `options` of `Tokenizer.encode_batch`."""
    lists = empty_lists(len(texts))
    with closing(encode_groups(tokenizer, texts, threads, **options)) as groups:
        for group, tokens in groups:
            fill_lists(lists[group], tokens)
    return lists


def encode_groups(
    tokenizer: Tokenizer, texts: Sequence[str], threads: int | None, lists_each: int = 1, **options: Any
) -> Generator[tuple[slice, Tokens], None, None]:
    """Yields the texts' ids a group at a time, until it is closed.

    The caller makes `lists_each` lists for each text.

    Making lists needs the GIL. So a large batch of short texts is encoded in groups on other threads, while
    this one makes the lists of the groups that are done.
    """
    sizes = list(map(len, texts))
    # Once the main thread has ended, a pool takes no work, though other threads may run for long.
    if sum(sizes) < 4 * _GROUP or max(sizes) > _GROUP or threads == 1 or not main_thread().is_alive():
        yield slice(None), tokenizer.encode_batch(texts, threads=threads, **options)
        return
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _GROUP, prepend=-1)).tolist()
    groups = [slice(start, end) for start, end in pairwise([*starts, len(texts)])]
    pool = ThreadPoolExecutor(thread_count(threads), "bytemill-encode")
    try:
        batches = pool.map(lambda group: tokenizer.encode_batch(texts[group], threads=1, **options), groups)
        for group, tokens in zip(groups, batches, strict=True):
            expect_items(lists_each * len(tokens.ids))
            yield group, tokens
    finally:
        pool.shutdown(cancel_futures=True)
