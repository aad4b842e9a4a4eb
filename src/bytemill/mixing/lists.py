"""Lists of documents, in files, and the work units that write them.

A list has a row of int64 for each document. Its start counts tokens over all the shards of all the sources.
A unit may attach bytes of any other kind to its rows, and count whatever else its job wants to know.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import xxhash
from msgspec import Struct
from numpy.typing import DTypeLike

from bytemill.corpus.batch import Offsets
from bytemill.jobs.runner import Placement, Worker, run_units
from bytemill.mixing.file_array import ArrayFile, FileArray
from bytemill.shards.claim import Claim
from bytemill.shards.manifest import Checksum
from bytemill.shards.reader import Shards
from bytemill.storage import places
from bytemill.storage.names import MANIFEST
from bytemill.storage.places import Place
from bytemill.support.progress import Progress

# The columns. A list has hashes only where its job needs them. Its last column decides what is held out: that
# is the hash of the ids, or one of the text that follows it.
START, LENGTH, ORIGIN, HASH, DECIDING_HASH = 0, 1, 2, 3, -1
# A file's tokens are counted in blocks of this many rows, so that a token can be found in one short read.
_BLOCK = 4096
_MOST_AT_ONCE = 32
# Change the number whenever a unit of the same name would give other rows than before.
_FOLDER = "3.lists"
_ATTACHED = ".attached"


@dataclass(frozen=True)
class ListUnit:
    """Some documents of one group, which is mostly a source."""

    group: int
    number: int  # in its group
    documents: range
    index: int  # among the units of all the groups

    @property
    def size(self) -> int:
        return len(self.documents)


Made = Offsets | memoryview | dict[str, int]  # rows, bytes to attach, or counts to add up
ListTask = Callable[[ListUnit, Worker], Iterable[Made]]  # For Ray it is pickled.


class ListFile(Struct, frozen=True):
    """The receipt for the rows that one unit wrote."""

    name: str
    rows: int
    columns: int
    block_tokens: tuple[int, ...]
    counts: dict[str, int]
    checksum: Checksum
    attached: Checksum


class DocumentList:
    """The rows of several files, end to end."""

    def __init__(self, folder: Place, files: Sequence[ListFile]) -> None:
        self._folder, self.files = folder, files
        filled = [file for file in files if file.rows]
        row = np.dtype((np.int64, (filled[0].columns if filled else HASH + 1,)))
        self._rows = FileArray([ArrayFile(folder / file.name, file.rows, row) for file in filled], row)
        sizes = (min(_BLOCK, file.rows - first) for file in filled for first in range(0, file.rows, _BLOCK))
        self._block_rows = np.cumsum([0, *sizes])
        self._block_tokens = np.cumsum([0, *(tokens for file in filled for tokens in file.block_tokens)])
        self.documents, self.tokens = int(self._block_rows[-1]), int(self._block_tokens[-1])

    def read(self, first: int, stop: int) -> Offsets:
        return self._rows.read(first, stop)

    def rows_of(self, documents: range) -> Offsets:
        return self._rows.read(documents.start, documents.stop)

    def gather(self, runs: Offsets) -> Offsets:
        """Returns the rows of runs, each of which is a first row and a number of rows."""
        return self._rows.gather(runs, int(runs[:, 1].sum()))

    @property
    def counts(self) -> Counter[str]:
        """The sums of what the units counted."""
        return sum((Counter(file.counts) for file in self.files), Counter[str]())

    def attached(self, dtype: DTypeLike) -> FileArray:
        """Returns what is attached to the files, end to end."""
        kind = np.dtype(dtype)
        sizes = {file.name + _ATTACHED: file.attached.size // kind.itemsize for file in self.files}
        files = [ArrayFile(self._folder / name, size, kind) for name, size in sizes.items() if size]
        return FileArray(files, kind)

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


def documents_by_shard(source: Shards) -> list[range]:
    """Returns the documents that end in each shard."""
    firsts = accumulate((shard.ending for shard in source.manifest.shards), initial=0)
    return [range(*pair) for pair in pairwise(firsts)]


def in_steps(numbers: range, size: int) -> list[range]:
    """Parts a range into ranges of `size`, of which the last may be shorter."""
    return [numbers[first : first + size] for first in range(0, len(numbers), size)]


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

    def run(self, stage: str, task: ListTask, groups: Sequence[Sequence[range]]) -> list[DocumentList]:
        """Runs the task on a unit for each range of documents, and returns a list for each group of them.

        In one job, the same stage, group and range always have to give the same rows.
        """
        numbered = ((group, *each) for group, ranges in enumerate(groups) for each in enumerate(ranges))
        units = [ListUnit(*each, index) for index, each in enumerate(numbered)]
        rank, ranks = self.placement.rank or 0, self.placement.world_size or 1
        units.sort(key=lambda unit: (unit.index - rank) % ranks)
        advance = self.begin(stage, sum(unit.size for unit in units), "documents")
        self.folder.mkdir(parents=True, exist_ok=True)
        job, placement = (
            _ListJob(self.folder, stage.replace(" ", "-"), task),
            Placement(ray=self.placement.ray),
        )
        done = run_units(job, units, placement, threads=self.threads, advance=advance, at_once=_MOST_AT_ONCE)
        files = (file for _, file in sorted(done, key=lambda result: result[0].index))
        return [DocumentList(self.folder, list(islice(files, len(group)))) for group in groups]

    def joined(self, *lists: DocumentList) -> DocumentList:
        return DocumentList(self.folder, [file for listed in lists for file in listed.files])

    def begin(self, stage: str, total: int, counted: str) -> Callable[[int], None]:
        """Reports that a stage begins, and returns the function that adds to its progress."""
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            self.progress(stage, done, total, counted)

        advance(0)
        return advance


@contextmanager
def planning(
    claim: Claim, placement: Placement, threads: int | None, progress: Progress
) -> Iterator[Planner]:
    """Yields a planner for a job's work folder. Lists are read at random, so only shared ones go to a URL.

    The block ends early if other ranks finish the job, and remove the lists that this one reads.
    """
    # Once glibc has freed a block this large, it keeps the units' arrays for the next unit. On tiny documents
    # that saves two page faults in three, and a seventh of the time.
    np.empty(31 << 20, np.uint8)
    folder, is_shared = claim.work / _FOLDER, placement.ray or placement.has_other_ranks
    try:
        with nullcontext(folder) if is_shared else places.scratch(folder) as own:
            yield Planner(own, placement, threads, progress)
    except FileNotFoundError:
        if not (placement.has_other_ranks and (claim.place / MANIFEST).exists()):
            raise
        places.remove_tree(folder)


@dataclass(frozen=True)
class _ListJob:
    folder: Place
    stage: str
    task: ListTask

    def __call__(self, unit: ListUnit, worker: Worker) -> ListFile:
        name = f"{self.stage}-{unit.group}-{unit.number}-{unit.documents.start}"
        file = self._find(name) or self._write(name, unit, worker)
        worker.advance(unit.size)
        return file

    def _find(self, name: str) -> ListFile | None:
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):
            file = msgspec.json.decode((self.folder / f"{name}.receipt").read_bytes(), type=ListFile)
            listed = {name: file.checksum, name + _ATTACHED: file.attached}
            if all(not own.size or Checksum.of(self.folder / each) == own for each, own in listed.items()):
                return file
        return None

    def _write(self, name: str, unit: ListUnit, worker: Worker) -> ListFile:
        counts, count, columns = Counter[str](), 0, 0
        block_tokens: list[int] = []
        with (
            places.scratch(self.folder) as scratch,
            closing(_SummedFile(scratch)) as rows,
            closing(_SummedFile(scratch)) as attached,
        ):
            for made in self.task(unit, worker):
                worker.advance(0)
                if isinstance(made, dict):
                    counts.update(made)
                elif isinstance(made, memoryview):
                    attached.write(made)
                elif len(made):
                    rows.write(made.data)
                    lengths, filling = made[:, LENGTH], -count % _BLOCK  # So many belong to the block before.
                    if filling:
                        block_tokens[-1] += int(lengths[:filling].sum())
                    block_tokens += np.add.reduceat(lengths, np.arange(filling, len(made), _BLOCK)).tolist()
                    count, columns = count + len(made), made.shape[1]
            sums = rows.publish(self.folder / name), attached.publish(self.folder / (name + _ATTACHED))
        file = ListFile(name, count, columns, tuple(block_tokens), counts, *sums)
        places.write_bytes(self.folder / f"{name}.receipt", msgspec.json.encode(file))
        return file


class _SummedFile:
    """A file whose checksum is taken while it is written. If it stays empty, it is never made."""

    def __init__(self, scratch: Path) -> None:
        self._path, self._digest, self._size = (
            scratch / f"{os.urandom(8).hex()}.partial",
            xxhash.xxh3_128(),
            0,
        )
        self._file: BinaryIO | None = None

    def write(self, data: memoryview) -> None:
        if data.nbytes:
            self._file = self._file or self._path.open("wb")
            self._size += self._file.write(data)
            self._digest.update(data)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def publish(self, target: Place) -> Checksum:
        self.close()
        if self._file:
            places.publish(self._path, target)
        return Checksum(self._size, self._digest.hexdigest())
