"""How a corpus's files are to be read."""

import codecs
from typing import Literal, get_args

from msgspec import Struct

from bytemill.corpus.batch import BadRecord
from bytemill.corpus.formats import FORMATS
from bytemill.errors import Error, option

OnError = Literal["raise", "skip"]
Chats = Literal["text", "refused", "records"]
AS_TEXT = option("format", "text", flag="--input-format")


class Settings(Struct, frozen=True):
    separator: bytes | None = None
    field: str = "text"
    on_error: OnError = "raise"
    encoding: str | None = None
    format: str | None = None
    # Whether the caller chose `field`, which bears on what is taken for a chat.
    field_chosen: bool = False
    # What becomes of a record that is a chat. Where it has no "text" and no field was chosen, what is said
    # in it is its "text", or it is "refused". With "records", every document is a whole record, as JSON.
    chats: Chats = "text"
    # Those that the job finds in the text by itself, so that one of them may stand between documents.
    special_tokens: frozenset[str] = frozenset()
    keep: tuple[str, ...] = ()  # the fields that each batch is to have beside its documents

    @classmethod
    def of(
        cls,
        separator: str | bytes | None,
        field: str | None,
        on_error: OnError,
        encoding: str | None,
        format: str | None,
    ) -> "Settings":
        """Returns the settings for these arguments of `Corpus`."""
        if isinstance(separator, str):
            separator = separator.encode("utf-8", "surrogateescape")
        return cls(
            separator, "text" if field is None else field, on_error, encoding, format, field is not None
        )

    def __post_init__(self) -> None:
        if self.separator == b"":
            raise Error("the separator is empty")
        if self.separator and self.chats == "records":
            raise Error(f"{option('separator')} splits text files, and does not apply to chats")
        if not self.field:
            raise Error("the field's name is empty")
        if self.on_error not in get_args(OnError):
            raise Error(f"{option('on_error')} must be 'raise' or 'skip', not {self.on_error!r}")
        if self.format not in (None, *FORMATS):
            raise Error(f"the format must be one of {', '.join(FORMATS)}, not {self.format!r}")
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
