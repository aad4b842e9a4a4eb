"""Lists of documents, in files, and the work units that write them.

A list has a row of int64 for each document. Its start counts tokens over all the shards of all the sources.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, Generic, TypeVar

import msgspec
import numpy as np
import xxhash
from msgspec import Struct

from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Placement, Worker, run_units
from bytemill.mixing.file_array import ArrayFile, FileArray
from bytemill.shards.manifest import Checksum
from bytemill.storage import places
from bytemill.storage.places import Place
from bytemill.support.progress import Progress

# The columns. A list has hashes only where its job needs them.
START, LENGTH, ORIGIN, HASH = range(4)
# A file's tokens are counted in blocks of this many rows, so that a token can be found in one short read.
_BLOCK = 4096
_MOST_AT_ONCE = 32
# Change the number whenever a unit of the same name would give other rows than before.
_FOLDER = "1.lists"

Work = TypeVar("Work")
# It yields the rows of one unit, and may count whatever else its job wants to know. For Ray it is pickled.
ListTask = Callable[[Work, Worker, Counter[str]], Iterable[Offsets]]


class ListFile(Struct, frozen=True):
    """The receipt for the rows that one unit wrote."""

    name: str
    checksum: Checksum
    rows: int
    columns: int
    block_tokens: tuple[int, ...]
    counts: dict[str, int]


class DocumentList:
    """The rows of several files, end to end."""

    def __init__(self, folder: Place, files: Sequence[ListFile]) -> None:
        self.files = files
        filled = [file for file in files if file.rows]
        row = np.dtype((np.int64, (filled[0].columns if filled else HASH + 1,)))
        self._rows = FileArray([ArrayFile(folder / file.name, file.rows, row) for file in filled], row)
        sizes = (min(_BLOCK, file.rows - first) for file in filled for first in range(0, file.rows, _BLOCK))
        self._block_rows = np.cumsum([0, *sizes])
        self._block_tokens = np.cumsum([0, *(tokens for file in filled for tokens in file.block_tokens)])
        self.documents, self.tokens = int(self._block_rows[-1]), int(self._block_tokens[-1])

    def read(self, first: int, stop: int) -> Offsets:
        return self._rows.read(first, stop)

    def take(self, numbers: Offsets) -> Offsets:
        return self._rows.gather(numbers[:, None], len(numbers))

    def around(self, low: int, high: int) -> tuple[int, Offsets, Offsets]:
        """Returns rows that reach from before token `low` to beyond token `high`, as far as there are any.

        They come between the number of the first, and their bounds: where each starts, and the last ends.
        """
        first = max(0, int(self._block_tokens.searchsorted(low)) - 1)
        stop = min(len(self._block_rows) - 1, int(self._block_tokens.searchsorted(high, "right")))
        rows = self.read(self._block_rows.item(first), self._block_rows.item(stop))
        bounds = np.empty(len(rows) + 1, np.int64)
        bounds[0], bounds[1:] = self._block_tokens[first], rows[:, LENGTH]
        return self._block_rows.item(first), rows, bounds.cumsum()


@dataclass(frozen=True)
class ListUnit(Generic[Work]):
    name: str  # of its file. In one job, the same name always stands for the same rows.
    size: int  # in documents
    work: Work
    index: int = 0


@dataclass(frozen=True)
class Planner:
    """Runs the steps that write lists, and keeps those in `folder`, where a later run finds them.

    Every rank needs every list, yet none may wait for another, which may not have started. So each begins
    with its own share, and then does whichever units the others have not finished.
    """

    folder: Place
    placement: Placement
    threads: int | None
    progress: Progress

    def run(
        self, stage: str, task: ListTask[Work], groups: Sequence[Sequence[ListUnit[Work]]]
    ) -> list[DocumentList]:
        """Runs the task on all the units, and returns a list for each group of them."""
        flat = (unit for group in groups for unit in group)
        units = [ListUnit(unit.name, unit.size, unit.work, index) for index, unit in enumerate(flat)]
        rank, ranks = self.placement.rank or 0, self.placement.world_size or 1
        units.sort(key=lambda unit: (unit.index - rank) % ranks)
        done, total = 0, sum(unit.size for unit in units)

        def advance(count: int) -> None:
            nonlocal done
            done += count
            self.progress(stage, done, total, "documents")

        advance(0)
        self.folder.mkdir(parents=True, exist_ok=True)
        job, placement = _ListJob(self.folder, task), Placement(ray=self.placement.ray)
        results = run_units(
            job, units, placement, threads=self.threads, advance=advance, at_once=_MOST_AT_ONCE
        )
        files = (file for _, file in sorted(results, key=lambda result: result[0].index))
        return [DocumentList(self.folder, list(islice(files, len(group)))) for group in groups]


@contextmanager
def planning(work: Place, placement: Placement, threads: int | None, progress: Progress) -> Iterator[Planner]:
    """Yields a planner for a job's work folder. Lists are read at random, so only shared ones go to a URL."""
    # Once glibc has freed a block this large, it keeps the units' arrays for the next unit. On tiny documents
    # that saves two page faults in three, and a seventh of the time.
    np.empty(31 << 20, np.uint8)
    folder = work / _FOLDER
    if placement.ray or placement.has_other_ranks:
        yield Planner(folder, placement, threads, progress)
    else:
        with places.scratch(folder) as local:
            yield Planner(local, placement, threads, progress)


@dataclass(frozen=True)
class _ListJob(Generic[Work]):
    folder: Place
    task: ListTask[Work]

    def __call__(self, unit: ListUnit[Work], worker: Worker) -> ListFile:
        file = self._find(unit.name) or self._write(unit, worker)
        worker.advance(unit.size)
        return file

    def _find(self, name: str) -> ListFile | None:
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):
            file = msgspec.json.decode((self.folder / f"{name}.receipt").read_bytes(), type=ListFile)
            if Checksum.of(self.folder / name) == file.checksum:
                return file
        return None

    def _write(self, unit: ListUnit[Work], worker: Worker) -> ListFile:
        with places.scratch(self.folder) as scratch:
            partial = scratch / f"{os.urandom(8).hex()}.partial"
            with partial.open("wb") as out:
                file = self._fill(out, unit, worker)
            places.publish(partial, self.folder / unit.name)
        places.write_bytes(self.folder / f"{unit.name}.receipt", msgspec.json.encode(file))
        return file

    def _fill(self, out: BinaryIO, unit: ListUnit[Work], worker: Worker) -> ListFile:
        counts, digest = Counter[str](), xxhash.xxh3_128()
        count = columns = 0
        block_tokens: list[int] = []
        for rows in filter(len, self.task(unit.work, worker, counts)):
            worker.advance(0)
            out.write(rows.data)
            digest.update(rows.data)
            lengths, filling = rows[:, LENGTH], -count % _BLOCK  # So many belong to the block before.
            if filling:
                block_tokens[-1] += int(lengths[:filling].sum())
            block_tokens += np.add.reduceat(lengths, np.arange(filling, len(rows), _BLOCK)).tolist()
            count, columns = count + len(rows), rows.shape[1]
        checksum = Checksum(out.tell(), digest.hexdigest())
        return ListFile(unit.name, checksum, count, columns, tuple(block_tokens), dict(counts))
