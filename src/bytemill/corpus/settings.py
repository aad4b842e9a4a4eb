"""How a corpus's files are to be read."""

import codecs
from typing import Literal, get_args

from msgspec import Struct

from bytemill.corpus.batch import BadRecord
from bytemill.errors import Error, option

Format = Literal["text", "jsonl", "csv", "tsv", "parquet", "arrow"]
OnError = Literal["raise", "skip"]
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

    def __post_init__(self) -> None:
        if self.separator == b"":
            raise Error("the separator is empty")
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

    def reject(self, record: BadRecord) -> BadRecord:
        """Stop at a bad record, unless such are to be skipped."""
        if self.on_error == "raise":
            raise record.error()
        return record
