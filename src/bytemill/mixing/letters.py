"""The letters of a text: what is left of it without letter case, accents, punctuation and spacing.

Tokenizers that change a text change little else, so its letters can be had from the ids of any of them. They
are those of Unicode's compatibility decomposition, with their case folded, that are letters, digits or marks
that take room. Validation sets depend on this rule, so it may never change.
"""

import unicodedata
from functools import cache, lru_cache

import numpy as np

from bytemill import _kernels, unicode
from bytemill.compiler.codes import CODES, code_table, flags_of
from bytemill.tokenizer import Tokenizer

# The values of LetterKind in kernels/mix/letters.hpp.
_BREAK, _IGNORED, _LETTER, _WHOLE_WORD, _HALF_WORD, _THIRD_WORD = range(6)
_WITHOUT_SPACES = {
    _WHOLE_WORD: "Han Yi",
    _HALF_WORD: "Hiragana Katakana Bopomofo",
    _THIRD_WORD: "Thai Lao Khmer Myanmar Tai_Le New_Tai_Lue Tai_Tham Tai_Viet Javanese Balinese",
}
_ZERO_WIDTH_SPACE, _LONG_VOWEL_OF_KANA = 0x200B, 0x30FC
_HANGUL = range(0xAC00, 0xD7A4)


@cache
def folding() -> _kernels.Folding:
    entries = np.zeros(CODES, np.uint32)
    for kind, names in {_LETTER: "L N Mc", _IGNORED: "Mn Me Cf"}.items():
        for name in names.split():
            entries[flags_of(unicode.ranges(name))] = kind
    for kind, names in _WITHOUT_SPACES.items():
        for first, last in (each for name in names.split() for each in unicode.ranges(name)):
            own = entries[first : last + 1]
            own[own == _LETTER] = kind
    entries[_ZERO_WIDTH_SPACE], entries[_LONG_VOWEL_OF_KANA] = _BREAK, _HALF_WORD

    replaced = _replacements()
    # Unicode will never change how Hangul's syllables come apart, so Python's own data will do.
    syllables = unicodedata.normalize("NFD", "\0".join(map(chr, _HANGUL)))
    codes = np.frombuffer("\0".join(["", *replaced.values(), syllables, ""]).encode("utf-32-le"), "<u4")
    entries[[*replaced, *_HANGUL]] |= (np.flatnonzero(codes == 0)[:-1].astype(np.uint32) + 1) << 3
    return _kernels.Folding(code_table(entries), codes.tobytes())


def _replacements() -> dict[int, str]:
    """Returns what stands for each character that is decomposed, or has another case."""
    lower = unicode.lowercase()
    decomposed = {code: "".join(map(chr, parts)) for code, parts in unicode.decompositions(True).items()}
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


@lru_cache(1)
def letters_of_tokens(tokenizer: Tokenizer) -> _kernels.TokenLetters:
    """A special token, and the unknown one, part words."""
    spellings = tokenizer.spellings()
    spec = tokenizer.spec
    for id in (*tokenizer.special_tokens.values(), spec.model.unknown):
        if id is not None:
            spellings[id] = b" "
    if spec.decoders is None and not spec.model.byte_level:  # Then a space stands between any two tokens.
        spellings = [b" " + spelling for spelling in spellings]
    ends = np.fromiter(map(len, spellings), np.int64).cumsum()
    return _kernels.TokenLetters(folding(), b"".join(spellings), ends)
