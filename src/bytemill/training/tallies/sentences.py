"""Two kinds of pieces in one tally, so that a text that is split in two ways is read only once.

Each piece of the second kind, a sentence, starts with a byte that UTF-8 never has. So they all sort after the
words, and such a tally is spilled, added up and stored like any other.
"""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from bytemill.training.tallies.blocks import Block, Derived, Stream
from bytemill.training.tallies.census import Counts

_MARK = 0xFF


def marked(block: Block) -> Block:
    data, offsets, counts = block.trimmed()
    return Block(np.insert(data, offsets[:-1], _MARK), offsets + np.arange(len(offsets)), counts)


def apart(counts: Counts) -> tuple[Counts, Counts]:
    """Returns the words and the sentences of a tally. The sentences' census is that of the whole."""
    words = Counts.of(Derived(_words, counts.blocks), counts.unit)
    return words, Counts(Derived(_sentences, counts.blocks), counts.census, counts.unit)


def _words_in(block: Block) -> int:
    return int(np.count_nonzero(block.data[block.offsets[:-1]] != _MARK))


def _words(stream: Stream) -> Iterator[Block]:
    return (block.rows(0, _words_in(block)).trimmed() for block in takewhile(_words_in, stream))


def _sentences(stream: Stream) -> Iterator[Block]:
    for block in stream:
        if (words := _words_in(block)) < len(block.counts):
            data, offsets, counts = block.rows(words, len(block.counts)).trimmed()
            yield Block(data[data != _MARK], offsets - np.arange(len(offsets)), counts)
