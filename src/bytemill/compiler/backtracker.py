"""A pattern to a program for the kernels' backtracking matcher, which takes what an automaton cannot."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.compiler import tables
from bytemill.compiler.automaton import classes_of
from bytemill.compiler.codes import code_table
from bytemill.patterns import parse
from bytemill.patterns.cursor import quoted
from bytemill.patterns.syntax import (
    Atomic,
    BackReference,
    Chars,
    Concat,
    Either,
    Group,
    Look,
    Node,
    Repeat,
    children,
    may_be_empty,
    walk,
)
from bytemill.spec import Pattern

# Matching ends with an error if it falls this many steps behind, which takes a few seconds.
MOST_STEPS = 1_000_000_000

# In the order of Backtracker::Kind, which says what each does.
(
    _MATCH, _TAKE, _TAKE_BACK, _RUN, _POSSESSIVE_RUN, _FORK, _LOOK, _NEGATED_LOOK, _ATOMIC, _SAVE,
    _END_OF_ROUND, _BACK_REFERENCE, _SEARCH_START,
) = range(13)  # fmt: skip
_UNBOUNDED = 0xFFFFFFFF


def compile_backtracker(pattern: Pattern) -> tables.Backtracker:
    tree = parse(pattern)
    partition, masks = classes_of(tree)
    referred = sorted({node.number for node in walk(tree) if isinstance(node, BackReference)})
    program = _Program(masks, partition.size, referred)
    start = program.emit(tree, 0)
    return tables.Backtracker(
        code_table(partition.spread(np.arange(partition.size, dtype=np.uint16))),
        partition.size,
        b"".join(mask.to_bytes(program.set_size, "little") for mask in program.sets),
        np.array(program.code, np.uint32).tobytes(),
        start,
        program.slots,
        bool(referred),
        MOST_STEPS,
        quoted(pattern.source),
    )


@lru_cache(maxsize=8)
def backtracking_matcher(pattern: Pattern) -> Callable[[bytes], NDArray[np.int64]]:
    """Returns a function from valid UTF-8 to the byte spans of the successive matches, as an (n, 2) array."""
    matcher = _kernels.Matcher.backtracker(compile_backtracker(pattern))
    return lambda data: np.frombuffer(matcher.find_all(data), np.int64).reshape(-1, 2)


class _Program:
    """Instructions are (kind, next, other, set, least). Number 0 is the match."""

    def __init__(self, masks: dict[Chars, int], classes: int, referred: list[int]) -> None:
        self.masks = masks
        self.anything = (2 << classes) - 1  # with the end of the text
        self.set_size = classes // 8 + 1
        self.sets = {self.anything: 0}
        self.code = [(_MATCH, 0, 0, 0, 0)]
        # A group that is referred to has a slot for its start, and one for its end.
        self.group_slots = {number: 2 * index for index, number in enumerate(referred)}
        self.slots = 2 * len(referred)
        self.backwards = False

    def add(self, kind: int, then: int, other: int = 0, mask: int = 0, least: int = 0) -> int:
        offset = self.sets.setdefault(mask, len(self.sets) * self.set_size)
        self.code.append((kind, then, other, offset, least))
        return len(self.code) - 1

    def emit(self, node: Node, then: int) -> int:
        """Emits a node, which goes on to the instruction `then`, and returns its first instruction."""
        match node:
            case Chars():
                return self.add(_TAKE_BACK if self.backwards else _TAKE, then, mask=self.masks[node])
            case Concat(items):
                for item in items if self.backwards else reversed(items):
                    then = self.emit(item, then)
                return then
            case Either(options):
                start = self.emit(options[-1], then)
                for option in reversed(options[:-1]):
                    start = self.add(_FORK, self.emit(option, then), start, self.guard(option))
                return start
            case Repeat(Chars() as chars, least, most, False) if not self.backwards:
                return self.add(_RUN, then, _UNBOUNDED if most is None else most, self.masks[chars], least)
            case Repeat():
                return self.repeat(node, then)
            case Atomic(Repeat(Chars() as chars, least, most, False)):
                most = _UNBOUNDED if most is None else most
                return self.add(_POSSESSIVE_RUN, then, most, self.masks[chars], least)
            case Atomic(item):
                return self.add(_ATOMIC, then, self.emit(item, 0))
            case Look(item, behind, negated):
                outer, self.backwards = self.backwards, behind
                body = self.emit(item, 0)
                self.backwards = outer
                return self.add(_NEGATED_LOOK if negated else _LOOK, then, body)
            case Group(item, number):
                if (slot := self.group_slots.get(number)) is None:
                    return self.emit(item, then)
                return self.add(_SAVE, self.emit(item, self.add(_SAVE, then, least=slot + 1)), least=slot)
            case BackReference(number):
                return self.add(_BACK_REFERENCE, then, least=self.group_slots[number])
        return self.add(_SEARCH_START, then)

    def repeat(self, node: Repeat, then: int) -> int:
        guard = self.guard(node.item)

        def choice(again: int) -> int:
            if node.lazy:
                return self.add(_FORK, then, again, self.anything)
            return self.add(_FORK, again, then, guard)

        if node.most is None:
            start = self.add(_FORK, 0)  # A place for the loop to come back to.
            if may_be_empty(node.item):
                slot, self.slots = self.slots, self.slots + 1
                end = self.add(_END_OF_ROUND, start, then, least=slot)
                choice(self.add(_SAVE, self.emit(node.item, end), least=slot))
            else:
                choice(self.emit(node.item, start))
            self.code[start] = self.code.pop()
        else:
            start = then
            for _ in range(node.most - node.least):
                start = choice(self.emit(node.item, start))
        for _ in range(node.least):
            start = self.emit(node.item, start)
        return start

    def guard(self, node: Node) -> int:
        """Returns the classes before which a node is worth trying."""
        return self.anything if self.backwards or may_be_empty(node) else self.first(node)

    def first(self, node: Node) -> int:
        """Returns the classes that the first character which a node takes may have."""
        match node:
            case Chars():
                return self.masks[node]
            case Look():
                return 0
            case BackReference():
                return self.anything
        mask = 0
        for child in children(node):
            mask |= self.first(child)
            if isinstance(node, Concat) and not may_be_empty(child):
                break
        return mask
