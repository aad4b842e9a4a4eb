"""Adding up the weighted tallies of corpora, iterables and tally files."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from msgspec import structs

from bytemill.corpus import Corpus, Documents, as_batches
from bytemill.errors import Error, option
from bytemill.jobs.runner import Placement
from bytemill.runtime.engine import thread_count
from bytemill.storage.places import Place
from bytemill.support.mistakes import warn_of_file_names
from bytemill.support.progress import Progress
from bytemill.training.tallies.blocks import Block, multiplied
from bytemill.training.tallies.checkpoint import Checkpoint
from bytemill.training.tallies.counter import Counting
from bytemill.training.tallies.file import Header, Tally, blocks_of, header_of
from bytemill.training.tallies.spills import Spill, Sum

Sources = Documents | Tally | Sequence[Corpus | Tally]
Source = Documents | Tally


def listed(documents: Sources) -> list[Source]:
    """A list of corpora and tallies is several sources. Any other list is one source, of documents."""
    if isinstance(documents, list | tuple) and documents and isinstance(documents[0], Corpus | Tally):
        if not all(isinstance(source, Corpus | Tally) for source in documents):
            raise TypeError("a list of sources may hold only Corpus and Tally objects")
        return list(documents)
    return [documents]  # type: ignore[list-item]


@dataclass
class Totalling:
    """The sum of the sources, once `run` has counted them."""

    sources: list[Source]
    weights: Sequence[float | Fraction] | None
    counting: Counting
    threads: int | None
    progress: Progress

    def __post_init__(self) -> None:
        thread_count(self.threads)
        self.header = self.counting.splitting.header()
        units = [self._unit_of(source) for source in self.sources]
        weights = [1] * len(units) if self.weights is None else list(self.weights)
        if len(weights) != len(units):
            raise Error(
                f"there are {len(weights)} weights for {len(units)} sources: "
                f"give {option('weights', flag='--weight')} one for each, in order"
            )
        # Counts stay whole numbers: with weights of 1 and 0.25, the unit is 4 and the factors are 4 and 1.
        shares = [_fraction(weight) / unit for weight, unit in zip(weights, units, strict=True)]
        self.header = structs.replace(self.header, unit=math.lcm(*(share.denominator for share in shares)))
        self._factors = [int(share * self.header.unit) for share in shares]
        self._texts = [source for source in self.sources if not isinstance(source, Tally)]
        sizes = [source.size if isinstance(source, Corpus) else None for source in self._texts]
        self._done, self._total = 0, None if None in sizes else sum(filter(None, sizes))
        self.checkpoint: Checkpoint | None = None

    def _unit_of(self, source: Source) -> int:
        """What one occurrence counts as in a source. A tally must have been split as this run splits."""
        if not isinstance(source, Tally):
            return 1
        theirs = header_of(source)
        if (theirs.pattern, theirs.tokenizer) != (self.header.pattern, self.header.tokenizer):
            raise Error(
                f"{source.path} was split {_describe(theirs)}, but this run splits {_describe(self.header)}"
            )
        if set(theirs.special_tokens) != set(self.header.special_tokens):
            logging.getLogger("bytemill").info(
                "%s was tallied with other special tokens: any others that its text spells count as text",
                source.path,
            )
        return theirs.unit

    def keep_in(self, folder: Place, unit_size: int | None) -> None:
        corpora = [source for source in self._texts if isinstance(source, Corpus) and source.size is not None]
        if len(corpora) < len(self._texts):
            raise Error(
                "a checkpoint, or work shared among machines, needs files: a stream cannot be read again"
            )
        self.checkpoint = Checkpoint(folder, corpora, self.counting, unit_size)

    def run(self, placement: Placement) -> Iterator[Block] | None:
        """None if other ranks have yet to finish."""
        if self._texts:
            self._advance(0)
        parts = self.checkpoint.count(placement, self.threads, self._advance) if self.checkpoint else []
        if parts is None:
            return None
        total, skipped = Sum(self.counting.folder), 0
        for source, factor in zip(self.sources, self._factors, strict=True):
            if isinstance(source, Tally) or self.checkpoint:
                for part in [source] if isinstance(source, Tally) else parts.pop(0):
                    total.add(multiplied(blocks_of(part), factor))
                    skipped += header_of(part).skipped
                continue
            corpus = source if isinstance(source, Corpus) else None
            threads = thread_count(self.threads)
            batches = (
                self.counting.batches(corpus, threads) if corpus else as_batches(warn_of_file_names(source))
            )
            stream = multiplied(self.counting.count(batches, corpus, threads, self._advance), factor)
            # With several texts, each one's counts go to disk, which frees its tables for the next.
            total.add(stream if len(self._texts) == 1 else Spill(stream, self.counting.folder))
            skipped += corpus.skipped if corpus else 0
        self.header = structs.replace(self.header, skipped=skipped)
        if skipped:
            logging.getLogger("bytemill").warning("the tally lacks %s skipped records", f"{skipped:,}")
        return total.total()

    def _advance(self, count: int) -> None:
        self._done += count
        self.progress("tallying", self._done, self._total)


def _fraction(weight: float | Fraction) -> Fraction:
    if not 1e-6 <= weight < 2**63:
        raise Error(f"a weight must be a number from 0.000001 up to 2^63, not {weight}")
    return Fraction(weight).limit_denominator(10**6)


def _describe(header: Header) -> str:
    return (
        f"by the pattern {header.pattern}"
        if header.pattern
        else f"like tokenizer {str(header.tokenizer)[:8]}"
    )
