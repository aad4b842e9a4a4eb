"""A pattern as a tree, with everything that depends on a dialect already resolved.

Flags, case folding and named classes are expanded into `Chars`. Anchors and word boundaries are
look-arounds: the end of the text is `Look(ANY, negated=True)`.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from bytemill.unicode import Ranges as Ranges


class Node(Struct, frozen=True):
    pass


class Chars(Node, frozen=True):
    """One character from sorted, disjoint, inclusive ranges of code points."""

    ranges: Ranges


class Concat(Node, frozen=True):
    items: tuple[Node, ...]


class Either(Node, frozen=True):
    """Alternatives, the first preferred."""

    options: tuple[Node, ...]


class Repeat(Node, frozen=True):
    item: Node
    least: int
    most: int | None
    lazy: bool = False


class Atomic(Node, frozen=True):
    """No backtracking into `item` once it has matched. A possessive repeat is an atomic greedy one."""

    item: Node


class Look(Node, frozen=True):
    item: Node
    behind: bool = False
    negated: bool = False


class Group(Node, frozen=True):
    """A capturing group. Only a pattern with a `BackReference` has any."""

    item: Node
    number: int


class BackReference(Node, frozen=True):
    """The text that the group with this number last matched."""

    number: int


class SearchStart(Node, frozen=True):
    """\\G: the place where the previous match ended, or at first the start of the text."""


ANY = Chars(((0, 0x10FFFF),))
NOT_LINE_FEED = Chars(((0, 9), (11, 0x10FFFF)))
EMPTY = Concat(())


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Concat(items) | Either(items):
            return items
        case Repeat(item) | Atomic(item) | Look(item) | Group(item):
            return (item,)
    return ()


def walk(node: Node) -> Iterator[Node]:
    """Yields the node and all below it, in the order of the pattern's text."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(children(node)))


def concat(items: Iterable[Node]) -> Node:
    """Returns a sequence with none nested directly in it, so that equal patterns have equal trees."""
    flat = [part for item in items for part in (item.items if isinstance(item, Concat) else (item,))]
    return flat[0] if len(flat) == 1 else Concat(tuple(flat))


def either(options: Iterable[Node]) -> Node:
    """Alternatives with none nested directly in them."""
    flat = [
        part for option in options for part in (option.options if isinstance(option, Either) else (option,))
    ]
    return flat[0] if len(flat) == 1 else Either(tuple(flat))


def may_be_empty(node: Node) -> bool:
    """Tells whether a node may match nothing. False means that every match holds a character."""
    match node:
        case Chars():
            return False
        case Look() | Repeat(least=0):
            return True
        case Either(options):
            return any(map(may_be_empty, options))
    return all(map(may_be_empty, children(node)))
