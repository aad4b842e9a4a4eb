"""bytemill chunk"""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import msgspec
import typer

import bytemill
from bytemill.cli import corpus_options, tokenizer_options
from bytemill.cli.output import note
from bytemill.cli.progress import show_progress
from bytemill.errors import Error, InvalidTextError
from bytemill.formats.sources import local_files
from bytemill.storage.files import atomic_write, refuse_to_overwrite, refuse_url
from bytemill.support.progress import Progress

if TYPE_CHECKING:
    from bytemill.corpus import Batch, Corpus
    from bytemill.runtime.chunks import Chunker

_JSON_LINES = (".jsonl", ".ndjson")
_ROW_GROUP_CHARACTERS = 32 << 20


class Row(msgspec.Struct, gc=False):
    source: str
    record: int
    span: tuple[int, int]
    text: str


def chunk(
    paths: corpus_options.Paths,
    tokenizer: tokenizer_options.Source,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="NAME.jsonl or NAME.parquet; - is standard output."
        ),
    ],
    max_tokens: Annotated[
        int,
        typer.Option("--max-tokens", metavar="N", help="The most ids of a chunk, special tokens included."),
    ],
    overlap: Annotated[
        int, typer.Option("--overlap", metavar="N", help="The most tokens that neighbours share.")
    ] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
    pattern: tokenizer_options.Pattern = None,
    *,
    reading: corpus_options.ReadingOptions,
) -> None:
    """Cut each document into chunks that fit a model's limit, and write their source, span and text."""
    from bytemill.runtime.chunks import chunker_of

    refuse_url(output)
    suffix, piped = output.suffix.lower(), str(output) == "-"
    if not piped and suffix not in (*_JSON_LINES, ".parquet"):
        raise Error(f"{output}: the output is NAME.jsonl, NAME.parquet, or - for standard output")
    chunker = chunker_of(bytemill.load(tokenizer, pattern=pattern), max_tokens, overlap)
    corpus = reading.open(paths)
    if not piped:
        inputs = ["/dev/stdin" if file.location == "-" else file.location for file in corpus.files]
        refuse_to_overwrite(output, [*inputs, *local_files(tokenizer)])
        if output.is_file() and not overwrite:
            raise Error(f"{output} exists: give --overwrite to replace it")
        output.parent.mkdir(parents=True, exist_ok=True)

    write = _write_parquet if suffix == ".parquet" else _write_json_lines
    with (
        nullcontext(sys.stdout.buffer) if piped else atomic_write(output) as file,
        show_progress() as progress,
    ):
        count = write(file, _rows(corpus, chunker, progress))
    corpus_options.report_skipped(corpus.skipped)
    note(f"wrote {count:,} chunk{'s' * (count != 1)}" + f" to {output}" * (not piped))


def _rows(corpus: "Corpus", chunker: "Chunker", progress: Progress) -> Iterator[list[Row]]:
    """The chunks of each batch of documents."""
    done = 0
    for batch in corpus.batches():
        try:
            rows = _rows_of_batch(batch, chunker)
        except InvalidTextError as error:
            raise corpus.explain(error, batch) from None
        yield rows
        done += batch.progress
        progress("chunking", done, corpus.size)


def _rows_of_batch(batch: "Batch", chunker: "Chunker") -> list[Row]:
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


def _write_json_lines(file: BinaryIO, batches: Iterator[list[Row]]) -> int:
    encoder, count = msgspec.json.Encoder(), 0
    for rows in batches:
        file.write(encoder.encode_lines(rows))
        count += len(rows)
    return count


def _write_parquet(file: BinaryIO, batches: Iterator[list[Row]]) -> int:
    import pyarrow
    import pyarrow.parquet

    types = (pyarrow.string(), pyarrow.int64(), pyarrow.list_(pyarrow.int64()), pyarrow.string())
    schema, count = pyarrow.schema(zip(Row.__struct_fields__, types, strict=True)), 0
    with pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=["source"]) as writer:
        for rows in _row_groups(batches):
            columns = {name: [getattr(row, name) for row in rows] for name in schema.names}
            writer.write_table(pyarrow.table(columns, schema))
            count += len(rows)
    return count


def _row_groups(batches: Iterator[list[Row]]) -> Iterator[list[Row]]:
    """Batches joined, since a corpus of small files has one for each file."""
    group: list[Row] = []
    size = 0
    for rows in batches:
        group += rows
        size += sum(len(row.text) for row in rows)
        if size >= _ROW_GROUP_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group
