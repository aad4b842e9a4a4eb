r"""Finds the cuts of a pre-tokenizer: the places at which a text can be parted without changing an id.

This file is the proof that the engine is exact, and docs/architecture.md has the argument in words. A cut
that is missed costs only speed. A false one gives wrong ids, so every doubt counts against a place.

A place is known by the classes `a | b c` of the characters around it, where `c` may be the end of the text. A
late cut is known by two characters before it instead: `a b | c`. Arrays here are indexed [a, b, c], and
then by the three bytes that a rule sees.

Take the pattern ` ?[a-z]+|\s+(?!\S)|\s+`, which is GPT-2's in small. A place is a cut if every search that
may have read `a` passes two tests: it cannot match past the bar, and it ends at the bar exactly if it would
at the end of a text. Then the left side has the same matches alone. So has the right, where a search starts.

    a | b c      the searches that have read a                                verdict
    o | _ w      are inside a word. It ends before "_", as at the text's end.  a cut
    l | o _      are inside a word, which goes on to take the "o".             no cut: the first test fails
    _ | w o      may have read only that space, and go on to " wo".            no cut: the first test fails
    \n | x y     may have read "\n\n". At the text's end that is one match,    no cut: the second test fails,
                 but before "x" it gives the last "\n" back.                   though a piece does start here

A pattern that needs backtracking is judged by a looser automaton, which loose.py builds.

`_judge` puts those tests to all [a, b, c] at once, `cut_rules` joins the verdicts of a chain of splits, and
`_rules` turns classes into bytes. tests/compiler/test_cuts.py runs this example.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bytemill.compiler.automaton import Searches
from bytemill.compiler.codes import CODES, Flags, Partition, refine
from bytemill.compiler.cover import PAST_END, LateWindows, cover
from bytemill.spec import Split

_MOST_CLASSES = 96
# The joins, if there are any. They are asked for late, since another thread may still be finding them.
Joins = Callable[[], Flags | None]


class _Verdict(NamedTuple):
    """What is sure of one split, whatever text surrounds the classes."""

    cuts: Flags  # [a, b, c]: it ends a piece at `a | b c`, and treats both sides as it would alone
    late_cuts: Flags  # [a, b, c]: the same at `a b | c`
    passes: Flags  # [a, b, 0]: it matches neither `a` nor `b`, and leaves them in one piece
    inert: Flags  # [a]: no match holds a character of this class


class _ClassesByByte(NamedTuple):
    """The classes of the characters that a byte may belong to."""

    ending: Flags  # [x, class]: a character of the class ends in byte x
    starting: Flags  # [x, class]: one starts with byte x; the last class is the end of the text
    opening: Flags  # [x, y, class]: one starts with the bytes 0xC0 + x and y


def no_joins() -> None:
    return None


def cut_rules(stages: Sequence[tuple[Split, Searches]], joins: Joins) -> bytes:
    """Returns the rules for a chain of splits, or nothing if it has no cuts.

    With `joins`, the model comes right after the chain, and no merge crosses from byte x to byte y unless
    `joins[x, y]`. Then a piece may be cut there too.
    """
    partition = refine([searches.partition for _, searches in stages])
    if partition.size > _MOST_CLASSES:
        return cut_rules(stages[:-1], no_joins)
    shape = (partition.size, partition.size, partition.size + 1)
    # Of the stages after the one in hand: where they surely cut, and where they surely leave a piece whole.
    parted, whole = np.zeros(shape, bool), np.ones(shape, bool)
    late = np.zeros((partition.size,) * 3, bool)
    for split, searches in reversed(stages):
        classes = searches.partition.of(partition.examples())
        verdict = _judge(split, searches, classes)
        # Unless this stage takes no notice of c, it may end the piece before it.
        keeps_c = np.append(verdict.inert, True)
        parted, whole = (verdict.passes & later & (keeps_c | later[..., -1:]) for later in (parted, whole))
        parted |= verdict.cuts
        late = verdict.late_cuts | (late & verdict.passes & verdict.passes[..., 0])
    return _rules(partition, parted, parted | whole, joins, late)


def cut_rules_within_gaps(split: Split, searches: Searches, joins: Joins) -> bytes:
    """Returns rules that also cut the text between a split's matches, wherever no merge crosses."""
    partition, classes = searches.partition, np.arange(searches.partition.size)
    if partition.size > _MOST_CLASSES:
        return b""
    own = _judge(split, searches, classes)
    # A split that keeps only its matches is cut wherever the two sides have the matches of the whole.
    restarts = _judge(Split(split.pattern, "removed", invert=True), searches, classes).cuts
    return _rules(partition, own.cuts, restarts, joins, own.late_cuts)


def _judge(split: Split, searches: Searches, classes: np.ndarray) -> _Verdict:
    """Judges every place for one split. `classes` has the pattern's own class for each of the chain's."""
    # At [state, class]: the next state, and what ends before that class. State 0 is dead.
    columns = np.append(classes, -1)
    after, ends = searches.next[:, columns], searches.ends[:, columns]
    accepts, in_doubt = searches.matches_surely[:, columns], searches.matches_in_doubt[:, classes]
    on_b = after[:, :-1]
    blind = ~searches.looks_back[np.ix_(classes, classes)]  # The right side takes no notice of the left.

    # The two tests: no search that has read `a` may end past the bar, or at it only because of what follows.
    # `crosses` is at [state, b, c], and `reached` at [a, state].
    lives = ends | (after != 0)
    crosses = lives[on_b] | searches.differs[:, classes, None]
    reached = np.zeros((len(classes), len(after)), bool)
    reached[np.arange(len(classes)), on_b] = True
    restarts = ~_overlap(reached, np.moveaxis(crosses, 0, -1)) & blind[..., None]

    # A state is bound to match if, whatever comes, it matches now or moves to one that is.
    bound = accepts[:, -1]
    while not np.array_equal(bound, fewer := bound & (accepts | bound[after]).all(axis=1)):
        bound = fewer
    sure, inert = bound[on_b[1]] & ~in_doubt[1], (on_b == 0).all(axis=0) & ~ends[1, :-1]

    # The searches that have read `a b`, and one that starts at b, unless every match with `a` takes b too.
    ends_before_b = _overlap(reached, (accepts[:, :-1] & ~bound[on_b] | in_doubt).T) | ~sure[:, None]
    ever_crosses = crosses.any(axis=2)[on_b]
    crosses_late = _overlap(reached, np.moveaxis(ever_crosses, 0, -1))
    restarts_late = ~(crosses_late | (ends_before_b[..., None] & ever_crosses[1])) & blind

    # A search restarts at the bar, but the bar must also be the edge of a piece. The behaviour decides that.
    delimits, plain = (inert, sure) if split.invert else (sure, inert)
    edge = sure[:, None] | sure
    parts = {
        "isolated": edge,
        "removed": edge | split.invert,
        "merged_with_previous": edge & (delimits[:, None] | plain),
        "merged_with_next": edge & (plain[:, None] | delimits),
        "contiguous": sure[:, None] & inert | inert[:, None] & sure,
    }[split.behavior]
    keeps_gaps = not split.invert or split.behavior in ("isolated", "contiguous")
    passes = inert[:, None] & inert & blind & keeps_gaps
    return _Verdict(restarts & parts[..., None], restarts_late & parts, passes[..., None], inert)


def _rules(partition: Partition, if_joined: Flags, if_apart: Flags, find_joins: Joins, late: Flags) -> bytes:
    """Turns the safe places into rules over three bytes.

    A window of bytes is safe if it is so for all the characters that those bytes could belong to. `if_joined`
    has the places that are safe even if a merge could cross them, and `if_apart` those where none can.
    """
    ending, starting, opening = _classes_by_byte(partition)
    # Third bytes that tell the same of the second character and of the third are judged once.
    thirds = _kinds(np.hstack([starting, opening.transpose(1, 0, 2).reshape(256, -1)]))
    examples = np.unique(thirds, return_index=True)[1]

    # So are first bytes that could end the same classes.
    ending_kinds = _kinds(ending)
    endings = ending[np.unique(ending_kinds, return_index=True)[1]]

    def unsafe(safe: Flags) -> np.ndarray:
        """Returns the windows that are not safe, with their third bytes packed as bits."""
        by_class = _overlap(endings, np.moveaxis(~safe, 0, -1))
        narrow = np.packbits(_overlap(by_class, starting[examples]), axis=2)
        wide = np.packbits(_overlap(np.asarray(by_class.any(axis=2)), opening[:, examples]), axis=2)
        continuing = np.broadcast_to(np.packbits(np.ones(len(examples), bool)), wide.shape)
        return np.hstack([narrow[:, partition.of(np.arange(0x80))], continuing, wide])

    windows, firsts = unsafe(if_joined), ending_kinds
    late_windows = _late_windows(partition, late, if_joined, starting)
    if not np.array_equal(if_joined, if_apart) and (joins := find_joins()) is not None:
        windows, firsts = (
            np.where(joins[..., None], windows[firsts], unsafe(if_apart)[firsts]),
            np.arange(256),
        )
    kinds = _kinds(windows)
    windows = windows[np.unique(kinds, return_index=True)[1]]
    second_kinds = _kinds(windows.transpose(1, 0, 2))
    windows = windows[:, np.unique(second_kinds, return_index=True)[1]]
    windows = np.unpackbits(windows, axis=2, count=len(examples)).view(bool)
    third_kinds = _kinds(windows.transpose(2, 0, 1))
    windows = windows[..., np.unique(third_kinds, return_index=True)[1]]
    return cover(~windows, (kinds[firsts], second_kinds, third_kinds[thirds]), late_windows)


def _late_windows(partition: Partition, late: Flags, early: Flags, starting: Flags) -> LateWindows:
    """Returns the late windows that start with two ASCII bytes. All others are of a last kind, never safe."""
    present, classes = np.unique(partition.of(np.arange(0x80)), return_inverse=True)
    kinds = np.append(classes, np.full(0x80, len(present)))
    thirds = _kinds(starting)
    third_classes = starting[np.unique(thirds, return_index=True)[1], :-1]
    safe = ~_overlap(~late[np.ix_(present, present)], third_classes) & third_classes.any(axis=1)
    needed = _overlap(np.asarray(~early[present].any(axis=2)), third_classes)
    return LateWindows(
        np.pad(safe, ((0, 1), (0, 1), (0, 0))), np.pad(needed, ((0, 1), (0, 0))), (kinds, kinds, thirds)
    )


def _overlap(ones: Flags, others: Flags) -> Flags:
    """Tells whether each set of `ones` shares a member with each of `others`. A set lies along the last axis.

    A product of matrices would do, but it wakes the threads of NumPy's BLAS, which then spin on every core.
    """
    shared = np.zeros(ones.shape[:-1] + others.shape[:-1], np.uint8)
    packed = (np.moveaxis(np.packbits(sets, axis=-1), -1, 0) for sets in (ones, others))
    for one, other in zip(*packed, strict=True):
        shared |= np.bitwise_and.outer(one.copy(), other.copy())
    return shared.astype(bool)


def _kinds(rows: np.ndarray) -> np.ndarray:
    """Gives equal rows the same number, counting up in order of first appearance."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in np.ascontiguousarray(rows)])


def _classes_by_byte(partition: Partition) -> _ClassesByByte:
    # The first 64 code points of a run show every last byte that it has, and each block its first two bytes.
    lengths = np.minimum(np.diff(partition.starts, append=CODES), 64)
    early = np.repeat(partition.starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    codes = np.concatenate([np.arange(0x800), np.arange(0x800, CODES, 64), early])
    codes = codes[(codes < 0xD800) | (codes > 0xDFFF)]
    classes = partition.of(codes)
    rest = (codes >= 0x80).astype(int) + (codes >= 0x800) + (codes >= 0x10000)
    first = np.array([0, 0xC0, 0xE0, 0xF0])[rest] | codes >> 6 * rest
    wide = rest > 0

    ending = np.zeros((256, partition.size), bool)
    ending[np.where(wide, 0x80 | codes & 0x3F, codes), classes] = 1
    starting = np.zeros((256, partition.size + 1), bool)
    starting[first, classes] = starting[PAST_END, -1] = 1
    opening = np.zeros((64, 256, partition.size), bool)
    opening[first[wide] - 0xC0, 0x80 | codes[wide] >> 6 * (rest[wide] - 1) & 0x3F, classes[wide]] = 1
    return _ClassesByByte(ending, starting, opening)
