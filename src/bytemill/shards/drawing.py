"""An encoded corpus's documents in a seeded random order, in memory that does not grow with it."""

import hashlib
import os
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.shards.formats import FORMATS
from bytemill.shards.manifest import Input, key, storable
from bytemill.shards.reader import Shards, document_ends
from bytemill.shards.writer import Mask

_LOOK_AHEAD = 4096
_ROUNDS = 8
_MASK_BLOCK = 1 << 20


def permute(positions: Offsets, count: int, *seed: object) -> Offsets:
    """Where a seeded permutation of `range(count)` sends `positions`.

    A Feistel network permutes the next power of four, and is applied again to whatever lands beyond `count`.
    It needs no table, and unlike NumPy's generators gives the same order in every release.
    """
    keys = np.frombuffer(hashlib.shake_128(repr(seed).encode()).digest(8 * _ROUNDS), "<u8")
    half = np.uint64(max(2, ((count - 1).bit_length() + 1) // 2))
    mask = np.uint64((1 << int(half)) - 1)
    values = positions.astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for round_key in keys:
            mixed = (right ^ round_key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            left, right = right, left ^ mixed >> (np.uint64(64) - half)
        values[pending] = left << half | right
        pending = pending[values[pending] >= count]
    return values.astype(np.int64)


def as_input(source: Shards) -> Input:
    """Shards as the manifest of a mix or a pack lists them."""
    size = sum(file.size for shard in source.manifest.shards for file in shard.files.values())
    return Input(storable(str(source.folder.resolve())), size, key(source.manifest.shards))


class Source:
    """Draws documents, as rows of (start, length), counted in tokens over all of the shards.

    `bounds` is an empty file, which is given the place where each document starts, as an int64.
    Every document comes once before any comes again. Files are read, not mapped, since mapped pages
    would count as the process's memory.
    """

    def __init__(self, shards: Shards, bounds: BinaryIO, seed: tuple[int, int]) -> None:
        self.shards, self._bounds, self._seed = shards, bounds, seed
        listed = shards.manifest.shards
        self._shard_starts = np.array(list(accumulate((shard.tokens for shard in listed), initial=0)))
        bounds.write(bytes(8))
        for number, shard in enumerate(listed):
            for ends in document_ends(shards, number):
                bounds.write((ends + self._shard_starts[number]).data)
            # The end of a shard is no document's end if that goes on, so the next entry overwrites it.
            bounds.seek(-8 * shard.continues, os.SEEK_CUR)
        bounds.flush()
        self.tokens = shards.manifest.tokens  # of the documents that are not held out
        self._held = self._drawn = self._drawn_tokens = 0
        self._ahead: Offsets = np.empty((0, 2), np.int64)

    def hold_out(self) -> None:
        """Never draw again what has been drawn so far."""
        self._held, self.tokens = self._drawn, self.tokens - self._drawn_tokens
        self._ahead = self._ahead[:0]

    def draw(self, tokens: int, *, at_least_one: bool = False) -> Offsets:
        """The next documents, as many as fit in `tokens`."""
        drawn = [self._ahead[:0]]
        while tokens > 0:
            if not len(self._ahead):
                self._ahead = self._look_ahead()
            count = int(np.searchsorted(np.cumsum(self._ahead[:, 1]), tokens, "right"))
            if not (count := max(count, at_least_one)):
                break
            rows, self._ahead = np.split(self._ahead, [count])
            drawn.append(rows)
            size, at_least_one = int(rows[:, 1].sum()), False
            tokens -= size
            self._drawn += count
            self._drawn_tokens += size
        return np.concatenate(drawn)

    def _look_ahead(self) -> Offsets:
        count = len(self.shards) - self._held
        epoch, first = divmod(self._drawn - self._held, count)
        places = np.arange(first, min(count, first + _LOOK_AHEAD))
        if epoch:
            places = permute(places, count, *self._seed, epoch)
        documents = permute(self._held + places, len(self.shards), *self._seed)
        file = self._bounds.fileno()
        pairs = b"".join([os.pread(file, 16, offset) for offset in (8 * documents).tolist()])
        starts, ends = np.frombuffer(pairs, np.int64).reshape(-1, 2).T
        return np.column_stack([starts, ends - starts])

    def read(
        self, starts: Offsets, lengths: Offsets, places: Offsets, out: NDArray[Any], mask: Mask | None = None
    ) -> None:
        """Copy each run of tokens to its place in `out`, which has the shards' own type, and in `mask`.

        Where the shards have no masks, `mask` is left as it is.
        """
        header = FORMATS[self.shards.manifest.format].header_size
        self._read(self.shards.path, header, starts, lengths, places, out)
        if mask is not None and self.shards.manifest.has_masks:
            self._read(self.shards.mask_path, 0, starts, lengths, places, mask)

    def masks(self, start: int, length: int) -> Iterator[Mask]:
        """The stored mask of one run of tokens, a block at a time."""
        for first in range(start, start + length, _MASK_BLOCK):
            mask = np.empty(min(_MASK_BLOCK, start + length - first), bool)
            starts, lengths, places = np.array([[first], [len(mask)], [0]])
            self._read(self.shards.mask_path, 0, starts, lengths, places, mask)
            yield mask

    def _read(
        self,
        path: Callable[[int], Path],
        header: int,
        starts: Offsets,
        lengths: Offsets,
        places: Offsets,
        out: NDArray[Any],
    ) -> None:
        width, target = out.itemsize, out.data.cast("B")
        order = np.argsort(starts)
        starts, lengths, places = starts[order], lengths[order], places[order]
        while len(starts):
            shards = np.searchsorted(self._shard_starts, starts, "right") - 1
            sizes = np.minimum(lengths, self._shard_starts[shards + 1] - starts)
            offsets = header + (starts - self._shard_starts[shards]) * width
            runs = np.column_stack([offsets, places * width, (places + sizes) * width])
            numbers, firsts = np.unique(shards, return_index=True)
            for shard, group in zip(numbers.tolist(), np.split(runs, firsts[1:]), strict=True):
                with path(shard).open("rb", buffering=0) as file:
                    for offset, start, stop in group.tolist():
                        if os.preadv(file.fileno(), [target[start:stop]], offset) < stop - start:
                            raise Error(f"{file.name} became shorter while it was being read")
            # What is left of these lies in the next shard.
            more = sizes < lengths
            starts, lengths, places = (starts + sizes)[more], (lengths - sizes)[more], (places + sizes)[more]
