"""A source's documents in a seeded random order. Every one comes once before any comes again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Worker
from bytemill.mixing.lists import HASH, DocumentList, ListUnit, Planner
from bytemill.support.permutation import permute

# The documents in a work unit. The more there are, the closer they lie in the list, and share a read.
_SMALLEST_UNIT, _LARGEST_UNIT = 1 << 15, 1 << 19


@dataclass(frozen=True)
class Deck:
    """The documents to draw from. There are `documents` of them, with `tokens`.

    They are those of the shuffled list, but for the first `taken`, and any whose hash is among `excluded`.
    """

    listed: DocumentList
    seed: tuple[int, int]
    documents: int
    tokens: int
    taken: int = 0
    excluded: Offsets | None = None  # sorted

    @classmethod
    def of(cls, listed: DocumentList, seed: tuple[int, int]) -> "Deck":
        return cls(listed, seed, listed.documents, listed.tokens)

    @property
    def epoch_places(self) -> int:
        return self.listed.documents - self.taken

    def deal(self, places: range) -> Offsets:
        """Returns the rows at these places of the endless order, in which epoch follows epoch."""
        count, numbers = self.epoch_places, []
        for epoch in range(places.start // count, -(-places.stop // count)):
            own = np.arange(max(0, places.start - epoch * count), min(count, places.stop - epoch * count))
            numbers.append(permute(own, count, *self.seed, epoch) if epoch else own)
        shuffled = joined(numbers) + self.taken if self.taken else joined(numbers)
        rows = self.listed.take(permute(shuffled, self.listed.documents, *self.seed))
        return rows if self.excluded is None else rows[~among(self.excluded, rows)]


def joined(arrays: Sequence[Offsets]) -> Offsets:
    """Concatenates arrays, but does not copy one that is alone."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def among(hashes: Offsets, rows: Offsets) -> NDArray[np.bool_]:
    """Tells for each row whether its hash is one of `hashes`, which are sorted."""
    found: NDArray[np.bool_] = hashes.take(hashes.searchsorted(rows[:, HASH]), mode="clip") == rows[:, HASH]
    return found


@dataclass(frozen=True)
class Order:
    """As much of a deck's order as its job draws."""

    deck: Deck
    dealt: DocumentList

    def draw(self, targets: Sequence[int]) -> tuple[Offsets, Offsets, Offsets]:
        """Draws as many whole documents as fit in each of these numbers of tokens, which rise.

        Returns the documents and the tokens that each makes, and the rows between the first and the last.
        """
        if not targets[-1]:
            return np.zeros(len(targets), np.int64), np.zeros(len(targets), np.int64), self.dealt.read(0, 0)
        first, rows, bounds = self.dealt.around(targets[0], targets[-1])
        # An empty document would fit, but belongs to the next epoch if this one has been drawn whole.
        most = -(-np.array(targets) // self.deck.tokens) * self.deck.documents
        counts = np.minimum(bounds.searchsorted(targets, "right") - 1, most - first)
        return first + counts, bounds[counts], rows[counts[0] : counts[-1]]


def shuffle(planner: Planner, name: str, decks: Sequence[Deck], quotas: Sequence[int]) -> list[Order]:
    """Deals each deck until it has given more tokens than its quota, or the whole epochs that make it."""
    lists = [planner.joined() for _ in decks]
    while True:
        groups = list(map(_next_places, decks, quotas, lists))
        if not any(groups):
            return [Order(*each) for each in zip(decks, lists, strict=True)]
        more = planner.run(f"shuffling {name}", partial(_deal, decks), groups)
        lists = list(map(planner.joined, lists, more))


def _next_places(deck: Deck, quota: int, dealt: DocumentList) -> list[range]:
    """Returns the places of the units that are likely to give what `dealt` still lacks."""
    if not quota or dealt.tokens > quota:
        return []
    epochs = -(-quota // deck.tokens)
    expected = quota * deck.epoch_places // deck.tokens + 1
    size = min(max(expected // 8, _SMALLEST_UNIT), _LARGEST_UNIT, 2 * expected)
    first, last = len(dealt.files) * size, epochs * deck.epoch_places
    stop = min(last, max(expected, first + first // 4 + 1))
    return [range(start, min(last, start + size)) for start in range(first, stop, size)]


def _deal(decks: Sequence[Deck], unit: ListUnit, _: Worker) -> Iterator[Offsets]:
    yield decks[unit.group].deal(unit.documents)
