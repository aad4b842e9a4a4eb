"""A pattern as a tree, with everything that depends on a dialect already resolved.

Flags, case folding and named classes are expanded into `Chars`. Anchors and word boundaries are
look-arounds: the end of the text is `Look(ANY, negated=True)`.
"""

from msgspec import Struct

Ranges = tuple[tuple[int, int], ...]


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


ANY = Chars(((0, 0x10FFFF),))
