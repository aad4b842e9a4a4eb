"""Shapes of pattern that a reference does not match as they are written.

The parser refuses them, so that a tree always means what a plain backtracking search makes of it.
"""

from itertools import dropwhile, takewhile

from bytemill.patterns import sets
from bytemill.patterns.syntax import (
    ANY,
    NOT_LINE_FEED,
    Atomic,
    BackReference,
    Chars,
    Concat,
    Either,
    Group,
    Look,
    Node,
    Ranges,
    Repeat,
    SearchStart,
    children,
    concat,
    may_be_empty,
    walk,
)


def always_empty(node: Node) -> bool:
    if isinstance(node, Chars | BackReference):
        return False
    return isinstance(node, Look) or all(map(always_empty, children(node)))


def prefers_empty(node: Node) -> bool:
    """Tells whether a way to match text may come after a way to match nothing, as in (|a) or a*?.

    Only for such a body does it matter what a loop does after an empty round, on which engines disagree.
    """
    if not may_be_empty(node) or isinstance(node, Look | Atomic):
        return False
    if isinstance(node, Repeat) and node.lazy:
        return True
    if isinstance(node, Either):
        first_empty = list(map(may_be_empty, node.options)).index(True)
        if not all(map(always_empty, node.options[first_empty + 1 :])):
            return True
    return any(map(prefers_empty, children(node)))


def conditionally_empty(node: Node) -> bool:
    """Tells whether the text decides if the node can match nothing.

    Oniguruma may then end {2,} after one round.
    """
    return may_be_empty(node) and any(isinstance(part, Look | Atomic | SearchStart) for part in walk(node))


def refers_into_repeat(tree: Node) -> bool:
    """Tells whether a back-reference names a group that is inside a repeat.

    Engines disagree on what such a group holds: tiktoken rewrites (a+)? as (a*), for example.
    """
    repeats = (node for node in walk(tree) if isinstance(node, Repeat))
    repeated = {node.number for repeat in repeats for node in walk(repeat) if isinstance(node, Group)}
    return any(isinstance(node, BackReference) and node.number in repeated for node in walk(tree))


def misread_sequence(items: list[Node]) -> bool:
    """Tells whether items are like a+b?a+, which tiktoken rewrites as a+(?:ba+)?.

    That matches a lone "a", and forgets that b?? is lazy.
    """
    return any(
        middle.lazy or not (may_be_empty(left) or may_be_empty(right))
        for left, middle, right in zip(items, items[1:], items[2:], strict=False)
        if isinstance(middle, Repeat) and may_be_empty(middle) and _same_loop(left, right)
    )


def misread_loop(body: Node) -> bool:
    """Tells whether a loop is like (?:a+(?:ba+)?)*, where tiktoken lets one "a" serve two rounds."""
    match body:
        case Concat((left, Repeat(Concat((*_, right)), 0, 1)) | (left, Repeat(least=0), right)):
            return _same_loop(left, right)
    return False


def _same_loop(left: Node, right: Node) -> bool:
    return _looped(left) is not None and _looped(left) == _looped(right)


def _looped(node: Node) -> Node | None:
    """Returns the `a` of a+, a* or (?:a+)?: what greedy repeats repeat without bound, if anything."""
    endless = False
    while isinstance(node, Repeat) and not node.lazy:
        endless |= node.most is None
        node = node.item
    return node if endless else None


def misread_alternatives(options: list[Node]) -> bool:
    """Tells whether tiktoken's rewriting of PA|PB as P(?:A|B) changes the order of trials.

    It does if P can end in two places.
    """
    if len(options) < 2 or not all(isinstance(option, Concat) for option in options):
        return False
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*map(children, options), strict=False))
    prefix = [column[0] for column in columns]
    parts = [part for item in prefix for part in walk(item)]
    varying = (part for part in parts if isinstance(part, Repeat) and part.least != part.most)
    if not any(varying) and not any(isinstance(part, Either) for part in parts):
        return False
    taken = sets.union(*(part.ranges for part in parts if isinstance(part, Chars)))
    rests = [concat(children(option)[len(prefix) :]) for option in options]
    return any(may_be_empty(rest) or sets.intersection(_first(rest), taken) for rest in rests)


def misread_look_behind(body: Node, oniguruma: bool) -> bool:
    """Tells whether a look-behind is like (?<=\\b\\s?), whose word boundary the reference misjudges.

    tiktoken does so before any repeat of varying length, and tokenizers if the body can match nothing too.
    """
    after_boundary = dropwhile(lambda part: not _looks_at_words(part), walk(body))
    varies = any(isinstance(part, Repeat) and part.least != part.most for part in after_boundary)
    return varies and (may_be_empty(body) or not oniguruma)


def misread_start(tree: Node) -> bool:
    """Tells whether a pattern is like \\b.*b, of which tokenizers misses matches.

    Oniguruma takes it that if .* fails at one place, it fails at all that it passed over. An assertion before
    it makes that false.
    """
    return bool(_dot_opening([tree]))


def _dot_opening(items: list[Node]) -> bool | None:
    """Returns None unless a sequence always starts with a loop of dots, and else whether that is misread."""
    assertions = list(takewhile(always_empty, items))
    match items[len(assertions) :]:
        # A class in brackets is another object than the dot's, and is not misread.
        case [Repeat(dot, _, None, False), *rest] if dot is ANY or dot is NOT_LINE_FEED:
            looks_ahead = any(isinstance(part, Look) and not part.behind for part in assertions)
            at_boundary = any(_looks_at_words(part) for each in assertions for part in walk(each))
            return bool(rest) and (at_boundary or (looks_ahead and dot is ANY))
        case [Concat() | Group() | Repeat(least=1) as first, *rest]:
            return _dot_opening([*assertions, *children(first), *rest])
        case [Either(options), *rest]:
            openings = [_dot_opening([*assertions, option, *rest]) for option in options]
            return None if None in openings else any(openings)
    return None


def _looks_at_words(node: Node) -> bool:
    """Tells whether a node is a part of \\b or \\B. The class of words has hundreds of ranges."""
    return (
        isinstance(node, Look)
        and node.behind
        and isinstance(node.item, Chars)
        and len(node.item.ranges) > 100
    )


def _first(node: Node) -> Ranges:
    """Returns the characters that a match can start with, and possibly more."""
    if isinstance(node, Chars):
        return node.ranges
    firsts = []
    for child in children(node):
        firsts.append(_first(child))
        if isinstance(node, Concat) and not may_be_empty(child):
            break
    return sets.union(*firsts)
