"""Rewrite a pattern for another dialect. It means the same if it parses to the same tree."""

from functools import cache

from bytemill.errors import Error, UnsupportedError
from bytemill.patterns import sets
from bytemill.patterns.cursor import quoted
from bytemill.patterns.parser import Parser, parse
from bytemill.patterns.syntax import Chars, Node, Ranges
from bytemill.patterns.writer import write
from bytemill.spec import Dialect, Pattern

# Tried for a node whose own spelling means something else in the other dialect.
COMMON_SPELLINGS = (r"\A", r"\z", "$", "(?m:$)", "(?m:^)", ".", "(?s:.)", "(?m:.)")
# Classes from which a set of characters may be spelled, by adding and removing a few.
BASE_CLASSES = (
    r"\w",
    r"\p{L}",
    r"\p{Alphabetic}",
    r"\p{Lu}",
    r"\p{Ll}",
    r"\p{P}",
    r"\p{S}",
    r"\p{N}",
    r"\p{Cn}",
)


def translate(pattern: Pattern, dialect: Dialect) -> Pattern:
    """Returns a pattern with the same matches in `dialect`, changed only where it must be.

    What becomes of the text between matches is no part of a pattern: tiktoken always drops it.
    """
    tree = parse(pattern)

    def meaning(source: str) -> Node | None:
        try:
            return Parser(Pattern(source, dialect)).parse()
        except Error:
            return None

    if pattern.dialect == dialect or meaning(pattern.source) == tree:
        return Pattern(pattern.source, dialect)
    parser = Parser(pattern)
    parser.parse()
    common = {meaning(source): source for source in reversed(COMMON_SPELLINGS)}

    @cache
    def respelled(node: Node) -> str | None:
        return common.get(node) or (_spell(node.ranges, dialect) if isinstance(node, Chars) else None)

    @cache
    def as_given(node: Node) -> str | None:
        own = parser.spellings.get(node)
        ways = (own, f"(?i:{own})") if own else ()
        return next((way for way in ways if meaning(way) == node), None) or respelled(node)

    # The pattern's own spellings are tried first. One that is right alone can mean something else beside its
    # neighbours, so the whole is parsed again, and if it differs every node is respelled.
    for spell in (as_given, respelled):
        if meaning(source := write(tree, spell)) == tree:
            return Pattern(source, dialect)
    raise UnsupportedError(f"regex {quoted(pattern.source)} cannot be written for {dialect}")


def _spell(ranges: Ranges, dialect: Dialect) -> str:
    """Returns the shortest way to write a set: as ranges, or as a well-known class with corrections."""
    if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return _character(ranges[0][0])
    ways = []
    for sign, wanted in (("", ranges), ("^", sets.complement(ranges))):
        if wanted:
            ways.append(f"[{sign}{_listed(wanted)}]")
        for base in BASE_CLASSES:
            known = parse(Pattern(f"[{base}]", dialect))
            assert isinstance(known, Chars)
            missing, surplus = sets.difference(wanted, known.ranges), sets.difference(known.ranges, wanted)
            ways.append(f"[{sign}{base}{_listed(missing)}{f'&&[^{_listed(surplus)}]' if surplus else ''}]")
    return min(ways, key=len)


def _listed(ranges: Ranges) -> str:
    return "".join(
        _character(first) + ("" if first == last else ("-" if last > first + 1 else "") + _character(last))
        for first, last in ranges
    )


def _character(code: int) -> str:
    letter = chr(code)
    if letter in "\\.^$|?*+()[]{}-&~":
        return "\\" + letter
    if " " <= letter <= "~":
        return letter
    return {"\n": r"\n", "\r": r"\r", "\t": r"\t"}.get(letter, rf"\x{{{code:X}}}")
