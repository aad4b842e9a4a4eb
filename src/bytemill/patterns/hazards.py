"""Shapes of pattern that a reference, or the regex library, does not match as they are written.

The parser refuses them, so that a tree always means what a plain backtracking search makes of it.
"""

from itertools import takewhile

from bytemill.patterns import sets
from bytemill.patterns.syntax import (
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
    """Whether a way to match text may come after a way to match nothing, as in (|a) or a*?.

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
    """Whether the text decides if the node can match nothing. Oniguruma may then end {2,} after one round."""
    return may_be_empty(node) and any(isinstance(part, Look | Atomic | SearchStart) for part in walk(node))


def refers_into_repeat(tree: Node) -> bool:
    """Whether a back-reference names a group that is inside a repeat.

    Engines disagree on what such a group holds: tiktoken rewrites (a+)? as (a*), and the regex library skips
    rounds of a loop that it has tried before, even if they would capture something else.
    """
    repeats = (node for node in walk(tree) if isinstance(node, Repeat))
    repeated = {node.number for repeat in repeats for node in walk(repeat) if isinstance(node, Group)}
    return any(isinstance(node, BackReference) and node.number in repeated for node in walk(tree))


def misread_sequence(items: list[Node]) -> bool:
    """tiktoken rewrites a+b?a+ as a+(?:ba+)?, which matches a lone "a", and forgets that b?? is lazy."""
    return any(
        middle.lazy or not (may_be_empty(left) or may_be_empty(right))
        for left, middle, right in zip(items, items[1:], items[2:], strict=False)
        if isinstance(middle, Repeat) and may_be_empty(middle) and _same_loop(left, right)
    )


def misread_loop(body: Node) -> bool:
    """tiktoken rewrites (?:a+(?:ba+)?)* so that the middle "a" of "ababa" serves two rounds."""
    match body:
        case Concat((left, Repeat(Concat((*_, right)), 0, 1)) | (left, Repeat(least=0), right)):
            return _same_loop(left, right)
    return False


def _same_loop(left: Node, right: Node) -> bool:
    return _looped(left) is not None and _looped(left) == _looped(right)


def _looped(node: Node) -> Node | None:
    """The `a` of a+, a* or (?:a+)?: what greedy repeats repeat without bound. None for any other node."""
    endless = False
    while isinstance(node, Repeat) and not node.lazy:
        endless |= node.most is None
        node = node.item
    return node if endless else None


def misread_alternatives(options: list[Node]) -> bool:
    """tiktoken rewrites PA|PB as P(?:A|B), which changes the order of trials if P can end in two places."""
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


def _first(node: Node) -> Ranges:
    """The characters that a match can start with, and possibly more."""
    if isinstance(node, Chars):
        return node.ranges
    firsts = []
    for child in children(node):
        firsts.append(_first(child))
        if isinstance(node, Concat) and not may_be_empty(child):
            break
    return sets.union(*firsts)
