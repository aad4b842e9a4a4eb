"""Reading what stands for one character: escapes, properties and classes in brackets."""

from functools import lru_cache

from bytemill import unicode
from bytemill.patterns import sets
from bytemill.patterns.cursor import Cursor, quoted
from bytemill.unicode import Ranges

CONTROLS = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "e": 27}
# Each pair of characters is a range.
ASCII_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
# The properties that both libraries know under a POSIX name as well.
SYNONYMS = {
    "alpha": "Alphabetic",
    "cntrl": "Cc",
    "digit": "Nd",
    "lower": "Lowercase",
    "punct": "P",
    "space": "White_Space",
    "upper": "Uppercase",
}
KEYS = {"gc": "category", "generalcategory": "category", "sc": "script", "script": "script"}
OPERATORS = {"&&": sets.intersection, "--": sets.difference, "~~": sets.symmetric_difference}


def word(cursor: Cursor, *, bracketed: bool = False) -> Ranges:
    """Returns the class of \\w. Outside brackets, Oniguruma adds Latin-1's superscripts and fractions."""
    if not cursor.oniguruma:
        return unicode.ranges("rust_word")
    return unicode.ranges("onig_word" if bracketed else "onig_bare_word")


def escape(cursor: Cursor, *, bracketed: bool = False) -> int | Ranges:
    """Reads the character or the set that follows a backslash."""
    letter = cursor.next()
    if letter in CONTROLS:
        return CONTROLS[letter]
    if letter in "dDsS":
        ranges = unicode.ranges("Nd" if letter in "dD" else "White_Space")
    elif letter in "wW":
        ranges = word(cursor, bracketed=bracketed)
    elif letter in "hH":
        ranges = _ascii_class("xdigit")
    elif letter in "pP":
        return _property(cursor, negated=letter == "P", bracketed=bracketed)
    elif letter.isascii() and letter.isalnum():
        return _numbered(cursor, letter)
    else:
        return ord(letter)
    return sets.complement(ranges) if letter.isupper() else ranges


def bracket(cursor: Cursor) -> Ranges:
    """Reads the class that follows "[". Oniguruma adds other cases once, and tiktoken to every part."""
    return _bracket(cursor, fold="i" in cursor.flags)


def _bracket(cursor: Cursor, *, fold: bool) -> Ranges:
    cursor.descend()
    negated = cursor.take("^")
    operators = ("&&",) if cursor.oniguruma else tuple(OPERATORS)
    leading = cursor.take_match(r"\]" if cursor.oniguruma else r"-+|\]")
    if leading and cursor.sees("-") and not cursor.sees("-]"):
        raise cursor.unsupported('a range from an unescaped "]"')
    ranges = _members(cursor, operators, sets.of(map(ord, leading[0] if leading else "")))
    while not cursor.take("]"):
        operate = OPERATORS[cursor.next() + cursor.next()]
        ranges = operate(ranges, _members(cursor, operators))
    if fold and cursor.oniguruma:
        ranges = sets.with_other_cases(ranges)
    cursor.depth -= 1
    return _complement(ranges) if negated else ranges


def _members(cursor: Cursor, operators: tuple[str, ...], leading: Ranges = ()) -> Ranges:
    """Reads the union of everything up to the next operator or the closing bracket."""
    parts = [leading]
    while not cursor.sees("]", *operators):
        if cursor.at_end():
            raise cursor.invalid('a "[" is never closed')
        first = _member(cursor)
        if cursor.sees("-") and not cursor.sees("-]", *operators):
            if cursor.sees("-[", "-&&"):
                raise cursor.unsupported('an unescaped "-" before "[" or "&&"')
            cursor.next()
            last = _member(cursor)
            if not isinstance(first, int) or not isinstance(last, int):
                raise cursor.invalid("a range needs a single character at each end")
            if first > last:
                raise cursor.invalid("a range runs backwards")
            parts.append(((first, last),))
        else:
            parts.append(((first, first),) if isinstance(first, int) else first)
    return _folded(cursor, _union(*parts))


# Patterns tend to repeat their classes, and one such as \p{L} has hundreds of ranges.
_union = lru_cache(maxsize=32)(sets.union)
_complement = lru_cache(maxsize=32)(sets.complement)


def _member(cursor: Cursor) -> int | Ranges:
    if cursor.take("\\"):
        return escape(cursor, bracketed=True)
    if not cursor.take("["):
        return ord(cursor.next())
    ranges = _posix(cursor) if cursor.sees(":") else _bracket(cursor, fold=False)
    if cursor.sees("-") and not cursor.sees("-]", "--"):
        raise cursor.unsupported('an unescaped "-" after a nested class')
    return ranges


def _posix(cursor: Cursor) -> Ranges:
    found = cursor.take_match(r":(\^?)([a-z]+):\]")
    if not found or found[2] not in ASCII_CLASSES:
        raise cursor.invalid('"[:" must start a POSIX class, such as [:alpha:]')
    name = found[2]
    wide = cursor.oniguruma and name != "ascii"
    ranges = _folded(cursor, unicode.ranges(f"onig_{name}") if wide else _ascii_class(name))
    return sets.complement(ranges) if found[1] else ranges


def _ascii_class(name: str) -> Ranges:
    bounds = ASCII_CLASSES[name].encode()
    return tuple(zip(bounds[::2], bounds[1::2], strict=True))


def _folded(cursor: Cursor, ranges: Ranges) -> Ranges:
    return sets.with_other_cases(ranges) if "i" in cursor.flags and not cursor.oniguruma else ranges


def _property(cursor: Cursor, *, negated: bool, bracketed: bool) -> Ranges:
    if found := cursor.take_match(r"\{(\^?)([A-Za-z0-9 _=:-]*)\}"):
        negated ^= bool(found[1])
        name = found[2]
    elif cursor.sees("{"):
        raise cursor.invalid(r'"\p{" must be followed by a name and "}"')
    elif cursor.oniguruma:
        raise cursor.unsupported(r'"\p" without braces, which tokenizers reads as the letter p,')
    else:
        name = cursor.next()
    ranges = _folded(cursor, _named(cursor, name, bracketed=bracketed))
    return sets.complement(ranges) if negated else ranges


def _named(cursor: Cursor, spelled: str, *, bracketed: bool) -> Ranges:
    name = unicode.loose(spelled)
    kinds: tuple[str | None, ...] = ("category", "script", "property")
    if name == "any":
        return sets.complement(())
    if name == "word":
        return word(cursor, bracketed=bracketed)
    if cursor.oniguruma:
        if name in ("alnum", "blank", "graph", "print", "xdigit"):
            return unicode.ranges(f"onig_{name}")
    else:
        key, _, value = name.replace(":", "=").partition("=")
        if key in KEYS:
            name, kinds = (value, (KEYS[key],)) if value else (name, kinds)
        name = name.removeprefix("is")
    name = SYNONYMS.get(name, name)
    if unicode.kind(name) not in kinds:
        raise cursor.unsupported(f"the Unicode property {quoted(spelled)}")
    return unicode.ranges(name)


def _numbered(cursor: Cursor, letter: str) -> int:
    """Reads a character given by its number."""
    if cursor.oniguruma and letter == "0" and (found := cursor.take_match("[0-7]{0,2}")):
        return int("0" + found[0], 8)
    digits = ({"x": "1,2", "u": "4"} if cursor.oniguruma else {"x": "2", "u": "4", "U": "8"}).get(letter)
    if digits is None:
        raise cursor.unsupported(f'the escape "\\{letter}"')
    braced = cursor.sees("{") and (letter == "x" or not cursor.oniguruma)
    found = cursor.take_match(r"\{([0-9A-Fa-f]{1,8})\}" if braced else f"([0-9A-Fa-f]{{{digits}}})")
    if not found:
        raise cursor.invalid(f'"\\{letter}" lacks its hexadecimal digits')
    code = int(found[1], 16)
    if code > sets.LAST or 0xD800 <= code <= 0xDFFF:
        raise cursor.invalid(f"U+{code:X} is not a character")
    if cursor.oniguruma and letter == "x" and not braced and (code > 0x7F or "i" in cursor.flags):
        raise cursor.unsupported(f"a raw byte (for the character, write \\x{{{code:X}}})")
    return code
