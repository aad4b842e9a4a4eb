"""Parquet and Arrow files, and Arrow arrays."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bytemill.corpus.batch import BadRecord, Batch, Offsets
from bytemill.corpus.opening.content import Content
from bytemill.corpus.readers.chat_columns import chat_columns, chat_documents
from bytemill.corpus.settings import Settings
from bytemill.errors import Error
from bytemill.storage.listing import Part
from bytemill.support.arrow_files import ArrowFile, open_stream
from bytemill.support.fields import missing_field

_MOST_ROWS = 1 << 14
_NARROW = (pa.string(), pa.binary())
_WIDE = (pa.large_string(), pa.large_binary())
_VIEWS = (pa.string_view(), pa.binary_view())

# Documents as an array, and the cause for those of its nulls that were not nulls in the file.
_Documents = tuple[Any, dict[int, str]]
# With them, the row that they start at, and the bytes on disk that they account for.
_Chunk = tuple[_Documents, int, int]


def holds_text(kind: Any) -> bool:
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in (*_NARROW, *_WIDE, *_VIEWS)


def array_batches(array: Any, size: int) -> Iterator[tuple[Batch, Offsets]]:
    """An array of text in batches of about `size` bytes, each with the rows, nulls too, that it holds."""
    if len(array) == 0:
        return
    if array.type not in (*_NARROW, *_WIDE):
        array = array.cast(pa.large_binary())
    _, offsets, values = array.buffers()
    width = np.int32 if array.type in _NARROW else np.int64
    bounds = np.frombuffer(offsets, width, array.offset + len(array) + 1)[array.offset :].astype(np.int64)
    data = np.frombuffer(values or b"", np.uint8)
    if bounds[0] < 0 or bounds[-1] > len(data) or (bounds[1:] < bounds[:-1]).any():
        raise pa.ArrowInvalid("the offsets of a string column are out of order")
    first = 0
    while first < len(array):
        stop = max(first + 1, int(np.searchsorted(bounds, bounds[first] + size, "right")) - 1)
        yield Batch(data, bounds[first:stop], bounds[first + 1 : stop + 1]), np.arange(first, stop)
        first = stop


def nulls(array: Any) -> Any:
    """A mask of the rows that are null, or None if there are none."""
    if array.null_count == 0 and not pa.types.is_dictionary(array.type):
        return None
    return array.is_null().to_numpy(zero_copy_only=False)


def read_table(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    name = content.file.name
    records_read = 0
    read = _parquet_chunks if content.format == "parquet" else _arrow_chunks
    try:
        with ExitStack() as stack:
            for (array, causes), row, progress in read(_open(content, stack), content, part, settings, size):
                absent = nulls(array)
                first, records_read = records_read, records_read + len(array)
                for batch, rows in array_batches(array, 2 * size):
                    skipped = []
                    if absent is not None:
                        kept = ~absent[rows]
                        for null in rows[~kept]:
                            cause = causes.get(null) or f"the field {settings.field!r} is null, not a string"
                            skipped.append(settings.reject(BadRecord(name, f"row {row + null + 1}", cause)))
                        batch, rows = Batch(batch.data, batch.starts[kept], batch.ends[kept]), rows[kept]
                    blame = partial(_blame, name, batch.ends, row + rows)
                    batch = replace(batch, records=first + rows, records_read=records_read)
                    yield replace(batch, progress=progress, skipped=tuple(skipped), blame=blame)
                    progress = 0
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Error(f"{name}: truncated or damaged {content.format.title()} data: {error}") from error


def _blame(name: str, ends: Offsets, rows: Offsets, position: int) -> BadRecord:
    return BadRecord(name, f"row {rows[np.searchsorted(ends, position, 'right')] + 1}", "not valid UTF-8")


def _open(content: Content, stack: ExitStack) -> Any:
    if content.seekable:
        content.raw.seek(0)
        return content.raw if content.file.remote else stack.enter_context(pa.OSFile(content.file.location))
    if content.stream.head.startswith(b"\xff"):  # Arrow's streaming format
        return content.stream
    # The other formats keep their table of contents at the end.
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(content.stream, copy)
    return copy


def _share(part: Part, count: int) -> range:
    """Which of a file's `count` row groups or record batches belong to `part`."""
    size = part.file.size or 1
    return range(part.start * count // size, count if part.stop is None else part.stop * count // size)


def _parquet_chunks(
    source: Any, content: Content, part: Part, settings: Settings, size: int
) -> Iterator[_Chunk]:
    import pyarrow.parquet as pq  # slow to load, and Arrow arrays do without it

    # With pre_buffer or use_threads, Arrow's threads would hold `source`: see support/arrow_files.py.
    file = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    columns, documents = _choose(file.schema_arrow, settings, content)
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    share = _share(part, len(groups))
    row = sum(group.num_rows for group in groups[: share.start])
    total = sum(groups[index].num_rows for index in share)
    for index in share:
        group = groups[index]
        rows = min(_MOST_ROWS, max(1, size * group.num_rows // max(1, group.total_byte_size)))
        for records in file.iter_batches(rows, [index], columns, use_threads=False):
            yield documents(records), row, part.size * len(records) // total
            row += len(records)


def _arrow_chunks(
    source: Any, content: Content, part: Part, settings: Settings, size: int
) -> Iterator[_Chunk]:
    batches: Iterator[Any]
    if not content.stream.head.startswith(b"ARROW1"):
        batches = reader = open_stream(source)
    elif isinstance(source, pa.NativeFile):
        reader = pa.ipc.open_file(source)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = ArrowFile(source)
        batches = (records for records, _ in reader)
    _, documents = _choose(reader.schema, settings, content)
    row = 0
    for records in batches:
        records.validate()
        column, causes = documents(records)
        if column.type not in (*_NARROW, *_WIDE):
            column.validate(full=True)
        yield (column, causes), row, records.get_total_buffer_size()
        row += len(records)


def _choose(
    schema: Any, settings: Settings, content: Content
) -> tuple[list[str], Callable[[Any], _Documents]]:
    """The columns to read, and what makes documents of a record batch."""
    if columns := chat_columns(schema, settings, content.file.name):
        return columns, lambda records: chat_documents(records.select(columns), settings)
    keys = _find_column(schema, settings.field, content)
    return [settings.field], lambda records: (_column(records, keys), {})


def _find_column(schema: Any, field: str, content: Content) -> list[str]:
    keys = [field] if field in schema.names else field.split(".")
    kind = pa.struct(schema)
    for depth, key in enumerate(keys):
        names = [child.name for child in kind] if pa.types.is_struct(kind) else []
        if key not in names:
            raise Error(f"{content.file.name}: {missing_field(keys, depth, names)}")
        if names.count(key) > 1:
            raise Error(f"{content.file.name}: several columns are named {key!r}")
        kind = kind.field(key).type
    if not holds_text(kind):
        raise Error(f"{content.file.name}: the field {field!r} holds {kind}, not strings")
    return keys


def _column(records: Any, keys: list[str]) -> Any:
    column = records.column(keys[0])
    for key in keys[1:]:
        column = column.flatten()[column.type.get_field_index(key)]  # flatten hands down the parent's nulls
    return column
