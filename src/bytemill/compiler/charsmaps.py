"""SentencePiece's compiled normalization rules, a "charsmap", checked and turned into tables.

A charsmap is the size of a trie in four bytes, that trie, and the replacements, each ended by a NUL. The trie
is a double array of darts-clone over the bytes of the keys. A node is a number, its base, and its edge for
the byte b is the 32-bit cell at `base ^ b`:

    bits 0-7     b, which shows that the cell belongs to this node
    bit 8        a key ends here, and the cell at the next base holds the offset of its replacement
    bits 9-30    what to XOR with the cell's own index to get the next base; bit 9 multiplies it by 256
    bit 31       the cell holds such an offset, and is no edge

Keys that end alike share nodes, so a few kilobytes can hold billions of keys. They are never listed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from bytemill import unicode
from bytemill.compiler import tables
from bytemill.compiler.codes import CODES, Flags, code_table, flags_of
from bytemill.errors import Error, UnsupportedError

MOST_EDGES = 500_000
LONGEST_KEY = 32  # characters; sentencepiece itself considers no more keys at one place
LONGEST_REPLACEMENT = 1024

# State 0 is dead, and state 1 is where the strings that are kept start.
_KEPT, _START = 1, 2
_NO_RULE = 0xFFFFFFFF
# In the order of Graphemes::Kind.
_KINDS = (
    "other", "control", "extend", "joiner", "spacing_mark", "prepend", "pictograph", "consonant",
    "leading_jamo", "vowel_jamo", "trailing_jamo", "open_syllable", "closed_syllable",
)  # fmt: skip
_JOINER = 0x200D


class Keys(NamedTuple):
    """The keys as an automaton over characters."""

    edges: list[dict[int, int]]  # for each state, the next one by code point
    replacements: dict[int, tuple[int, int]]  # where a key ends: an offset and a size in `spellings`
    spellings: bytes

    @property
    def first(self) -> dict[int, int]:
        return self.edges[_START]

    def later(self) -> set[int]:
        """Returns the characters that some key has after its first."""
        return set().union(*self.edges[_START + 1 :])

    def replacement_of(self, code: int) -> str | None:
        """Returns what the rule for this one character makes of it, if there is one."""
        if (span := self.replacements.get(self.first.get(code, 0))) is None:
            return None
        return self.spellings[span[0] : sum(span)].decode()


def _damaged(reason: str) -> Error:
    return Error(f"the normalizer's charsmap is damaged: {reason}")


class _Trie:
    def __init__(self, charsmap: bytes) -> None:
        size = int.from_bytes(charsmap[:4], "little")
        if size == 0 or size % 4 or 4 + size > len(charsmap):
            raise _damaged("it is cut short, or does not start with the size of its trie")
        if size // 4 > MOST_EDGES:
            raise _too_large()
        self.spellings = charsmap[4 + size :]
        cells = np.frombuffer(charsmap, "<u4", size // 4, 4).astype(np.int64)
        indexes = np.arange(len(cells))
        bases = indexes ^ (cells >> 10) << ((cells & 0x200) >> 6)
        self.root = int(bases[0])
        self._cells = cells.tolist()
        self._edges: dict[int, list[tuple[int, int, bool]]] = defaultdict(list)
        for index, (cell, base) in enumerate(zip(self._cells, bases.tolist(), strict=True)):
            if cell & 0xFF and not cell >> 31:
                self._edges[index ^ cell & 0xFF].append((cell & 0xFF, base, bool(cell & 0x100)))
        self._steps = 0

    def characters(self, node: int) -> Iterator[tuple[int, int, bool]]:
        """Yields each character that can follow, the node after it, and whether a key ends there."""
        pending = [(node, b"")]
        while pending:
            node, start = pending.pop()
            if node >= len(self._cells):
                raise _damaged("its trie leads outside itself")
            self._steps += len(self._edges[node])
            if self._steps > MOST_EDGES:
                raise _too_large()
            for byte, target, ends in self._edges[node]:
                spelled = start + bytes([byte])
                if not ends and len(spelled) < 1 + sum(spelled[0] >= lead for lead in (0xC0, 0xE0, 0xF0)):
                    pending.append((target, spelled))
                else:
                    yield ord(_decoded(spelled, "key")), target, ends

    def replacement(self, node: int) -> tuple[int, int]:
        if node >= len(self._cells) or not self._cells[node] >> 31:
            raise _damaged("a key has no replacement")
        offset = self._cells[node] & 0x7FFFFFFF
        end = self.spellings.find(0, offset, offset + LONGEST_REPLACEMENT + 1)
        if end < 0:
            raise _damaged(f"a replacement is cut short, or over the limit of {LONGEST_REPLACEMENT:,} bytes")
        _decoded(self.spellings[offset:end], "replacement")
        return offset, end - offset


def _too_large() -> UnsupportedError:
    return UnsupportedError(
        f"the normalizer's charsmap is over the limit of {MOST_EDGES:,} edges in its trie"
    )


def _decoded(data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeError:
        raise _damaged(f"a {what} is not valid UTF-8") from None


@lru_cache(maxsize=2)
def read_keys(charsmap: bytes) -> Keys:
    """Reads a charsmap's keys. Raises an Error unless every key and replacement is whole, valid text."""
    trie = _Trie(charsmap)
    keys = Keys([{}, {}], {}, trie.spellings)
    nodes = [(trie.root, False)]
    states: dict[tuple[int, bool], int] = {}
    for node, ends in nodes:  # The list grows while it is read.
        if ends:
            keys.replacements[len(keys.edges)] = trie.replacement(node)
        edges = {}
        for code, target, target_ends in trie.characters(node):
            if (target, target_ends) not in states:
                states[target, target_ends] = _START + len(nodes)
                nodes.append((target, target_ends))
            edges[code] = states[target, target_ends]
        keys.edges.append(edges)

    reached = set(keys.first.values())
    for _ in range(LONGEST_KEY):
        reached = set().union(*(keys.edges[state].values() for state in reached))
    if reached:
        raise _damaged(f"its trie has a loop, or a key over the limit of {LONGEST_KEY} characters")
    return keys


@lru_cache(maxsize=2)
def charsmap_table(
    charsmap: bytes, by_grapheme: bool, kept: Sequence[str], prefix: str
) -> tuple[tables.Charsmap, Flags]:
    """Returns the table, and the characters that it may act on or that may change how it acts on others."""
    keys = read_keys(charsmap)
    edges: list[dict[int, int]] = [{}, {}, {}, *keys.edges[_START + 1 :]]
    spans = dict(keys.replacements)
    for string in kept:
        state = _KEPT
        for code in map(ord, string):
            state = edges[state].setdefault(code, len(edges))
            if state == len(edges):
                edges.append({})
        spans[state] = (0, 0)
    if len(edges) > 2 * MOST_EDGES:
        raise UnsupportedError(f"the user-defined pieces are over the limit of {MOST_EDGES:,} characters")

    entries = np.zeros(CODES, np.uint32)
    entries[list(keys.first)] = list(keys.first.values())
    entries[list(keys.later())] |= 0b11 << 21
    entries[[*edges[_KEPT], *(code for code, state in keys.first.items() if state in spans)]] |= 1 << 22
    rows = [state << 42 | code << 21 | to for state, row in enumerate(edges) for code, to in row.items()]
    table = tables.Charsmap(
        code_table(entries),
        np.array(sorted(rows), np.uint64).tobytes(),
        np.array([spans.get(state, (_NO_RULE, 0)) for state in range(len(edges))], np.uint32).tobytes(),
        keys.spellings,
        bool(kept),
        graphemes() if by_grapheme else (b"", b""),
        prefix.encode(),
    )
    touched = entries >> 22 != 0
    if by_grapheme:
        for name in ("cluster_extend", "cluster_spacing_mark", "cluster_prepend"):
            touched |= flags_of(unicode.ranges(name))
        touched[_JOINER] = True
    return table, touched


@cache
def graphemes() -> tables.CodeTable:
    entries = np.zeros(CODES, np.uint8)
    for number, kind in enumerate(_KINDS):
        if unicode.kind(f"cluster_{kind}"):
            entries[flags_of(unicode.ranges(f"cluster_{kind}"))] = number
    entries[_JOINER] = _KINDS.index("joiner")
    entries[0xAC00:0xD7A4] = _KINDS.index("closed_syllable")
    entries[0xAC00:0xD7A4:28] = _KINDS.index("open_syllable")
    entries[flags_of(unicode.ranges("cluster_linker"))] |= 1 << 4
    entries[flags_of(unicode.ranges("cluster_in_conjunct"))] |= 1 << 5
    return code_table(entries)
