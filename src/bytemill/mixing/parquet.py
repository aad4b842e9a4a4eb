"""Packed rows as Parquet, with the columns that TRL's own packing leaves and its collator reads.

pyarrow takes 50 ns a token to write them, or 12 with neither dictionary nor compression, where the rest of
`pack` takes 6. But ids need no encoding: as int32 they are a plain page, and as uint16 they are the packed
indices of a dictionary that lists 0, 1, 2 and so on. So this file only writes the headers around them. The
numbers in those are the fields and constants of the format's parquet.thrift.
"""

from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.shards.manifest import IGNORED, Job
from bytemill.shards.writer import Mask, Run

GROUP_TOKENS = 1 << 21
_COLUMNS = "input_ids", "labels", "seq_lengths"
_INT32, _LIST, _OPTIONAL, _REPEATED = 1, 3, 1, 2
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2


class _Chunk(NamedTuple):
    """One column of a row group."""

    values: int
    dictionary: list[bytes]  # its page, if it has one
    page: list[bytes | memoryview]


class RowGroup(NamedTuple):
    rows: int
    chunks: list[_Chunk]


class Encoder:
    def __init__(self, job: Job) -> None:
        self._rows_in_group = max(1, GROUP_TOKENS // job.settings["length"])
        self._vocab_size = job.vocab_size
        # The index after the last id stands for the label that is ignored.
        self._dictionary = np.append(np.arange(job.vocab_size), IGNORED).astype("<i4").tobytes()

    def groups(self, run: Run, row_ends: Offsets) -> list[RowGroup]:
        """Encodes the rows of a run of examples. `row_ends` counts the examples up to the end of each."""
        tokens, examples, groups = np.append(0, run.ends), np.append(0, row_ends), []
        for first in range(0, len(row_ends), self._rows_in_group):
            rows = examples[first : first + self._rows_in_group + 1]
            bounds = tokens[rows[0] : rows[-1] + 1]
            own = slice(bounds[0], bounds[-1])
            mask = None if run.mask is None else run.mask[own]
            groups.append(self._group(run.ids[own], mask, bounds - bounds[0], rows - rows[0]))
        return groups

    def _group(self, ids: NDArray[Any], mask: Mask | None, examples: Offsets, rows: Offsets) -> RowGroup:
        indexed = self._vocab_size < 1 << 16 and ids.nbytes > len(self._dictionary)
        ids, ignored = (ids, self._vocab_size) if indexed else (ids.astype("<i4", copy=False), IGNORED)
        labels = ids.copy() if mask is None else (ids - ignored) * mask + ignored
        labels[examples[:-1]] = ignored
        levels, dictionary = _levels(np.diff(examples[rows])), self._dictionary if indexed else b""
        chunks = [_chunk(ids, levels, dictionary), _chunk(labels, levels, dictionary)]
        return RowGroup(
            len(rows) - 1, [*chunks, _chunk(np.diff(examples).astype("<i4"), _levels(np.diff(rows)), b"")]
        )


def _chunk(values: NDArray[Any], levels: bytes, dictionary: bytes) -> _Chunk:
    body: list[bytes | memoryview] = [levels, values.data.cast("B")]
    first_page = []
    if dictionary:
        eights = -(-len(values) // 8)  # A packed run holds whole groups of eight, here of 16 bits each.
        body = [levels, bytes([16]) + _varint(eights << 1 | 1), body[1], bytes(16 * eights - values.nbytes)]
        size = len(dictionary)
        header = _thrift({1: _DICTIONARY_PAGE, 2: size, 3: size, 7: {1: size // 4, 2: _PLAIN}})
        first_page = [header, dictionary]
    size, encoding = sum(map(len, body)), _RLE_DICTIONARY if dictionary else _PLAIN
    header = _thrift({1: _DATA_PAGE, 2: size, 3: size, 5: {1: len(values), 2: encoding, 3: _RLE, 4: _RLE}})
    return _Chunk(len(values), first_page, [header, *body])


def _levels(sizes: Offsets) -> bytes:
    """Returns the repetition and the definition levels of lists of these sizes, none of which is 0.

    Both are runs: a varint of twice the run's length, and the level. A list is one 0 and then a run of 1s,
    and every value is defined, at level 3.
    """
    septets = (2 * (sizes - 1))[:, None] >> np.arange(0, 35, 7)
    runs, used = np.empty((len(sizes), 7), np.uint8), np.ones((len(sizes), 7), bool)
    runs[:] = [2, 0, 0, 0, 0, 0, 1]
    runs[:, 2:6] = septets[:, :-1] & 127 | 128 * (septets[:, 1:] > 0)
    used[:, 2:6], used[:, 6] = septets[:, :-1] > 0, sizes > 1
    both = runs[used].tobytes(), _varint(2 * int(sizes.sum())) + bytes([3])
    return b"".join(len(levels).to_bytes(4, "little") + levels for levels in both)


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._rows = file, 0
        self._groups: list[dict[int, Any]] = []
        file.write(b"PAR1")

    def add(self, group: RowGroup) -> None:
        columns, group_start = [], self._file.tell()
        for name, chunk in zip(_COLUMNS, group.chunks, strict=True):
            start = _Int64(self._file.tell())
            self._file.writelines(chunk.dictionary)
            page = _Int64(self._file.tell())
            self._file.writelines(chunk.page)
            size = _Int64(self._file.tell() - start)
            encodings = [_PLAIN, _RLE, _RLE_DICTIONARY] if chunk.dictionary else [_PLAIN, _RLE]
            path, uncompressed, values = [name, "list", "element"], 0, _Int64(chunk.values)
            facts = {1: _INT32, 2: encodings, 3: path, 4: uncompressed, 5: values, 6: size, 7: size}
            facts |= {9: page, 11: start} if chunk.dictionary else {9: page}
            columns.append({2: _Int64(0), 3: facts})
        self._groups.append({1: columns, 2: _Int64(self._file.tell() - group_start), 3: _Int64(group.rows)})
        self._rows += group.rows

    def finish(self) -> None:
        schema: list[dict[int, Any]] = [{4: "schema", 5: len(_COLUMNS)}]
        for name in _COLUMNS:
            schema.append({3: _OPTIONAL, 4: name, 5: 1, 6: _LIST, 10: {_LIST: {}}})
            schema += [{3: _REPEATED, 4: "list", 5: 1}, {1: _INT32, 3: _OPTIONAL, 4: "element"}]
        footer = _thrift({1: 2, 2: schema, 3: _Int64(self._rows), 4: self._groups, 6: "bytemill"})
        self._file.write(footer + len(footer).to_bytes(4, "little") + b"PAR1")


class _Int64(int):
    """A number that Thrift is to call an i64. Any other is an i32."""


_THRIFT_TYPES = {int: 5, _Int64: 6, str: 8, list: 9, dict: 12}


def _thrift(value: Any) -> bytes:
    """Writes Thrift's compact protocol. A dict is a struct, with its fields' numbers in order as keys."""
    if isinstance(value, int):
        return _varint(2 * value)
    if isinstance(value, str):
        return _varint(len(value)) + value.encode()
    if isinstance(value, list):
        header = bytes([min(len(value), 15) << 4 | _THRIFT_TYPES[type(value[0])]])
        return header + (_varint(len(value)) if len(value) >= 15 else b"") + b"".join(map(_thrift, value))
    fields = zip([0, *value], value.items(), strict=False)
    return (
        b"".join(bytes([n - last << 4 | _THRIFT_TYPES[type(v)]]) + _thrift(v) for last, (n, v) in fields)
        + b"\0"
    )


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
