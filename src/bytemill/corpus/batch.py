"""Documents as the kernels take them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.errors import Error
from bytemill.storage.listing import File

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]

BATCH_SIZE = 4 << 20


class Cuts(Protocol):
    """Finds the places where a document can be parted without changing its tokens."""

    @property
    def reach(self) -> int: ...

    def next_cut(self, data: Bytes, start: int) -> int | None: ...

    def last_cut(self, data: Bytes) -> int | None: ...


class SharedCuts:
    """The places where a document can be parted for every one of several tokenizers."""

    def __init__(self, members: Sequence[Cuts]) -> None:
        self.members = members
        self.reach = max(member.reach for member in members)

    def next_cut(self, data: Bytes, start: int) -> int | None:
        while True:
            cuts = [member.next_cut(data, start) for member in self.members]
            if None in cuts or len(set(cuts)) == 1:
                return None if None in cuts else cuts[0]
            start = max(cut or 0 for cut in cuts)

    def last_cut(self, data: Bytes) -> int | None:
        """Returns a cut near the end, which serves as well as the very last."""
        window = 4 * self.reach + 256
        while (cut := self.next_cut(data, max(0, len(data) - window))) is None and window < len(data):
            window *= 4
        return cut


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


class Batch(Struct, eq=False):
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
    # What `records` gives, unless the documents are records that follow each other.
    numbers: Offsets | None = None
    # In a batch of a `Corpus`, the files that it comes from, and how many records of each begin in it.
    counts: Sequence[int] = (0,)
    files: Sequence[File] = ()
    kept: Any = None  # The `Kept` fields of the documents, if they are records and the job keeps any.
    # For a chained model, what the batches of a long document hand on. They share this list.
    carried: list[Any] | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def parsed(self) -> "Batch":
        """Returns itself, so that it can stand where an `Unparsed` does."""
        return self

    @property
    def records(self) -> Offsets:
        """Each document's number among the records that begin in the batch, or -1 if it is resumed.

        Bad records count, and blank lines do not.
        """
        first = -self.resumed
        return np.arange(first, first + len(self)) if self.numbers is None else self.numbers

    def only(self, documents: slice | NDArray[Any]) -> "Batch":
        """Returns the batch with just these documents. Whatever else each one has is chosen here too."""
        records, starts = self.records, self.starts[documents]
        numbers = records[documents]
        resumed = self.resumed and len(numbers) > 0 and bool(numbers[0] == records[0])
        unfinished = self.unfinished and len(numbers) > 0 and bool(numbers[-1] == records[-1])
        ends, kept = self.ends[documents], None if self.kept is None else self.kept[documents]
        return replace(
            self, starts=starts, ends=ends, numbers=numbers, resumed=resumed, unfinished=unfinished, kept=kept
        )


class Unparsed(Struct):
    """Bytes that a reader has taken from a file. Any thread can parse them, while the reader goes on."""

    parse: Callable[[], Batch]
    progress: int
    files: Sequence[File] = ()

    def parsed(self) -> Batch:
        batch = self.parse()
        batch.progress, batch.files = self.progress, self.files
        return batch


def empty_batch(*, progress: int = 0, skipped: tuple[BadRecord, ...] = (), records: int = 0) -> Batch:
    nowhere = np.empty(0, np.int64)
    return Batch(
        np.empty(0, np.uint8), nowhere, nowhere, progress=progress, skipped=skipped, counts=(records,)
    )


def invalid_documents(batch: Batch) -> list[int]:
    """Returns the indices of the documents that are not UTF-8."""
    return [document for document, _ in _kernels.invalid_places(batch)]


def pack(documents: "_kernels.Documents") -> Batch:
    """Copies documents into a batch with no gaps. A lone surrogate becomes bytes that are not UTF-8."""
    data, bounds = _kernels.pack(documents)
    return Batch(data, bounds[:-1], bounds[1:])
