"""What takes more than a count of each token: words, lost text, and changed documents."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bytemill.comparison.losses import Losses
from bytemill.comparison.relatives import Encoded, Relatives
from bytemill.corpus import Batch
from bytemill.runtime.batches import count_words


class InBatch(Struct):
    """A long document is spread over batches, so this also says how a batch starts and ends."""

    resumed: bool
    words: int
    starts_in_word: bool
    ends_in_word: bool
    lost: list[int]  # bytes, by tokenizer
    changed: list[NDArray[np.bool_]]  # for each pair of relatives, by document


class Measures:
    """The totals of one source. Any thread may `measure` a batch, and the results are added in order."""

    def __init__(self, losses: Sequence[Losses], relatives: Sequence[Relatives]) -> None:
        self._losses, self._relatives = losses, relatives
        self.needs_ids_of = {index for pair in relatives for index in (pair.first, pair.second)}
        self.words = 0
        self.lost = [0] * len(losses)
        self.changed = [0] * len(relatives)
        self._in_word = False
        self._has_changed = [False] * len(relatives)  # the latest document

    def measure(self, batch: Batch, encoded: Mapping[int, Encoded], threads: int) -> InBatch | None:
        if not len(batch):
            return None
        return InBatch(
            batch.resumed,
            *count_words(batch),
            lost=[each.bytes_lost(batch, threads) for each in self._losses],
            changed=[pair.changed(encoded[pair.first], encoded[pair.second]) for pair in self._relatives],
        )

    def add(self, found: InBatch) -> None:
        self.words += found.words - (found.resumed and self._in_word and found.starts_in_word)
        self._in_word = found.ends_in_word
        self.lost = [total + more for total, more in zip(self.lost, found.lost, strict=True)]
        for index, changed in enumerate(found.changed):
            is_counted = found.resumed and self._has_changed[index]
            changed[0] |= is_counted
            self.changed[index] += int(np.count_nonzero(changed)) - is_counted
            self._has_changed[index] = bool(changed[-1])
