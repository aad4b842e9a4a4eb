import io
import json
import sys
from importlib import import_module

import pyarrow
import pyarrow.parquet

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


class SpaceCuts:
    """Cuts before each space, judged from two bytes on either side."""

    reach = 2

    def next_cut(self, data, start):
        found = bytes(data).find(b" ", max(start, self.reach), max(0, len(data) - self.reach + 1))
        return None if found < 0 else found

    def last_cut(self, data):
        found = bytes(data).rfind(b" ", self.reach, max(0, len(data) - self.reach + 1))
        return None if found < 0 else found


def documents_of(batches):
    """Join what batches spread, and check that they spread it only at cuts, and say so."""
    documents, unfinished = [], False
    for batch in filter(len, batches):
        texts = [batch.data[start:end].tobytes() for start, end in zip(batch.starts, batch.ends, strict=True)]
        assert batch.resumed == unfinished
        if batch.resumed:
            assert texts[0].startswith(b" ")
            documents[-1] += texts.pop(0)
        documents += texts
        unfinished = batch.unfinished
    assert not unfinished
    return documents


def json_lines(documents, **options):
    return "".join(json.dumps({"text": text}, **options) + "\n" for text in documents).encode()


def parquet(columns, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file, **options)
    return file.getvalue()


def arrow(columns, new=pyarrow.ipc.new_file):
    file, table = io.BytesIO(), pyarrow.table(columns)
    with new(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    return file.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
