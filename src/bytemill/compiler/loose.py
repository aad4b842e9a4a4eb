r"""A looser automaton for a pattern that needs backtracking. It serves only to find cuts.

It follows every way that the real search could take, and some that it could not. What it cannot decide is a
*doubt*, which a thread passes as if it held:

    a look-ahead, an atomic group   A *watcher* runs through the body, so that all that it reads is known.
    a look-behind                   It is noted which classes it may read.
    a back-reference                It takes the class that a group of one character took. For any other
                                    group, it takes any run of that group's characters.

The match of a thread that has passed a doubt may not happen, so it ends no other thread.

Take \d{1,3}(?=(?:\d{3})*(?!\d)). At `1 | 2` a watcher goes on past the bar, so that is no cut. At `1 | x` all
threads and watchers end, and each does just what it would at the end of a text. So every doubt comes out the
same in the left side alone, whichever way that is. docs/architecture.md has the whole argument.
"""

from typing import NamedTuple

import numpy as np

from bytemill.compiler import automaton
from bytemill.compiler.automaton import CONSUME, FORK, MATCH, PEEK, Program, Searches, TooHardError
from bytemill.compiler.codes import Flags, Partition
from bytemill.patterns.syntax import (
    Atomic,
    BackReference,
    Chars,
    Concat,
    Group,
    Look,
    Node,
    Repeat,
    children,
    may_be_empty,
    walk,
)

# Further instructions. The argument of a doubt is the classes that it may read just before its place. The
# body of a look-ahead ends in _SEEN, and that of an atomic group in _TAKEN.
_DOUBT, _WATCH, _SEEN, _TAKEN, _CAPTURE, _REFER = range(4, 10)


class _Thread(NamedTuple):
    at: int
    sure: bool
    captures: tuple[tuple[int, int], ...]  # a group's number, and the bit of the class that it took


class _Step(NamedTuple):
    """What a character of one class, or the end of the text, does to a list of threads."""

    after: tuple[_Thread, ...]
    # For each way to the end of the pattern or of a body: the thread's index, that end, and the doubts.
    endings: frozenset[tuple[int, int, frozenset[int]]]
    matches_surely: bool
    matches_in_doubt: bool
    looks_back: int  # the classes just before it that can make a difference


def loose_searches(tree: Node) -> Searches | None:
    """Returns what can be known of a pattern's searches, or None if there would be too many states."""
    partition, masks = automaton.classes_of(tree)
    if partition.size > automaton.MOST_CLASSES:
        return None
    try:
        program = _LooseProgram(masks, tree)
        return _determinize(program, program.emit(tree, 0), partition)
    except TooHardError:
        return None


class _LooseProgram(Program):
    def __init__(self, masks: dict[Chars, int], tree: Node) -> None:
        super().__init__(masks)
        self.groups = {node.number: node.item for node in walk(tree) if isinstance(node, Group)}
        self.referred = {node.number for node in walk(tree) if isinstance(node, BackReference)}
        # Some look-behind may read a class of the first set just before one of the second.
        self.neighbours: set[tuple[int, int]] = set()

    def emit(self, node: Node, then: int) -> int:
        match node:
            case Chars() if self.code[then][0] == _SEEN:  # It does not matter where a look-ahead ends.
                return self.add(PEEK, self.masks[node], then)
            case Look(Chars(), False) | Atomic(Repeat(Chars(), lazy=False)):
                pass
            case Look(item, False):
                return self.watch(item, _SEEN, self.add(_DOUBT, 0, then))
            case Look(item, True):
                start = self.add(_DOUBT, self.read_behind(item)[1], then)
                # Within it, \b and $ look at the next character too.
                for part in walk(item):
                    if isinstance(part, Look) and not part.behind:
                        start = self.watch(part.item, _SEEN, start)
                return start
            case Atomic(item):
                return self.watch(item, _TAKEN, self.emit(item, self.add(_DOUBT, 0, then)))
            case Repeat(item) if may_be_empty(item):  # Threads do not rank empty rounds as a search does.
                return self.add(_DOUBT, 0, self.repeat(node, then, then))
            case Group(Chars() as chars, number) if number in self.referred:
                return self.add(_CAPTURE, number, self.add(CONSUME, self.masks[chars], then))
            case Group(item):
                return self.emit(item, then)
            case BackReference(number) if isinstance(self.groups[number], Chars):
                return self.add(_DOUBT, 0, self.add(_REFER, number, then))
            case BackReference(number):
                loop = self.add(FORK, 0, 0)
                self.code[loop] = (FORK, self.add(CONSUME, self.taken_by(self.groups[number]), loop), then)
                return self.add(_DOUBT, 0, loop)
        return super().emit(node, then)

    def watch(self, body: Node, end: int, then: int) -> int:
        # Two ways to a body's end count as the same, which they are not if they capture.
        if any(isinstance(part, Group) and part.number in self.referred for part in walk(body)):
            raise TooHardError
        return self.add(_WATCH, self.emit(body, self.add(end, 0, 0)), then)

    def taken_by(self, node: Node) -> int:
        """Returns the classes that a match of the node may hold."""
        if isinstance(node, BackReference):
            return self.taken_by(self.groups[node.number])
        mask = self.masks[node] if isinstance(node, Chars) else 0
        for child in () if isinstance(node, Look) else children(node):
            mask |= self.taken_by(child)
        return mask

    def read_behind(self, node: Node) -> tuple[int, int]:
        """Notes the neighbours in the body of a look-behind. Returns its first classes and its last."""
        if isinstance(node, Chars):
            return self.masks[node], self.masks[node]
        if isinstance(node, Look) and not node.behind:
            return 0, 0
        first = last = 0
        all_empty = True
        for child in children(node):
            child_first, child_last = self.read_behind(child)
            if isinstance(node, Concat):
                self.neighbours.add((last, child_first))
                first |= child_first if all_empty else 0
                last = last | child_last if may_be_empty(child) else child_last
                all_empty &= may_be_empty(child)
            else:
                first, last = first | child_first, last | child_last
        if isinstance(node, Repeat) and node.most != 1:
            self.neighbours.add((last, first))
        return first, last

    def follow(self, threads: tuple[_Thread, ...], bit: int) -> _Step:
        """Takes the threads, the preferred first, up to a character of one class and past it."""
        after: dict[_Thread, None] = {}
        endings: set[tuple[int, int, frozenset[int]]] = set()
        surely = in_doubt = False
        looks_back = 0
        for index, thread in enumerate(threads):
            pending = [(*thread, frozenset[int]())]
            seen = set()
            while pending and not surely:
                at, sure, captures, doubts = way = pending.pop()
                if way in seen:
                    continue
                seen.add(way)
                self.count_steps(1)
                kind, argument, then = self.code[at]
                if kind == _REFER:
                    kind, argument = CONSUME, dict(captures).get(argument, 0)
                if kind == FORK:
                    pending += (then, sure, captures, doubts), (argument, sure, captures, doubts)
                elif kind == _WATCH:
                    pending += (then, sure, captures, doubts), (argument, False, captures, doubts)
                elif kind == _DOUBT:
                    pending.append((then, False, captures, doubts | {at}))
                elif kind == _CAPTURE:
                    pending.append((then, sure, (*captures, (argument, bit)), doubts))
                elif kind == PEEK:
                    if argument & bit:
                        pending.append((then, sure, captures, doubts))
                elif kind != CONSUME or argument & bit:
                    for doubt in doubts:
                        looks_back |= self.code[doubt][1]
                    if kind == CONSUME:
                        after[_Thread(then, sure, captures)] = None
                    else:
                        endings.add((index, at, doubts))
                    if kind == MATCH:
                        surely, in_doubt = sure, in_doubt or not sure
        return _Step(tuple(after), frozenset(endings), surely, in_doubt, looks_back)


def _determinize(program: _LooseProgram, start: int, partition: Partition) -> Searches:
    states: list[tuple[_Thread, ...]] = [(), (_Thread(start, True, ()),)]
    numbers = {threads: number for number, threads in enumerate(states)}
    size, rows = partition.size, []
    for threads in states:
        if len(states) > automaton.MOST_STATES:
            raise TooHardError
        steps = [program.follow(threads, 1 << column) for column in range(size + 1)]
        for step in steps:
            if numbers.setdefault(step.after, len(states)) == len(states):
                states.append(step.after)
            differs = step.endings != steps[-1].endings
            rows.append(
                (numbers[step.after], bool(step.endings), step.matches_surely, step.matches_in_doubt, differs)
            )
    table = np.array(rows, np.int64).reshape(len(states), size + 1, -1)

    def members(mask: int) -> Flags:
        return np.array([mask >> index & 1 for index in range(size)], bool)

    # A search that starts at a place looks back across it at once, or later by way of what it has read.
    looks_back = np.array([members(program.follow(states[1], 1 << b).looks_back) for b in range(size)]).T
    for left, right in program.neighbours:
        looks_back |= np.outer(members(left), members(right))
    ends, surely, in_doubt, differs_at = (table[..., field] == 1 for field in range(1, 5))
    return Searches(partition, table[..., 0], ends, surely, in_doubt, differs_at, looks_back)
