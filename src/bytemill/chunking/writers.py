"""The formats that chunks are written in. A writer returns how many rows it wrote."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import BinaryIO

import msgspec

from bytemill.chunking.rows import Row
from bytemill.errors import Error
from bytemill.tokenizer.display import json_for_terminal

_ROW_GROUP_CHARACTERS = 32 << 20


def writer_for(output: PurePath) -> Callable[[BinaryIO, Iterator[list[Row]]], int]:
    """Choose a format by the output's name."""
    if output.suffix.lower() == ".parquet":
        return _write_parquet
    if output.suffix.lower() in (".jsonl", ".ndjson") or str(output) == "-":
        return _write_json_lines
    raise Error(f"{output}: the output is NAME.jsonl, NAME.parquet, or - for standard output")


def _write_json_lines(file: BinaryIO, batches: Iterator[list[Row]]) -> int:
    encoder, on_terminal, count = msgspec.json.Encoder(), file.isatty(), 0
    for rows in batches:
        lines = encoder.encode_lines(rows)
        file.write(json_for_terminal(lines) if on_terminal else lines)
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
    """Join batches, since a corpus of small files has one for each file."""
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
