"""What llama.cpp does to each character before WordPiece, in place of BertNormalizer and BertPreTokenizer."""

from bytemill import unicode
from bytemill.compiler.char_maps import canonical_decompositions
from bytemill.patterns import sets
from bytemill.spec import BertNormalizer
from bytemill.unicode import Ranges
from bytemill.unicode.llama_cpp import NEW_IN_UNICODE_16, from_hex

_ASCII_SYMBOLS = from_hex("24 2B 3C-3E 5E 60 7C 7E")
_NEW_DECOMPOSITIONS = {0x11938: 0x11935}  # since Unicode 9.0


def llama_translation(step: BertNormalizer) -> tuple[dict[int, str], Ranges, Ranges]:
    """The characters that are replaced, those that are removed, and those that become words of their own.

    Only the first character of a decomposition is kept, so a Hangul syllable becomes its first letter.
    """
    bases = {code: parts[0] for code, parts in canonical_decompositions().items()} | _NEW_DECOMPOSITIONS
    if step.strip_accents is False:
        bases = {}
    unknown = sets.union(unicode.ranges("Cn"), NEW_IN_UNICODE_16)
    cases = unicode.lowercase() if step.lowercase else {}
    lower = {code: codes[0] for code, codes in cases.items() if not sets.contains(unknown, code)}
    replaced = {code: chr(to) for code, to in lower.items()}
    replaced |= {code: chr(lower.get(base, base)) for code, base in bases.items()}
    spaces = unicode.ranges("White_Space")
    replaced |= dict.fromkeys(sets.codes(spaces), " ")

    controls = sets.union(*map(unicode.ranges, ("Cc", "Cf", "Co")), [(0xFFFD, 0xFFFD)])
    if step.strip_accents:
        controls = sets.union(controls, sets.difference(unicode.ranges("M"), unknown))
    punctuation = sets.difference(unicode.ranges("P"), unknown)
    alone = sets.union(punctuation, _ASCII_SYMBOLS, unicode.ranges("bert_ideograph"))
    by_base = sets.of(code for code, base in bases.items() if sets.contains(alone, base))
    return (
        replaced,
        sets.difference(controls, spaces),
        sets.union(sets.difference(alone, sets.of(bases)), by_base),
    )
