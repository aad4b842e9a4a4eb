"""What the compiler makes. The kernels' structs of the same names say what each field means."""

from typing import NamedTuple

from msgspec import Struct

from bytemill.spec import AddedToken, Pattern


class Table(Struct, frozen=True, tag=True):
    pass


class CodeTable(NamedTuple):
    blocks: bytes
    values: bytes


class Automaton(Table, frozen=True):
    classes: CodeTable
    steps: bytes
    width: int


class Backtracker(Table, frozen=True):
    pattern: Pattern


Matcher = bytes | Automaton | Backtracker


class CharMap(Table, frozen=True):
    triggers: bytes
    entries: CodeTable
    expansions: bytes
    compositions: bytes


class Prepend(Table, frozen=True):
    text: bytes
    unless_present: bool
    only_at_start: bool


class Replace(Table, frozen=True):
    matcher: Matcher
    content: bytes


class Strip(Table, frozen=True):
    left: bool
    right: bool


class Charsmap(Table, frozen=True):
    entries: CodeTable
    edges: bytes
    replacements: bytes
    spellings: bytes
    has_kept: bool
    graphemes: CodeTable  # empty for the way of sentencepiece
    prefix: bytes


class Translation(Table, frozen=True):
    entries: CodeTable
    spellings: bytes
    step_by_step: "tuple[Rewrite, ...]"


Rewrite = CharMap | Charsmap | Prepend | Replace | Strip | Translation


class Split(Table, frozen=True):
    matcher: Matcher
    joins: int
    drops: int
    over_alphabet: bool = False


class AddedTokens(Table, frozen=True):
    tokens: tuple[AddedToken, ...]
    starts: bytes
    disallowed_block: bool
    longest_first: bool = False


class Pipeline(Table, frozen=True):
    traits: CodeTable
    raw_tokens: AddedTokens
    normalizers: tuple[Rewrite, ...]
    normal_tokens: AddedTokens
    before_cuts: tuple[Rewrite, ...]
    cuts: bytes  # empty if there are none
    steps: tuple[Split | Rewrite, ...]
    margin: int


class Bpe(Table, frozen=True):
    merges: bytes
    byte_level: bool
    units: tuple[CodeTable, ...]
    fallback: bytes
    prefix: bytes
    suffix: bytes
    unknown: int
    fuse_unknown: bool
    whole_pieces: dict[bytes, int]
    pairs: bytes
    early_ids: bytes
    characters: bytes
    neighbour_kinds: bytes
    joins: bytes


class Tokens(NamedTuple):
    data: bytes
    bounds: bytes
    byte_level: bool


class WordLevel(Table, frozen=True):
    tokens: Tokens
    unknown: int


class WordPiece(Table, frozen=True):
    tokens: Tokens
    prefix: bytes
    unknown: int
    longest_word: int


class Unigram(Table, frozen=True):
    tokens: Tokens
    scores: bytes
    unknown: int
    unknown_score: float
    fallback: bytes
    sentencepiece: bool


Model = Bpe | WordLevel | WordPiece | Unigram


class Tables(Table, frozen=True):
    pipeline: Pipeline
    model: Model
    id_limit: int  # the model's ids are below it
    dropped: bytes  # the bytes that have no token, to warn of
    mends_surrogates: bool  # a lone one becomes U+FFFD, as in tiktoken, instead of an error
    # For offsets: how many bytes each id covers, with 0 where that is not fixed. It may be empty.
    lengths: bytes = b""
