"""From tallies to merges, within a budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from bytemill.errors import Error, option
from bytemill.runtime import training as kernels
from bytemill.support.progress import Progress
from bytemill.training.bpe.origins import Merges, Origin, Start
from bytemill.training.bpe.parity import Parity
from bytemill.training.bpe.repeats import MOST_REPEATED, repeating_piece
from bytemill.training.bpe.token_rules import TokenRule
from bytemill.training.budget import MB, Budget
from bytemill.training.tallies.blocks import Block, mapped
from bytemill.training.tallies.census import Census, Counts
from bytemill.training.tallies.pruning import Pruning
from bytemill.training.tallies.sampling import sampled

# The merger holds the distinct pieces in cells, one for each symbol. A cell takes 4 bytes, the lists of
# positions take at least 6 more for it, and the scratch space for the largest merge takes 4.
_BYTES_PER_CELL = 4 + 6 + 4
# The table of the best pairs, the tables by id, the spellings, and the finished tokenizer in Python.
_BYTES_PER_TOKEN = 1200
# A source that is kept apart has tables by id, and a ranking of at least _LEAST_KEPT pairs.
_BYTES_PER_SOURCE, _BYTES_PER_SOURCE_AND_TOKEN = MB, 40
_LEAST_KEPT = 4096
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
    token_rules: Sequence[TokenRule]
    reserved: dict[bytes, int]
    merges: int
    longest: int
    least_count: int
    ties: int
    sources: int
    ranked_sources: int
    cells: int
    positions: int
    kept_pairs: int
    most_spelled: int
    threads: int
    least_share: int


@dataclass(frozen=True)
class Pieces:
    """What a vocabulary is learned from: for each source, its chosen pieces, written in `start`'s tokens."""

    start: Start
    sources: list[Counts]
    parallel: list[Counts]  # a text for each source, or none

    @property
    def cells(self) -> int:
        return sum(counts.cells for counts in (*self.sources, *self.parallel))


@dataclass(frozen=True)
class MergeStage:
    """The options of merging, which are checked before any text is read."""

    budget: Budget
    tokens: int  # the most that there will be
    min_count: int
    min_pair_count: int
    max_token_length: int | None
    seed: int
    parity: Parity | None
    threads: int
    progress: Progress
    name: str = "merging"  # in the progress

    def __post_init__(self) -> None:
        for name in ("min_count", "min_pair_count", "max_token_length"):
            if (value := getattr(self, name)) is not None and not (isinstance(value, int) and value >= 1):
                raise Error(f"{option(name)} must be a whole number of at least 1, not {value!r}")
        if not (isinstance(self.seed, int) and 0 <= self.seed < 2**64):
            raise Error(f"{option('seed')} must be a whole number from 0 to 2^64 - 1, not {self.seed!r}")
        if self.budget.stage - self._fixed < 4 * MB:
            raise Error(
                f"{self.budget.total / MB:,.0f} MB of memory is too small for a vocabulary of this size: "
                f"{option('memory')} must be at least {self.budget.total_for(self._fixed + 4 * MB):,} MB"
            )

    @property
    def _fixed(self) -> int:
        apart = self.parity.tallies if self.parity else 0
        per_token = _BYTES_PER_TOKEN + _BYTES_PER_SOURCE_AND_TOKEN * apart
        return per_token * self.tokens + _BYTES_PER_SOURCE * apart

    def pieces(self, origin: Origin, sources: list[Counts], parallel: list[Counts], size: int) -> Pieces:
        """Choose the pieces that fit, and the tokens from which a vocabulary of `size` starts."""
        measured, room = sum(counts.cells for counts in parallel), size - origin.fixed_ids
        fixed = self._fixed + _BYTES_PER_CELL * measured
        pruning = Pruning(self.min_count, self.budget, fixed, _BYTES_PER_CELL, _MOST_CELLS - measured)
        if self.min_count == 1 and origin.splitting.has_sentences:
            start = origin.start([counts.blocks for counts in sources], 0, room)
            chosen = sampled([self._written(counts, start) for counts in sources], pruning, self.seed)
        else:
            least = pruning.least_count(Census.sum(counts.census for counts in sources), sources[0].unit)
            start = origin.start([counts.blocks for counts in sources], least, room)
            chosen = [self._written(replace(counts, least=least), start) for counts in sources]
        return Pieces(start, chosen, [self._written(counts, start) for counts in parallel])

    def _written(self, counts: Counts, start: Start) -> Counts:
        def in_symbols(block: Block) -> Block:
            if self.max_token_length is None and (piece := repeating_piece(block, counts.least)):
                raise Error(
                    f"a piece of {len(piece):,} bytes, which starts {bytes(piece[:8])!r}, repeats itself for "
                    f"more than the limit of {MOST_REPEATED >> 20} MiB, and would give tokens as long: "
                    f"take it out of the corpus, or set {option('max_token_length')}"
                )
            return Block(*start.symbols(block), block.counts)

        return replace(counts, blocks=mapped(in_symbols, counts.blocks))

    def merges(self, pieces: Pieces, new_ids: int) -> Merges:
        """Merge until so many new ids are taken, or the pairs run out."""
        merger = kernels.Merger(self._rules(pieces, new_ids))
        for source, counts in enumerate((*pieces.sources, *pieces.parallel)):
            for block in counts.blocks:
                merger.add(block, min(counts.least, 2**64 - 1), source)
        if self.parity is None:
            return self._run(lambda count: merger.run(count, None), new_ids)
        return self._run(self.parity.turns(merger, pieces.sources), new_ids)

    def _rules(self, pieces: Pieces, merges: int) -> MergeRules:
        start, cells, ranked = pieces.start, pieces.cells, len(pieces.sources)
        spare = self.budget.stage - self._fixed - _BYTES_PER_CELL * cells
        least_count = self.min_pair_count * pieces.sources[0].unit if self.min_pair_count > 1 else 1
        return MergeRules(
            spellings=start.spellings,
            forbidden=start.forbidden,
            token_rules=start.rules,
            reserved=start.reserved,
            merges=merges,
            longest=min(self.max_token_length or 2**40, 2**40),
            least_count=min(least_count, 2**64 - 1),
            ties=start.ties,
            sources=ranked + len(pieces.parallel),
            ranked_sources=ranked,
            cells=cells + 1,
            # With spare memory the lists get up to twice the room, and so are rebuilt less often.
            positions=cells * 3 // 2 + min(cells * 3 // 2, spare // 8) + 1,
            kept_pairs=max(2 * merges // ranked, _LEAST_KEPT),
            most_spelled=16 * self.tokens + min(2 * MB + spare // 16, _MOST_EXTRA_TOKEN_BYTES),
            # Each further thread has 40 bytes for each token, and at first a table of all pairs of bytes.
            threads=min(self.threads, _MOST_THREADS, 1 + spare // 8 // (40 * self.tokens + 2 * MB)),
            least_share=_LEAST_SHARE,
        )

    def _run(self, run: Callable[[int], bytearray], merges: int) -> Merges:
        found, made = bytearray(), 0
        self.progress(self.name, 0, merges, "merges")
        while True:
            try:
                # The first merges are the slowest, so the batches between reports start small and grow.
                batch = run(min(256, 1 + made // 8))
            except Error as error:  # Its one limit is `most_spelled`.
                raise Error(f"{error}: limit their length with {option('max_token_length')}") from None
            if not batch:
                break
            found += batch
            self.progress(self.name, min(made := len(found) // 12, merges), merges, "merges")
        if made < merges:
            self.progress(self.name, made, made, "merges")  # or the last line would show time left
        return np.frombuffer(found, np.uint32).reshape(-1, 3)
