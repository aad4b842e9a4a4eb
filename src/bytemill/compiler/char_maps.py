"""Unicode's normal forms, and lower case, as tables."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from bytemill import unicode
from bytemill.compiler.codes import CODES, Flags, code_table, starts_of
from bytemill.compiler.tables import CharMap


@cache
def char_map(form: str, tokenizers1: bool = False) -> tuple[CharMap, Flags]:
    """For "NFC", "NFD", "NFKC", "NFKD" or "Lowercase": the table, and the characters that it may act on."""
    if form == "Lowercase":
        lower = unicode.lowercase(tokenizers1)
        return _table(lower, set(lower), {}, {})
    syllables, pairs = _hangul()
    parts = unicode.decompositions("K" in form, tokenizers1) | syllables
    if form.endswith("D"):
        return _table(parts, set(parts), unicode.combining_classes(tokenizers1), {})
    pairs |= unicode.compositions(tokenizers1)
    canonical = canonical_decompositions(tokenizers1)
    restored = {whole for whole in pairs.values() if parts[whole] == canonical[whole]}
    unstable = (parts.keys() - restored) | {second for _, second in pairs}
    return _table(parts, unstable, unicode.combining_classes(tokenizers1), pairs)


def canonical_decompositions(tokenizers1: bool = False) -> dict[int, tuple[int, ...]]:
    return unicode.decompositions(False, tokenizers1) | _hangul()[0]


def _hangul() -> tuple[dict[int, tuple[int, ...]], dict[tuple[int, int], int]]:
    parts: dict[int, tuple[int, ...]] = {}
    pairs = {}
    for index in range(19 * 21):
        syllable, start = 0xAC00 + 28 * index, (0x1100 + index // 21, 0x1161 + index % 21)
        parts[syllable], pairs[start] = start, syllable
        for tail in range(1, 28):
            parts[syllable + tail] = (*start, 0x11A7 + tail)
            pairs[syllable, 0x11A7 + tail] = syllable + tail
    return parts, pairs


def _table(
    parts: Mapping[int, tuple[int, ...]],
    unstable: set[int],
    marks: Mapping[int, int],
    pairs: Mapping[tuple[int, int], int],
) -> tuple[CharMap, Flags]:
    entries = np.zeros(CODES, np.uint32)
    sizes = np.array([len(codes) for codes in parts.values()])
    entries[list(parts)] = (np.cumsum(sizes) - sizes) << 14 | sizes << 9
    entries[list(unstable)] |= 1 << 8
    entries[list(marks)] |= np.array(list(marks.values()), np.uint32)
    compositions = sorted(first << 42 | second << 21 | whole for (first, second), whole in pairs.items())
    table = CharMap(
        starts_of(chr(code).encode() for code in unstable | marks.keys()),
        code_table(entries),
        np.array([code for codes in parts.values() for code in codes], np.uint32).tobytes(),
        np.array(compositions, np.uint64).tobytes(),
    )
    return table, entries & 0x1FF != 0
