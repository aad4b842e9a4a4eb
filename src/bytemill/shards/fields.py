"""The fields that are kept beside a shard: a Parquet file with a row for each document that ends in it.

The setting `keep` names the columns. Each file has the narrowest types that hold its own values, so that a
work unit needs no other. A reader joins them by the rules of support/columns.py.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bytemill.corpus.kept import Kept, typed
from bytemill.errors import Error
from bytemill.shards.manifest import Manifest
from bytemill.storage import places
from bytemill.storage.places import Place
from bytemill.support import columns

# A row group ends with the row that reaches either of these.
_GROUP_ROWS, _GROUP_BYTES = 1 << 15, 1 << 24


class FieldsWriter:
    """Writes rows to a Parquet file, whose bytes do not depend on how many came at a time."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self._names = path, names
        self._waiting: list[Kept] = []
        self._rows = self._bytes = 0
        self._schema = pa.schema([(name, pa.null()) for name in names])
        self._file: Any = None
        self._writer: Any = None

    def add(self, kept: Kept) -> None:
        while len(kept):
            ends = self._bytes + kept[: _GROUP_ROWS - self._rows].sizes().cumsum()
            count = min(len(ends), int(ends.searchsorted(_GROUP_BYTES)) + 1)
            self._waiting.append(kept[:count])
            self._rows, self._bytes, kept = self._rows + count, ends.item(count - 1), kept[count:]
            if self._rows == _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
                self._write_group()

    def finish(self) -> None:
        if self._waiting:
            self._write_group()
        if not self._writer:
            self._open()
        self.close()

    def close(self) -> None:
        if writer := self._writer:
            self._writer = None
            with self._file:
                writer.close()

    def _write_group(self) -> None:
        group = typed(self._waiting, self._names)
        self._waiting, self._rows, self._bytes = [], 0, 0
        schema, self._schema = self._schema, columns.common_schema([self._schema, group.schema])
        if not self._writer:
            self._open()
        elif schema != self._schema:
            self._widen()
        self._writer.write_batch(columns.conformed(group, self._schema))

    def _open(self) -> None:
        self._file = pa.OSFile(str(self._path), "wb")
        self._writer = pq.ParquetWriter(
            self._file, self._schema, use_dictionary=False, write_statistics=False
        )

    def _widen(self) -> None:
        """Writes the rows so far again, in the types that later rows need."""
        self.close()
        earlier = self._path.replace(self._path.with_suffix(".narrow.partial"))
        self._open()
        with _opened(earlier) as file:
            for group in _groups(file):
                self._writer.write_batch(columns.conformed(group, self._schema))
        earlier.unlink()


def schema_of(folder: Place, manifest: Manifest) -> Any:
    """Returns the types that hold the fields of all the shards."""
    schemas = [pa.schema([(name, pa.null()) for name in manifest.keep])]
    for number in range(len(manifest.shards) if manifest.keep else 0):
        with _opened(_path(folder, manifest, number)) as file:
            schemas.append([field.with_type(columns.plain_type(field.type)) for field in file.schema_arrow])
    return columns.common_schema(schemas)


def read_fields(
    folder: Place, manifest: Manifest, number: int, schema: Any, names: Sequence[str] | None = None
) -> Iterator[Any]:
    """Yields one shard's rows, as record batches of `schema`. It reads only the columns `names`, if given."""
    shard, path = manifest.shards[number], _path(folder, manifest, number)
    with _opened(path) as file:
        if file.metadata.num_rows != shard.ending:
            raise Error(f"{path} has {file.metadata.num_rows:,} rows, which is not what the manifest says")
        for group in _groups(file, names):
            yield columns.conformed(group, schema)


def read_table(folder: Place, manifest: Manifest) -> Any:
    schema, numbers = schema_of(folder, manifest), range(len(manifest.shards))
    batches = [records for number in numbers for records in read_fields(folder, manifest, number, schema)]
    return pa.Table.from_batches(batches, schema)


def _path(folder: Place, manifest: Manifest, number: int) -> Place:
    shard = manifest.shards[number]
    if (name := shard.name + manifest.fields_suffix) not in shard.files:
        raise Error(
            f"{folder / shard.name} has no fields, since an earlier bytemill appended it; encode it again"
        )
    return folder / name


@contextmanager
def _opened(path: Place) -> Iterator[Any]:
    local = places.local_path(path)
    try:
        # With pre_buffer or use_threads, Arrow's threads would hold `source`: see support/arrow_files.py.
        with pa.OSFile(str(local)) if local else path.open("rb") as source:
            yield pq.ParquetFile(source, pre_buffer=False)
    except (places.RemoteError, FileNotFoundError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise Error(f"{path} is damaged: {error}") from error


def _groups(file: Any, names: Sequence[str] | None = None) -> Iterator[Any]:
    for index in range(file.num_row_groups):
        for records in file.read_row_group(index, names, use_threads=False).to_batches():
            schema = pa.schema([field.with_type(columns.plain_type(field.type)) for field in records.schema])
            yield pa.RecordBatch.from_arrays(records.columns, schema=schema)
