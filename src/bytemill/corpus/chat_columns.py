"""The rows of a table of chats, as the documents that a reader of text takes."""

from collections.abc import Callable
from typing import Any

import msgspec
import pyarrow as pa

from bytemill.chats.records import CHAT_FIELDS, NEEDS_FIELDS, chat_text, is_chat, read_chat, unpacked
from bytemill.corpus.settings import Settings
from bytemill.errors import Error, marked
from bytemill.support.fields import missing_field


def chat_columns(names: list[str], settings: Settings, file: str) -> list[str]:
    """Which of a table's columns to read as chats. None of them, if it is to be read for its text."""
    columns = [name for name in CHAT_FIELDS if name in names]
    holds_chats = is_chat(dict.fromkeys(columns, True))
    if settings.chats == "records":
        if settings.field_chosen:
            keys = [settings.field] if settings.field in names else settings.field.split(".")
            if keys[0] not in names:
                raise Error(f"{file}: {missing_field(keys, 0, names)}")
            return list(dict.fromkeys([keys[0], *columns]))
        if not holds_chats:
            raise Error(f"{file}: {NEEDS_FIELDS}, and this table has {', '.join(map(repr, names[:20]))}")
        return columns
    if not holds_chats or settings.field_chosen or settings.field in names:
        return []
    if settings.chats == "refused":
        raise Error(f"{file}: {settings.needs_chat}")
    return columns


def chat_documents(records: Any, settings: Settings) -> tuple[Any, dict[int, str]]:
    """Each row's JSON, or the text of its chat. A bad row is null, and has its cause in the dict."""
    records.validate(full=True)
    rows = records.to_pylist()
    if any(map(_has_gaps, records.columns)):
        rows = list(map(_without_gaps, rows))
    documents: list[bytes | None] = []
    causes = {}
    encode = msgspec.json.Encoder(enc_hook=str).encode
    parse = _json_parser(pa.field("row", pa.struct(records.schema)))
    for row in rows:
        try:
            record = parse(row) if parse else row
            documents.append(
                encode(record) if settings.chats == "records" else chat_text(read_chat(record)).encode()
            )
        except Error as error:
            causes[len(documents)] = marked(error)
            documents.append(None)
    return pa.array(documents, pa.large_binary()), causes


def _json_parser(field: Any) -> Callable[[Any], Any] | None:
    """Turns the strings of Arrow's JSON type within a value into what they hold. None if there are none.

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
    """A struct has the keys of all its rows, so one tool's call would get another's arguments, as nulls."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # a map
        value = dict(value)
    if isinstance(value, dict):
        return {key: _without_gaps(item) for key, item in value.items() if item is not None}
    return list(map(_without_gaps, value)) if isinstance(value, list) else value
