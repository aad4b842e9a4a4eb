"""What a comparison found, as plain data. Its JSON is these structures, field for field."""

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
    """What was found for one tokenizer. `tokens` and `bytes_per_token` are by source, the rest over all."""

    vocab_size: int
    tokens: dict[str, int]
    bytes_per_token: dict[str, float]
    overall_bytes_per_token: float
    # How many tokens occur, and their share of those that could. Special tokens and unused ids cannot.
    used: int
    used_share: float
    # The fewest distinct tokens that make up nine tenths of all uses.
    common: int
    longest: list[Token]
    never_used: list[Token]
    # The last point is the whole vocabulary. It is the only one unless the merges can be undone exactly.
    curve: list[Point]


class Run(Struct, frozen=True):
    """A token, or several that share a character."""

    text: str
    ids: list[int]


class Sample(Struct, frozen=True):
    text: str
    runs: dict[str, list[Run]]  # by tokenizer


class Results(Struct, frozen=True):
    sources: dict[str, Source]
    tokenizers: dict[str, Findings]
    samples: list[Sample]
    version: int = 1
