"""Batches of ids as Python lists, which the libraries that we stand in for return."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from bytemill.tokenizer import Tokenizer

_GROUP = 1 << 20
# Ctrl-C waits for the group that is being encoded.
_LONGEST_TEXT = 16 * _GROUP


def encode_lists(tokenizer: Tokenizer, texts: Sequence[str], **options: Any) -> list[list[int]]:
    """Only one thread can make lists, so in a large batch the others encode the next texts meanwhile."""
    sizes = list(map(len, texts))
    if sum(sizes) < 2 * _GROUP or max(sizes) > _LONGEST_TEXT or options["threads"] == 1:
        return tokenizer.encode_batch(texts, **options).to_lists()
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // _GROUP, prepend=-1)).tolist()
    groups = (texts[start:end] for start, end in pairwise([*starts, len(texts)]))
    encoder = ThreadPoolExecutor(1, "bytemill-encode")
    try:
        batches = encoder.map(lambda group: tokenizer.encode_batch(group, **options), groups)
        return [ids for tokens in batches for ids in tokens.to_lists()]
    finally:
        encoder.shutdown(cancel_futures=True)
