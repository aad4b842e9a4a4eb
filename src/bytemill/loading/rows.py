"""Shards as rows of one length, in the form that a model takes."""

import operator
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.loading.batches import NO_ROW, Batches
from bytemill.loading.examples import Arrays, example_bounds
from bytemill.loading.trainer_check import check_calling_trainer
from bytemill.shards.formats import FORMATS
from bytemill.shards.manifest import IGNORED, ROWS_SUFFIX
from bytemill.shards.reader import MOST_OPEN, Shards, document_ends, open_shards
from bytemill.storage.arrays import Sliceable
from bytemill.storage.places import Location, locate
from bytemill.support.platform import open_files_limit

_SCANNED_AT_ONCE = 1 << 24  # tokens of a mask


def open_rows(folder: Location, *, length: int | None = None) -> "Rows":
    """Open the rows of a folder that `pack` wrote, or windows of `length` tokens over any other shards."""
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
    """One shard's files. Here and in `take`, memoryviews stand in for arrays: they slice twice as fast."""

    number: int
    ids: Sliceable
    mask: Sliceable | None
    document_ends: Sequence[int]  # in tokens
    row_ends: Sequence[int]  # in documents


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
        self._has_masks, self._pad_id = manifest.has_masks, manifest.pad_id
        self._positions = np.arange(length, dtype=np.int64).data
        # Rows are read at random, and opening a shard costs as much as reading 15. It takes up to four
        # descriptors, and as many mappings, of which Linux allows 65,530.
        self._mapped = lru_cache(min(max(MOST_OPEN, open_files_limit() // 32), 4096))(self._map)
        self._parsed_ends = lru_cache(None)(self._parse_ends)
        self._masked_out: Offsets | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.shards, self.length)

    def __repr__(self) -> str:
        rest = f", and {self.left_over:,} left over," if self.left_over else ""
        return f"<{self._count:,} rows of {self.length:,} tokens{rest} in {str(self.shards.folder)!r}>"

    def __len__(self) -> int:
        check_calling_trainer(self)
        return self._count

    def __getitem__(self, row: SupportsIndex) -> Arrays:
        return {name: array[0] for name, array in self.take([self._checked(row)]).items()}

    def __getitems__(self, rows: Iterable[SupportsIndex]) -> list[Arrays]:
        """Read a batch for torch's `DataLoader`."""
        check_calling_trainer(self)
        return [self[row] for row in rows]

    def __iter__(self) -> Iterator[Arrays]:
        return map(self.__getitem__, range(self._count))

    @property
    def left_over(self) -> int:
        """The number of tokens after the last whole window, which are in no row. Packing leaves none."""
        return 0 if self._packed else self.shards.manifest.tokens % self.length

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
        bounds: bool = True,
    ) -> Batches:
        """Shuffle the rows for one epoch, and return this rank's batches from step `start` on.

        A batch is a dict of a row's three arrays, each of shape (batch_size, length). Unless `bounds` is off,
        it also says where the examples lie, for flash attention and for layers with a state: `cu_seq_lens_q`,
        `cu_seq_lens_k`, `max_length_q`, `max_length_k` and `seq_idx`.

        Which rows a step takes depends only on `seed`, `epoch` and `batch_size * world_size`. Every batch has
        a label. Windows that a mask leaves none are passed over. A short last step is filled with padding, or
        with `drop_last` left out. If it has fewer rows than ranks, several ranks take the same row and divide
        its labels. A label comes twice only if such a row has too few to go round, or if its row stands in
        for a batch that held only one-token or untrained documents.
        """
        if self.length < 2:
            raise Error(f"a row of one token has no label: give a {option('length')} of at least 2")
        return Batches(self, batch_size, seed, epoch, start, rank, world_size, drop_last, bounds)

    def documents(self, row: SupportsIndex) -> NDArray[np.int64]:
        """Return, for each token of a row, the number of its document in `rows.shards`. Padding has -1."""
        numbers, filled = np.full(self.length, -1, np.int64), 0
        for mapped, low, high, _ in self._parts(self._checked(row)):
            places = np.searchsorted(mapped.document_ends, np.arange(low, high), "right")
            numbers[filled : filled + high - low] = self.shards.first_document(mapped.number) + places
            filled += high - low
        return numbers

    def masked_out(self) -> Offsets:
        """Internal. Find the windows in which a mask leaves no label. The first call reads all the masks."""
        if self._packed or not self._has_masks:
            return np.empty(0, np.int64)
        if self._masked_out is None:
            labelled = np.zeros(self._count + 1, bool)
            for number, origin in enumerate(self._starts[:-1]):
                mask = self.shards.stored_mask(number)
                assert mask is not None
                for low in range(0, len(mask), _SCANNED_AT_ONCE):
                    trained, start = np.array(mask[low : low + _SCANNED_AT_ONCE]), origin + low
                    firsts = np.arange(-start % self.length, len(trained), self.length)
                    trained[firsts] = False  # Nothing predicts a row's first token.
                    found = np.logical_or.reduceat(trained, np.union1d([0], firsts))
                    labelled[start // self.length :][: len(found)] |= found
            self._masked_out = np.flatnonzero(~labelled[:-1])
        return self._masked_out

    def take(self, rows: list[int], bounds: bool = False) -> Arrays:
        """Internal. Read these rows as a batch."""
        length, counting, shape = self.length, self._positions, (len(rows), self.length)
        columns = np.empty((3, len(rows) * length), np.int64)  # the rows end to end
        ids, labels, positions = columns[0], columns[1], columns[2].data
        mask = np.empty(len(ids), bool) if self._has_masks else None
        edges, paddings = [0], []  # of the examples
        for row in rows:
            first = filled = edges[-1]
            stop, ends = first + length, []
            for mapped, low, high, inner_ends in self._parts(row):
                shift = filled - low
                ids[filled : high + shift] = mapped.ids[low:high]
                if mask is not None and mapped.mask is not None:
                    mask[filled : high + shift] = mapped.mask[low:high]
                for end in inner_ends:
                    ends.append(end + shift)
                filled = high + shift
            if filled < stop:
                paddings.append(slice(filled, stop))
            for end in (*ends, filled, stop):
                if end > first:
                    positions[first:end] = counting[: end - first]
                    edges.append(first := end)
        labels[...] = ids
        if mask is not None:
            np.copyto(labels, IGNORED, where=np.logical_not(mask, out=mask))
        labels.put(edges[:-1], IGNORED)
        for padding in paddings:
            ids[padding], labels[padding] = self._pad_id, IGNORED
        grids = columns.reshape(3, *shape)
        batch = {"input_ids": grids[0], "labels": grids[1], "position_ids": grids[2]}
        return batch | example_bounds(edges, shape) if bounds else batch

    def _checked(self, row: SupportsIndex) -> int:
        if not -self._count <= (number := operator.index(row)) < self._count:
            raise IndexError(f"row {number} is out of range: there are {self._count}")
        return number % self._count

    def _parts(self, row: int) -> Iterable[tuple[_Mapped, int, int, Sequence[int]]]:
        """Find the runs of tokens that make a row: the shard, from where to where, and documents' ends."""
        if row == NO_ROW:
            return ()
        if self._packed:
            number = bisect_right(self._starts, row) - 1
            mapped, row = self._mapped(number), row - self._starts[number]
            first = mapped.row_ends[row - 1] if row else 0
            ends = mapped.document_ends[first : mapped.row_ends[row]]
            low = mapped.document_ends[first - 1] if first else 0
            if not ends or not low <= ends[-1] <= min(low + self.length, len(mapped.ids)):
                raise Error(f"the index of {self.shards.path(number)} is damaged")
            return ((mapped, low, ends[-1], ends),)
        parts, start, stop = [], row * self.length, (row + 1) * self.length
        while start < stop:
            number = bisect_right(self._starts, start) - 1
            mapped, origin = self._mapped(number), self._starts[number]
            low, high = start - origin, min(stop, self._starts[number + 1]) - origin
            ends = mapped.document_ends
            first = last = bisect_right(ends, low)
            while last < len(ends) and ends[last] <= high:
                last += 1
            parts.append((mapped, low, high, ends[first:last]))
            start = origin + high
        return parts

    def _map(self, number: int) -> _Mapped:
        shards, shard = self.shards, self.shards.manifest.shards[number]
        format = FORMATS[shards.manifest.format]
        ends = (
            shards.numbers(number, format.index_suffix) if format.index_is_ends else self._parsed_ends(number)
        )
        ids, mask = shards.view(number), shards.stored_mask(number)
        return _Mapped(
            number,
            # A plain array is sliced several times as fast as a memmap.
            np.asarray(ids) if isinstance(ids, np.ndarray) else ids,
            np.asarray(mask) if isinstance(mask, np.ndarray) else mask,
            ends[: len(ends) - shard.continues].data,
            shards.numbers(number, ROWS_SUFFIX).data if self._packed else (),
        )

    def _parse_ends(self, number: int) -> Offsets:
        return np.concatenate(list(document_ends(self.shards, number)))
