"""Documents as the kernels take them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bytemill.errors import Error
from bytemill.storage.listing import Part

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]

# Large enough to keep the engine's threads busy, small enough to stay in the processor's cache.
BATCH_SIZE = 4 << 20


class Cuts(Protocol):
    """Finds the places where a document can be parted without changing its tokens."""

    @property
    def reach(self) -> int: ...

    def next_cut(self, data: Bytes, start: int) -> int | None: ...

    def last_cut(self, data: Bytes) -> int | None: ...


class BadRecord(Struct, frozen=True):
    """A line, row, document or whole file that cannot be read. `place` is empty for a whole file."""

    file: str
    place: str
    cause: str

    def error(self) -> Error:
        place = f", {self.place}" if self.place else ""
        return Error(f"{self.file}{place}: {self.cause}")

    def __str__(self) -> str:
        return str(self.error())


@dataclass(frozen=True)
class Batch:
    """Document `i` is `data[starts[i]:ends[i]]`, UTF-8 that the kernels validate as they go.

    A document too long for one batch is spread over several: `unfinished` says that the last one
    goes on in the next batch, and `resumed` that the first one began in the previous batch. A batch
    may hold no documents at all, and it stays valid for as long as it is kept.
    """

    data: Bytes
    starts: Offsets
    ends: Offsets
    resumed: bool = False
    unfinished: bool = False
    # The bytes on disk that this batch accounts for; over a corpus they add up to its size.
    progress: int = 0
    skipped: tuple[BadRecord, ...] = ()
    # Turns a position in `data` that is not UTF-8 into the record at fault.
    blame: Callable[[int], BadRecord] | None = None
    # Where the documents come from, in a batch of a `Corpus`: a file, or the part of one that a unit reads.
    part: Part | None = None
    # Each document's number among the part's records, from 0. Bad records count; blank lines do not.
    # A document that began in an earlier part of the file has the number -1.
    records: Offsets | None = None
    # How many records of the part have been read. In the part's last batch, that is all of them, so a
    # record's number in its file is its number here plus those totals of the file's earlier parts.
    records_read: int = 0

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, documents: slice) -> "Batch":
        """A run of the documents, without the batch's progress and skipped records."""
        first, stop, _ = documents.indices(len(self))
        return replace(
            self,
            starts=self.starts[first:stop],
            ends=self.ends[first:stop],
            records=None if self.records is None else self.records[first:stop],
            resumed=self.resumed and first == 0 < stop,
            unfinished=self.unfinished and first < stop == len(self),
            progress=0,
            skipped=(),
        )


def empty_batch(*, progress: int = 0, skipped: tuple[BadRecord, ...] = ()) -> Batch:
    nowhere = np.empty(0, np.int64)
    return Batch(np.empty(0, np.uint8), nowhere, nowhere, progress=progress, skipped=skipped, records=nowhere)
