"""How a corpus's files are to be read."""

import codecs
from typing import Literal, get_args

from msgspec import Struct

from bytemill.corpus.batch import BadRecord
from bytemill.errors import Error, option

Format = Literal["text", "jsonl", "csv", "tsv", "parquet", "arrow"]
OnError = Literal["raise", "skip"]
Chats = Literal["text", "refused", "records"]
AS_TEXT = option("format", "text", flag="--input-format")


class Settings(Struct, frozen=True):
    separator: bytes | None
    field: str
    on_error: OnError
    encoding: str | None
    format: Format | None
    # Whether the caller chose `field`. If not, a CSV file without that column is read as text.
    field_chosen: bool = False
    # The rules of reading. Under version 1, which unfinished jobs may have begun with, a CSV file is text
    # and a JSON array is taken for JSON Lines.
    version: int = 2
    # What becomes of a record that is a chat. Where it has no "text" and no field was chosen, what is said
    # in it is its "text", or it is "refused". With "records", every document is a whole record, as JSON.
    chats: Chats = "text"

    def __post_init__(self) -> None:
        if self.separator == b"":
            raise Error("the separator is empty")
        if self.separator and self.chats == "records":
            raise Error(f"{option('separator')} splits text files, and does not apply to chats")
        if not self.field:
            raise Error("the field's name is empty")
        if self.on_error not in get_args(OnError):
            raise Error(f"{option('on_error')} must be 'raise' or 'skip', not {self.on_error!r}")
        if self.format not in (None, *get_args(Format)):
            raise Error(f"the format must be one of {', '.join(get_args(Format))}, not {self.format!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise Error(f"{self.encoding!r} is not a text encoding that Python knows") from None

    @property
    def transcoded(self) -> bool:
        return codecs.lookup(self.encoding or "utf-8").name not in ("utf-8", "utf-8-sig")

    @property
    def undecodable(self) -> str:
        """The cause to give for bytes that are not text."""
        if self.encoding:
            return f"not valid {self.encoding}"
        return f"not valid UTF-8 (for text in another encoding, set {option('encoding')})"

    @property
    def needs_chat(self) -> str:
        """The cause to give for a chat that is refused."""
        return f"no field 'text', but a chat; encode chats with {option('chat', True)}"

    def reject(self, record: BadRecord) -> BadRecord:
        """Stop at a bad record, unless such are to be skipped."""
        if self.on_error == "raise":
            raise record.error()
        return record
