"""Oniguruma's way of ignoring case, in which one character can match several: U+00DF matches "ss"."""

from functools import cache

from bytemill import unicode
from bytemill.patterns import sets
from bytemill.patterns.syntax import Chars, Node, Ranges, concat, either

Codes = tuple[int, ...]


def any_case(code: int) -> Chars:
    return Chars(sets.with_other_cases(((code, code),)))


def fold_text(codes: Codes) -> Node:
    """Returns what matches a run of literal characters in any case.

    The run is read from the left, taking the longest folding at each place: "sss" is "ss" and then "s".
    """
    parts = []
    while codes:
        length = _folding_length(codes)
        folded = _simple(unicode.long_folds().get(codes[0], ()) if length == 1 else codes[:length])
        parts.append(either([Chars(_sources()[folded]), _spelled(folded)]) if folded else any_case(codes[0]))
        codes = codes[length:]
    return concat(parts)


def fold_class(ranges: Ranges) -> Node:
    """Adds its members' foldings to a class that is not negated, the shorter first."""
    foldings = [folded for folded, sources in _sources().items() if sets.contains(ranges, sources[0][0])]
    return either([Chars(ranges), *map(_spelled, sorted(foldings, key=len))])


def folds_across(left: Codes, right: Codes) -> bool:
    """Tells whether the end of one run and the start of the next spell the folding of one character."""
    return any(_folding_length(left[-count:] + right[:2]) > count for count in (1, 2) if count <= len(left))


def _folding_length(codes: Codes) -> int:
    lengths = (length for length in (3, 2) if length <= len(codes) and _simple(codes[:length]) in _sources())
    return next(lengths, 1)


def _simple(codes: Codes) -> Codes:
    """Returns each character replaced by the one that stands for all its cases."""
    groups = unicode.case_groups()
    return tuple([groups[code][0] if code in groups else code for code in codes])


def _spelled(folded: Codes) -> Node:
    return concat(map(any_case, folded))


@cache
def _sources() -> dict[Codes, Ranges]:
    """Returns, for each folding of several characters, the characters that have it."""
    sources: dict[Codes, Ranges] = {}
    for code, folding in unicode.long_folds().items():
        folded = _simple(folding)
        sources[folded] = sets.union(sources.get(folded, ()), [(code, code)])
    return sources
