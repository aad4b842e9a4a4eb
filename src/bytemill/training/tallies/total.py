"""Adding up the weighted tallies of several sources."""

import logging
import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path

from msgspec import structs

from bytemill.corpus import Corpus, as_batches
from bytemill.errors import Error, marked, option
from bytemill.jobs.runner import Placement
from bytemill.runtime.engine import thread_count
from bytemill.storage import places
from bytemill.storage.files import cache_folder
from bytemill.storage.places import Place
from bytemill.support.mistakes import refuse_file_names
from bytemill.support.progress import Progress
from bytemill.training.budget import Budget
from bytemill.training.tallies.blocks import Block, Stream, multiplied
from bytemill.training.tallies.counter import PieceCounter, Splitting
from bytemill.training.tallies.file import Header, Tally, blocks_of, header_of, save_tally
from bytemill.training.tallies.sources import Source
from bytemill.training.tallies.spills import Spill, Sum

_log = logging.getLogger("bytemill")


class EmptyCorpusError(Error):
    def __str__(self) -> str:
        return "the corpus is empty: it holds no text that the pattern matches"


class Total:
    """The sum of the sources. Its options are checked at once, and `counted` reads the text."""

    def __init__(
        self,
        sources: list[Source],
        weights: Sequence[float | Fraction] | None,
        splitting: Splitting,
        budget: Budget,
        threads: int | None,
        progress: Progress,
    ) -> None:
        thread_count(threads)
        special = splitting.left_out
        sources = [
            each.with_special_tokens(special) if isinstance(each, Corpus) else each for each in sources
        ]
        self._sources, self._splitting, self._budget = sources, splitting, budget
        self._threads, self._progress = threads, progress
        self._weighted = weights is not None
        self.header = splitting.header()
        self.spill_folder: Path | None = None
        self._checkpoint: Place | None = None
        units = [self._unit_of(source) for source in sources]
        weights = [1] * len(units) if weights is None else list(weights)
        if len(weights) != len(units):
            raise Error(
                f"there are {len(weights)} weights for {len(units)} sources: "
                f"give {option('weights', flag='--weight')} one for each, in order"
            )
        # Counts stay whole numbers: with weights of 1 and 0.25, the unit is 4 and the factors are 4 and 1.
        shares = [_fraction(weight) / unit for weight, unit in zip(weights, units, strict=True)]
        self.header = structs.replace(self.header, unit=math.lcm(*(share.denominator for share in shares)))
        self._factors = [int(share * self.header.unit) for share in shares]
        self._texts = [source for source in sources if not isinstance(source, Tally)]
        sizes = [source.size if isinstance(source, Corpus) else None for source in self._texts]
        self._done, self._total = 0, None if None in sizes else sum(filter(None, sizes))

    def _unit_of(self, source: Source) -> int:
        """Returns what one occurrence counts as in a source. A tally must be split as this run splits."""
        if not isinstance(source, Tally):
            return 1
        theirs = header_of(source)
        if (theirs.pattern, theirs.tokenizer) != (self.header.pattern, self.header.tokenizer):
            raise Error(
                f"{source.path} was split {_describe(theirs)}, but this run splits {_describe(self.header)}"
            )
        if set(theirs.special_tokens) != set(self.header.special_tokens):
            _log.info(
                "%s was tallied with other special tokens: any others that its text spells count as text",
                source.path,
            )
        return theirs.unit

    @contextmanager
    def counted(
        self, folder: Place | None, unit_size: int | None, placement: Placement, *, temporary: bool = False
    ) -> Iterator[Iterator[Block] | None]:
        """Count the texts, and yield the stream of the sum, or None if other ranks have yet to finish.

        `folder` is a checkpoint, which is locked during the block. A `temporary` one is then removed.
        """
        folder = self._checkpoint = None if folder is None else folder.absolute()
        self.spill_folder = places.local_path(folder)
        counter = PieceCounter(self._splitting, self._budget, self.spill_folder)
        corpora = [source for source in self._texts if isinstance(source, Corpus) and source.size is not None]
        if folder is None and unit_size is not None:
            raise Error(f"{option('unit_size')} applies only with a checkpoint, ranks or Ray")
        if folder is not None and len(corpora) < len(self._texts):
            raise Error(
                "a checkpoint, or work shared among machines, needs files: a stream cannot be read again"
            )
        with _naming_the_file(), ExitStack() as stack:
            if self._texts:
                self._advance(0)
            if folder is None:
                yield self._sum(counter, None)
            else:
                from bytemill.training.tallies.checkpoint import Checkpoint  # Most runs need no locks.

                checkpoint = Checkpoint(folder, corpora, counter, unit_size)
                lock = stack.enter_context(checkpoint.held(placement, temporary))
                parts = checkpoint.count(lock, placement, self._threads, self._advance)
                yield None if parts is None else self._sum(counter, parts)

    def _sum(self, counter: PieceCounter, parts: list[list[Tally]] | None) -> Iterator[Block]:
        """Add up the sources. `parts` has each text's tallies, if a checkpoint has counted them."""
        total, skipped, threads = Sum(self.spill_folder), 0, thread_count(self._threads)
        for source, factor in zip(self._sources, self._factors, strict=True):
            tallies = [source] if isinstance(source, Tally) else parts.pop(0) if parts else []
            for part in tallies:
                total.add(multiplied(blocks_of(part), factor))
                skipped += header_of(part).skipped
            if isinstance(source, Tally) or parts is not None:
                continue
            corpus = source if isinstance(source, Corpus) else None
            batches = counter.batches(corpus, threads) if corpus else as_batches(refuse_file_names(source))
            stream = multiplied(counter.count(batches, corpus, threads, self._advance), factor)
            # With several texts, each one's counts go to disk, which frees its tables for the next.
            total.add(stream if len(self._texts) == 1 else Spill(stream, self.spill_folder))
            skipped += corpus.skipped if corpus else 0
        self.header = structs.replace(self.header, skipped=skipped)
        if skipped:
            _log.warning("the tally lacks %s skipped records", f"{skipped:,}")
        if (first := next(stream := total.total(), None)) is None:
            raise EmptyCorpusError
        return chain([first], stream)

    @contextmanager
    def kept_on_failure(self, counts: Stream) -> Iterator[None]:
        """If training fails in the block, see that the text need not be counted again, and say so."""
        try:
            yield
        except (Error, MemoryError) as error:
            if not self._texts:
                raise
            cause = marked(error) if isinstance(error, Error) else "out of memory"
            raise Error(f"{cause}. {self._keep(counts)}") from None

    def _keep(self, counts: Stream) -> str:
        """Save the counts where only this user can read them. Returns a sentence that says where."""
        if self._checkpoint:
            return f"The counts are kept in {self._checkpoint}, so the text is not read again"
        # A cluster empties the temporary folder when a job ends, so it is the second choice.
        for parent in (cache_folder(), Path(tempfile.gettempdir())):
            try:
                parent.mkdir(parents=True, exist_ok=True)
                path = Path(tempfile.mkdtemp(prefix="tally-", dir=parent), "tally.arrow")
                save_tally(path, self.header, counts)
            except OSError as error:
                failure = error.strerror
            else:
                tally = option(f"bytemill.Tally({str(path)!r})", flag=str(path))
                weighted = f" and without {option('weights', flag='--weight')}" if self._weighted else ""
                return (
                    f"The counts are kept: train on {tally} in place of the sources{weighted}, then delete it"
                )
        return f"The counts could not be kept: {failure}"

    def _advance(self, count: int) -> None:
        self._done += count
        self._progress("tallying", self._done, self._total)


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


@contextmanager
def _naming_the_file() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise Error(f"{error.filename}: {error.strerror}") from None
