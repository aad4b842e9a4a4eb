"""What a comparison found, as plain data. Its JSON is these structures, field for field."""

from msgspec import Struct


class Token(Struct, frozen=True, gc=False):
    id: int
    text: str  # a byte that is no whole character is spelled \xNN
    bytes: int
    uses: int


class SourceSize(Struct, frozen=True):
    documents: int
    bytes: int
    words: int  # runs of characters that are not white space


class Point(Struct, frozen=True):
    """Compression over all sources, had training stopped at a smaller vocabulary."""

    vocab_size: int
    bytes_per_token: float


class Findings(Struct, frozen=True):
    """What was found for one tokenizer. The mappings are by source, and the rest is over all."""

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
    # The share of the bytes that the unknown token stands for, or that no token does. Loss saves tokens.
    lost_share: dict[str, float]
    tokens_per_word: dict[str, float]
    # The share of the tokens that are byte fallback, or in a byte-level model hold a part of a character.
    byte_fallback_share: dict[str, float]
    gini: float  # of the sources' tokens per byte: 0 if all cost the same
    unreachable: list[Token]


class Change(Struct, frozen=True):
    """How a tokenizer differs from a related one before it. Tokens are matched by content."""

    old: str
    new: str
    added: list[Token]
    removed: list[Token]
    renumbered: int  # tokens that both have, under different ids
    changed_documents: dict[str, int]  # by source, those that get other tokens


class Run(Struct, frozen=True):
    """A token, or several that share a character."""

    text: str
    ids: list[int]


class Sample(Struct, frozen=True):
    text: str
    runs: dict[str, list[Run]]  # by tokenizer


class Results(Struct, frozen=True):
    sources: dict[str, SourceSize]
    tokenizers: dict[str, Findings]
    samples: list[Sample]
    changes: list[Change]
    version: int = 2  # It has all the fields of version 1, with the same meanings.
