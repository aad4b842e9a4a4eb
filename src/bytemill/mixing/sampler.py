"""An encoded corpus's documents in a seeded random order, in memory that does not grow with it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.mixing.holdout import Judge
from bytemill.shards.formats import FORMATS
from bytemill.shards.manifest import Input, key, storable
from bytemill.shards.reader import Shards, listed_documents
from bytemill.shards.writer import Mask
from bytemill.storage.places import Place, RemotePath
from bytemill.support import platform
from bytemill.support.permutation import permute

_LOOK_AHEAD = 4096
_MASK_BLOCK = 1 << 20
_ROW_SIZE = 24
_REMOTE_WINDOW = 1 << 24  # tokens
_MOST_GATHERED = 1 << 18  # documents
# A request costs about as much as this many bytes, so runs that are closer are fetched together.
_WORTH_A_REQUEST = 1 << 17
_LARGEST_REQUEST = 1 << 20
_REQUESTS_AT_ONCE = 32

Item = TypeVar("Item")


def as_input(source: Shards) -> Input:
    """Shards as the manifest of a mix or a pack lists them."""
    size = sum(file.size for shard in source.manifest.shards for file in shard.files.values())
    return Input(storable(str(source.folder.resolve())), size, key(source.manifest.shards))


def write_lists(
    shards: Shards, files: Sequence[BinaryIO], first_origin: int, judge: Judge | None
) -> list[int]:
    """Write the rows of the documents to the first file, or if `judge` holds them out to the second.

    Returns the tokens of each file's documents.
    """
    totals = [0] * len(files)
    for rows, shard, place in listed_documents(shards):
        rows[:, 2] += first_origin
        held = judge.held(shard, *place) if judge else None
        for side, own in enumerate([rows] if held is None else [rows[~held], rows[held]]):
            files[side].write(own.reshape(-1).data)
            totals[side] += int(own[:, 1].sum())
    return totals


def tokens_at_once(sources: Iterable["Source"]) -> int:
    """How many to read in one go. From a URL, more documents at once means more that share a request."""
    return _REMOTE_WINDOW if any(isinstance(source.shards.folder, RemotePath) for source in sources) else 0


def gathered(items: Iterable[Item], rows_of: Callable[[Item], Offsets], tokens: int) -> Iterator[list[Item]]:
    """The items in lists that each have at least `tokens` in their rows, or else very many rows."""
    group: list[Item] = []
    size = count = 0
    for item in items:
        group.append(item)
        size, count = size + int(rows_of(item)[:, 1].sum()), count + len(rows_of(item))
        if size >= tokens or count >= _MOST_GATHERED:
            yield group
            group, size, count = [], 0, 0
    if group:
        yield group


class Source:
    """Draws documents, as rows of (start, length, origin). Starts count tokens over all of the shards.

    `listed` is a file that `write_lists` has just written, and its documents have `tokens`. Every one
    comes once before any comes again. Files are read, not mapped, since mapped pages would count as the
    process's memory.
    """

    def __init__(self, shards: Shards, listed: BinaryIO, tokens: int, seed: tuple[int, int]) -> None:
        self.shards, self._listed, self._seed = shards, listed, seed
        sizes = (shard.tokens for shard in shards.manifest.shards)
        self._shard_starts = np.array(list(accumulate(sizes, initial=0)))
        listed.flush()
        self._count = listed.tell() // _ROW_SIZE
        self.tokens = tokens  # of the documents that are not held out
        self._held = self._drawn = self._drawn_tokens = 0
        self._ahead: Offsets = np.empty((0, 3), np.int64)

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
        count = self._count - self._held
        epoch, first = divmod(self._drawn - self._held, count)
        places = np.arange(first, min(count, first + _LOOK_AHEAD))
        if epoch:
            places = permute(places, count, *self._seed, epoch)
        documents = permute(self._held + places, self._count, *self._seed)
        file = self._listed.fileno()
        rows = b"".join(
            [platform.read_at(file, _ROW_SIZE, offset) for offset in (_ROW_SIZE * documents).tolist()]
        )
        return np.frombuffer(rows, np.int64).reshape(-1, 3)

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
        path: Callable[[int], Place],
        header: int,
        starts: Offsets,
        lengths: Offsets,
        places: Offsets,
        out: NDArray[Any],
    ) -> None:
        width, target = out.itemsize, out.data.cast("B")
        order = np.argsort(starts)
        order = order[lengths[order] > 0]  # An empty document may lie after the last token.
        starts, lengths, places = starts[order], lengths[order], places[order]
        while len(starts):
            shards = np.searchsorted(self._shard_starts, starts, "right") - 1
            sizes = np.minimum(lengths, self._shard_starts[shards + 1] - starts)
            offsets = header + (starts - self._shard_starts[shards]) * width
            runs = np.column_stack([offsets, places * width, (places + sizes) * width])
            numbers, firsts = np.unique(shards, return_index=True)
            for shard, group in zip(numbers.tolist(), np.split(runs, firsts[1:]), strict=True):
                if isinstance(place := path(shard), RemotePath):
                    _fetch(place, group, target)
                    continue
                with place.open("rb", buffering=0) as file:
                    for offset, start, stop in group.tolist():
                        if platform.read_into(file, target[start:stop], offset) < stop - start:
                            raise Error(f"{file.name} became shorter while it was being read")
            # What is left of these lies in the next shard.
            more = sizes < lengths
            starts, lengths, places = (starts + sizes)[more], (lengths - sizes)[more], (places + sizes)[more]


def _fetch(path: RemotePath, runs: Offsets, target: memoryview) -> None:
    """Each run is an offset in the file, and a start and a stop in `target`."""
    runs = runs[np.argsort(runs[:, 0], kind="stable")]
    offsets, stops = runs[:, 0], np.maximum.accumulate(runs[:, 0] + runs[:, 2] - runs[:, 1])
    apart = (offsets[1:] - stops[:-1] > _WORTH_A_REQUEST) | (np.diff(offsets // _LARGEST_REQUEST) > 0)
    bounds = np.concatenate([[0], np.flatnonzero(apart) + 1, [len(runs)]])
    for first in range(0, len(bounds) - 1, _REQUESTS_AT_ONCE):
        own = bounds[first : first + _REQUESTS_AT_ONCE + 1]
        begins = offsets[own[:-1]].tolist()
        answers = path.read_ranges(begins, stops[own[1:] - 1].tolist())
        for data, begin, low, high in zip(
            [memoryview(a) for a in answers], begins, own, own[1:], strict=False
        ):
            for offset, start, stop in runs[low:high].tolist():
                target[start:stop] = data[offset - begin : offset - begin + stop - start]
