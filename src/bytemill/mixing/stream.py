"""The documents of one split of a mix, in their final order.

The sources are shuffled together in stretches, each of which keeps to the weights. By the end of a stretch,
each source has given as many whole documents as fit in its share of the tokens so far. So a stretch can be
made without those before it. Whole documents leave each source a little short, and a tail makes up for that.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.mixing.file_array import numbers_in_runs
from bytemill.mixing.lists import HASH, LENGTH
from bytemill.mixing.order import Order, joined
from bytemill.support.permutation import permute

_STRETCH = 1 << 20  # tokens
# Stretches are made several at a time, up to either of these.
_BATCH_STRETCHES, _BATCH_DOCUMENTS = 32, 1 << 17


class Overhang(Enum):
    """What becomes of a source's document that would reach beyond the end of the split."""

    CUT = auto()
    KEEP = auto()
    LEAVE = auto()


class Stream:
    """Draws `quotas` tokens from the sources, as nearly as each source's overhang allows."""

    def __init__(
        self, orders: Sequence[Order], quotas: Sequence[int], overhangs: Sequence[Overhang], seed: int
    ) -> None:
        self._orders, self.quotas, self._seed = orders, quotas, seed
        self._total, self._size = sum(quotas), _STRETCH
        self._stretches = -(-self._total // self._size)
        ends = [order.draw([quota]) for order, quota in zip(orders, quotas, strict=True)]
        # What each source gives in all.
        self.input_documents = [documents.item() for documents, _, _ in ends]
        self.input_tokens = [tokens.item() for _, tokens, _ in ends]
        self.cuts_last = False
        self._tail = self._draw_tail(overhangs)
        self.tokens = sum(self.input_tokens)

    def _draw_tail(self, overhangs: Sequence[Overhang]) -> list[Offsets]:
        """Draws one more document of each source, the furthest behind first, until the split is full."""
        lacking = [quota - given for quota, given in zip(self.quotas, self.input_tokens, strict=True)]
        missing, tail = sum(lacking), []
        for number in sorted(range(len(lacking)), key=lambda number: -lacking[number]):
            if missing <= 0 or not lacking[number]:
                break
            drawn = self.input_documents[number]
            row = self._orders[number].dealt.read(drawn, drawn + 1)
            if row.item(0, LENGTH) > missing and overhangs[number] is Overhang.LEAVE:
                continue
            if row.item(0, LENGTH) > missing and overhangs[number] is Overhang.CUT:
                row[0, LENGTH], self.cuts_last = missing, True
            tail.append(row)
            missing -= row.item(0, LENGTH)
            self.input_documents[number] += 1
            self.input_tokens[number] += row.item(0, LENGTH)
        return tail

    def batches(self, start: int, stop: int) -> Iterator[range]:
        """Yields the stretches that have a part in the tokens from `start` to `stop`, a few at a time."""
        first, last = min(start // self._size, self._stretches - 1), stop // self._size + 1
        while last < self._stretches and (behind := stop - self._start_of(last)) >= 0:
            last += 1 + behind // self._size
        last = min(last, self._stretches)
        step = _BATCH_DOCUMENTS * self._stretches // max(1, sum(self.input_documents))
        step = max(1, min(step, _BATCH_STRETCHES))
        return (range(each, min(last, each + step)) for each in range(first, last, step))

    def rows(self, stretches: range) -> tuple[int, Offsets]:
        """Returns the token at which these stretches start, and their documents. The last has the tail."""
        ends = [min(self._total, self._size * each) for each in range(stretches.start, stretches.stop + 1)]
        drawn = self._draw(ends)
        pool = joined([rows for _, _, rows in drawn if len(rows)] or [drawn[0][2]])
        # For each stretch and source, where its documents begin in the pool, and how many there are.
        bounds = np.column_stack([counts - counts[0] for counts, _, _ in drawn])
        bounds += bounds[-1].cumsum() - bounds[-1]
        sizes = np.diff(bounds, axis=0)
        shuffled, done = [], 0
        for end, count in zip(ends[1:], sizes.sum(axis=1).tolist(), strict=True):
            shuffled.append(permute(np.arange(count), count, self._seed, "stretch", end))
            if done:
                shuffled[-1] += done
            done += count
        order = joined(shuffled)
        if min(sizes.shape) > 1:  # The pool has the documents source by source, and not stretch by stretch.
            order = numbers_in_runs(bounds[:-1].ravel(), sizes.ravel()).take(order)
        tail = self._tail if stretches.stop == self._stretches else []
        rows = np.empty((len(order) + len(tail), HASH), np.int64)
        _kernels.take_rows(pool, order, rows)
        for place, row in enumerate(tail, len(order)):
            rows[place] = row[0, :HASH]
        return sum(tokens.item(0) for _, tokens, _ in drawn), rows

    def _start_of(self, stretch: int) -> int:
        return sum(tokens.item() for _, tokens, _ in self._draw([self._size * stretch]))

    def _draw(self, ends: Sequence[int]) -> list[tuple[Offsets, Offsets, Offsets]]:
        pairs = zip(self._orders, self.quotas, strict=True)
        return [order.draw([quota * end // self._total for end in ends]) for order, quota in pairs]
