"""The sources' fields in a form that can be read in any order, which Parquet cannot.

Each document gets a row of bytes in the work folder. While fields are kept, the lists hold a document's
number where they would hold its origin, and both the origin and the row are looked up by that number.

An Arrow array is taken apart into strands: which values are null, how long each is, and their contents. A
row has its share of each strand of fixed width, then its length in each other strand, and then those shares.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bytemill.corpus.batch import Batch, Bytes, Offsets, pack
from bytemill.corpus.kept import Kept
from bytemill.jobs.runner import Worker
from bytemill.mixing.lists import LENGTH, ORIGIN, START, ListUnit, Made, Planner, documents_by_shard, in_steps
from bytemill.shards import fields, origins
from bytemill.shards.reader import Shards
from bytemill.support import columns

_ROWS_WITHOUT_FIELDS = 1 << 15


class _Strand(NamedTuple):
    data: Bytes
    width: int  # the bytes of each item, or 0 if that differs
    bounds: Offsets  # of the items in `data`


class FieldRows:
    def __init__(self, planner: Planner, sources: Sequence[Shards], first_origins: Sequence[int]) -> None:
        own = [fields.schema_of(source.folder, source.manifest) for source in sources]
        # If one source kept "meta" and another "meta.score", the first has both.
        names = columns.common_schema(own).names
        empty = [pa.RecordBatch.from_arrays([pa.nulls(0, f.type) for f in each], schema=each) for each in own]
        self._schema = columns.common_schema(
            [pa.field(name, columns.column_of(records, name).type) for name in names] for records in empty
        )
        self._widths = [
            strand.width for field in self._schema for strand in _strands(pa.nulls(0, field.type))
        ]
        task = partial(_make_rows, sources, first_origins, self._schema)
        lists = planner.run("copying the fields", task, list(map(documents_by_shard, sources)))
        self._index = planner.joined(*lists)
        self._data = self._index.attached(np.uint8)
        self._firsts = np.cumsum([0, *(file.rows for file in self._index.files)])
        self._starts = np.cumsum([0, *(file.attached.size for file in self._index.files)])

    def take(self, numbers: Offsets) -> tuple[Offsets, Kept]:
        """Returns the origins and the fields of the documents with these numbers."""
        rows = self._index.take(np.ascontiguousarray(numbers))[:, : ORIGIN + 1].copy()
        rows[:, START] += self._starts[self._firsts.searchsorted(numbers, "right") - 1]
        data = self._data.gather(rows, int(rows[:, LENGTH].sum()))
        strands = _parted(data, rows[:, LENGTH].cumsum() - rows[:, LENGTH], self._widths)
        return rows[:, ORIGIN], Kept([_array(field.type, len(rows), strands) for field in self._schema])


def _make_rows(
    sources: Sequence[Shards], first_origins: Sequence[int], schema: Any, unit: ListUnit, _: Worker
) -> Iterator[Made]:
    """Lists the place of each row in one shard's bytes, with its document's origin."""
    folder, manifest, done, written = sources[unit.group].folder, sources[unit.group].manifest, 0, 0
    if manifest.keep:
        batches = (records.columns for records in fields.read_fields(folder, manifest, unit.number, schema))
    else:
        steps = in_steps(unit.documents, _ROWS_WITHOUT_FIELDS)
        batches = ([pa.nulls(len(some), field.type) for field in schema] for some in steps)
    for arrays in batches:
        data, sizes = _rows([strand for array in arrays for strand in _strands(array)], len(arrays[0]))
        own = origins.read_origins(folder, manifest, unit.number, done, done + len(sizes))
        yield np.column_stack([written + sizes.cumsum() - sizes, sizes, own + first_origins[unit.group]])
        yield data.data
        done, written = done + len(sizes), written + len(data)


def _strands(array: Any) -> list[_Strand]:
    def fixed(values: Any, width: int) -> _Strand:
        return _Strand(values.reshape(-1).view(np.uint8), width, width * np.arange(len(array) + 1))

    kind, strands = array.type, [fixed(columns.valid_in(array), 1)]
    if pa.types.is_struct(kind):
        strands += [strand for child in array.flatten() for strand in _strands(child)]
    elif pa.types.is_list(kind) or columns.is_bytes(kind):
        bounds = columns.bounds_of(array)
        strands.append(fixed(np.diff(bounds).astype(np.int32), 4))
        if pa.types.is_list(kind):
            strands += [_Strand(data, 0, inner[bounds]) for data, _, inner in _strands(array.values)]
        else:
            strands.append(_Strand(np.frombuffer(array.buffers()[2] or b"", np.uint8), 0, bounds))
    elif pa.types.is_boolean(kind):
        strands.append(fixed(columns.to_numpy(array, bool), 1))
    elif not pa.types.is_null(kind):
        strands.append(fixed(columns.to_numpy(array, f"V{kind.byte_width}"), kind.byte_width))
    return strands


def _array(kind: Any, count: int, strands: Iterator[Bytes]) -> Any:
    """Puts together what `_strands` took apart."""
    valid = next(strands).view(bool)
    if pa.types.is_null(kind):
        return pa.nulls(count)
    if pa.types.is_struct(kind):
        return columns.of_children({child.name: _array(child.type, count, strands) for child in kind}, valid)
    values = next(strands)
    if pa.types.is_boolean(kind):
        return columns.from_numpy(values.view(bool), valid)
    if pa.types.is_list(kind) or columns.is_bytes(kind):
        sizes = values.view(np.int32)
        items = (
            next(strands) if columns.is_bytes(kind) else _array(kind.value_type, int(sizes.sum()), strands)
        )
        return columns.of_sizes(kind, sizes, items, valid)
    return pa.Array.from_buffers(kind, count, [columns.validity(valid), pa.py_buffer(values)])


def _rows(strands: Sequence[_Strand], count: int) -> tuple[Bytes, Offsets]:
    """Returns the rows end to end, and their sizes."""
    varying = [strand for strand in strands if not strand.width]
    fixed = [strand.data for strand in strands if strand.width]
    lengths = [np.diff(strand.bounds).astype(np.uint32).view(np.uint8) for strand in varying]
    heads = np.hstack([each.reshape(count, -1) for each in (*fixed, *lengths)])
    parts = [_Strand(heads.ravel(), 0, heads.shape[1] * np.arange(count + 1)), *varying]
    bounds = np.column_stack([part.bounds for part in parts])
    bounds += np.cumsum([0, *(len(part.data) for part in parts[:-1])])
    packed = pack(
        Batch(np.concatenate([part.data for part in parts]), bounds[:-1].ravel(), bounds[1:].ravel())
    )
    return packed.data, np.diff(packed.ends[len(parts) - 1 :: len(parts)], prepend=0)


def _parted(data: Bytes, starts: Offsets, widths: Sequence[int]) -> Iterator[Bytes]:
    """Yields the strands of the rows that begin at `starts`."""
    size, first = sum(width or 4 for width in widths), 0
    heads = pack(Batch(data, starts, starts + size)).data.reshape(len(starts), size)
    lengths = iter(heads[:, sum(widths) :].copy().view(np.uint32).T)
    ends = starts + size
    for width in widths:
        if width:
            yield heads[:, first : (first := first + width)].flatten()
        else:
            yield pack(Batch(data, ends, ends := ends + next(lengths))).data
