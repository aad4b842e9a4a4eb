"""A row for each chunk of a corpus."""

from collections.abc import Iterator

import msgspec

from bytemill.corpus import Batch, Corpus
from bytemill.errors import InvalidTextError
from bytemill.runtime.chunks import Chunker
from bytemill.support.progress import Progress


class Row(msgspec.Struct, gc=False):
    source: str
    record: int
    span: tuple[int, int]
    text: str


def chunk_corpus(corpus: Corpus, chunker: Chunker, progress: Progress) -> Iterator[list[Row]]:
    """Yields the chunks of each batch of documents."""
    done = 0
    for batch in corpus.batches():
        try:
            rows = _rows_of_batch(batch, chunker)
        except InvalidTextError as error:
            raise corpus.explain(error, batch) from None
        yield rows
        done += batch.progress
        progress("chunking", done, corpus.size)


def _rows_of_batch(batch: Batch, chunker: Chunker) -> list[Row]:
    assert batch.part is not None and batch.records is not None
    # A file's name need not be UTF-8, but the output must.
    source = batch.part.file.name.encode(errors="backslashreplace").decode()
    records, data, rows = batch.records.tolist(), batch.data.data, []
    found = chunker.of_documents(batch, lambda index: f"{source}, record {records[index]:,}: ")
    for record, start, end, spans in zip(
        records, batch.starts.tolist(), batch.ends.tolist(), found, strict=True
    ):
        text = str(data[start:end], "utf-8")
        rows += [Row(source, record, (first, last), text[first:last]) for first, last in spans.tolist()]
    return rows
