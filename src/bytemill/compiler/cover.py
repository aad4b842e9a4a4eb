"""Eight rules that cover as much as they can of the safe windows. Covering less costs only speed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bytemill.compiler.codes import Flags

PAST_END = 0xFF
_SEEDS = 6


class LateWindows(NamedTuple):
    """Windows `x y | z`, whose cut comes after the second byte. Byte x in place p is index `kinds[p][x]`."""

    safe: Flags
    needed: Flags  # for [y, z]: no window `y | z` would do as well
    kinds: Sequence[np.ndarray]


def _likelihoods() -> np.ndarray:
    """A rough guess at how often each byte starts a character, in prose and code of any language."""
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
        self._kinds, self._left = kinds, (safe * likelihoods).astype(np.float32)
        self._rows = [
            [int.from_bytes(row, "little") for row in plane] for plane in np.packbits(safe, 2, "little")
        ]
        self._choose()

    def _choose(self) -> None:
        left = self._left
        seeds = [seed for seed in _seeds(left) if left[seed] > 0]
        boxes = [_grow(self._rows, left, seed, favoured) for seed in seeds for favoured in range(3)]
        self._box: list[list[int]] = max(boxes, key=lambda box: _total(left, box), default=[[], [], []])
        self.gain = _total(left, self._box) if boxes else 0.0

    def take_rule(self) -> Flags:
        """The bytes in each place of the rule that covers most of what is left. `gain` is how much."""
        rule = np.array(
            [np.isin(kinds, members) for kinds, members in zip(self._kinds, self._box, strict=True)]
        )
        self._left[np.ix_(*self._box)] = 0
        self._choose()
        return rule


def cover(safe: Flags, kinds: Sequence[np.ndarray], late: LateWindows | None = None) -> bytes:
    """Three tables of 256, and then a bit for each rule that is late; or nothing if no window is safe."""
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


def _total(left: np.ndarray, box: list[list[int]]) -> float:
    """What is left in a box."""
    return float(left.take(box[0], 0).take(box[1], 1).take(box[2], 2).sum())


def _seeds(left: np.ndarray) -> list[tuple[int, int, int]]:
    """The likeliest window of each of the likeliest second bytes."""
    seeds = []
    for second in np.argsort(-left.sum(axis=(0, 2)), kind="stable")[:_SEEDS].tolist():
        first, third = divmod(int(left[:, second].argmax()), left.shape[2])
        seeds.append((first, second, third))
    return seeds


def _grow(
    rows: list[list[int]], left: np.ndarray, seed: tuple[int, int, int], favoured: int
) -> list[list[int]]:
    """Widen a box of safe windows, first by the bytes that gain most next to the seed."""
    x, y, z = seed
    gains = [left[:, y, z], left[x, :, z], left[x, y, :]]
    offers = [
        (-gain * (8 if place == favoured else 1), place, index)
        for place in range(3)
        for index, gain in enumerate(gains[place].tolist())
        if index != seed[place]
    ]
    box = [[x], [y], [z]]
    needed, possible = 1 << z, rows[x][y]  # third bytes, as bits
    for _, place, index in sorted(offers):
        wanted, allowed = needed, possible
        if place == 2:
            wanted |= 1 << index
        else:
            for other in box[1 - place]:
                allowed &= rows[index][other] if place == 0 else rows[other][index]
        if wanted & allowed == wanted:
            box[place].append(index)
            needed, possible = wanted, allowed
    return box
