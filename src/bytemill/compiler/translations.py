"""The normalizers that replace or remove each character by itself, as tables."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from bytemill import unicode
from bytemill.compiler import tables
from bytemill.compiler.char_maps import canonical_decompositions, char_map
from bytemill.compiler.codes import CODES, Flags, code_table, flags_of
from bytemill.compiler.llama_words import llama_translation
from bytemill.patterns import sets
from bytemill.spec import BertNormalizer, Nmt, StripAccents

Translating = BertNormalizer | Nmt | StripAccents

# The bits of Translation::Entry.
_REPLACED, _PADDED, _REORDERED = 1, 2, 4

_NMT_REMOVES = ((0x01, 0x08), (0x0B, 0x0B), (0x0E, 0x1F), (0x7F, 0x7F), (0x8F, 0x8F), (0x9F, 0x9F))
_NMT_SPACES = "\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd"


@cache
def translation(step: Translating) -> tuple[tables.Translation, Flags]:
    """Returns the table, and the characters that it may act on."""
    match step:
        case Nmt():
            return _table(dict.fromkeys(map(ord, _NMT_SPACES), " "), removed=_NMT_REMOVES)
        case BertNormalizer(llama_cpp=True):
            return _table(*llama_translation(step))
        case StripAccents():
            return _table({}, removed=unicode.ranges("rust_mark"))
    return _bert(step)


def blanks_line_ends(step: Translating) -> bool:
    """Tells whether tabs and line ends become spaces. Otherwise they stay, as spaces always do."""
    return isinstance(step, Nmt) or (isinstance(step, BertNormalizer) and step.clean_text)


def _bert(step: BertNormalizer) -> tuple[tables.Translation, Flags]:
    """Compiles BertNormalizer's four steps into one table.

    They remove controls and blank white space, pad ideographs, strip accents, and lower the case.
    """
    removed = unicode.ranges("bert_control") if step.clean_text else ()
    spaces = dict.fromkeys(sets.codes(unicode.ranges("White_Space")), " ") if step.clean_text else {}
    padded = unicode.ranges("bert_ideograph") if step.handle_chinese_chars else ()
    cases = unicode.lowercase(step.tokenizers1) if step.lowercase else {}
    lower = {code: "".join(map(chr, codes)) for code, codes in cases.items()}
    if not (step.lowercase if step.strip_accents is None else step.strip_accents):
        return _table(lower | spaces, removed, padded)

    # Stripping accents is NFD, which also sorts marks, and then removing most marks. The few that stay,
    # such as U+302E, are the only characters whose neighbours matter.
    last = lower | dict.fromkeys(sets.codes(unicode.ranges("bert_accent")), "")
    parts = canonical_decompositions(step.tokenizers1)
    whole = {code: "".join(map(chr, codes)).translate(last) for code, codes in parts.items()}
    staying = {code for code in unicode.combining_classes(step.tokenizers1) if last.get(code) != ""}
    reordered = staying | {code for code, codes in parts.items() if not staying.isdisjoint(codes)}
    steps = (_table(spaces, removed, padded)[0], char_map("NFD", step.tokenizers1)[0], _table(last)[0])
    return _table(last | whole | spaces, removed, padded, tuple(reordered), steps)


def _table(
    replaced: Mapping[int, str],
    removed: unicode.Ranges = (),
    padded: unicode.Ranges = (),
    reordered: tuple[int, ...] = (),
    step_by_step: tuple[tables.Rewrite, ...] = (),
) -> tuple[tables.Translation, Flags]:
    spelled = {code: text.encode() for code, text in replaced.items() if text != chr(code)}
    sizes = np.array([*map(len, spelled.values())], np.int64)
    entries = np.zeros(CODES, np.uint32)
    entries[list(spelled)] = (np.cumsum(sizes) - sizes) << 8 | sizes << 3 | _REPLACED
    entries[flags_of(padded)] |= _PADDED
    entries[list(reordered)] |= _REORDERED
    entries[flags_of(removed)] = _REPLACED
    return tables.Translation(code_table(entries), b"".join(spelled.values()), step_by_step), entries != 0
