"""The rows of a table of chats, as the documents that a reader of text takes."""

from typing import Any

import msgspec
import pyarrow as pa

from bytemill.chats.arrow_rows import outline_of, rows_of
from bytemill.chats.records import chat_text, is_chat, needed_fields
from bytemill.corpus.settings import Settings
from bytemill.errors import Error, marked


def chat_columns(schema: Any, settings: Settings, file: str) -> list[str]:
    """Returns the columns to read as chats: none, if the table is to be read for its text."""
    field = settings.field if settings.field_chosen else None
    if settings.chats != "records" and not is_chat(outline_of(pa.struct(schema)), field):
        return []
    if settings.chats == "refused":
        raise Error(f"{file}: {settings.needs_chat}")
    try:
        return needed_fields(schema.names, field)
    except Error as error:
        raise Error(f"{file}: {marked(error)}") from None


def chat_documents(records: Any, settings: Settings) -> tuple[Any, dict[int, str]]:
    """Returns each row's JSON, or the text of its chat. A bad row is null, and has its cause in the dict."""
    field = settings.field if settings.field_chosen else None
    rows, record_of = rows_of(records)
    documents: list[bytes | None] = []
    causes = {}
    encode = msgspec.json.Encoder(enc_hook=str).encode
    for row in rows:
        try:
            record = record_of(row)
            documents.append(
                encode(record) if settings.chats == "records" else chat_text(record, field).encode()
            )
        except Error as error:
            causes[len(documents)] = marked(error)
            documents.append(None)
    return pa.array(documents, pa.large_binary()), causes
