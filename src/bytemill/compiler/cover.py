"""Eight rules that cover as much as they can of the safe windows. Covering less costs only speed."""

from collections.abc import Sequence

import numpy as np

from bytemill.compiler.codes import Flags

PAST_END = 0xFF
_SEEDS = 6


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


def cover(safe: Flags, kinds: Sequence[np.ndarray]) -> bytes:
    """Three tables of 256, or nothing if no window is safe. Byte x in place p is index `kinds[p][x]`."""
    starts = _likelihoods()
    rest = np.zeros(256)
    rest[0x80:0xC0] = 1 / 64
    ascii, leads = np.where(np.arange(256) < 0x80, (starts, 0 * starts), (0 * starts, starts))
    first = np.bincount(kinds[0], ascii + rest * leads.sum())
    second = [np.bincount(kinds[1], weights) for weights in (ascii, leads)]
    third = [np.bincount(kinds[2], weights) for weights in (starts / starts.sum(), rest)]
    left = safe * first[:, None, None] * (np.outer(second[0], third[0]) + np.outer(second[1], third[1]))
    # Where two letters may be parted, it is mostly because the vocabulary seldom saw them meet.
    letters = ascii * [bytes([byte]).isalpha() for byte in range(256)]
    both = np.outer(*(np.bincount(kind, letters) for kind in kinds[:2]))
    left = (left - 0.98 * safe * both[..., None] * third[0]).astype(np.float32)

    rows = [[int.from_bytes(row, "little") for row in plane] for plane in np.packbits(safe, 2, "little")]
    tables = np.zeros((3, 256), np.uint8)
    for rule in range(8):
        seeds = [seed for seed in _seeds(left) if left[seed] > 0]
        if not seeds:
            break
        boxes = [_grow(rows, left, seed, favoured) for seed in seeds for favoured in range(3)]
        box = max(boxes, key=lambda box: _total(left, box))
        left[np.ix_(*box)] = 0
        for place, members in enumerate(box):
            tables[place, np.isin(kinds[place], members)] |= 1 << rule
    return tables.tobytes() if tables.any() else b""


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
