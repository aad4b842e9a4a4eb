"""Choosing chunks.

The text is encoded once, with offsets, which say about how far a chunk may reach. They are only an estimate,
since a chunk's edges encode differently once their neighbours are gone: " tokenizer" may be one token and
"tokenizer" two. So every chunk is encoded again on its own, and shortened until it fits.
"""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bytemill.errors import Error, option
from bytemill.runtime.chunks.breaks import LONGEST_WORD, Breaks
from bytemill.runtime.engine import Engine
from bytemill.runtime.offsets import locate_texts
from bytemill.runtime.options import PLAIN

# The rest of a text is tried as one chunk if the estimate is over the limit by no more tokens than this.
_SLACK = 4
# A chunk that is still too long after this many corrections is halved.
_RETRIES = 3


def room_for_text(max_tokens: int, overlap: int, added: int) -> int:
    """How many tokens of text a chunk may have, where the post-processor adds `added` of its own."""
    room = operator.index(max_tokens) - added
    if room < 1:
        reason = f", since the tokenizer adds {added} to every text" * (added > 0)
        raise Error(f"{option('max_tokens')} must be at least {added + 1}{reason}, not {max_tokens}")
    if not 0 <= operator.index(overlap) < room:
        raise Error(
            f"{option('overlap')} must be from 0 to {room - 1}, not {overlap}: "
            f"a chunk has room for {room} tokens of text, and one must be new"
        )
    return room


def chunk(engine: Engine, text: str, max_tokens: int, overlap: int, added: int) -> NDArray[np.int64]:
    """The spans of `Tokenizer.chunk`."""
    if not isinstance(text, str):
        raise TypeError(f"the text to chunk must be str, not {type(text).__name__}")
    chunker = _Chunker(engine, text, room_for_text(max_tokens, overlap, added), operator.index(overlap))
    return np.array(list(chunker.spans()), np.int64).reshape(-1, 2)


class _Chunker:
    def __init__(self, engine: Engine, text: str, room: int, overlap: int) -> None:
        self.engine, self.text, self.room, self.overlap = engine, text, room, overlap
        self.breaks = Breaks(text)
        offsets = locate_texts(engine, [text], PLAIN, "char").spans
        # Of each token. Python's bisection over a memoryview is several times as fast as a call of numpy's.
        self.starts, self.ends = offsets[:, 0].data, offsets[:, 1].data
        self.stop = self.breaks.end_before(0, len(text))
        self.token_count = bisect_left(self.starts, self.stop)

    def spans(self) -> Iterator[tuple[int, int]]:
        # `fresh` is where the text starts that no chunk has yet. With an overlap, `start` lies before it.
        start = fresh = self.breaks.start_after(0)
        while fresh < self.stop:
            end = self._end(start, fresh)
            if end is None and start < fresh:
                start = fresh
                continue
            if end is None:
                end = self.breaks.grapheme_end(start)
                yield from self._parts_of_grapheme(start, end)
                start = fresh = self.breaks.start_after(end)
                continue
            yield start, end
            fresh = self.breaks.start_after(end)
            shared = self._shared_start(start, end) if self.overlap and fresh < self.stop else None
            start = fresh if shared is None else shared

    def _count(self, start: int, end: int) -> int:
        text = self.text[start:end]
        if (ids := self.engine.encoder.encode_prompt(text, PLAIN, False, 1)) is not None:
            return len(ids) // 4
        return len(self.engine.encode_texts([text], PLAIN, None, width=0))

    def _place(self, token: int) -> int:
        """Where a token starts."""
        return self.starts[token] if token < self.token_count else self.stop

    def _end(self, start: int, fresh: int) -> int | None:
        """The end of a chunk that starts at `start` and fits. None if not even one new grapheme does."""
        first = bisect_right(self.ends, start)
        if self.token_count - first <= self.room + _SLACK and self._count(start, self.stop) <= self.room:
            return self.stop
        # A break is near the limit if it lies in the second half of what the chunk can add.
        near = max(self._place(first + (self.overlap * (start < fresh) + self.room + 1) // 2), fresh + 1)
        limit = min(self._place(first + self.room), self.stop - 1)
        retries = 0
        while (end := self._break(start, fresh, near, limit)) > fresh:
            excess = self._count(start, end) - self.room
            if excess <= 0:
                return end
            # An estimate can be far out: one unknown token may stand for a word whose parts have many tokens.
            retries += 1
            too_far = min(end, limit)
            limit = self._place(max(bisect_left(self.starts, end) - excess, 0))
            if retries > _RETRIES:
                limit = (fresh + too_far) // 2
            elif not fresh < limit < too_far:
                limit = too_far - 1
        return None

    def _break(self, start: int, fresh: int, near: int, limit: int) -> int:
        """The best place to end a chunk, up to `limit`. It is `fresh` or less if there is none."""
        breaks = self.breaks
        if limit <= fresh:
            return fresh
        # White space at the limit costs nothing, and may turn out to end a paragraph.
        reach = breaks.skip_spaces(limit)
        at = breaks.best(min(near, limit), reach)
        if at is None:
            at = self._before_long_word(fresh, limit) or breaks.last_clause(near, limit) or limit
        end = breaks.end_before(start, at)
        return end if end > fresh else breaks.end_before(start, limit)

    def _before_long_word(self, fresh: int, limit: int) -> int | None:
        """The space before the word that `limit` lies in, if that word would fit a chunk of its own."""
        space = self.breaks.last_space(fresh + 1, limit)
        if space is None:
            return None
        reach = self._place(bisect_right(self.ends, space + 1) + self.room + _SLACK)
        end = self.breaks.next_space(limit, reach + 1) or (self.stop if reach == self.stop else None)
        return space if end and self._count(space + 1, end) <= self.room else None

    def _shared_start(self, start: int, end: int) -> int | None:
        """Where the next chunk starts, so that it shares as many whole words with this one as it may."""
        breaks = self.breaks
        token = max(bisect_left(self.starts, end) - self.overlap, 0)
        at = max(self._place(token), start + 1)
        while at < end:
            word_start = max(at - LONGEST_WORD, start)
            in_word = word_start == start or breaks.last_space(word_start, at + 1) is not None
            space = breaks.next_space(at - 1, at + LONGEST_WORD) if in_word else None
            at = at if space is None else space
            if (inside := breaks.grapheme_start(start, at)) < at:
                at = breaks.grapheme_end(inside)
            at = breaks.start_after(at)
            if not start < at < end:
                break
            excess = self._count(at, end) - self.overlap
            if excess <= 0:
                return at
            token = max(token, bisect_right(self.ends, at)) + excess
            at = max(self._place(token), at + 2)
        return None

    def _parts_of_grapheme(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The grapheme whole if it fits, and else in runs of characters that do."""
        if self._count(start, end) <= self.room:
            yield start, end
            return
        while (start := self.breaks.skip_spaces(start)) < end:
            if (count := self._count(start, start + 1)) > self.room:
                raise Error(
                    f"{option('max_tokens')} leaves room for {self.room} of the text's tokens, but character "
                    f"{start:,} (U+{ord(self.text[start]):04X}) alone has {count}"
                )
            size = step = 1
            while step:
                fits = start + size + step <= end and self._count(start, start + size + step) <= self.room
                size += step * fits
                step = step * 2 if fits and size == step * 2 else step // 2
            yield start, start + size
            start += size
