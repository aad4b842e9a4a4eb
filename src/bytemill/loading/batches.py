"""One rank's batches of a shuffled epoch. Every batch has a label, since a mean over none is NaN."""

import operator
from collections.abc import Iterator
from typing import Protocol, SupportsIndex

import numpy as np

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.loading.examples import Arrays
from bytemill.shards.manifest import IGNORED
from bytemill.support.permutation import permute

NO_ROW = -1  # in place of a row's number, for a row of padding
_SHUFFLED_AT_ONCE = 4096  # rows, since `permute` costs little more for many than for one


class RowSource(Protocol):
    """What an epoch needs of `Rows`."""

    def __len__(self) -> int: ...

    def masked_out(self) -> Offsets: ...

    def take(self, rows: list[int], bounds: bool = False) -> Arrays: ...


class Batches:
    """One rank's steps of an epoch, from `start` on.

    It is an iterator that a new loop starts again once it has run out. It also has `len` and an index, so
    `DataLoader(batches, batch_size=None, num_workers=4)` divides the steps among its workers.
    """

    def __init__(
        self,
        rows: RowSource,
        batch_size: int,
        seed: int,
        epoch: int,
        start: int,
        rank: int,
        world_size: int,
        drop_last: bool,
        bounds: bool,
    ) -> None:
        for name, value, least in (
            ("batch_size", batch_size, 1),
            ("epoch", epoch, 0),
            ("start", start, 0),
            ("rank", rank, 0),
            ("world_size", world_size, 1),
        ):
            if operator.index(value) < least:
                raise Error(f"{name} must be at least {least}, not {value}")
        if rank >= world_size:
            raise Error(f"rank must be from 0 to world_size - 1, not {rank} of {world_size}")
        self._rows, self._rank, self._world_size, self._bounds = rows, int(rank), int(world_size), bounds
        self._seed = operator.index(seed), int(epoch), "batches"
        self._step_size = int(batch_size) * int(world_size)
        masked_out = rows.masked_out()
        self._count = len(rows) - len(masked_out)
        self._kept_before = masked_out - np.arange(len(masked_out))  # for each row that is passed over
        steps = self._count // self._step_size if drop_last else -(-self._count // self._step_size)
        if not self._count:
            raise Error(f"none of the {len(rows):,} rows has a token to train on")
        if not steps:
            raise Error(
                f"drop_last leaves no step: one takes {self._step_size:,} rows, and there are {self._count:,}"
            )
        if start > steps:
            raise Error(f"start is {start:,}, but an epoch has only {steps:,} steps")
        self._steps = range(start, steps)
        self._done = 0
        self._steps_at_once = max(1, _SHUFFLED_AT_ONCE // int(batch_size))
        self._shuffled: tuple[int, Offsets] = -1, np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: SupportsIndex) -> Arrays:
        return self._read(self._steps[operator.index(index)])[1]

    def __iter__(self) -> Iterator[Arrays]:
        if self._done == len(self):
            self._done = 0
        return self._rest()

    def __next__(self) -> Arrays:
        return next(self._rest())

    def row_numbers(self, step: SupportsIndex) -> list[int]:
        """Return the rows that this rank takes at a step. Steps count from 0, whatever `start` is."""
        number = operator.index(step)
        if number < 0:
            number += self._steps.stop
        if number not in self._steps:
            raise IndexError(
                f"step {operator.index(step):,} is not among these batches, which are steps "
                f"{self._steps.start:,} to {self._steps.stop - 1:,}: batches[i] is step start + i"
            )
        return [row for row in self._read(number)[0] if row != NO_ROW]

    def _rest(self) -> Iterator[Arrays]:
        while self._done < len(self._steps):
            _, batch = self._read(self._steps[self._done])
            self._done += 1
            yield batch

    def _read(self, step: int) -> tuple[list[int], Arrays]:
        """Return the numbers of this rank's rows at a step, and their batch."""
        numbers, first = self._numbers(step), step * self._step_size
        place, left = first + self._rank, self._count - first
        part, parts = 0, 1
        if left < self._world_size:
            # The last step has fewer rows than ranks. With 3 for 8, ranks 0, 3 and 6 all take the first row,
            # and each trains on a third of its labels.
            part, own = divmod(self._rank, left)
            place, parts = first + own, len(range(own, self._world_size, left))
            numbers[0] = self._rows_at(np.array([place])).item()
        batch = self._rows.take(numbers, self._bounds)
        # A row of nothing but one-token documents has no label either. Those are too rare to search a whole
        # corpus for, so a later row of the epoch stands in.
        tried = 1
        while not _has_label(batch["labels"]):
            if tried == self._count:
                raise Error(f"none of the {len(self._rows):,} rows has a token to train on")
            numbers[0] = self._rows_at(np.array([(place + tried) % self._count])).item()
            batch, tried = self._rows.take(numbers, self._bounds), tried + 1
        if parts > 1:
            _keep_part(batch["labels"][0], part, parts)
        return numbers, batch

    def _numbers(self, step: int) -> list[int]:
        """Deal a step's rows to the ranks in turn, so that they have equal shares of a short last step."""
        steps_at_once = self._steps_at_once
        block, step = divmod(step, steps_at_once)
        known, numbers = self._shuffled
        if block != known:
            size = steps_at_once * self._step_size
            places = np.arange(block * size + self._rank, (block + 1) * size, self._world_size)
            numbers = np.full(len(places), NO_ROW, np.int64)
            numbers[places < self._count] = self._rows_at(places[places < self._count])
            numbers = numbers.reshape(steps_at_once, -1)
            self._shuffled = block, numbers
        own: list[int] = numbers[step].tolist()
        return own

    def _rows_at(self, places: Offsets) -> Offsets:
        """Return the rows at these places in the epoch's order."""
        kept = permute(places, self._count, *self._seed)
        return kept + self._kept_before.searchsorted(kept, "right")


def _has_label(labels: Offsets) -> bool:
    # Nearly always one token tells, or else the first row.
    return bool(labels.item(1) != IGNORED or labels[0].max() != IGNORED or labels.max() != IGNORED)


def _keep_part(labels: Offsets, part: int, parts: int) -> None:
    """Keep one of `parts` shares of a row's labels. If there are too few to go round, some are in several."""
    trained = np.flatnonzero(labels != IGNORED)
    labels[np.delete(trained, np.s_[part % len(trained) :: parts])] = IGNORED
