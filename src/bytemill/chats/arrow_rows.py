"""The rows of an Arrow table of chats, as the records that their JSON would have given."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from bytemill.chats.messages import MEDIA_FIELDS, unpacked


def rows_of(table: Any) -> tuple[list[Any], Callable[[Any], dict[str, Any]]]:
    """Returns the rows, and a function that makes a record of one, or raises an `Error` if it is bad."""
    table.validate(full=True)
    for number, name in enumerate(table.schema.names):
        if name in MEDIA_FIELDS:  # It only matters whether a row has any.
            has_any = [bool(value.as_py()) for value in table.column(number)]
            table = table.set_column(number, name, pa.array(has_any, pa.bool_()))
    rows = table.to_pylist()
    if any(map(_has_gaps, table.columns)):
        rows = list(map(_without_gaps, rows))
    return rows, _json_parser(pa.field("row", pa.struct(table.schema))) or dict


def outline_of(kind: Any) -> Any:
    """Returns a value of JSON with the shape of an Arrow type: a list has one item, and all else is ""."""
    if pa.types.is_struct(kind):
        return {child.name: outline_of(child.type) for child in kind}
    return [outline_of(kind.field(0).type)] if kind.num_fields else ""


def _json_parser(field: Any) -> Callable[[Any], Any] | None:
    """Returns a function that parses the strings of Arrow's JSON type within a value, if there are any.

    datasets uses that type where rows differ in shape, as when only some content is a list of parts.
    """
    kind = field.type
    # A pyarrow that does not know the type leaves its name with the field.
    name = getattr(kind, "extension_name", "").encode() or (field.metadata or {}).get(b"ARROW:extension:name")
    if name == b"arrow.json":
        return lambda text: unpacked(text, "a value of the type JSON")
    if pa.types.is_struct(kind):
        parsers = {child.name: parse for child in kind if (parse := _json_parser(child))}
        if parsers:
            return lambda row: row | {key: parse(row[key]) for key, parse in parsers.items() if key in row}
    elif pa.types.is_map(kind):
        if parse_item := _json_parser(kind.item_field):
            return lambda items: {key: parse_item(item) for key, item in dict(items).items()}
    elif kind.num_fields and (parse_each := _json_parser(kind.field(0))):
        return lambda items: [item and parse_each(item) for item in items]
    return None


def _has_gaps(array: Any) -> bool:
    if array.null_count or pa.types.is_map(array.type):
        return True
    if pa.types.is_struct(array.type):
        return any(map(_has_gaps, array.flatten()))
    return array.type.num_fields > 0 and (not hasattr(array, "flatten") or _has_gaps(array.flatten()))


def _without_gaps(value: Any) -> Any:
    """Drops nulls. A struct has the keys of all its rows, so a call would get all others' arguments."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # a map
        value = dict(value)
    if isinstance(value, dict):
        return {key: _without_gaps(item) for key, item in value.items() if item is not None}
    return list(map(_without_gaps, value)) if isinstance(value, list) else value
