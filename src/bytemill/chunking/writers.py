"""The formats that chunks are written in."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise, starmap
from pathlib import PurePath
from typing import Any, BinaryIO, Generic

import msgspec
import numpy as np

from bytemill.chunking.rows import Made, Rows, chunk_corpus
from bytemill.corpus import Batch, Corpus, Driver
from bytemill.corpus.batch import Bytes, pack
from bytemill.errors import Error, option
from bytemill.runtime.chunks.chunker import Chunker, json_rows
from bytemill.runtime.engine import thread_count
from bytemill.storage.temporary import temporary_folder
from bytemill.support.progress import Progress
from bytemill.tokenizer.display import json_for_terminal

_ROW_GROUP_BYTES = 32 << 20
_OWN_FIELDS = ("source", "record", "span", "text")


@dataclass(frozen=True)
class Writer(Generic[Made]):
    """`make` prepares a batch's rows, on any thread. `save` writes what it made, and counts the rows."""

    make: Callable[[Rows], Made]
    save: Callable[[BinaryIO, Iterator[Made]], int]

    def write(
        self, file: BinaryIO, corpus: Corpus, chunker: Chunker, threads: int | None, progress: Progress
    ) -> int:
        with Driver(thread_count(threads)) as driver:
            return self.save(file, chunk_corpus(corpus, chunker, driver, self.make, progress))


def writer_for(output: PurePath, keep: Sequence[str] = ()) -> Writer[Any]:
    """Chooses a format by the output's name. A kept field such as "source" is written as "kept_source"."""
    names = [f"kept_{name}" if name in _OWN_FIELDS else name for name in keep]
    if len(set(names)) < len(names):
        raise Error(f"{option('keep')} would give two fields of one name: {', '.join(names)}")
    if output.suffix.lower() == ".parquet" and keep:
        return Writer(_with_fields, partial(_save_with_fields, names))
    if output.suffix.lower() == ".parquet":
        return Writer(_as_table, _save_parquet)
    if output.suffix.lower() in (".jsonl", ".ndjson") or str(output) == "-":
        return Writer(partial(_as_json_lines, names), _save_json_lines)
    raise Error(f"{output}: the output is NAME.jsonl, NAME.parquet, or - for standard output")


def _as_json_lines(names: Sequence[str], rows: Rows) -> tuple[Bytes, int]:
    lines = json_rows(rows.source, rows.record, rows.span.ravel(), rows.text)
    if rows.kept is not None and len(rows.record):
        from bytemill.corpus.kept import json_values

        keys = b"".join(b",%b:%%b" % msgspec.json.encode(name).replace(b"%", b"%%") for name in names)
        parts = zip(lines.tobytes().removesuffix(b"}\n").split(b"}\n"), *json_values(rows.kept), strict=True)
        lines = np.frombuffer(b"".join(map((b"%b" + keys + b"}\n").__mod__, parts)), np.uint8)
    return lines, len(rows.record)


def _save_json_lines(file: BinaryIO, batches: Iterator[tuple[Bytes, int]]) -> int:
    on_terminal, total = file.isatty(), 0
    for lines, count in batches:
        file.write(json_for_terminal(lines.tobytes()) if on_terminal else lines.data)
        total += count
    return total


def _schema() -> Any:
    import pyarrow as pa

    return pa.schema(
        zip(_OWN_FIELDS, (pa.string(), pa.int64(), pa.list_(pa.int64()), pa.string()), strict=True)
    )


def _as_table(rows: Rows) -> list[Any]:
    """Returns record batches. A long document has several, since a column's offsets have 32 bits."""
    import pyarrow as pa

    from bytemill.support.columns import from_numpy, of_sizes

    def strings(column: Batch, own: slice) -> Any:
        packed = pack(Batch(column.data, column.starts[own], column.ends[own]))
        return of_sizes(pa.string(), packed.ends - packed.starts, packed.data)

    schema, batches = _schema(), []
    groups = np.cumsum(rows.text.ends - rows.text.starts) // _ROW_GROUP_BYTES
    for own in starmap(slice, pairwise(np.flatnonzero(np.diff(groups, prepend=-1, append=-1)).tolist())):
        spans = of_sizes(
            schema.types[2], np.full(own.stop - own.start, 2), from_numpy(rows.span[own].ravel())
        )
        columns = [strings(rows.source, own), from_numpy(rows.record[own]), spans, strings(rows.text, own)]
        batches.append(pa.RecordBatch.from_arrays(columns, schema=schema))
    return batches


def _save_parquet(file: BinaryIO, tables: Iterator[list[Any]]) -> int:
    import pyarrow as pa
    import pyarrow.parquet

    group, size, total = [], 0, 0
    with pyarrow.parquet.ParquetWriter(file, _schema(), use_dictionary=["source"]) as writer:
        for batch in chain.from_iterable(tables):
            group.append(batch)
            size, total = size + batch.get_total_buffer_size(), total + len(batch)
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))
    return total


def _with_fields(rows: Rows) -> list[Any]:
    from bytemill.corpus.kept import Kept

    assert rows.kept is not None
    parts, first = [], 0
    for batch in _as_table(rows):
        parts.append(Kept([*batch.columns, *rows.kept[first : (first := first + len(batch))].columns]))
    return parts


def _save_with_fields(names: Sequence[str], file: BinaryIO, tables: Iterator[list[Any]]) -> int:
    """A late value may change a field's type, and then all is written again. So it goes by way of a disk."""
    from bytemill.shards.fields import FieldsWriter

    total = 0
    with (
        temporary_folder() as folder,
        closing(FieldsWriter(path := folder / "chunks", [*_OWN_FIELDS, *names])) as writer,
    ):
        for part in chain.from_iterable(tables):
            writer.add(part)
            total += len(part)
        writer.finish()
        with path.open("rb") as written:
            shutil.copyfileobj(written, file, 1 << 20)
    return total
