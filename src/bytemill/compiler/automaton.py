"""A pattern to a deterministic automaton that prefers what a backtracking matcher would.

A state is a list of threads, the preferred first. The next character decides look-aheads before it is
consumed, so a state accepts or not *given* that character, or the end of the text.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill.compiler import tables
from bytemill.compiler.codes import Flags, Partition, code_table, in_or_out, refine
from bytemill.patterns.syntax import Atomic, Chars, Concat, Either, Look, Node, Repeat, may_be_empty, walk

# A pattern past any of these is left to the backtracking matcher.
MOST_CLASSES = 255
MOST_INSTRUCTIONS = 5_000
MOST_STATES = 2_000
MOST_STEPS = 1_000_000

MATCH, CONSUME, PEEK, FORK = range(4)


class TooHardError(Exception):
    pass


class Searches(NamedTuple):
    """What cuts.py needs to know of a pattern. The arrays are laid out as an `Automaton`'s, but the last."""

    partition: Partition
    next: NDArray[np.int64]
    ends: Flags  # a match may end before the character, or the body of a look-ahead or an atomic group
    matches_surely: Flags  # a match ends before it, unless a preferred one ends later
    matches_in_doubt: Flags  # one may end before it, even if another goes on
    differs: Flags  # what ends before it may not be what would at the end of the text
    looks_back: Flags  # [a, b]: the searches from `a | b` on may tell `a` from the start of the text


class Automaton(NamedTuple):
    """State 0 is dead and state 1 is the start. The last column is the end of the text."""

    partition: Partition
    next: NDArray[np.int64]
    accepts: Flags

    def searches(self) -> Searches:
        accepts, size = self.accepts, self.partition.size
        differs, never = accepts != accepts[:, -1:], np.zeros_like(accepts)
        return Searches(
            self.partition, self.next, accepts, accepts, never, differs, np.zeros((size, size), bool)
        )

    def table(self) -> tables.Automaton:
        width = self.next.shape[1]
        classes = code_table(self.partition.spread(np.arange(width - 1, dtype=np.uint8)))
        return tables.Automaton(
            classes, (self.next * width * 2 + self.accepts).astype(np.uint32).tobytes(), width
        )


def classes_of(tree: Node) -> tuple[Partition, dict[Chars, int]]:
    """Returns the classes that a pattern tells apart, and each of its sets with a bit for each class."""
    sets = {node: None for node in walk(tree) if isinstance(node, Chars)}
    members = [in_or_out(chars.ranges) for chars in sets]
    partition = refine(members)
    examples = partition.examples()
    masks = (np.packbits(member.of(examples), bitorder="little").tobytes() for member in members)
    return partition, {chars: int.from_bytes(mask, "little") for chars, mask in zip(sets, masks, strict=True)}


def build_automaton(tree: Node) -> Automaton | None:
    """Builds a pattern's automaton, or returns None if it needs backtracking or would be too large."""
    if may_be_empty(tree):
        return None
    partition, masks = classes_of(tree)
    if partition.size > MOST_CLASSES:
        return None
    program = Program(masks)
    try:
        return _determinize(program, program.emit(tree, 0), partition)
    except TooHardError:
        return None


class Program:
    """Instructions are (kind, mask of classes or the preferred branch, next). Number 0 is the match."""

    def __init__(self, masks: dict[Chars, int]) -> None:
        self.masks = masks
        self.code = [(MATCH, 0, 0)]
        self.steps = 0

    def add(self, kind: int, argument: int, then: int) -> int:
        if len(self.code) > MOST_INSTRUCTIONS:
            raise TooHardError
        self.code.append((kind, argument, then))
        return len(self.code) - 1

    def count_steps(self, count: int) -> None:
        self.steps += count
        if self.steps > MOST_STEPS:
            raise TooHardError

    def emit(self, node: Node, then: int) -> int:
        match node:
            case Chars():
                return self.add(CONSUME, self.masks[node], then)
            case Look(Chars() as chars, False, negated):
                return self.add(PEEK, ~self.masks[chars] if negated else self.masks[chars], then)
            case Concat(items):
                for item in reversed(items):
                    then = self.emit(item, then)
                return then
            case Either(options) if options:
                start = self.emit(options[-1], then)
                for option in reversed(options[:-1]):
                    start = self.add(FORK, self.emit(option, then), start)
                return start
            case Repeat(item) if not may_be_empty(item):
                return self.repeat(node, then, then)
            case Atomic(Repeat(Chars() as chars, lazy=False) as repeat):
                return self.repeat(repeat, self.add(PEEK, ~self.masks[chars], then), then)
        raise TooHardError

    def repeat(self, node: Repeat, early: int, then: int) -> int:
        """Emits a repeat, which goes on to `then` after the most rounds, and to `early` after fewer."""

        def choice(again: int) -> tuple[int, int, int]:
            return (FORK, early, again) if node.lazy else (FORK, again, early)

        if node.most is None:
            start = self.add(FORK, 0, 0)
            self.code[start] = choice(self.emit(node.item, start))
        else:
            start = then
            for _ in range(node.most - node.least):
                start = self.add(*choice(self.emit(node.item, start)))
        for _ in range(node.least):
            start = self.emit(node.item, start)
        return start

    def step(self, threads: tuple[int, ...], bit: int) -> tuple[tuple[int, ...], bool]:
        """Returns the threads after a character of one class, and whether a match ends before it."""
        pending, seen = list(reversed(threads)), set()
        after: dict[int, None] = {}
        while pending and (at := pending.pop()):
            if at in seen:
                continue
            seen.add(at)
            kind, argument, then = self.code[at]
            if kind == FORK:
                pending += then, argument
            elif argument & bit and kind == PEEK:
                pending.append(then)
            elif argument & bit:
                after[then] = None
        self.count_steps(len(seen) + 1)
        # A match ends all the threads that it is preferred to.
        return tuple(after), bool(threads) and at == 0


def _determinize(program: Program, start: int, partition: Partition) -> Automaton:
    states: list[tuple[int, ...]] = [(), (start,)]
    numbers = {threads: number for number, threads in enumerate(states)}
    width, rows = partition.size + 1, []
    for threads in states:
        if len(states) > MOST_STATES:
            raise TooHardError
        for column in range(width):
            after, accepts = program.step(threads, 1 << column)
            if numbers.setdefault(after, len(states)) == len(states):
                states.append(after)
            rows.append((numbers[after], accepts))
    table = np.array(rows, np.int64).reshape(len(states), width, 2)
    return Automaton(partition, table[..., 0], table[..., 1] == 1)
