"""What the compiler makes. The kernels' structs of the same names say what each field means.

In tables that come from the cache, each `bytes` is a memoryview, which the kernels take as well.
"""

from collections.abc import Sequence

from bytemill.support.records import Record

CodeTable = tuple[bytes, bytes]  # the blocks, and the values
Tokens = tuple[bytes, bytes, bool]  # the data, the bounds, and whether they are byte-level


class Literal(Record):
    text: bytes


class Automaton(Record):
    classes: CodeTable
    steps: bytes
    width: int


class Backtracker(Record):
    classes: CodeTable
    end_class: int
    sets: bytes
    code: bytes
    start: int
    slots: int
    refers_back: bool
    most_steps: int
    name: str


Matcher = Literal | Automaton | Backtracker


class CharMap(Record):
    triggers: bytes
    entries: CodeTable
    expansions: bytes
    compositions: bytes


class Prepend(Record):
    text: bytes
    unless_present: bool
    only_at_start: bool


class Replace(Record):
    matcher: Matcher
    content: bytes


class Strip(Record):
    left: bool
    right: bool


class Trim(Record):
    character: bytes
    left: bool
    right: bool
    runs: bytes  # empty to leave them be


class Charsmap(Record):
    entries: CodeTable
    edges: bytes
    replacements: bytes
    spellings: bytes
    has_kept: bool
    graphemes: CodeTable  # empty for the way of sentencepiece
    prefix: bytes


class Translation(Record):
    entries: CodeTable
    spellings: bytes
    step_by_step: "Sequence[Rewrite]"


Rewrite = CharMap | Charsmap | Prepend | Replace | Strip | Trim | Translation


class Split(Record):
    matcher: Matcher
    joins: int
    drops: int
    over_alphabet: bool = False


class AddedTokens(Record):
    # For each: content, id, special, lstrip, rstrip and single_word.
    tokens: Sequence[tuple[str, int, bool, bool, bool, bool]]
    starts: bytes
    disallowed_block: bool
    longest_first: bool = False


class Pipeline(Record):
    traits: CodeTable
    raw_tokens: AddedTokens
    normalizers: Sequence[Rewrite]
    normal_tokens: AddedTokens
    before_cuts: Sequence[Rewrite]
    cuts: bytes  # empty if there are none
    steps: Sequence[Split | Rewrite]
    margin: int
    chained: bool
    finer_cuts: bytes  # empty if there are none


class Bpe(Record):
    merges: bytes
    byte_level: bool
    letters: Sequence[CodeTable]
    fallback: bytes
    prefix: bytes
    suffix: bytes
    unknown: int
    fuse_unknown: bool
    whole_pieces: tuple[bytes, bytes, bytes]  # the data, the bounds, and the ids
    pairs: bytes
    early_ids: bytes
    characters: bytes
    neighbour_kinds: bytes
    joins: bytes


class WordLevel(Record):
    tokens: Tokens
    unknown: int


class WordPiece(Record):
    tokens: Tokens
    prefix: bytes
    unknown: int
    longest_word: int


class Unigram(Record):
    tokens: Tokens
    scores: bytes
    unknown: int
    unknown_score: float
    fallback: bytes
    sentencepiece: bool
    joins: bytes  # empty unless the model is chained
    mark: bytes  # empty unless the pipeline has finer cuts


Model = Bpe | WordLevel | WordPiece | Unigram


class Guard(Record):
    """What keeps the model from giving special tokens. See guard.py."""

    hidden: Sequence[int] = ()  # the sorted ids that no text matches
    respellings: Sequence[tuple[int, Sequence[tuple[int, int]], bytes]] = ()  # an id, and its Respelling


class Superwords(Record):
    cuts: bytes
    early: Bpe
    late: bytes
    links: bytes
    bounds: bytes  # those of the tokens, or empty unless each covers just its own bytes of any text


class Tables(Record):
    pipeline: Pipeline
    model: Model
    guard: Guard
    id_limit: int  # the model's ids are below it
    may_drop: bool  # the model lacks some letters, and has no unknown token to stand for them
    mends_surrogates: bool  # a lone one becomes U+FFFD, as in tiktoken, instead of an error
    # For offsets: how many bytes each id covers, with 0 where that is not fixed. It may be empty.
    lengths: bytes = b""
    superwords: Superwords | None = None
    drops_by_split: bool = False  # the last step removes those letters, before the model can meet them
