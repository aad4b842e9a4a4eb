"""The work of `encode` on one unit, wherever it runs."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus import Batch, Corpus, Documents, Done, Driver, Unit
from bytemill.corpus.batch import Offsets
from bytemill.corpus.kept_names import kept_at
from bytemill.encoding import iterables
from bytemill.jobs.task import Worker
from bytemill.runtime.batches import encode
from bytemill.runtime.engine import Engine
from bytemill.runtime.tokens import Tokens
from bytemill.shards.manifest import MOST_LISTED_SKIPS, Job, whole_documents
from bytemill.shards.receipts import Report
from bytemill.shards.texts import Remainders, remainders_to_store
from bytemill.shards.writer import Mask, Run, ShardWriter
from bytemill.storage.listing import File
from bytemill.storage.names import storable

if TYPE_CHECKING:
    from bytemill.corpus.kept import Kept
    from bytemill.encoding.chats import ChatReading
    from bytemill.tokenizer import Tokenizer


class Encoded(NamedTuple):
    """What is to be written of a batch."""

    ids: NDArray[Any]
    ends: Offsets  # of the documents that end in it
    mask: Mask | None  # for chats
    records: Offsets  # of those documents, in the batch
    fields: "Kept | None" = None  # of the same
    texts: Remainders | None = None  # of all its documents, if the tokenizer may lose letters


@dataclass(frozen=True)
class Encoder:
    """The task that fills the shards of one unit."""

    documents: Documents | Tokens
    tokenizer: "Tokenizer"
    job: Job
    chats: "ChatReading | None" = None

    @property
    def skips(self) -> bool:
        return isinstance(self.documents, Corpus) and self.documents.settings.on_error == "skip"

    def __call__(self, unit: Unit, worker: Worker, writer: ShardWriter, report: Report) -> None:
        records = Counter[File]()
        written = whole_documents(writer.shards)
        with closing(self.batches(unit, worker, written, counts=report.counts)) as batches:
            for done in batches:
                worker.advance(done.progress)
                if done.skipped:
                    listed = done.skipped[: MOST_LISTED_SKIPS - len(report.skipped_records)]
                    report.skipped += len(done.skipped)
                    report.skipped_records += [storable(str(bad)) for bad in listed]
                for file, count in zip(done.files, done.counts, strict=True):
                    records[file] += count
                ids, ends, mask, own, fields, texts = done.result
                if len(ids) or len(ends) or texts is not None:
                    writer.write(Run(ids, ends, own + done.before, mask, fields, texts))
        report.records = [records[part.file] for part in unit.parts]

    def batches(
        self,
        unit: Unit,
        worker: Worker,
        written: int = 0,
        size: int | None = None,
        counts: Counter[str] | None = None,
    ) -> Generator[Done[Encoded], None, None]:
        """Yields the ids of each batch, but for the first `written` documents, which are in shards."""
        with Driver(lambda: worker.threads + worker.spare()) as driver:
            if self.chats:
                yield from self._chats(driver, unit, written, Counter() if counts is None else counts)
                return
            engine = self.tokenizer.engine_on(worker.device, worker.threads)
            if isinstance(self.documents, Corpus):
                yield from self._texts(driver, engine, unit, written, size)
            else:
                yield from self._given(driver, engine)

    def _texts(
        self, driver: Driver, engine: Engine, unit: Unit, written: int, size: int | None
    ) -> Iterator[Done[Encoded]]:
        assert isinstance(self.documents, Corpus)
        options, dtype = iterables.options_of(self.job)
        texts_of = remainders_to_store(self.tokenizer)

        def work(batch: Batch, threads: int) -> Encoded:
            ids, ends = encode(engine, batch, options, threads, dtype)
            records = batch.records[: len(ends)]
            return Encoded(ids, ends, None, records, kept_at(batch, records, self.job.keep), texts_of(batch))

        return driver.run(self.documents, work, engine, unit=unit, size=size, passed=written, weigh=_weigh)

    def _given(self, driver: Driver, engine: Engine) -> Iterator[Done[Encoded]]:
        """Each document is a record. Progress is counted in documents, since their size is not known."""
        before, texts_of = 0, remainders_to_store(self.tokenizer)
        for ids, ends, texts in iterables.encode_given(self.documents, engine, self.job, driver, texts_of):
            count = len(ends)
            encoded = Encoded(ids, ends, None, np.arange(count), None, texts)
            yield Done(encoded, count, count, (), [iterables.GIVEN], [count], before)
            before += count

    def _chats(
        self, driver: Driver, unit: Unit, written: int, counts: Counter[str]
    ) -> Iterator[Done[Encoded]]:
        """The chats that earlier shards hold are rendered again, since only that tells which were bad."""
        assert self.chats
        for done in self.chats.encode(driver, counts, unit):
            (ids, mask, ends), records, _, fields = done.result
            passed = min(written, len(ends))
            start = ends[passed - 1] if passed else 0
            written -= passed
            fields = None if fields is None else fields[passed:]
            yield done.giving(
                Encoded(ids[start:], ends[passed:] - start, mask[start:], records[passed:], fields)
            )


def _weigh(encoded: Encoded) -> int:
    fields = 0 if encoded.fields is None else int(encoded.fields.sizes().sum())
    return encoded.ids.nbytes + 4 * encoded.ends.nbytes + fields
