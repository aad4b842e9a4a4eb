"""Arrow's arrays, for fields whose type may differ between records, files and sources.

Two types meet in one that holds the values of both:

    null and any other          that other
    whole numbers and others    double
    two lists, or two structs   the same, item by item or key by key
    any other two               string, with 3 as "3" and a list as JSON

`pyarrow.array` and `to_numpy` import pandas if it is installed, which takes longer than encoding 100 MB. So
arrays are made from buffers here.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from bytemill.errors import Error

_HUGE_INTEGER = pa.decimal128(38, 0)
# Objects with more different keys than this are maps, and would be mostly nulls as a struct.
_MOST_KEYS = 256
_DEEPEST = 16
as_json = msgspec.json.Encoder(enc_hook=str).encode


def from_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> Any:
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity(valid), data])


def to_numpy(array: Any, dtype: DTypeLike) -> NDArray[Any]:
    """Returns the values of a type of fixed width. Those of nulls are arbitrary."""
    data, stop = array.buffers()[1] or b"", array.offset + len(array)
    if dtype is bool:
        return np.unpackbits(np.frombuffer(data, np.uint8), count=stop, bitorder="little")[array.offset :] > 0
    return np.frombuffer(data, dtype, stop)[array.offset :]


def bitmap(flags: NDArray[np.bool_]) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def validity(valid: NDArray[np.bool_] | None) -> Any:
    return None if valid is None or valid.all() else bitmap(valid)


def valid_in(array: Any) -> NDArray[np.bool_]:
    return to_numpy(array.is_valid(), bool) if array.null_count else np.ones(len(array), bool)


def bounds_of(array: Any) -> NDArray[np.int64]:
    """Returns where each string starts in its data, or each list in its `values`, and where the last ends."""
    if not len(array):
        return np.zeros(1, np.int64)
    offsets = np.frombuffer(array.buffers()[1], np.int32, array.offset + len(array) + 1)
    return offsets[array.offset :].astype(np.int64)


def is_bytes(kind: Any) -> bool:
    return kind in (pa.string(), pa.binary())


def of_sizes(kind: Any, sizes: NDArray[Any], items: Any, valid: NDArray[np.bool_] | None = None) -> Any:
    """Makes strings of so many bytes each, or lists of so many items each."""
    bounds = np.append(0, np.cumsum(sizes, dtype=np.int64))
    if bounds[-1] >= 1 << 31:
        raise Error("a kept field is too large: a few thousand of its values take over 2 GB")
    buffers = [validity(valid), pa.py_buffer(bounds.astype(np.int32))]
    if is_bytes(kind):
        return pa.Array.from_buffers(kind, len(sizes), [*buffers, pa.py_buffer(items)])
    return pa.Array.from_buffers(kind, len(sizes), buffers, children=[items])


def of_children(children: dict[str, Any], valid: NDArray[np.bool_]) -> Any:
    kind = pa.struct([(name, child.type) for name, child in children.items()])
    return pa.Array.from_buffers(kind, len(valid), [validity(valid)], children=list(children.values()))


def array_of(values: Sequence[Any], depth: int = 0) -> Any:
    """Makes an array of values that were read from JSON."""
    kinds: set[type] = set(map(type, values))
    valid = np.array([value is not None for value in values], bool) if type(None) in kinds else None
    if not (kinds := kinds - {type(None)}):
        return pa.nulls(len(values))
    if kinds <= {int, float} or kinds == {bool}:
        numbers = values if valid is None else [0 if value is None else value for value in values]
        try:
            return from_numpy(
                np.array(numbers, float if float in kinds else bool if bool in kinds else "q"), valid
            )
        except OverflowError:
            if kinds == {int} and max(map(abs, numbers)) < 10**38:
                return pa.array(
                    [value if value is None else Decimal(value) for value in values], _HUGE_INTEGER
                )
    elif kinds == {list} and depth < _DEEPEST:
        items = array_of(list(chain.from_iterable(filter(None, values))), depth + 1)
        return of_sizes(pa.list_(items.type), np.array([len(value or ()) for value in values]), items, valid)
    elif kinds == {dict} and depth < _DEEPEST:
        keys = dict.fromkeys(chain.from_iterable(filter(None, values)))
        if not keys:  # Parquet has no struct without fields.
            return pa.nulls(len(values))
        if len(keys) <= _MOST_KEYS:
            children = {
                key: array_of([(value or {}).get(key) for value in values], depth + 1) for key in keys
            }
            return of_children(children, np.ones(len(values), bool) if valid is None else valid)
    return _texts(values, valid)


def _texts(values: Sequence[Any], valid: NDArray[np.bool_] | None) -> Any:
    texts = [
        value.encode(errors="replace") if type(value) is str else b"" if value is None else as_json(value)
        for value in values
    ]
    return of_sizes(pa.string(), np.fromiter(map(len, texts), np.int64), b"".join(texts), valid)


def plain_type(kind: Any) -> Any:
    """Returns the type in which a table's column is kept. Arrow has several layouts for the same values."""
    types = pa.types
    if types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if types.is_map(kind):
        return pa.list_(plain_type(pa.struct([("key", kind.key_type), ("value", kind.item_type)])))
    if types.is_struct(kind):
        return pa.struct([(child.name, plain_type(child.type)) for child in kind])
    if hasattr(kind, "value_type"):
        return pa.list_(plain_type(kind.value_type))
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    return pa.float32() if kind == pa.float16() else kind


def common_type(first: Any, second: Any) -> Any:
    types = pa.types
    if first == second or types.is_null(second):
        return first
    if types.is_null(first):
        return second
    if types.is_list(first) and types.is_list(second):
        return pa.list_(common_type(first.value_type, second.value_type))
    if types.is_struct(first) and types.is_struct(second):
        keys = common_schema([first, second])
        return pa.struct(keys) if len(keys) <= _MOST_KEYS else pa.string()
    both = first, second
    if all(types.is_integer(kind) or kind == _HUGE_INTEGER for kind in both):
        return _HUGE_INTEGER if _HUGE_INTEGER in both or pa.uint64() in both else pa.int64()
    if all(map(is_number, both)):
        return pa.float64()
    if all(map(types.is_timestamp, both)) and (first.tz is None) == (second.tz is None):
        return pa.timestamp(max(first.unit, second.unit, key=["s", "ms", "us", "ns"].index), first.tz)
    return pa.binary() if pa.binary() in both else pa.string()


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def common_schema(schemas: Iterable[Any]) -> Any:
    """Returns the fields of all the schemas or structs, in the order in which they first come."""
    kinds: dict[str, Any] = {}
    for field in chain.from_iterable(schemas):
        kinds[field.name] = common_type(kinds.get(field.name, pa.null()), field.type)
    return pa.schema(kinds.items())


def converted(array: Any, kind: Any) -> Any:
    """Returns an array as a type that `common_type` has given for its own."""
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_struct(kind):
        children = {field.name: converted(child_of(array, [field.name]), field.type) for field in kind}
        return of_children(children, valid_in(array))
    if pa.types.is_list(kind):
        bounds = bounds_of(array)
        items = converted(array.values[bounds[0] : bounds[-1]], kind.value_type)
        return of_sizes(kind, np.diff(bounds), items, valid_in(array))
    if pa.types.is_nested(array.type):
        array = _texts(array.to_pylist(), valid_in(array))
    elif kind == pa.binary() and not pa.types.is_fixed_size_binary(array.type):
        array = array.cast(pa.string())
    return array.cast(kind, safe=not pa.types.is_floating(kind))


def child_of(array: Any, keys: Sequence[str]) -> Any:
    """Follows keys through structs. It gives nulls where they lead nowhere."""
    for key in keys:
        if not pa.types.is_struct(array.type) or (index := array.type.get_field_index(key)) < 0:
            return pa.nulls(len(array))
        array = array.flatten()[index]  # This hands down the parent's nulls.
    return array


def column_of(records: Any, name: str) -> Any:
    """Returns a record batch's field. "a.b.c" is the column of that name, or a part of "a.b" or "a"."""
    keys = name.split(".")
    for length in range(len(keys), 0, -1):
        if (index := records.schema.get_field_index(".".join(keys[:length]))) >= 0:
            return child_of(records.column(index), keys[length:])
    return pa.nulls(len(records))


def conformed(records: Any, schema: Any) -> Any:
    """Returns a record batch in a schema that `common_schema` has given for its own."""
    arrays = [converted(column_of(records, field.name), field.type) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def joined(arrays: Sequence[Any]) -> Any:
    kind = pa.null()
    for array in arrays:
        kind = common_type(kind, array.type)
    return pa.concat_arrays([converted(array, kind) for array in arrays])
