"""Counts the calls of an accelerated tokenizer that our engine answered.

An accelerated tokenizer hands what it cannot do to the original. A comparison with the original would
therefore pass even if our engine never ran.
"""

from collections import Counter, defaultdict
from contextlib import contextmanager

import bytemill
from tests.properties.search import require_share


class Witness:
    def __init__(self):
        self._outcomes = defaultdict(Counter)

    @contextmanager
    def watching(self, tokenizer, kind):
        """Count the block as one call. It is ours if the tokenizer counted it as fast, and nothing else."""
        before = counts(tokenizer)
        yield
        added = counts(tokenizer) - before
        is_ours = added[f"{kind}_fast"] and not added[f"{kind}_original"]
        self._outcomes[kind]["ours" if is_ours else "the original's"] += 1
        if is_ours and kind == "encode":
            self._outcomes["details"]["ours" if added["details_fast"] else "the original's"] += 1

    def require(self, **shares):
        """For each kind of call, the least share that our engine must have answered."""
        for kind, share in shares.items():
            require_share(self._outcomes[kind], "ours", share)


def counts(tokenizer):
    try:
        return Counter(bytemill.call_counts(tokenizer))
    except bytemill.Error:
        return Counter()
