"""Whether a pattern leaves text unmatched, which tiktoken drops and tokenizers usually keeps."""

from bytemill.patterns import parse, sets
from bytemill.patterns.syntax import Atomic, Chars, Concat, Either, Node, Ranges, Repeat, may_be_empty
from bytemill.spec import Pattern

_SURROGATES = ((0xD800, 0xDFFF),)


def covers_all_text(pattern: Pattern) -> bool:
    """Whether it is certain that a match that is not empty starts at every character of every text."""
    tree = parse(pattern)
    return not may_be_empty(tree) and not sets.complement(sets.union(_sure_starts(tree), _SURROGATES))


def _never_fails(node: Node) -> bool:
    if isinstance(node, Atomic):
        return _never_fails(node.item)
    return isinstance(node, Repeat) and node.least == 0


def _sure_starts(node: Node) -> Ranges:
    """Return the characters at which `node` matches, whatever follows them."""
    match node:
        case Chars(ranges):
            return ranges
        case Atomic(item) | Repeat(item, 0 | 1):
            return _sure_starts(item)
        case Either(options):
            return sets.union(*map(_sure_starts, options))
        case Concat(items):
            return _sure_starts_of_sequence(items)
    return ()


def _sure_starts_of_sequence(items: tuple[Node, ...]) -> Ranges:
    required = [index for index, item in enumerate(items) if not _never_fails(item)]
    if len(required) != 1:
        return ()
    starts = _sure_starts(items[required[0]])
    # In `a?[ab]`, the optional item gives up the `a` if the required one needs it. In `a?+[ab]` it does not.
    for item in items[: required[0]]:
        match item:
            case Atomic(Repeat(Chars(taken))):
                starts = sets.difference(starts, taken)
            case Atomic():
                return ()
    return starts
