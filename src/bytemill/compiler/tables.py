"""What the compiler makes. The kernels' structs of the same names say what each field means."""

from msgspec import Struct

from bytemill.spec import AddedToken, Pattern


class Table(Struct, frozen=True, tag=True):
    pass


class CodeTable(Table, frozen=True):
    blocks: bytes
    values: bytes


class Automaton(Table, frozen=True):
    classes: CodeTable
    steps: bytes
    width: int


class Backtracker(Table, frozen=True):
    pattern: Pattern

    def find(self, text: bytes) -> bytes:
        from bytemill.patterns import backtracking_matcher

        return backtracking_matcher(self.pattern)(text).tobytes()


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


Rewrite = CharMap | Prepend | Replace | Strip


class Split(Table, frozen=True):
    matcher: Matcher
    joins: int
    drops: int


class AddedTokens(Table, frozen=True):
    tokens: tuple[AddedToken, ...]
    starts: bytes
    refused_hide: bool


class Pipeline(Table, frozen=True):
    traits: CodeTable
    raw_tokens: AddedTokens
    normalizers: tuple[Rewrite, ...]
    normal_tokens: AddedTokens
    preparers: tuple[Rewrite, ...]
    cuts: bytes  # empty if there are none
    steps: tuple[Split | Rewrite, ...]
    margin: int


class Model(Table, frozen=True):
    size: int
    merges: bytes
    byte_level: bool
    units: tuple[CodeTable, ...]
    fallback: bytes
    prefix: bytes
    suffix: bytes
    unknown: int
    fuse_unknown: bool
    wholes: dict[bytes, int]
    atoms: bytes
    threats: bytes
    joins: bytes
    dropped: bytes  # the bytes that have no token, to warn of


class Tables(Table, frozen=True):
    pipeline: Pipeline
    model: Model
