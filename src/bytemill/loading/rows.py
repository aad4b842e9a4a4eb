"""Shards as rows of one length, in the form that a model takes, and an epoch's batches of them."""

import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.shards.formats import FORMATS, RemoteArray, map_ids
from bytemill.shards.manifest import IGNORED, ROWS_SUFFIX
from bytemill.shards.reader import MOST_OPEN, Shards, document_ends, open_shards
from bytemill.storage.places import Location, locate, remote_errors
from bytemill.support.permutation import permute

_NO_ROW = -1
_SHUFFLED_AT_ONCE = 4096  # rows, since `permute` costs little more for many than for one

Row = dict[str, NDArray[np.int64]]


def open_rows(folder: Location, *, length: int | None = None) -> "Rows":
    """The rows of a folder that `pack` wrote, or windows of `length` tokens over any other shards."""
    shards = open_shards(folder)
    folder = locate(folder)
    if packing := shards.manifest.packing:
        if length not in (None, packing.length):
            raise Error(f"{folder} has rows of {packing.length:,} tokens, not of {option('length', length)}")
        return Rows(shards, packing.length)
    if length is None:
        raise Error(f"{folder} is not packed: pack it, or give {option('length')} to read it in windows")
    if not 1 <= operator.index(length) <= shards.manifest.tokens:
        tokens = shards.manifest.tokens
        raise Error(f"{option('length')} must be from 1 to the {tokens:,} tokens of {folder}, not {length:,}")
    return Rows(shards, operator.index(length))


class _Mapped(NamedTuple):
    """One shard's files."""

    number: int
    ids: NDArray[Any] | RemoteArray
    mask: NDArray[np.bool_] | RemoteArray | None
    document_ends: Offsets  # in tokens
    row_ends: Offsets  # in documents


class Rows:
    """`rows[i]` is a dict of three int64 arrays of `length`: `input_ids`, `labels` and `position_ids`.

    Positions restart at each example, and its first label is -100, as are those of padding and of what a
    mask leaves out. Labels are not shifted. It can be pickled, and is a dataset for torch's `DataLoader`.
    """

    def __init__(self, shards: Shards, length: int) -> None:
        self.shards, self.length = shards, length
        manifest = shards.manifest
        self._packed = manifest.packing is not None
        self._count = manifest.packing.rows if manifest.packing else manifest.tokens // length
        # Where each shard starts, in rows if they are packed and otherwise in tokens.
        sizes = (shard.rows if self._packed else shard.tokens for shard in manifest.shards)
        self._starts = list(accumulate(sizes, initial=0))
        self._positions = np.arange(length, dtype=np.int64)
        self._mapped = lru_cache(MOST_OPEN)(self._map)
        self._parsed_ends = lru_cache(None)(self._parse_ends)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.shards, self.length)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {self.length:,} tokens in {str(self.shards.folder)!r}>"

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: SupportsIndex) -> Row:
        return {name: array[0] for name, array in self._take([self._checked(row)]).items()}

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self)))

    def batches(
        self,
        batch_size: int,
        *,
        seed: int = 0,
        epoch: int = 0,
        start: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
    ) -> "Batches":
        """One shuffled epoch, from step `start`, as dicts of arrays of shape (batch_size, length).

        Which rows a step takes depends only on `seed`, `epoch` and `batch_size * world_size`. If too few
        are left for the last step, it is filled with rows of padding, or with `drop_last` left out.
        """
        return Batches(self, batch_size, seed, epoch, start, rank, world_size, drop_last)

    def documents(self, row: SupportsIndex) -> NDArray[np.int64]:
        """For each token of a row, the number of its document in `rows.shards`. Padding has -1."""
        numbers, filled = np.full(self.length, -1, np.int64), 0
        for mapped, low, high, _ in self._parts(self._checked(row)):
            places = mapped.document_ends.searchsorted(np.arange(low, high), "right")
            numbers[filled : filled + high - low] = self.shards.first_document(mapped.number) + places
            filled += high - low
        return numbers

    def _checked(self, row: SupportsIndex) -> int:
        if not -len(self) <= (number := operator.index(row)) < len(self):
            raise IndexError(f"row {number} is out of range: there are {len(self)}")
        return number % len(self)

    def _take(self, rows: list[int]) -> Row:
        length, counting = self.length, self._positions
        ids, labels, positions = np.empty((3, len(rows), length), np.int64)
        mask = np.empty((len(rows), length), bool) if self.shards.manifest.has_masks else None
        firsts, paddings = [], []
        for place, row in enumerate(rows):
            filled, ends = 0, []  # where the examples end
            for mapped, low, high, inner_ends in self._parts(row):
                ids[place, filled : filled + high - low] = mapped.ids[low:high]
                if mask is not None and mapped.mask is not None:
                    mask[place, filled : filled + high - low] = mapped.mask[low:high]
                ends += [end + filled - low for end in inner_ends]
                filled += high - low
            if filled < length:
                paddings.append((place, filled))
            first, own = 0, positions[place]
            for end in (*ends, filled, length):
                if end > first:
                    own[first:end] = counting[: end - first]
                    firsts.append(place * length + first)
                    first = end
        labels[...] = ids
        if mask is not None:
            np.copyto(labels, IGNORED, where=np.logical_not(mask, out=mask))
        labels.put(firsts, IGNORED)
        for place, filled in paddings:
            ids[place, filled:], labels[place, filled:] = self.shards.manifest.pad_id, IGNORED
        return {"input_ids": ids, "labels": labels, "position_ids": positions}

    def _parts(self, row: int) -> Iterable[tuple[_Mapped, int, int, list[int]]]:
        """The runs of tokens that make a row: the shard, from where to where, and the ends of documents."""
        if row == _NO_ROW:
            return ()
        if self._packed:
            number = bisect_right(self._starts, row) - 1
            mapped, row = self._mapped(number), row - self._starts[number]
            first = mapped.row_ends.item(row - 1) if row else 0
            ends = mapped.document_ends[first : mapped.row_ends.item(row)].tolist()
            low = mapped.document_ends.item(first - 1) if first else 0
            if not ends or not low <= ends[-1] <= min(low + self.length, len(mapped.ids)):
                raise Error(f"the index of {self.shards.path(number)} is damaged")
            return ((mapped, low, ends[-1], ends),)
        parts, start, stop = [], row * self.length, (row + 1) * self.length
        while start < stop:
            number = bisect_right(self._starts, start) - 1
            mapped, origin = self._mapped(number), self._starts[number]
            low, high = start - origin, min(stop, self._starts[number + 1]) - origin
            first, last = mapped.document_ends.searchsorted((low + 1, high + 1)).tolist()
            parts.append((mapped, low, high, mapped.document_ends[first:last].tolist()))
            start = origin + high
        return parts

    @remote_errors()
    def _map(self, number: int) -> _Mapped:
        shards, shard = self.shards, self.shards.manifest.shards[number]
        format = FORMATS[shards.manifest.format]

        def numbers(suffix: str) -> Offsets:
            path = shards.folder / (shard.name + suffix)
            # A mapping holds a file descriptor, which a small file is not worth.
            if shard.files[path.name].size < 1 << 16:
                return np.frombuffer(path.read_bytes(), "<i8")
            return np.asarray(map_ids(path, np.int64))

        ends = numbers(format.index_suffix) if format.index_is_ends else self._parsed_ends(number)
        ids, mask = shards.view(number), shards.stored_mask(number)
        return _Mapped(
            number,
            # A plain array is sliced several times as fast as a memmap.
            np.asarray(ids) if isinstance(ids, np.ndarray) else ids,
            np.asarray(mask) if isinstance(mask, np.ndarray) else mask,
            ends[: len(ends) - shard.continues],
            numbers(ROWS_SUFFIX) if self._packed else ends[:0],
        )

    def _parse_ends(self, number: int) -> Offsets:
        return np.concatenate(list(document_ends(self.shards, number)))


class Batches:
    """One rank's steps of an epoch: an iterator that also has `len` and an index, both from `start` on.

    So `DataLoader(batches, batch_size=None, num_workers=4)` divides the steps among its workers, and gives
    them in order.
    """

    def __init__(
        self,
        rows: Rows,
        batch_size: int,
        seed: int,
        epoch: int,
        start: int,
        rank: int,
        world_size: int,
        drop_last: bool,
    ) -> None:
        floors = {"batch_size": 1, "epoch": 0, "start": 0, "rank": 0, "world_size": 1}
        for (name, least), value in zip(
            floors.items(), (batch_size, epoch, start, rank, world_size), strict=True
        ):
            if operator.index(value) < least:
                raise Error(f"{name} must be at least {least}, not {value}")
        if rank >= world_size:
            raise Error(f"rank must be from 0 to world_size - 1, not {rank} of {world_size}")
        self._rows, self._rank, self._world_size = rows, int(rank), int(world_size)
        self._seed = operator.index(seed), int(epoch), "batches"
        self._step_size = int(batch_size) * int(world_size)
        steps = len(rows) // self._step_size if drop_last else -(-len(rows) // self._step_size)
        if start > steps:
            raise Error(f"start is {start:,}, but an epoch has only {steps:,} steps")
        self._steps = range(start, steps)
        self._done = 0
        self._shuffled: tuple[int, Offsets] = -1, np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: SupportsIndex) -> Row:
        return self._rows._take(self._numbers(index).tolist())

    def __iter__(self) -> "Batches":
        return self

    def __next__(self) -> Row:
        if self._done == len(self):
            raise StopIteration
        self._done += 1
        return self[self._done - 1]

    def row_numbers(self, index: SupportsIndex) -> list[int]:
        """Which rows `batches[index]` holds, before any rows of padding."""
        return [row for row in self._numbers(index).tolist() if row != _NO_ROW]

    def _numbers(self, index: SupportsIndex) -> Offsets:
        """Ranks take a step's rows in turn, so that they have equal shares of a last step that is short."""
        count, steps_at_once = (
            len(self._rows),
            max(1, _SHUFFLED_AT_ONCE * self._world_size // self._step_size),
        )
        block, step = divmod(self._steps[operator.index(index)], steps_at_once)
        known, numbers = self._shuffled
        if block != known:
            size = steps_at_once * self._step_size
            places = np.arange(block * size + self._rank, (block + 1) * size, self._world_size)
            numbers = np.full(len(places), _NO_ROW, np.int64)
            numbers[places < count] = permute(places[places < count], count, *self._seed)
            numbers = numbers.reshape(steps_at_once, -1)
            self._shuffled = block, numbers
        own: Offsets = numbers[step]
        return own
