"""The work of `encode` on one unit, wherever it runs."""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus import Batch, Corpus, Documents, Unit
from bytemill.corpus.batch import BATCH_SIZE, Offsets, empty_batch
from bytemill.corpus.formats import JSON_LINES, TEXT, named_kind
from bytemill.encoding import iterables
from bytemill.errors import InvalidTextError
from bytemill.jobs.task import Worker
from bytemill.jobs.write_behind import Behind
from bytemill.runtime.tokens import Tokens
from bytemill.shards.manifest import MOST_LISTED_SKIPS, Job, whole_documents
from bytemill.shards.receipts import Report
from bytemill.shards.writer import Mask, ShardWriter
from bytemill.storage.names import storable

if TYPE_CHECKING:
    from bytemill.encoding.chats import ChatReading
    from bytemill.tokenizer import Tokenizer

# What is to be written of a batch: its ids, where its documents end, and a mask for chats.
Encoded = tuple[NDArray[Any], Offsets, Mask | None]
_Encoded = tuple[Batch, Encoded | None]

# Larger batches take more fresh memory for their buffers, and smaller ones more time in Python.
_BYTES_PER_THREAD = 1 << 20
_LARGEST_BATCH = 16 << 20


def _batch_size(unit: Unit, threads: int) -> int:
    size = _BYTES_PER_THREAD * (threads + 1)
    # A table's reader has its own buffers, and only takes longer over small batches.
    if (format := named_kind(unit.parts[0].file)[0]) and format not in (TEXT, JSON_LINES):
        size = max(size, BATCH_SIZE)
    return min(size, _LARGEST_BATCH)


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
        report.records = [0] * len(unit.parts)
        part = before = 0  # the part that is being read, and the records of those before it
        with (
            # While one thread writes, the others go on to encode the next batch.
            Behind(worker.threads > 1) as behind,
            closing(
                self.batches(unit, worker, whole_documents(writer.shards), counts=report.counts)
            ) as batches,
        ):
            for batch, encoded in batches:
                worker.advance(batch.progress)
                listed = batch.skipped[: MOST_LISTED_SKIPS - len(report.skipped_records)]
                report.skipped += len(batch.skipped)
                report.skipped_records += [storable(str(bad)) for bad in listed]
                while batch.part is not unit.parts[part]:
                    part, before = part + 1, before + report.records[part]
                report.records[part] = max(report.records[part], batch.records_read)
                if encoded:
                    assert batch.records is not None
                    # What is written is the last of the documents that end in the batch.
                    stop = len(batch.records) - batch.unfinished
                    origins = batch.records[stop - len(encoded[1]) : stop] + before
                    behind.run(partial(writer.write, *encoded, origins=origins))

    def batches(
        self,
        unit: Unit,
        worker: Worker,
        written: int = 0,
        size: int | None = None,
        counts: Counter[str] | None = None,
    ) -> Generator[_Encoded, None, None]:
        """Yields each batch with its ids, but for the first `written` documents, which are in shards."""
        if self.chats:
            return self._chats(unit, worker, written, Counter() if counts is None else counts)
        if isinstance(self.documents, Corpus):
            return self._texts(unit, worker, written, size)
        return self._given(unit, worker)

    def _texts(
        self, unit: Unit, worker: Worker, written: int, size: int | None
    ) -> Generator[_Encoded, None, None]:
        corpus, engine = self.documents, self.tokenizer.engine
        assert isinstance(corpus, Corpus)
        ahead = worker.threads > 1 or unit.parts[0].file.is_slow
        # A batch lists its bad records by their kind of fault, and that order reaches the manifest.
        size = size or (BATCH_SIZE if self.skips else _batch_size(unit, worker.threads))
        batches = corpus.batches(engine, size=size, unit=unit, read_ahead=ahead, threads=worker.threads)
        with closing(batches):
            for read in batches:
                batch = read[written:] if written else read
                written = max(0, written - (len(read) - read.unfinished))
                if len(batch) == 0:
                    yield read, None
                    continue
                try:
                    ids, ends = iterables.encode(engine, self.job, batch, worker.threads + worker.spare())
                except InvalidTextError as error:
                    raise corpus.explain(error, batch) from None
                yield read, (ids, ends[: len(ends) - batch.unfinished], None)

    def _given(self, unit: Unit, worker: Worker) -> Generator[_Encoded, None, None]:
        """Each document is a record. Progress is counted in documents, since their size is not known."""
        done, nothing = 0, empty_batch()
        for ids, ends in iterables.encode_given(
            self.documents, self.tokenizer.engine, self.job, worker.threads
        ):
            records = np.arange(done, done := done + len(ends))
            batch = Batch(
                nothing.data,
                nothing.starts,
                nothing.ends,
                progress=len(ends),
                part=unit.parts[0],
                records=records,
                records_read=done,
            )
            yield batch, (ids, ends, None)

    def _chats(
        self, unit: Unit, worker: Worker, written: int, counts: Counter[str]
    ) -> Generator[_Encoded, None, None]:
        """The chats that earlier shards hold are rendered again, since only that tells which were bad."""
        assert self.chats
        with closing(self.chats.encode(lambda: worker.threads + worker.spare(), counts, unit)) as batches:
            for batch, (ids, mask, ends) in batches:
                passed = min(written, len(ends))
                start = ends[passed - 1] if passed else 0
                written -= passed
                yield batch, (ids[start:], ends[passed:] - start, mask[start:])
