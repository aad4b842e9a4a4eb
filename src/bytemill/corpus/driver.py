"""The one loop over documents, which every job uses.

    with Driver(threads) as driver:
        for done in driver.run(corpus, lambda batch, threads: count(batch), cuts):
            total += done.result

Each thread takes a batch all the way: it reads and decompresses it, parses it, and does the job's work on it.
Those are a few native calls on megabytes, so the GIL is seldom held. Threads share a file or take one each,
as `support/crew.py` shows. The caller gets the results, the bad records and any error in the corpus's order.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from bytemill.corpus.batch import BATCH_SIZE, BadRecord, Batch, Cuts, Offsets, Unparsed
from bytemill.corpus.buffers import release_spares
from bytemill.corpus.corpus import Corpus
from bytemill.corpus.documents import Documents, as_batches
from bytemill.corpus.formats import named_kind
from bytemill.corpus.units import Unit
from bytemill.errors import InvalidTextError
from bytemill.storage.listing import File
from bytemill.support.crew import Crew, Lane

Item = TypeVar("Item")
Result = TypeVar("Result")
# It is given a batch, and the threads that it may use for it. That is one, unless others have nothing to do.
# It may add records that it finds bad to the batch's `skipped`.
Work = Callable[[Batch, int], Result]

# A batch costs about 0.4 ms under the GIL, and a buffer the first touch of its memory. So batches grow with
# the corpus, from BATCH_SIZE up to this.
LARGEST_BATCH = 16 << 20
_LEAST_BATCHES = 64
_COMPRESSION = 3  # about how much more text a compressed file or a table has than bytes on disk
_BYTES_OF_A_NOTE = 400  # for what `Done` holds of a file or a bad record


class Done(Struct, Generic[Result]):
    """The result of the work on a batch, and what is to be known of the batch once its text is gone."""

    result: Result
    documents: int  # those that begin in it
    progress: int  # bytes on disk
    skipped: tuple[BadRecord, ...]
    files: Sequence[File]
    counts: Sequence[int]  # how many records of each file begin in it
    # The records that came before it: of all that is read, and of its first file.
    before: int = 0
    before_in_file: int = 0

    def giving(self, result: Item) -> "Done[Item]":
        """Returns the same with another result."""
        return Done(result, *astuple(self)[1:])

    def origins(self, records: Offsets) -> tuple[Offsets, Offsets]:
        """Returns, for a batch's `records`, the index of each one's file and its number in that file."""
        firsts = np.cumsum([0, *self.counts[:-1]])
        files = np.maximum(firsts.searchsorted(records, "right") - 1, 0)
        firsts[0] = -self.before_in_file
        return files, records - firsts[files]


class Driver:
    """Makes one pass, in a `with` block. The number of threads may rise, if a function gives it."""

    def __init__(self, threads: int | Callable[[], int]) -> None:
        self._threads = threads if callable(threads) else lambda: threads
        self._waits = False
        # While one thread waits for a download, another works.
        self._crew = Crew(lambda: self._threads() + self._waits)
        self._left: int | None = None  # the bytes on disk that no thread has taken

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *exception: Any) -> None:
        self._crew.__exit__(*exception)
        release_spares()

    def run(
        self,
        documents: Documents,
        work: Work[Result],
        cuts: Cuts | None = None,
        *,
        unit: Unit | None = None,
        size: int | None = None,
        passed: int = 0,
        weigh: Callable[[Result], int] = lambda result: 0,
    ) -> Iterator[Done[Result]]:
        """Calls `work` on each batch of the documents, or of one unit of a corpus, from any thread.

        With `cuts`, a long text is spread over batches of about `size` bytes. The first `passed` documents
        are left out. `weigh` gives the bytes of a result that is not to pile up while it waits for its turn.
        """
        corpus = documents if isinstance(documents, Corpus) else None

        def do(item: Batch | Unparsed | Done[Result], least_threads: int = 1) -> Done[Result]:
            if isinstance(item, Done):
                return item
            threads = max(least_threads, self._share_of(item.progress))
            batch = item.parsed()
            try:
                result = work(batch, threads)
            except InvalidTextError as error:
                raise corpus.explain(error, batch) if corpus else error from None
            return Done(
                result, len(batch) - batch.resumed, batch.progress, batch.skipped, batch.files, batch.counts
            )

        if corpus is None:
            return _numbered(self._crew.map(do, as_batches(documents, size or BATCH_SIZE)), None, None)
        files = [part.file for part in unit.parts] if unit else corpus.files
        if not files:  # All of a source's files may be left out, or be read as another's.
            return iter(())
        total = unit.size if unit else corpus.size
        chain: Cuts | None = getattr(cuts, "chain", None)
        # A job that limits its batches has no memory for a file's members to be decompressed ahead.
        lanes = corpus.lanes(chain or cuts, size or _batch_size(corpus), unit, 1 if size else self._threads())

        chained: list[None] = []  # an item for each long document that is being worked on

        def do_in_chain(batch: Batch) -> Done[Result]:
            chained.append(None)
            done = do(batch, self._threads() // len(chained))
            chained.pop()
            return done

        def in_turn(lane: Lane[Batch | Unparsed]) -> Lane[Any]:
            return _in_turn(lane, do_in_chain) if chain else lane

        self._waits = files[0].is_slow
        # Only the caller's thread can be interrupted while it waits on a pipe.
        if passed or any(file.size is None for file in files):
            items = _after(passed, (item for lane in lanes for item in lane))
            return _numbered(self._crew.map(do, in_turn(items)), corpus, unit)
        self._left = total

        def weight(done: Done[Result]) -> int:
            return weigh(done.result) + _BYTES_OF_A_NOTE * (len(done.files) + len(done.skipped))

        return _numbered(self._crew.map_lanes(do, map(in_turn, lanes), weight), corpus, unit)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Works as `map` does, on the same threads. This is for work that needs what `run` gives in order."""
        return self._crew.map(work, items)

    def share(self) -> int:
        """Returns how many threads a piece of work that begins now may use."""
        return max(1, self._threads() // max(1, self._crew.working))

    def _share_of(self, progress: int) -> int:
        """The last batches of a corpus get the threads that will find none left.

        Each gets twice its share, since a thread cannot join the work on a batch that has begun.
        """
        if self._left is None:
            return self.share()
        self._left -= progress
        threads = self._threads()
        return max(1, min(threads, 2 * threads * progress // max(1, self._left + progress)))


def _batch_size(corpus: Corpus) -> int:
    format, compression = named_kind(corpus.files[0])
    text = (corpus.size or 0) * (_COMPRESSION if compression or (format and format.mark) else 1)
    return min(max(text // _LEAST_BATCHES, BATCH_SIZE), LARGEST_BATCH)


def _numbered(
    results: Iterator[Done[Result]], corpus: Corpus | None, unit: Unit | None
) -> Iterator[Done[Result]]:
    """Adds what only the order tells: the numbers of records and documents, and which were skipped first."""
    documents = records = in_file = 0
    file = None
    try:
        for done in results:
            if corpus:
                corpus.note_skipped(done.skipped)
                done.before, done.before_in_file = records, in_file if done.files[0] is file else 0
                records += sum(done.counts)
                file = done.files[-1]
                in_file = done.counts[-1] + (done.before_in_file if len(done.files) == 1 else 0)
            documents += done.documents
            yield done
    except InvalidTextError as error:
        raise error.after(documents) from None
    if corpus and unit is None:
        corpus.check_unchanged()


def _in_turn(lane: Lane[Batch | Unparsed], do: Callable[[Batch], Item]) -> Lane[Batch | Unparsed | Item]:
    """Works on a long document's batches within their lane, since a chained model needs them in turn."""
    carried: list[Any] = []
    with closing(lane):
        for item in lane:
            if isinstance(item, Batch) and (item.resumed or item.unfinished):
                item.carried = carried
                yield do(item)
            else:
                yield item


def _after(passed: int, items: Iterator[Batch | Unparsed]) -> Lane[Batch | Unparsed]:
    """Yields the same batches, without the first `passed` documents."""
    for item in items:
        if passed:
            batch = item.parsed()
            item, passed = batch.only(slice(passed, None)), max(0, passed - (len(batch) - batch.unfinished))
        yield item
