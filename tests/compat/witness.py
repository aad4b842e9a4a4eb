"""Counts the calls of an accelerated tokenizer that our engine answered.

An accelerated tokenizer hands what it cannot do to the original. A comparison with the original would
therefore pass even if our engine never ran.
"""

from collections import Counter, defaultdict
from contextlib import contextmanager

import pytest

import bytemill
from tests.properties.search import require_share

METHODS = ("encode_list", "encode_batch", "decode")


class Witness:
    def __init__(self):
        self._outcomes = defaultdict(Counter)

    @contextmanager
    def watching(self, kind):
        """Count the block as one call of this kind. It is ours if our Tokenizer ran, and raised nothing."""
        started, finished = [], []

        def counted(method):
            def call(*arguments, **options):
                started.append(method)
                result = method(*arguments, **options)
                finished.append(method)
                return result

            return call

        with pytest.MonkeyPatch.context() as patch:
            for name in METHODS:
                patch.setattr(bytemill.Tokenizer, name, counted(getattr(bytemill.Tokenizer, name)))
            yield
        self._outcomes[kind]["ours" if 0 < len(started) == len(finished) else "the original's"] += 1

    def require(self, **shares):
        """For each kind of call, the least share that our engine must have answered."""
        for kind, share in shares.items():
            require_share(self._outcomes[kind], "ours", share)
