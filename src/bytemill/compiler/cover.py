"""Eight rules that cover as much as they can of the safe windows. Covering less costs only speed."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bytemill.compiler.codes import Flags

PAST_END = 0xFF
_SEEDS = 6
Box = list[list[int]]  # the kinds of byte in each of a window's three places


class LateWindows(NamedTuple):
    """Windows `x y | z`, whose cut comes after the second byte. Byte x in place p is index `kinds[p][x]`."""

    safe: Flags
    needed: Flags  # for [y, z]: no window `y | z` would do as well
    kinds: Sequence[np.ndarray]


def _likelihoods() -> np.ndarray:
    """Returns a rough guess at how often each byte starts a character, in prose and code of any language."""
    weights = np.zeros(256)
    weights[:0x80] = 0.001
    weights[0x21:0x7F] = 0.3
    weights[0xC2:0xF1] = 0.3
    for characters, weight in (
        (range(ord("a"), ord("z") + 1), 1.5),
        (b"\t.,_()", 1),
        (b"\xc3\xd0\xd1\xe0\xe3\xe4\xe5\xe6\xe7\xe8\xe9", 1),
        (b"\n", 4),
        (b" ", 20),
    ):
        weights[list(characters)] = weight
    return weights


class _Windows:
    """The safe windows that no rule covers yet. Byte x in place p is index `kinds[p][x]` of the arrays."""

    def __init__(self, safe: Flags, kinds: Sequence[np.ndarray], likelihoods: np.ndarray) -> None:
        self._safe, self._kinds, self._left = safe, kinds, (safe * likelihoods).astype(np.float32)
        # The safe third bytes, as bits: by [first][second] in the rows, and the other way in the columns.
        self._rows = [
            [int.from_bytes(row, "little") for row in plane] for plane in np.packbits(safe, 2, "little")
        ]
        self._grown: dict[tuple[object, ...], list[Box]] = {}
        self._columns = [list(column) for column in zip(*self._rows, strict=True)]

    @cached_property
    def _best(self) -> tuple[float, Box]:
        left = self._left
        boxes = [box for seed in _seeds(left) if left[seed] > 0 for box in self._boxes_around(seed)]
        gains = [(_total(left, box), box) for box in boxes]
        return max(gains, key=lambda pair: pair[0]) if gains else (0.0, [[], [], []])

    @property
    def gain(self) -> float:
        return self._best[0]

    def take_rule(self) -> Flags:
        """Returns the bytes in each place of the rule that covers most of what is left, which is `gain`."""
        box = self._best[1]
        rule = np.array([np.isin(kinds, members) for kinds, members in zip(self._kinds, box, strict=True)])
        self._left[np.ix_(*box)] = 0
        del self._best
        return rule

    def _boxes_around(self, seed: tuple[int, int, int]) -> list[Box]:
        """Makes a box for each place, which is widened first by the bytes that gain most next to the seed."""
        x, y, z = seed
        lines = (slice(None), y, z), (x, slice(None), z), (x, y, slice(None))
        fitting = [np.flatnonzero(self._safe[line]) for line in lines]  # No other byte can join the seed.
        gains = [self._left[line][indices] for line, indices in zip(lines, fitting, strict=True)]
        # Taking a rule leaves the gains around most seeds as they were.
        boxes = self._grown.setdefault((seed, *map(np.ndarray.tobytes, gains)), [])
        if not boxes:
            offers = [(place, index) for place in range(3) for index in fitting[place].tolist()]
            for favoured in range(3):
                weighted = np.concatenate(
                    [gains[place] * (8 if place == favoured else 1) for place in range(3)]
                )
                order = np.argsort(-weighted, kind="stable").tolist()
                boxes.append(self._grow(seed, [offers[each] for each in order]))
        return boxes

    def _grow(self, seed: tuple[int, int, int], offers: list[tuple[int, int]]) -> Box:
        """Widen a box by each (place, byte) that leaves all its windows safe."""
        x, y, z = seed
        box = [[x], [y], [z]]
        needed, possible = 1 << z, self._rows[x][y]  # third bytes, as bits
        for place, index in offers:
            if index == seed[place]:
                continue
            if place == 2:
                if possible >> index & 1:
                    box[2].append(index)
                    needed |= 1 << index
                continue
            allowed, line = possible, (self._columns if place else self._rows)[index]
            for other in box[1 - place]:
                allowed &= line[other]
            if needed & allowed == needed:
                box[place].append(index)
                possible = allowed
        return box


def cover(safe: Flags, kinds: Sequence[np.ndarray], late: LateWindows | None = None) -> bytes:
    """Chooses rules that cover the likeliest safe windows.

    Returns three tables of 256, and then a bit for each rule that is late; or nothing if no window is safe.
    """
    starts = _likelihoods()
    early = _Windows(safe, kinds, _early_likelihoods(kinds, starts))
    if not early.gain:
        return b""
    sources = [early]
    if late:
        before, first, second = (np.bincount(kind, starts) for kind in late.kinds)
        likelihoods = np.multiply.outer(np.outer(before / starts.sum(), first), second)
        sources.append(_Windows(late.safe, late.kinds, likelihoods * late.needed))
    tables, late_rules = np.zeros((3, 256), np.uint8), 0
    for rule in range(8):
        # Only early rules can part a document among threads, so there is always one.
        best = max(sources, key=lambda windows: windows.gain) if rule else early
        if not best.gain:
            break
        tables[best.take_rule()] |= 1 << rule
        late_rules |= (best is not early) << rule
    return tables.tobytes() + bytes([late_rules])


def _early_likelihoods(kinds: Sequence[np.ndarray], starts: np.ndarray) -> np.ndarray:
    rest = np.zeros(256)
    rest[0x80:0xC0] = 1 / 64
    ascii, leads = np.where(np.arange(256) < 0x80, (starts, 0 * starts), (0 * starts, starts))
    first = np.bincount(kinds[0], ascii + rest * leads.sum())
    second = [np.bincount(kinds[1], weights) for weights in (ascii, leads)]
    third = [np.bincount(kinds[2], weights) for weights in (starts / starts.sum(), rest)]
    plain = first[:, None, None] * (np.outer(second[0], third[0]) + np.outer(second[1], third[1]))
    # Scripts seldom change without a space.
    marks = ascii * (np.arange(256) > 0x20)
    leaving = (
        np.outer(np.bincount(kinds[0], rest * leads.sum()), np.bincount(kinds[1], marks))[..., None]
        * third[0]
    )
    entering = np.outer(np.bincount(kinds[0], marks), second[1])[..., None] * third[1]
    plain -= 0.85 * (leaving + entering)
    # Where two letters may be parted, it is mostly because the vocabulary seldom saw them meet.
    letters = ascii * [bytes([byte]).isalpha() for byte in range(256)]
    both = np.outer(*(np.bincount(kind, letters) for kind in kinds[:2]))
    return np.asarray(plain - 0.98 * both[..., None] * third[0])


def _total(left: np.ndarray, box: Box) -> float:
    """Returns what is left in a box."""
    return float(left.take(box[0], 0).take(box[1], 1).take(box[2], 2).sum())


def _seeds(left: np.ndarray) -> list[tuple[int, int, int]]:
    """Returns the likeliest window of each of the likeliest second bytes."""
    seeds = []
    for second in np.argsort(-left.sum(axis=(0, 2)), kind="stable")[:_SEEDS].tolist():
        first, third = divmod(int(left[:, second].argmax()), left.shape[2])
        seeds.append((first, second, third))
    return seeds
