"""The letters of a text: what is left of it without letter case, accents, punctuation and spacing.

They are the characters of its compatibility decomposition, with their case folded, that are letters, digits
or marks that take room. So "It's  Café-time!" has "itscafetime". Validation sets depend on this rule, so it
may never change.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels, unicode
from bytemill.runtime import store

# The values of LetterKind in kernels/mix/letters.hpp.
_BREAK, _SPACE, _IGNORED, _LETTER, _WHOLE_WORD, _HALF_WORD, _THIRD_WORD = range(7)
_WITHOUT_SPACES = {
    _WHOLE_WORD: "Han Yi",
    _HALF_WORD: "Hiragana Katakana Bopomofo",
    _THIRD_WORD: "Thai Lao Khmer Myanmar Tai_Le New_Tai_Lue Tai_Tham Tai_Viet Javanese Balinese",
}
_ZERO_WIDTH_SPACE, _LONG_VOWEL_OF_KANA = 0x200B, 0x30FC
_HANGUL = range(0xAC00, 0xD7A4)


def remainders_of(documents: "_kernels.Documents") -> NDArray[np.uint64]:
    """Returns a row for each text: the remainder of its letters (see shards/texts.py), and their bytes."""
    return np.frombuffer(folding().remainders(documents), np.uint64).reshape(-1, 2)


def letters_of(spellings: Sequence[bytes]) -> _kernels.TokenLetters:
    """Returns what each of these tokens adds to a text's letters."""
    ends = np.fromiter(map(len, spellings), np.int64).cumsum()
    return _kernels.TokenLetters(folding(), b"".join(spellings), ends)


@cache
def folding() -> _kernels.Folding:
    """Returns what turns a text into its letters. Its tables take 25 ms to make, so they are cached."""
    if (tables := store.read(name := store.name_of("letters"), list)) is None:
        store.write(name, tables := _tables())
    return _kernels.Folding((tables[0], tables[1]), tables[2])


def _tables() -> list[bytes]:
    import unicodedata

    from bytemill.compiler.codes import CODES, code_table, flags_of

    entries = np.zeros(CODES, np.uint32)
    for kind, names in {_LETTER: "L N Mc", _IGNORED: "Mn Me Cf", _SPACE: "White_Space"}.items():
        for name in names.split():
            entries[flags_of(unicode.ranges(name))] = kind
    for kind, names in _WITHOUT_SPACES.items():
        for first, last in (each for name in names.split() for each in unicode.ranges(name)):
            own = entries[first : last + 1]
            own[own == _LETTER] = kind
    entries[_ZERO_WIDTH_SPACE], entries[_LONG_VOWEL_OF_KANA] = _SPACE, _HALF_WORD
    entries[list(unicode.combining_classes(tokenizers1=True))] = _IGNORED  # A normalizer may reorder them.

    replaced = _replacements()
    # Unicode will never change how Hangul's syllables come apart, so Python's own data will do.
    syllables = unicodedata.normalize("NFD", "\0".join(map(chr, _HANGUL)))
    codes = np.frombuffer("\0".join(["", *replaced.values(), syllables, ""]).encode("utf-32-le"), "<u4")
    entries[[*replaced, *_HANGUL]] |= (np.flatnonzero(codes == 0)[:-1].astype(np.uint32) + 1) << 3
    return [*code_table(entries), codes.tobytes()]


def _replacements() -> dict[int, str]:
    """Returns what stands for each character that is decomposed, or has another case."""
    lower = unicode.lowercase()
    decomposed = {
        code: "".join(map(chr, parts)) for code, parts in unicode.decompositions(True, True).items()
    }
    expanded = {code: "".join(map(chr, parts)) for code, parts in unicode.long_folds().items()}
    folded = {
        code: chr(min(lower.get(member, (member,))[0] for member in group if member not in decomposed))
        for code, group in unicode.case_groups().items()
        if code not in decomposed
    }
    folded[ord("ı")] = "i"  # Its capital is I.
    del folded[0x345]  # This accent of Greek counts as a case of iota.
    folded |= dict.fromkeys(map(ord, "Ιι"), "ι")
    replaced = {
        code: chr(code).translate(decomposed).translate(expanded).translate(folded)
        for code in sorted({*decomposed, *expanded, *folded})
    }
    return {code: text for code, text in replaced.items() if text != chr(code)}
