"""Arrow's file and streaming formats: a document in one column of each row."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import pyarrow as pa

from bytemill.corpus.batch import Batch
from bytemill.corpus.opening.content import Content
from bytemill.corpus.readers.tables import Chunk, choose_columns, native_file, read_table, validate
from bytemill.corpus.settings import Settings
from bytemill.storage.listing import Part
from bytemill.support.arrow_files import open_stream


def read(content: Content, part: Part, settings: Settings, size: int) -> Iterator[Batch]:
    return read_table(content, settings, size, partial(_chunks, content, settings))


def _chunks(content: Content, settings: Settings, stack: ExitStack) -> Iterator[Chunk]:
    if content.stream.head.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(native_file(content, stack))
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = open_stream(native_file(content, stack) if content.plain_path else content.stream)
    row, documents = 0, None
    for records in filter(len, batches):
        records.validate()
        documents = documents or choose_columns(records.schema, settings, content)[1]
        made = documents(records)
        validate(made[0])
        yield made, row, records.get_total_buffer_size()
        row += len(records)
