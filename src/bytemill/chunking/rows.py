"""A row for each chunk of a corpus."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from bytemill.corpus import Batch, Corpus, Done, Driver
from bytemill.corpus.batch import Offsets, pack
from bytemill.corpus.kept_names import kept_at
from bytemill.errors import Error, InvalidTextError
from bytemill.runtime.chunks.chunker import Chunker, Chunks, Spans
from bytemill.support.progress import Progress

if TYPE_CHECKING:
    from bytemill.corpus.kept import Kept

Made = TypeVar("Made")


class Rows(NamedTuple):
    """The chunks of a batch, as columns. A column of strings is a batch with a document for each row."""

    source: Batch
    record: Offsets
    span: Spans
    text: Batch
    kept: "Kept | None"


def chunk_corpus(
    corpus: Corpus, chunker: Chunker, driver: Driver, make: Callable[[Rows], Made], progress: Progress
) -> Iterator[Made]:
    """Yields what `make`, on any thread, makes of the chunks of each batch of documents."""

    def find(batch: Batch, threads: int) -> tuple[Batch, Chunks | None]:
        try:
            return batch, chunker.of_documents(batch, str, threads)
        except InvalidTextError:
            raise
        except Error:  # It is met again once the number of its record is known.
            return batch, None

    def rows(done: Done[tuple[Batch, Chunks | None]]) -> tuple[Made, int]:
        batch, chunks = done.result
        files, records = done.origins(batch.records)
        # A file's name need not be UTF-8, but the output must.
        names = [file.name.encode(errors="backslashreplace") for file in done.files]
        chunks = chunks or chunker.of_documents(
            batch, lambda index: f"{names[files[index]].decode()}, record {records[index]:,}: "
        )
        documents = np.repeat(np.arange(len(batch)), np.diff(np.frombuffer(chunks.offsets, np.int64)))
        starts, ends = np.frombuffer(chunks.byte_spans, np.int64).reshape(-1, 2).T
        sources, files, offsets = pack([*names]), files[documents], batch.starts[documents]
        source = Batch(sources.data, sources.starts[files], sources.ends[files])
        text = Batch(batch.data, offsets + starts, offsets + ends)
        kept = kept_at(batch, batch.records[documents], corpus.settings.keep)
        return make(Rows(source, records[documents], chunks.spans, text, kept)), done.progress

    read, total = 0, corpus.size
    for made, count in driver.map(rows, driver.run(corpus, find, weigh=lambda found: len(found[0].data))):
        yield made
        progress("chunking", read := read + count, total)
