"""From a tally to merges, within a budget."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bytemill.errors import Error, option
from bytemill.runtime import training as kernels
from bytemill.support.progress import Progress
from bytemill.training.bpe.repeats import MOST_REPEATED, repeating_piece
from bytemill.training.budget import MB, Budget
from bytemill.training.tallies.blocks import Block, Stream
from bytemill.training.tallies.pruning import Footprint

# The merger holds the distinct pieces in cells, one for each symbol. A cell takes 4 bytes, the lists of
# positions take at least 6 more for it, and the scratch space for the largest merge takes 4.
_BYTES_PER_CELL = 4 + 6 + 4
# The table of the best pairs, the tables by id, the spellings, and the finished tokenizer in Python.
_BYTES_PER_TOKEN = 1200
_MOST_CELLS = 2**32 - 16
# All new tokens together may have 16 bytes for each id, and up to this many more. Building and saving the
# tokenizer takes about 16 times their size.
_MOST_EXTRA_TOKEN_BYTES = 32 * MB
# Threads share a merge if each gets this many positions. Between merges one works alone, so many gain little.
_LEAST_SHARE = 1024
_MOST_THREADS = 16


class MergeRules(Struct, frozen=True):
    """kernels/train/merger.hpp says what each field means."""

    spellings: list[bytes]
    forbidden: list[bytes]
    merges: int
    longest: int
    least_count: int
    ties_by_bytes: bool
    cells: int
    positions: int
    kept_pairs: int
    most_spelled: int
    threads: int
    least_share: int


@dataclass(frozen=True)
class Start:
    """The tokens that merging starts from, and how pieces are written in them."""

    spellings: list[bytes]  # empty for an id that must not merge
    forbidden: list[bytes]
    symbols: Callable[[Block], tuple[NDArray[np.uint32], NDArray[np.int64]]]


@dataclass(frozen=True)
class MergeStage:
    """The options of merging, which are checked before any text is read."""

    budget: Budget
    vocab_size: int
    ties: str
    min_pair_count: int
    max_token_length: int | None
    threads: int

    def __post_init__(self) -> None:
        if self.ties not in ("ids", "huggingface", "bytes"):
            raise Error(f"{option('ties')} must be ids, huggingface or bytes, not {self.ties!r}")
        for name in ("min_pair_count", "max_token_length"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, int) and value >= 1):
                raise Error(f"{option(name)} must be a whole number of at least 1, not {value!r}")
        if self._room < 4 * MB:
            needed = self.budget.total_for(self.footprint.fixed + 4 * MB)
            raise Error(
                f"{self.budget.total / MB:,.0f} MB of memory is too small for {self.vocab_size:,} tokens: "
                f"{option('memory')} must be at least {needed:,} MB"
            )

    @property
    def footprint(self) -> Footprint:
        return Footprint(_BYTES_PER_TOKEN * self.vocab_size, _BYTES_PER_CELL, _MOST_CELLS)

    @property
    def _room(self) -> int:
        return self.budget.stage - self.footprint.fixed

    def load(
        self, tally: Stream, cells: int, least: int, unit: int, start: Start, merges: int
    ) -> kernels.Merger:
        """Fill a merger with the pieces whose count is at least `least`, which take so many `cells`."""
        spare = self._room - _BYTES_PER_CELL * cells
        rules = MergeRules(
            spellings=start.spellings,
            forbidden=start.forbidden,
            merges=merges,
            longest=min(self.max_token_length or 2**40, 2**40),
            least_count=min(self.min_pair_count * unit, 2**64 - 1) if self.min_pair_count > 1 else 1,
            ties_by_bytes=self.ties == "bytes",
            cells=cells + 1,
            # With spare memory the lists get up to twice the room, and so are rebuilt less often.
            positions=cells * 3 // 2 + min(cells * 3 // 2, spare // 8) + 1,
            kept_pairs=max(2 * merges, 4096),
            most_spelled=16 * self.vocab_size + min(2 * MB + spare // 16, _MOST_EXTRA_TOKEN_BYTES),
            # Each further thread has 40 bytes for each token, and at first a table of all pairs of bytes.
            threads=min(self.threads, _MOST_THREADS, 1 + spare // 8 // (40 * self.vocab_size + 2 * MB)),
            least_share=_LEAST_SHARE,
        )
        merger = kernels.Merger(rules)
        for block in tally:
            if self.max_token_length is None and (piece := repeating_piece(block, least)):
                raise Error(
                    f"a piece of {len(piece):,} bytes, which starts {bytes(piece[:8])!r}, repeats itself for "
                    f"more than the limit of {MOST_REPEATED >> 20} MiB, and would give tokens as long: "
                    f"take it out of the corpus, or set {option('max_token_length')}"
                )
            merger.add(*start.symbols(block), block.counts, min(least, 2**64 - 1))
        return merger


def choose_merges(merger: kernels.Merger, merges: int, progress: Progress) -> NDArray[np.uint32]:
    """Returns the (left, right) of each merge. There are fewer than asked for if the pairs run out."""
    found = bytearray()
    progress("merging", 0, merges, "merges")
    while True:
        try:
            # The first merges are the slowest, so the batches between reports start small and grow.
            batch = merger.run(min(256, 1 + len(found) // 64))
        except Error as error:  # Its one limit is `most_spelled`.
            raise Error(f"{error}: limit their length with {option('max_token_length')}") from None
        if not batch:
            break
        found += batch
        progress("merging", len(found) // 8, merges, "merges")
    if (made := len(found) // 8) < merges:
        progress("merging", made, made, "merges")  # or the last line would show time left
    return np.frombuffer(found, np.uint32).reshape(-1, 2)
