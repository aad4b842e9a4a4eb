"""Parquet: a document in one column of each row."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import pyarrow.parquet as pq

from bytemill.corpus.batch import Batch
from bytemill.corpus.opening.content import Content
from bytemill.corpus.readers.tables import Chunk, choose_columns, native_file, read_table
from bytemill.corpus.settings import Settings
from bytemill.storage.listing import Part

_MOST_ROWS = 1 << 16


def read(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    return read_table(content, settings, size, partial(_chunks, content, part, settings, size))


def _chunks(content: Content, part: Part, settings: Settings, size: int, stack: ExitStack) -> Iterator[Chunk]:
    # Where a file can be sought in, only the column is fetched.
    source = content.raw if content.seekable and not content.plain_path else native_file(content, stack)
    # With pre_buffer or use_threads, Arrow's threads would hold `source`: see support/arrow_files.py.
    file = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
    if file.metadata.num_rows == 0:  # With no value to go by, its writer gave the columns any type.
        return
    columns, documents = choose_columns(file.schema_arrow, settings, content)
    metadata, whole = file.metadata, part.file.size or 1
    # A part has the same share of the row groups as of the file's bytes.
    first = part.start * metadata.num_row_groups // whole
    stop = (part.stop or whole) * metadata.num_row_groups // whole
    row = sum(metadata.row_group(index).num_rows for index in range(first))
    groups = [metadata.row_group(index) for index in range(first, stop)]
    total = sum(group.num_rows for group in groups)
    run: list[int] = []  # Small groups are read together.
    rows = stored = 0
    for index, group in enumerate(groups, first):
        run.append(index)
        rows, stored = rows + group.num_rows, stored + group.total_byte_size
        if index + 1 < stop and stored + groups[index + 1 - first].total_byte_size <= size * 5 // 4:
            continue
        batch_rows = min(_MOST_ROWS, max(1, -(-rows // max(1, round(stored / size)))))
        for records in file.iter_batches(batch_rows, run, columns, use_threads=False):
            yield documents(records), row, part.size * len(records) // total
            row += len(records)
        run, rows, stored = [], 0, 0
