"""Two kinds of pieces in one tally, so that a text that is split in two ways is read only once.

Each piece of the second kind, a sentence, starts with a byte that UTF-8 never has. So they all sort after the
words, and such a tally is spilled, added up and stored like any other.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bytemill.runtime.engine import Splitter
from bytemill.training.tallies.blocks import Block, Stream
from bytemill.training.tallies.census import Census, Counts

_MARK = 0xFF


def marked(block: Block) -> Block:
    offsets = block.offsets - block.offsets[0]
    data = np.insert(block.data[block.offsets[0] : block.offsets[-1]], offsets[:-1], _MARK)
    return Block(data, offsets + np.arange(len(offsets)), block.counts)


def apart(counts: Counts) -> tuple[Counts, Counts]:
    """Returns the words and the sentences of a tally. The sentences' census is that of the whole."""
    words = _Words(counts.blocks)
    return Counts(words, Census.of(words), counts.unit), Counts(
        _Sentences(counts.blocks), counts.census, counts.unit
    )


def _words_in(block: Block) -> int:
    return int(np.count_nonzero(block.data[block.offsets[:-1]] != _MARK))


@dataclass(frozen=True)
class _Words:
    stream: Stream

    def __iter__(self) -> Iterator[Block]:
        for block in self.stream:
            if not (words := _words_in(block)):
                return
            part = block.rows(0, words)
            yield part._replace(data=part.data[: part.offsets[-1]])


@dataclass(frozen=True)
class _Sentences:
    stream: Stream

    def __iter__(self) -> Iterator[Block]:
        for block in self.stream:
            if (words := _words_in(block)) < len(block.counts):
                data, offsets, counts = block.rows(words, len(block.counts))
                text, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
                yield Block(text[text != _MARK], offsets - np.arange(len(offsets)), counts)


@dataclass(frozen=True)
class CommonCuts:
    """The places where both kinds of pieces are cut. Those of sentences are the rarer."""

    words: Splitter
    sentences: Splitter

    @property
    def reach(self) -> int:
        return max(self.words.reach, self.sentences.reach)

    def next_cut(self, data: NDArray[np.uint8], start: int) -> int | None:
        while (cut := self.sentences.next_cut(data, start)) is not None:
            if (following := self.words.next_cut(data, cut)) is None or following == cut:
                return following
            start = following
        return None

    def last_cut(self, data: NDArray[np.uint8]) -> int | None:
        while self.words.has_cuts and (cut := self.sentences.last_cut(data)) is not None:
            if self.words.next_cut(data[: cut + self.reach], cut) == cut:
                return cut
            data = data[: cut + self.sentences.reach - 1]
        return None
