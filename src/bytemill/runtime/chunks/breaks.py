"""Which characters end a paragraph, a line, a sentence, a clause or a word."""

import numpy as np

from bytemill import _kernels, unicode
from bytemill.compiler.charsmaps import graphemes
from bytemill.compiler.codes import CODES, code_table

_NO_BREAK_SPACES = "\xa0\u2007\u202f"


def _members(name: str) -> str:
    return "".join(chr(code) for first, last in unicode.ranges(name) for code in range(first, last + 1))


def _roles() -> dict[str, str]:
    """Returns the characters of each role, in the order of `Role` in kernels/chunk/breaks.hpp."""
    # Python's own idea of white space also has the separators U+001C to U+001F.
    spaces = _members("White_Space")
    return {
        "white space": spaces,
        "word end": "".join(space for space in spaces if space not in _NO_BREAK_SPACES),
        "line end": "\n\r\v\x85\u2028",
        "paragraph end": "\f\u2029",
        "indent, which a blank line may have": " \t\xa0\u3000",
        "stop that ends a sentence only before a space": ".!?…．",
        "full stop": _members("Sentence_Terminal"),
        "closer, which belongs to the sentence before it": "\"')]*_»«›‹’”“）］】〕〉》」』",
        "clause end": ",;:/-‐–—\u200b，、；：،؛་" + _NO_BREAK_SPACES,
        "half of a flag": "".join(map(chr, range(0x1F1E6, 0x1F200))),
    }


def make_kernel() -> _kernels.Chunker:
    entries = np.zeros(CODES, np.uint16)
    for bit, characters in enumerate(_roles().values()):
        entries[list(map(ord, characters))] |= 1 << bit
    return _kernels.Chunker(code_table(entries), graphemes())
