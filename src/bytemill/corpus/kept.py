"""The fields that are kept beside a batch's documents.

JSON and CSV have no types but those of their values. A batch therefore holds those values as they are
spelled, and whoever writes them gives a type to a run of rows that does not depend on how they were read.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bytemill.corpus.batch import Batch, Bytes, Offsets, pack
from bytemill.errors import Error, option
from bytemill.support import columns
from bytemill.support.fields import field_of

Rows = slice | NDArray[Any]
# Cells that are all numbers, or all true and false, with a comma after each. "007" is a text.
_NUMBERS = re.compile(rb"(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?,)*")
_TRUTHS = re.compile(rb"(?:true,|false,)*", re.IGNORECASE)


class Spelled(msgspec.Struct, eq=False):
    """Values of JSON, or cells of CSV. An empty one is missing. `data` has one more byte after each."""

    data: Bytes
    starts: Offsets
    ends: Offsets
    are_cells: bool = False

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Rows) -> "Spelled":
        return Spelled(self.data, self.starts[rows], self.ends[rows], self.are_cells)

    def compact(self) -> "Spelled":
        """Copies the values end to end, with a comma after each that is not missing."""
        present = self.ends > self.starts
        packed = pack(Batch(self.data, self.starts * present, (self.ends + 1) * present))
        packed.data[packed.ends[present] - 1] = ord(",")
        return Spelled(packed.data, packed.starts, packed.ends - present, self.are_cells)


class Kept(msgspec.Struct, eq=False):
    """A column for each name, which is `Spelled` or an Arrow array, with a row for each document."""

    columns: Sequence[Any]
    absent: frozenset[int] = frozenset()  # the columns that a table lacks

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: Rows) -> "Kept":
        if isinstance(rows, slice):
            return Kept([column[rows] for column in self.columns], self.absent)
        rows = np.arange(len(self))[rows]
        taken = [
            c[rows] if isinstance(c, Spelled) else c.take(columns.from_numpy(rows)) for c in self.columns
        ]
        return Kept(taken, self.absent)

    def has(self, index: int) -> bool:
        """Tells whether any of the records has a field, even as null."""
        column = self.columns[index]
        if isinstance(column, Spelled) and not column.are_cells:
            return bool((column.ends > column.starts).any())
        return index not in self.absent

    def sizes(self) -> Offsets:
        """Returns the bytes of each row's texts and JSON."""
        sizes = np.zeros(len(self), np.int64)
        for column in self.columns:
            if isinstance(column, Spelled):
                sizes += column.ends - column.starts
            elif columns.is_bytes(column.type):
                sizes += np.diff(columns.bounds_of(column)) * columns.valid_in(column)
        return sizes


def kept_of_json(
    found: Sequence[tuple[Bytes, Offsets, Offsets]], left: Mapping[int, bytes], names: Sequence[str]
) -> Kept:
    """Takes the columns that the kernel has found, and the lines that it has left, by their rows."""
    spelled = [Spelled(*column) for column in found]
    if left:
        order = np.arange(len(spelled[0]))
        order[list(left)] = len(order) + np.arange(len(left))
        rows = [_spelled_again(line, names) for line in left.values()]
        for index, values in enumerate(zip(*rows, strict=True)):
            packed = pack([value + b"," for value in values])
            others = Spelled(packed.data, packed.starts, packed.ends - 1)
            spelled[index] = _end_to_end([spelled[index], others])[order]
    return Kept(spelled)


def _spelled_again(line: bytes, names: Sequence[str]) -> list[bytes]:
    """Does the kernel's work on a line that it has left. One that is no record is refused by its reader."""
    values = [b""] * len(names)
    with suppress(ValueError, RecursionError):
        record = json.loads(line.decode("utf-8-sig", "replace"))
        for index, name in enumerate(names if isinstance(record, dict) else ()):
            with suppress(Error):
                values[index] = json.dumps(field_of(record, name)).encode()
    return values


def kept_of_table(records: Any, names: Sequence[str], file: str) -> Kept:
    """Takes the fields of a record batch."""
    arrays, absent = [], set()
    for index, name in enumerate(names):
        array = columns.column_of(records, name)
        if pa.types.is_null(array.type) and name not in records.schema.names:
            absent.add(index)
        array.validate(full=True)
        try:
            kind = columns.plain_type(array.type)
            arrays.append(array if array.type == kind else array.cast(kind))
        except pa.ArrowException:
            raise Error(f"{file}: {option('keep')} cannot store {name!r}, which holds {array.type}") from None
    return Kept(arrays, frozenset(absent))


def kept_of_cells(arrays: Sequence[Any], count: int) -> Kept:
    """Takes columns of CSV, as arrays of bytes. One that the file lacks is None."""
    absent = frozenset(index for index, array in enumerate(arrays) if array is None)
    found = []
    for array in arrays:
        if array is None:
            found.append(pa.nulls(count))
        else:
            bounds, data = columns.bounds_of(array), np.frombuffer(array.buffers()[2] or b"", np.uint8)
            found.append(Spelled(np.append(data, np.uint8(0)), bounds[:-1], bounds[1:], True))
    return Kept(found, absent)


def typed(parts: Sequence[Kept], names: Sequence[str]) -> Any:
    """Returns all the rows as a record batch. It does not depend on where the parts meet."""
    arrays = []
    for pieces in zip(*(part.columns for part in parts), strict=True):
        runs: list[Any] = []
        for are_cells, alike in groupby(pieces, lambda piece: getattr(piece, "are_cells", None)):
            run = list(alike)
            runs += run if are_cells is None else [_typed(_end_to_end([each.compact() for each in run]))]
        arrays.append(columns.joined(runs))
    return pa.RecordBatch.from_arrays(arrays, list(names))


def json_values(kept: Kept) -> list[list[bytes]]:
    """Returns each column's values as JSON. A cell of CSV is a string."""
    found = []
    for column in kept.columns:
        if not isinstance(column, Spelled):
            values = column.to_pylist()
        elif column.are_cells:
            values = _strings(column, column.ends > column.starts, 0).to_pylist()
        else:
            parsed = iter(_parsed(b"[%b]" % column.compact().data[:-1].tobytes()))
            values = [next(parsed) if present else None for present in (column.ends > column.starts).tolist()]
        found.append(list(map(columns.as_json, values)))
    return found


def _end_to_end(parts: Sequence[Spelled]) -> Spelled:
    shifts = np.cumsum([0, *(len(part.data) for part in parts[:-1])]).repeat(list(map(len, parts)))
    data, starts, ends = map(np.concatenate, zip(*((p.data, p.starts, p.ends) for p in parts), strict=True))
    return Spelled(data, starts + shifts, ends + shifts, parts[0].are_cells)


def _typed(values: Spelled) -> Any:
    """Types values that lie as `compact` leaves them."""
    present, text = values.ends > values.starts, values.data.tobytes()
    if not text:
        return pa.nulls(len(values))
    if values.are_cells:
        is_json = text.count(b",") == present.sum() and (_NUMBERS.fullmatch(text) or _TRUTHS.fullmatch(text))
        if not is_json:
            return _strings(values, present, 0)
        text = text.lower()
    elif b"\\" not in text and (values.data[values.starts[present]] == ord('"')).all():
        return _strings(values, present, 1)
    array = columns.array_of(_parsed(b"[%b]" % text[:-1]))
    return array if present.all() else array.take(columns.from_numpy(present.cumsum() - present, present))


def _strings(values: Spelled, present: NDArray[np.bool_], quote: int) -> Any:
    packed = pack(Batch(values.data, values.starts + quote * present, values.ends - quote * present))
    array = columns.of_sizes(pa.string(), packed.ends - packed.starts, packed.data, present)
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        cells = array.view(pa.binary()).to_pylist()
        return columns.array_of([cell if cell is None else cell.decode(errors="replace") for cell in cells])
    return array


def _parsed(text: bytes) -> Any:
    """Python's parser takes what Python writes: NaN, and half of a pair of surrogates."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        mended = json.dumps(json.loads(text.decode(errors="replace"), parse_int=_whole), ensure_ascii=False)
        return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", mended))


def _whole(digits: str) -> int | str:
    return int(digits) if len(digits) < 400 else digits  # Python refuses a number of thousands of digits.
