"""What takes more than a count of each token: words, lost text, and changed documents."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bytemill.comparison.losses import Losses
from bytemill.comparison.relatives import Encoded, Relatives
from bytemill.corpus import Batch
from bytemill.corpus.batch import Bytes, pack
from bytemill.corpus.buffers import borrow

# The white space of `str.split` that is not ASCII.
_WIDE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_BLOCK = 96 << 10  # Arrays of this size stay in the cache, and take no fresh memory.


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
        texts = pack(batch)
        space = white_space(texts.data)
        starts_word = borrow(len(space)).view(bool)
        np.greater(space[:-1], space[1:], out=starts_word[1:])
        filled = texts.starts[texts.starts < texts.ends]
        starts_word[filled] = ~space[filled]
        return InBatch(
            batch.resumed,
            int(np.count_nonzero(starts_word)),
            starts_in_word=bool(texts.ends[0] > 0 and not space[0]),
            ends_in_word=bool(texts.ends[-1] > texts.starts[-1] and not space[-1]),
            lost=[each.bytes_lost(batch, space, threads) for each in self._losses],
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


def white_space(data: Bytes) -> NDArray[np.bool_]:
    """Returns for each byte of UTF-8 whether it belongs to white space."""
    space, found_leads = borrow(len(data)).view(bool), [np.empty(0, np.intp)]
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        space[start : start + _BLOCK] = (block - np.uint8(9) < 5) | (block - np.uint8(28) < 5)
        if block.max() >= 0xC2:
            found_leads.append(start + np.flatnonzero((block == 0xC2) | (block - np.uint8(0xE1) < 3)))
    leads = np.concatenate(found_leads)
    first, second, third = (data.take(leads + step, mode="clip").astype(np.int32) for step in range(3))
    following = first << 16 | second << 8 | third
    for length in (2, 3):
        codes = [int.from_bytes(each, "big") for each in map(str.encode, _WIDE_SPACES) if len(each) == length]
        found = leads[np.isin(following >> 8 * (3 - length), codes)]
        space[found[:, None] + np.arange(length)] = True
    return space
