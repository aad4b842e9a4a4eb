from collections.abc import Callable, Sequence
from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

from bytemill.compiler.tables import Backtracker
from bytemill.corpus import Batch
from bytemill.training.bpe.merger import MergeRules
from bytemill.training.tallies.blocks import Block

NO_TOKEN: int
_Bytes = NDArray[np.uint8]
Documents = Batch | Sequence[str | bytes]

def instruction_set() -> str: ...
def expect_items(count: int, /) -> None: ...
def fill_pairs(
    lists: list[list[tuple[int, int]]], bounds: NDArray[np.uint32], offsets: NDArray[np.int64], /
) -> None: ...
def fill_lists(
    lists: list[list[int]],
    ids: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    before: Sequence[int],
    after: Sequence[int],
    /,
) -> None: ...
def pack(documents: Documents, /) -> tuple[_Bytes, NDArray[np.int64]]: ...
def add_uses(ids: NDArray[np.uint32], uses: NDArray[np.int64]) -> None: ...
def shared_prefix_length(left: str, right: str, /) -> int: ...
def invalid_places(documents: Documents, /) -> list[tuple[int, int]]: ...

_CodeTable = tuple[bytes, bytes]
_Tokens = tuple[bytes, bytes, bool]
AddedTokenTables = tuple[Sequence[tuple[str, int, bool, bool, bool, bool]], bytes, bool, bool]

class Matcher:
    @staticmethod
    def literal(literal: bytes, /) -> Matcher: ...
    @staticmethod
    def automaton(classes: _CodeTable, steps: bytes, width: int, /) -> Matcher: ...
    @staticmethod
    def over_alphabet(matcher: Matcher, letters: list[str], /) -> Matcher: ...
    @staticmethod
    def backtracker(table: Backtracker, /) -> Matcher: ...
    def find_all(self, text: bytes, /) -> bytearray: ...

class Step:
    @staticmethod
    def split(matcher: Matcher, joins: int, drops: int, /) -> Step: ...
    @staticmethod
    def char_map(triggers: bytes, entries: _CodeTable, expansions: bytes, compositions: bytes, /) -> Step: ...
    @staticmethod
    def charsmap(
        entries: _CodeTable,
        edges: bytes,
        replacements: bytes,
        spellings: bytes,
        has_kept: bool,
        graphemes: _CodeTable,
        prefix: bytes,
        /,
    ) -> Step: ...
    @staticmethod
    def translation(entries: _CodeTable, spellings: bytes, step_by_step: list[Step], /) -> Step: ...
    @staticmethod
    def prepend(text: bytes, unless_present: bool, only_at_start: bool, /) -> Step: ...
    @staticmethod
    def replace(matcher: Matcher, content: bytes, /) -> Step: ...
    @staticmethod
    def strip(left: bool, right: bool, /) -> Step: ...
    @staticmethod
    def trim(character: bytes, left: bool, right: bool, runs: bytes, /) -> Step: ...

class Model:
    @staticmethod
    def word_level(tokens: _Tokens, unknown: int, hidden: Sequence[int], /) -> Model: ...
    @staticmethod
    def word_piece(
        tokens: _Tokens, prefix: bytes, unknown: int, longest_word: int, hidden: Sequence[int], /
    ) -> Model: ...
    @staticmethod
    def unigram(
        tokens: _Tokens,
        scores: bytes,
        unknown: int,
        unknown_score: float,
        fallback: bytes,
        sentencepiece: bool,
        joins: bytes,
        mark: bytes,
        hidden: Sequence[int],
        /,
    ) -> Model: ...
    @staticmethod
    def bpe(
        *,
        merges: bytes,
        byte_level: bool,
        letters: Sequence[_CodeTable],
        fallback: bytes,
        prefix: bytes,
        suffix: bytes,
        unknown: int,
        fuse_unknown: bool,
        drops: bool,
        whole_pieces: tuple[bytes, bytes, bytes],
        pairs: bytes,
        early_ids: bytes,
        characters: bytes,
        neighbour_kinds: bytes,
        joins: bytes,
        hidden: Sequence[int],
        respellings: Sequence[tuple[int, Sequence[tuple[int, int]], bytes]],
    ) -> Model: ...

class Pipeline:
    def __init__(
        self,
        traits: _CodeTable,
        raw_tokens: AddedTokenTables,
        normalizers: list[Step],
        normal_tokens: AddedTokenTables,
        before_cuts: list[Step],
        cuts: bytes,
        steps: list[Step],
        margin: int,
        chained: bool,
        finer_cuts: bytes,
        /,
    ) -> None: ...
    @property
    def reach(self) -> int: ...
    def next_cut(self, data: _Bytes, start: int, /) -> int | None: ...
    def last_cut(self, data: _Bytes, /) -> int | None: ...
    def normalize(self, text: str, /) -> str: ...

class Options:
    def __init__(
        self,
        stretches: Sequence[tuple[int, bool, Sequence[int]]],
        before: Sequence[int],
        after: Sequence[int],
        limit: int | None,
        unguarded: bool = False,
    ) -> None: ...
    @property
    def unguarded(self) -> bool: ...
    @property
    def limited(self) -> bool: ...

class Carry: ...

class Output:
    carry: Carry
    def __init__(self, width: int, lent: _Bytes = ..., /) -> None: ...
    def __len__(self) -> int: ...
    def reserve(self, ids: int, /) -> None: ...
    def rewind(self, texts: int, /) -> None: ...
    def keep(self, ids: int, /) -> None: ...
    def take_offsets(self) -> NDArray[np.int64]: ...
    def claim(self, ids: int, ends: NDArray[np.int64], /) -> int: ...
    def fill(self, start: int, ids: NDArray[np.uint32], /) -> None: ...
    def take_ids(self) -> _Bytes | bytearray | None: ...

def device_source() -> str: ...

class Tasks:
    def __init__(self, pipeline: Pipeline, documents: Documents, size: int, threads: int, /) -> None: ...
    def __len__(self) -> int: ...

class Round:
    def __init__(self, pipeline: Pipeline, leftovers: Encoder, id_width: int, /) -> None: ...
    def stage(
        self, tasks: Tasks, task: int, options: Options, text: NDArray[np.uint8], most_passages: int, /
    ) -> int: ...
    def size_of(self, results: _Bytes, /) -> int: ...
    def take(self, results: _Bytes, /) -> None: ...
    def claim(self, output: Output, /) -> None: ...
    def copy(self, output: Output, /) -> None: ...

def encode_shortcut(method: object, slot: object, doc: str, /) -> object: ...
def encode_list_shortcut(method: object, slot: object, doc: str, /) -> object: ...

class Superwords:
    def __init__(
        self, words: Pipeline, matcher: Matcher, early: Model, late: bytes, links: bytes, bounds: bytes, /
    ) -> None: ...

class Encoder:
    def __init__(
        self,
        pipeline: Pipeline,
        model: Model,
        id_limit: int,
        cache_bytes: int,
        lengths: bytes | None,
        superwords: Superwords | None = None,
    ) -> None: ...
    @overload
    def encode_prompt(
        self, text: str | bytes, options: Options, as_list: Literal[True], threads: int, /
    ) -> list[int] | None: ...
    @overload
    def encode_prompt(
        self, text: str | bytes, options: Options, as_list: Literal[False], threads: int, /
    ) -> NDArray[np.uint32] | None: ...
    def encode(self, documents: Documents, options: Options, threads: int, output: Output, /) -> None: ...
    def locate(
        self,
        documents: Documents,
        options: Options,
        threads: int,
        in_characters: bool,
        ids: Output,
        spans: Output,
        words: Output | None,
    ) -> bool: ...

class Chunker:
    def __init__(self, roles: _CodeTable, graphemes: _CodeTable, /) -> None: ...
    def chunk(
        self,
        pipeline: Pipeline,
        encoder: Encoder,
        unguarded: Encoder | None,
        documents: Documents,
        room: int,
        overlap: int,
        threads: int,
        /,
    ) -> tuple[bytearray, bytearray, bytearray, tuple[int, int, int, int] | None, int] | None:
        """The spans in characters and in bytes, and each document's first row, all int64; the first character
        that fits no chunk, as (document, position, code, tokens); and the size of the candidates that were
        counted.

        None if a document spells a special token, and `unguarded` is needed to count it."""

class Spellings:
    """Token i is data[starts[i]:ends[i]]. An id that is no token is a LookupError."""

    def __init__(
        self, data: bytes, starts: NDArray[np.uint32], ends: NDArray[np.uint32], flags: NDArray[np.uint8], /
    ) -> None: ...
    def __getitem__(self, id: int, /) -> bytes: ...

class Table:
    def __init__(
        self,
        body: Spellings,
        first: Spellings | None,
        last: Spellings | None,
        thread_count: Callable[[], int],
    ) -> None: ...
    @overload
    def join(self, ids: object, skip_special: bool, whole_characters: Literal[False], /) -> bytes:
        """Takes a list of int or a contiguous array of common width; anything else is a TypeError."""
    @overload
    def join(self, ids: object, skip_special: bool, whole_characters: bool, /) -> bytes | None:
        """With `whole_characters`, None if a token that spells nothing may stand inside a character."""
    def mark(
        self,
        ids: NDArray[np.uint32],
        offsets: NDArray[np.int64],
        data: NDArray[np.uint8],
        bounds: NDArray[np.int64],
        edges: NDArray[np.int64],
        mask: NDArray[np.bool_],
        /,
    ) -> NDArray[np.int64]:
        """Fills `mask` with which tokens overlap a span. Returns the texts that their ids do not spell."""

# The lines' bounds and their texts' lengths, both int64. A length is -1 where the line needs a closer look.
_Places = NDArray[np.int64]

def read_lines(
    data: _Bytes, fields: list[bytes], keep: list[bytes], /
) -> tuple[_Places, _Places, list[int], list[int], list[tuple[_Bytes, _Places, _Places]]]:
    """Returns the starts, the ends, and the other members of `Lines` in kernels/records/json_lines.hpp."""

def read_files(paths: bytes, sizes: NDArray[np.int64], out: _Bytes, /) -> tuple[_Places, _Places]: ...
def between(data: _Bytes, separator: bytes, /) -> tuple[_Places, _Places]: ...
def find_all(data: _Bytes, needle: bytes, /) -> NDArray[np.int64]: ...
def mark_white_space(data: _Bytes, marks: _Bytes, /) -> None: ...
def count_newlines(data: _Bytes, /) -> int: ...
def outer_commas(data: _Bytes, /) -> _Places: ...
def end_of_last_line(data: _Bytes, /) -> int: ...
def count_words(batch: Batch, /) -> tuple[int, bool, bool]:
    """Also returns whether the first document starts with a word, and whether the last ends with one."""

def json_rows(
    sources: Batch, records: NDArray[np.int64], spans: NDArray[np.int64], texts: Batch, /
) -> _Bytes: ...

class FileArray:
    """Files that are read as one array. Each is its path, header's size, items' width and number of items."""

    def __init__(self, files: list[tuple[bytes, int, int, int]], /) -> None: ...
    def gather(self, runs: NDArray[np.int64], width: int, out: NDArray[np.uint8], /) -> int:
        """Returns the number of a file that could not be read, or else -1."""

def permute(values: NDArray[np.uint64], count: int, keys: NDArray[np.uint64], /) -> None: ...
def take_rows(rows: NDArray[np.int64], order: NDArray[np.int64], out: NDArray[np.int64], /) -> None: ...
def best_fit(
    sizes: NDArray[np.int64], length: int, order: NDArray[np.int64], row_sizes: NDArray[np.int64], /
) -> int: ...
def pack_origins(numbers: NDArray[np.int64], /) -> tuple[bytes, bytes]: ...
def unpack_origins(data: bytes, table: bytes, base: int, numbers: NDArray[np.int64], /) -> None: ...
def hash_documents(
    ids: NDArray[np.uint32], lengths: NDArray[np.int64], seed: int, hashes: NDArray[np.uint64], /
) -> None: ...

class Folding:
    def __init__(self, entries: _CodeTable, replacements: bytes, /) -> None: ...
    def remainders(self, documents: Documents, /) -> bytearray:
        """Returns two uint64 for each document: its remainder, and the bytes of its letters."""

class TokenLetters:
    def __init__(self, folding: Folding, data: bytes, ends: NDArray[np.int64], /) -> None: ...

class RemainderFinder:
    def __init__(self, tokens: TokenLetters, /) -> None: ...
    def add(self, ids: NDArray[np.uint32], ends: NDArray[np.int64], /) -> bytearray:
        """Returns a uint64 for each of the ends."""

class Passages:
    def __init__(self, folding: Folding, data: NDArray[np.uint8], ends: NDArray[np.int64], /) -> None: ...
    def too_short(self) -> int: ...

class PassageFinder:
    def __init__(self, tokens: TokenLetters, passages: Passages, /) -> None: ...
    def add(self, ids: NDArray[np.uint32], ends: NDArray[np.int64], /) -> list[tuple[int, int, str]]:
        """Returns the index of each end whose document matches, with the item and the words."""

_Raw = tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.uint8]]

def combine(blocks: Sequence[Block], /) -> tuple[_Raw, list[int]]: ...

class Census:
    def add(self, offsets: NDArray[np.int64], counts: NDArray[np.uint64], /) -> None: ...
    def rows(self) -> list[list[int]]: ...

class Tallier:
    def __init__(self, pipeline: Pipeline, threads: int, most_bytes: int, /) -> None: ...
    def add(self, batch: Batch, first: int, threads: int, /) -> int | None: ...
    def take_full(self) -> Tallier: ...
    def sort(self) -> None: ...
    def next_blocks(self) -> list[_Raw]: ...

class Merger:
    def __init__(self, rules: MergeRules, /) -> None: ...
    def add(self, block: Block, least_count: int, source: int, /) -> None: ...
    def run(self, count: int, source: int | None, /) -> bytearray: ...
    def source_lengths(self) -> list[int]: ...

class Lattice:
    def __init__(
        self, data: bytes, bounds: NDArray[np.uint32], byte_level: bool, cells: int, threads: int, /
    ) -> None: ...
    def add(self, block: Block, least_count: int, /) -> None: ...
    def expect(self, probabilities: NDArray[np.float64], /) -> bytearray: ...
    def second_best(self, probabilities: NDArray[np.float64], /) -> bytearray: ...

ID_LIMIT: int

class TokenizerJson:
    def __init__(self, json: bytes, threads: int, /) -> None: ...
    def rest(self) -> bytes: ...
    def merges(self) -> bytes: ...
    def token_count(self) -> int: ...
    def find(self, spelling: str, /) -> int | None: ...
    def flatten(self, alphabet: Sequence[int], /) -> tuple[bytes, bytes, list[int]]: ...

def implied_merges(data: bytes, bounds: NDArray[np.uint32], /) -> bytes: ...
def read_bytes(descriptor: int, size: int, threads: int, /) -> bytes | None: ...
def merge_table(merges: NDArray[np.uint32], /) -> bytes: ...
def joined_bytes(data: bytes, bounds: NDArray[np.uint32], merges: NDArray[np.uint32], /) -> bytes: ...
def head_start(
    data: bytes, bounds: NDArray[np.uint32], merges: NDArray[np.uint32], letters: NDArray[np.uint32], /
) -> tuple[bytes, bytes, bytes, bytes]: ...
def reachable_merges(
    data: bytes, bounds: NDArray[np.uint32], merges: NDArray[np.uint32], byte_level: bool, threads: int, /
) -> bytes: ...
