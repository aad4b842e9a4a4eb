"""Adding up the weighted tallies of several sources."""

import logging
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec import structs

from bytemill.corpus import Corpus
from bytemill.errors import Error, marked, option
from bytemill.jobs.runner import Placement
from bytemill.runtime.engine import thread_count
from bytemill.storage import places
from bytemill.storage.places import Place
from bytemill.support.cache import cache_folder
from bytemill.support.mistakes import refuse_file_names
from bytemill.support.progress import Progress
from bytemill.training.budget import Budget
from bytemill.training.tallies.blocks import Stream, mapped, times
from bytemill.training.tallies.census import Census, Counts
from bytemill.training.tallies.counter import PieceCounter, Splitting
from bytemill.training.tallies.file import Header, Tally, blocks_of, header_of, save_tally
from bytemill.training.tallies.sources import Source
from bytemill.training.tallies.spills import Spill, Sum, stored

_log = logging.getLogger("bytemill")


class EmptyCorpusError(Error):
    def __str__(self) -> str:
        return "the corpus is empty: it holds no text that the pattern matches"


class Total:
    """The sum of the sources, or with `apart` each by itself. `counted` reads the text."""

    def __init__(
        self,
        sources: list[Source],
        weights: Sequence[float | Fraction] | None,
        splitting: Splitting,
        budget: Budget,
        threads: int | None,
        progress: Progress,
        *,
        temperature: float | None = None,
        apart: bool = False,
    ) -> None:
        thread_count(threads)
        _check_temperature(temperature, weights, len(sources))
        special = splitting.left_out
        sources = [
            each.with_special_tokens(special) if isinstance(each, Corpus) else each for each in sources
        ]
        self._sources, self._splitting, self._budget = sources, splitting, budget
        self._threads, self._progress = threads, progress
        self._temperature, self._apart = temperature, apart
        self._weighting = "" if weights is None else option("weights", flag="--weight")
        if temperature is not None:
            self._weighting = option("temperature")
        self.header = splitting.header()
        self.spill_folder: Path | None = None
        self._checkpoint: Place | None = None
        units = self._units = [self._unit_of(source) for source in sources]
        weights = [1] * len(units) if weights is None else list(weights)
        if len(weights) != len(units):
            raise Error(
                f"there are {len(weights)} weights for {len(units)} sources: "
                f"give {option('weights', flag='--weight')} one for each, in order"
            )
        self._weigh(weights)
        self._texts = [source for source in sources if not isinstance(source, Tally)]
        sizes = [source.size if isinstance(source, Corpus) else None for source in self._texts]
        self._done, self._total = 0, None if None in sizes else sum(filter(None, sizes))

    def _weigh(self, weights: Sequence[float | Fraction]) -> None:
        # Counts stay whole numbers: with weights of 1 and 0.25, the unit is 4 and the factors are 4 and 1.
        shares = [_fraction(weight) / unit for weight, unit in zip(weights, self._units, strict=True)]
        self.header = structs.replace(self.header, unit=math.lcm(*(share.denominator for share in shares)))
        self._factors = [int(share * self.header.unit) for share in shares]

    def _unit_of(self, source: Source) -> int:
        """Returns what one occurrence counts as in a source. A tally must be split as this run splits."""
        if not isinstance(source, Tally):
            return 1
        theirs = header_of(source)
        if (theirs.pattern, theirs.tokenizer) != (self.header.pattern, self.header.tokenizer):
            raise Error(
                f"{source.path} was split {_describe(theirs)}, but this run splits {_describe(self.header)}: "
                "give `tally` the options that choose the recipe, as you give them to `train`"
            )
        if set(theirs.special_tokens) != set(self.header.special_tokens):
            _log.info(
                "%s was tallied with other special tokens: any others that its text spells count as text",
                source.path,
            )
        return theirs.unit

    def check(self, folder: Place | None, unit_size: int | None) -> list[Corpus]:
        """Check the options of a checkpoint. Returns the texts that can be read again."""
        corpora = [source for source in self._texts if isinstance(source, Corpus) and source.size is not None]
        if folder is None and unit_size is not None:
            raise Error(f"{option('unit_size')} applies only with a checkpoint, ranks or Ray")
        if folder is not None and len(corpora) < len(self._texts):
            raise Error(
                "a checkpoint, or work shared among machines, needs files: a stream cannot be read again"
            )
        return corpora

    @contextmanager
    def counted(
        self, folder: Place | None, unit_size: int | None, placement: Placement, *, temporary: bool = False
    ) -> Iterator[list[Stream] | None]:
        """Count the texts, and yield the sum or each source, or None if other ranks have yet to finish.

        `folder` is a checkpoint, which is locked during the block. A `temporary` one is then removed.
        """
        folder = self._checkpoint = None if folder is None else folder.absolute()
        self.spill_folder = places.local_path(folder)
        counter = PieceCounter(self._splitting, self._budget, self.spill_folder)
        corpora = self.check(folder, unit_size)
        with _naming_the_file(), ExitStack() as stack:
            if self._texts:
                self._advance(0)
            if folder is None:
                yield self._streams(counter, None)
            else:
                from bytemill.training.tallies.checkpoint import Checkpoint  # Most runs need no locks.

                checkpoint = Checkpoint(folder, corpora, counter, unit_size)
                lock = stack.enter_context(checkpoint.held(placement, temporary))
                parts = checkpoint.count(lock, placement, self._threads, self._advance)
                yield None if parts is None else self._streams(counter, parts)

    def tallies(self, folder: Place | None = None, unit_size: int | None = None) -> list[Counts]:
        """Count the texts, and keep the sum or each source to be read again."""
        with self.counted(folder, unit_size, Placement()) as streams:
            assert streams is not None
            if not self._apart:
                streams = [stored(streams[0], self._budget.finished_tally, self.spill_folder)]
            return [Counts.of(stream, self.header.unit) for stream in streams]

    def _streams(self, counter: PieceCounter, parts: list[list[Tally]] | None) -> list[Stream]:
        sources: Iterable[Stream] = self._each_source(counter, parts)
        if self._temperature is not None or self._apart:
            room = self._budget.finished_tally // len(self._sources) if self._apart else 0
            sources = [stored(stream, room, self.spill_folder) for stream in sources]
            sizes = [Census.of(each).text() / unit for each, unit in zip(sources, self._units, strict=True)]
            if not all(sizes):
                raise Error(
                    f"source {sizes.index(0) + 1} of {len(sizes)} is empty, so it cannot get its share"
                )
            if self._temperature is not None:
                self._weigh(weights := _balancing(sizes, self._temperature))
                _log.info("the sources' weights are %s", ", ".join(f"{float(each):g}" for each in weights))
        elif len(self._texts) > 1:  # Each one's counts go to disk, which frees its tables for the next.
            sources = (
                stream if isinstance(source, Tally) else Spill(stream, self.spill_folder)
                for source, stream in zip(self._sources, sources, strict=True)
            )
        weighted = (mapped(partial(times, self._factors[index]), each) for index, each in enumerate(sources))
        if self._apart:
            return list(weighted)
        if (first := next(stream := Sum(self.spill_folder, weighted).total(), None)) is None:
            raise EmptyCorpusError
        return [chain([first], stream)]

    def _each_source(self, counter: PieceCounter, parts: list[list[Tally]] | None) -> Iterator[Stream]:
        """Counts one source at a time. `parts` has each text's tallies, if a checkpoint has counted them."""
        skipped = 0
        for source in self._sources:
            if isinstance(source, Tally) or parts is not None:
                tallies = [source] if isinstance(source, Tally) else parts.pop(0) if parts else []
                skipped += sum(header_of(tally).skipped for tally in tallies)
                yield Sum(self.spill_folder, map(blocks_of, tallies)).total()
            else:
                yield counter.count(refuse_file_names(source), thread_count(self._threads), self._advance)
                skipped += source.skipped if isinstance(source, Corpus) else 0
        self.header = structs.replace(self.header, skipped=skipped)
        if skipped:
            _log.warning("the tally lacks %s skipped records", f"{skipped:,}")

    @contextmanager
    def kept_on_failure(self, counts: list[Stream]) -> Iterator[None]:
        """If training fails in the block, see that the text need not be counted again, and say so."""
        try:
            yield
        except (Error, MemoryError) as error:
            if not self._texts:
                raise
            cause = marked(error) if isinstance(error, Error) else "out of memory"
            raise Error(f"{cause}. {self._keep(counts)}") from None

    def _keep(self, counts: list[Stream]) -> str:
        """Save the counts where only this user can read them. Returns a sentence that says where."""
        if self._checkpoint:
            return f"The counts are kept in {self._checkpoint}, so the text is not read again"
        # A cluster empties the temporary folder when a job ends, so it is the second choice.
        for parent in (cache_folder(), Path(tempfile.gettempdir())):
            try:
                parent.mkdir(parents=True, exist_ok=True)
                folder = Path(tempfile.mkdtemp(prefix="tally-", dir=parent))
                paths = [folder / f"tally-{number}.arrow" for number in range(1, len(counts) + 1)]
                for path, stream in zip(paths, counts, strict=True):
                    save_tally(path, self.header, stream)
            except OSError as error:
                failure = error.strerror
            else:
                tally = " and ".join(option(f"bytemill.Tally({str(p)!r})", flag=str(p)) for p in paths)
                weighted = f" and without {self._weighting}" if self._weighting else ""
                advice = f"train on {tally} in place of the sources{weighted}, then delete {folder}"
                return f"The counts are kept: {advice}"
        return f"The counts could not be kept: {failure}"

    def _advance(self, count: int) -> None:
        self._done += count
        self._progress("tallying", self._done, self._total)


def _fraction(weight: float | Fraction) -> Fraction:
    if not 1e-6 <= weight < 2**63:
        raise Error(f"a weight must be a number from 0.000001 up to 2^63, not {weight}")
    return Fraction(weight).limit_denominator(10**6)


def _check_temperature(temperature: float | None, weights: object, sources: int) -> None:
    if temperature is None:
        return
    if not temperature >= 1:
        exponent = (
            f": an exponent of {temperature} is a temperature of {1 / temperature:.3g}"
            if temperature > 0
            else ""
        )
        raise Error(f"{option('temperature')} must be at least 1, not {temperature}{exponent}")
    if weights is not None:
        raise Error(f"{option('weights', flag='--weight')} cannot be given with {option('temperature')}")
    if sources < 2:
        raise Error(f"{option('temperature')} balances several sources, and there is only one")


def _balancing(sizes: list[float], temperature: float) -> list[Fraction]:
    """Returns the weights that make each source's share proportional to its size to the 1 / temperature.

    The largest source has the weight 1, and the others are rounded to thousandths.
    """
    return [Fraction(round(1000 * (max(sizes) / size) ** (1 - 1 / temperature)), 1000) for size in sizes]


def _describe(header: Header) -> str:
    if header.pattern:
        return f"by the pattern {header.pattern}" + (", and for superwords" if header.tokenizer else "")
    return f"like tokenizer {str(header.tokenizer)[:8]}"


@contextmanager
def _naming_the_file() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise Error(f"{error.filename}: {error.strerror}") from None
