"""Fitting shuffled documents into rows of one length, a pool at a time, which bounds memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Worker
from bytemill.mixing.copying import SourceTokens
from bytemill.mixing.file_array import numbers_in_runs
from bytemill.mixing.lists import LENGTH, START, DocumentList, ListUnit, Made
from bytemill.shards.manifest import Job
from bytemill.support.permutation import permute

# In a list of examples, this column has each one's row in its pool.
ROW = 3
# A pool grows by `_STEP` tokens at a time, until it has either of these. A seed's order depends on all three.
_POOL_EXAMPLES, _POOL_ROWS = 1 << 17, 1 << 15
_STEP = 1 << 20


def pools_of(shuffled: DocumentList, length: int) -> Iterator[range]:
    """Yields the documents of each pool."""
    most_tokens = _POOL_ROWS * length
    documents = tokens = first = 0
    bounds = np.zeros(1, np.int64)  # of the rows that were read last, from `first` on
    while tokens < shuffled.tokens:
        start, full = documents, min(tokens + most_tokens, shuffled.tokens)
        while tokens < full and documents - start < _POOL_EXAMPLES:
            target = min(tokens + min(_STEP, most_tokens), shuffled.tokens)
            if target >= bounds.item(-1):
                first, _, bounds = shuffled.around(target, target)
            documents = max(first + int(bounds.searchsorted(target, "right")) - 1, documents + 1)
            tokens = bounds.item(documents - first)
        yield range(start, documents)


def best_fit(sizes: Offsets, length: int) -> tuple[Offsets, Offsets]:
    """Returns the examples' numbers row by row, and how many each row has.

    The longest go first, each into the fullest row that has room for it.
    """
    order, row_sizes = np.empty((2, len(sizes)), np.int64)
    count = _kernels.best_fit(np.ascontiguousarray(sizes), length, order, row_sizes)
    return order, row_sizes[:count]


@dataclass(frozen=True)
class Fitter:
    """Turns a pool of documents into examples that lie row by row, and counts what it had to change."""

    shuffled: DocumentList
    sources: SourceTokens
    job: Job

    def __call__(self, unit: ListUnit, _: Worker) -> Iterator[Made]:
        length, documents = self.job.settings["length"], self.shuffled.rows_of(unit.documents)
        counts = self._shorten_chats(documents) if self.job.has_masks else {}
        examples, lengths = documents, np.ascontiguousarray(documents[:, LENGTH])
        counts["split"] = int(np.count_nonzero(lengths > length))
        if counts["split"] or not lengths.all():
            examples = _pieces(documents, length)
            lengths = examples[:, LENGTH]
        order, row_sizes = best_fit(lengths, length)
        counts["rows"] = count = len(row_sizes)

        # Best fit sorts the rows, so they are shuffled.
        places = permute(np.arange(count), count, self.job.settings["seed"], unit.number, "rows")
        sorted_row = np.empty(count, np.int64)
        sorted_row[places] = np.arange(count)
        sizes = row_sizes[sorted_row]
        order = order.take(numbers_in_runs(row_sizes.cumsum()[sorted_row] - sizes, sizes))
        arranged = np.empty((len(order), ROW + 1), np.int64)
        _kernels.take_rows(examples, order, arranged)
        arranged[:, ROW] = np.arange(count).repeat(sizes)
        yield from (arranged, counts)

    def _shorten_chats(self, documents: Offsets) -> dict[str, int]:
        """Cuts each chat that is longer than a row after a turn, or drops it by making it empty."""
        length = self.job.settings["length"]
        chats = np.flatnonzero(documents[:, LENGTH] > length)
        if self.job.contents == "mixed":
            chats = chats[~self._all_trained(documents[chats])]  # Those are text.
        kept = np.zeros(len(chats), np.int64)
        if self.job.settings["too_long"] == "cut":
            step = max(1, self.sources.window_size // length)
            for first in range(0, len(chats), step):
                kept[first : first + step] = self._whole_turns(documents[chats[first : first + step]], length)
        lost = documents[chats, LENGTH] - kept
        documents[chats, LENGTH] = kept
        counts = {}
        for name, which in (("cut", kept > 0), ("dropped", kept == 0)):
            counts[name], counts[f"{name} tokens"] = int(which.sum()), int(lost[which].sum())
        return counts

    def _whole_turns(self, chats: Offsets, length: int) -> Offsets:
        """Returns where each chat's last trained turn within `length` tokens ends, or 0 if none does.

        A turn ends where training does. With a length of 6, the mask 0 1 1 0 0 1 1 gives 3.
        """
        assert self.sources.masks
        chats[:, LENGTH] = length + 1
        masks = self.sources.masks.gather(chats, len(chats) * (length + 1)).reshape(len(chats), -1)
        is_last = masks[:, 1:-1] > masks[:, 2:]  # The first token is never predicted.
        return np.where(is_last.any(axis=1), length - is_last[:, ::-1].argmax(axis=1), 0)

    def _all_trained(self, documents: Offsets) -> NDArray[np.bool_]:
        assert self.sources.masks
        found, first = np.ones(len(documents), bool), 0
        for window in self.sources.windows(documents):
            mask, sizes = self.sources.masks.gather(window.runs, window.tokens), window.runs[:, LENGTH]
            found[first : first + len(sizes)] &= np.logical_and.reduceat(mask, sizes.cumsum() - sizes)
            first += len(window.ends)
        return found


def _pieces(documents: Offsets, length: int) -> Offsets:
    """Parts each document that is too long into full rows and a tail, and leaves out the empty ones."""
    counts = -(-documents[:, LENGTH] // length)
    pieces = documents.take(np.arange(len(counts)).repeat(counts), axis=0)
    skipped = numbers_in_runs(np.zeros_like(counts), counts) * length
    pieces[:, START] += skipped
    pieces[:, LENGTH] = np.minimum(pieces[:, LENGTH] - skipped, length)
    return pieces
