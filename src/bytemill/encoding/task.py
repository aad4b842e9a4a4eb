"""The work of `encode` on one unit, wherever it runs."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus import Batch, Corpus, Documents, Unit
from bytemill.corpus.batch import BATCH_SIZE, Offsets, empty_batch
from bytemill.corpus.names import named_kind
from bytemill.encoding import iterables
from bytemill.errors import Error, InvalidTextError, option
from bytemill.jobs.task import Worker
from bytemill.jobs.write_behind import Behind
from bytemill.runtime.tokens import Tokens
from bytemill.shards.folder import Output
from bytemill.shards.manifest import MOST_LISTED_SKIPS, key, storable, whole_documents
from bytemill.shards.receipts import Receipt, Receipts
from bytemill.shards.writer import Mask, ShardWriter
from bytemill.storage import places

if TYPE_CHECKING:
    from bytemill.encoding.chats import ChatReading
    from bytemill.tokenizer import Tokenizer

# A batch as it was read, and what is to be written of it: ids, the ends of documents, and a mask for chats.
_Encoded = tuple[Batch, tuple[NDArray[Any], Offsets, Mask | None] | None]

# Larger batches take more fresh memory for their buffers, and smaller ones more time in Python.
_BYTES_PER_THREAD = 1 << 20
_LARGEST_BATCH = 16 << 20


def _batch_size(unit: Unit, threads: int) -> int:
    size = _BYTES_PER_THREAD * (threads + 1)
    # A table's reader has its own buffers, and only takes longer over small batches.
    if named_kind(unit.parts[0].file)[0] in ("parquet", "arrow", "csv", "tsv"):
        size = max(size, BATCH_SIZE)
    return min(size, _LARGEST_BATCH)


@dataclass(frozen=True)
class Encoding:
    """The task that turns one unit into shards."""

    documents: Documents | Tokens
    tokenizer: "Tokenizer"
    output: Output
    digits: int  # of a unit's number in the names of its shards
    tokenizer_name: str = ""
    chats: "ChatReading | None" = None
    # The units that were first written without origins, and so have to be repaired without.
    without_origins: frozenset[int] = frozenset()

    @property
    def skips(self) -> bool:
        return isinstance(self.documents, Corpus) and self.documents.settings.on_error == "skip"

    def prefix(self, unit: Unit) -> str:
        return f"shard-{unit.index:0{self.digits}}-"

    def name(self, unit: Unit) -> str:
        parts = [(storable(p.file.location), p.file.size, p.file.stamp, p.start, p.stop) for p in unit.parts]
        return self.prefix(unit) + key(parts)

    def receipts(self, unit: Unit) -> Receipts:
        return Receipts(self.output.work / self.name(unit))

    def __call__(self, unit: Unit, worker: Worker) -> None:
        folder = self.output.folder
        if isinstance(folder, Path) and not folder.is_dir():
            raise Error(f"{folder} is missing here: it must be on a file system that all nodes share")
        receipts = self.receipts(unit)
        try:
            earlier, done = receipts.recover(folder, self.skips)
            if any(part.file.size is None for part in unit.parts) and (done or earlier.shards):
                raise Error(
                    f"{folder} holds unfinished work on a pipe or an iterable; "
                    f"start again with {option('overwrite', True)}"
                )
            if done:
                worker.advance(unit.size)
            else:
                with places.scratch(receipts.folder) as scratch:
                    receipts.add(self._encode(unit, worker, receipts, earlier, scratch), done=True)
        finally:
            receipts.tidy()

    def _encode(
        self, unit: Unit, worker: Worker, receipts: Receipts, earlier: Receipt, scratch: Path
    ) -> Receipt:
        skipped = 0
        bad_records: list[str] = []
        writer = ShardWriter(
            self.output.job,
            self.output.folder,
            scratch,
            self.prefix(unit),
            tokenizer_name=self.tokenizer_name,
            shards=earlier.shards,
            origins=unit.index not in self.without_origins,
            record=lambda shard: receipts.add(Receipt((shard,), skipped)),
        )
        encode = (
            self._chats if self.chats else self._texts if isinstance(self.documents, Corpus) else self._given
        )
        # The records of each part, the part that is being read, and the records of those before it.
        counts, part, before = [0] * len(unit.parts), 0, 0
        with (
            writer,
            # While one thread writes, the others go on to encode the next batch.
            Behind(worker.threads > 1) as behind,
            closing(encode(unit, worker, whole_documents(earlier.shards))) as batches,
        ):
            for batch, encoded in batches:
                worker.advance(batch.progress)
                skipped += len(batch.skipped)
                listed = batch.skipped[: MOST_LISTED_SKIPS - len(bad_records)]
                bad_records += [storable(str(bad)) for bad in listed]
                while batch.part is not unit.parts[part]:
                    part, before = part + 1, before + counts[part]
                counts[part] = max(counts[part], batch.records_read)
                if encoded:
                    assert batch.records is not None
                    # What is written is the last of the documents that end in the batch.
                    stop = len(batch.records) - batch.unfinished
                    origins = batch.records[stop - len(encoded[1]) : stop] + before
                    behind.run(partial(writer.write, *encoded, origins=origins))
        return Receipt(tuple(writer.shards), skipped, tuple(bad_records), tuple(counts))

    def _texts(self, unit: Unit, worker: Worker, written: int) -> Generator[_Encoded, None, None]:
        """It passes over the first `written` documents, which earlier shards hold."""
        corpus, engine = self.documents, self.tokenizer.engine
        assert isinstance(corpus, Corpus)
        ahead = worker.threads > 1 or unit.parts[0].file.remote
        # A batch lists its bad records by their kind of fault, and that order reaches the manifest.
        size = BATCH_SIZE if self.skips else _batch_size(unit, worker.threads)
        batches = corpus.batches(engine, size=size, unit=unit, read_ahead=ahead, threads=worker.threads)
        with closing(batches):
            for read in batches:
                batch = read[written:] if written else read
                written = max(0, written - (len(read) - read.unfinished))
                if len(batch) == 0:
                    yield read, None
                    continue
                try:
                    ids, ends = iterables.encode(
                        engine, self.output.job, batch, worker.threads + worker.spare()
                    )
                except InvalidTextError as error:
                    raise corpus.explain(error, batch) from None
                yield read, (ids, ends[: len(ends) - batch.unfinished], None)

    def _given(self, unit: Unit, worker: Worker, written: int) -> Generator[_Encoded, None, None]:
        """Each document is a record. Progress is counted in documents, since their size is not known."""
        done, nothing = 0, empty_batch()
        for ids, ends in iterables.encode_given(
            self.documents, self.tokenizer.engine, self.output.job, worker.threads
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

    def _chats(self, unit: Unit, worker: Worker, written: int) -> Generator[_Encoded, None, None]:
        """The chats that earlier shards hold are rendered again, since only that tells which were bad."""
        assert self.chats
        with closing(self.chats.encode(lambda: worker.threads + worker.spare(), unit)) as batches:
            for batch, (ids, mask, ends) in batches:
                passed = min(written, len(ends))
                start = ends[passed - 1] if passed else 0
                written -= passed
                yield batch, (ids[start:], ends[passed:] - start, mask[start:])
