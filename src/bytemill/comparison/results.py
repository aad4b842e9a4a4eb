"""What a comparison found, as plain data. Its JSON is these structures, field for field."""

import msgspec
from msgspec import Struct


class Token(Struct, frozen=True):
    id: int
    text: str  # a byte that is no whole character is spelled \xNN
    bytes: int
    uses: int


class Source(Struct, frozen=True):
    documents: int
    bytes: int


class Point(Struct, frozen=True):
    """Compression over all sources, had training stopped at a smaller vocabulary."""

    vocab_size: int
    bytes_per_token: float


class Findings(Struct, frozen=True):
    """One tokenizer's. `tokens` and `bytes_per_token` are by source, and the rest over all sources."""

    vocab_size: int
    tokens: dict[str, int]
    bytes_per_token: dict[str, float]
    overall_bytes_per_token: float
    # Use leaves out special tokens, which text never becomes, and gaps in the ids.
    used: int
    used_share: float
    # The fewest distinct tokens that make up nine tenths of all uses.
    common: int
    longest: list[Token]
    never_used: list[Token]
    # Ends with the whole vocabulary, and has no other point unless the merges can be undone exactly.
    curve: list[Point]


class Run(Struct, frozen=True):
    """A token, or several that share a character."""

    text: str
    ids: list[int]


class Sample(Struct, frozen=True):
    text: str
    runs: dict[str, list[Run]]  # by tokenizer


class Comparison(Struct, frozen=True):
    sources: dict[str, Source]
    tokenizers: dict[str, Findings]
    samples: list[Sample]
    version: int = 1

    def table(self) -> str:
        """For a terminal."""
        from bytemill.comparison.table import table

        return table(self)

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def to_html(self) -> str:
        """One page that needs no other file, no script and no network."""
        from bytemill.comparison.page import page

        return page(self)
