"""A folder of shards as a sequence of memory-mapped documents."""

import operator
import struct
import tempfile
import zlib
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error, option
from bytemill.shards import origins
from bytemill.shards.formats import FORMATS, Datatrove
from bytemill.shards.manifest import MASK_SUFFIX, Manifest, read_manifest
from bytemill.storage import places
from bytemill.storage.arrays import Sliceable, map_array, view_array
from bytemill.storage.names import MANIFEST
from bytemill.storage.places import Location, Place, locate, remote_errors

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

Ids = TypeVar("Ids", bound=Sliceable)
MOST_OPEN = 128  # each mapping holds a file descriptor
_RUN = 1 << 22  # tokens
_LARGEST_READ_INDEX = 1 << 18  # documents


@remote_errors()
def open_shards(folder: Location) -> "Shards":
    """Open what `encode` or `pack` wrote, or a split of a mix. It checks sizes; `check_shards` does more."""
    place = locate(folder)
    manifest = read_manifest(place)
    if faults := manifest.total_faults(place) or manifest.size_faults(place):
        raise Error(faults[0])
    return Shards(place.absolute(), manifest)


class Shards:
    """`shards[i]` is the ids of document `i`, with its end-of-text token, as a read-only view of its file.

    Only a document that spans several shards, or lies at a URL, is copied. `shards[a:b]` is `Shards` of just
    those documents, and reads nothing; its `manifest`, `ids` and `path` are still those of the folder.
    """

    def __init__(self, folder: Place, manifest: Manifest, documents: range | None = None) -> None:
        self.folder, self.manifest = folder, manifest
        self._format = FORMATS[manifest.format]
        # The number of the first document that has a part in each shard, and that of its first token.
        self._firsts = list(accumulate((shard.ending for shard in manifest.shards), initial=0))
        self._starts = list(accumulate((shard.tokens for shard in manifest.shards), initial=0))
        self._documents = range(self._firsts[-1]) if documents is None else documents
        self._confirmed: set[str] = set()  # the stamps under which the manifest was found to list our files
        self._opened = lru_cache(MOST_OPEN)(self.view)
        self._masks = lru_cache(MOST_OPEN)(self.stored_mask)
        self._ends = lru_cache(MOST_OPEN)(self._read_ends)
        self._origins = lru_cache(MOST_OPEN)(self._read_origins)
        self._fields = lru_cache(1)(self._read_fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.folder, self.manifest, self._documents)

    def __repr__(self) -> str:
        tokens = f" and {self.manifest.tokens:,} tokens" if len(self) == self._firsts[-1] else ""
        return f"<Shards of {len(self):,} documents{tokens} in {str(self.folder)!r}>"

    def __len__(self) -> int:
        return len(self._documents)

    @overload
    def __getitem__(self, document: SupportsIndex) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, document: slice) -> "Shards": ...
    def __getitem__(self, document: SupportsIndex | slice) -> "NDArray[Any] | Shards":
        if isinstance(document, slice):
            part = object.__new__(Shards)  # It shares the open files.
            vars(part).update(vars(self), _documents=self._documents[document])
            return part
        parts = [self._opened(shard)[span] for shard, span in self._spans(document)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[document] for document in range(len(self)))

    def mask(self, document: SupportsIndex) -> NDArray[np.bool_]:
        """Which of a document's tokens are trained on. Where no mask was stored, all are."""
        parts = [
            np.ones(span.stop - span.start, bool) if (mask := self._masks(shard)) is None else mask[span]
            for shard, span in self._spans(document)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def origin(self, document: SupportsIndex) -> tuple[str, int]:
        """The corpus file that a document came from, and its record's number there, from 0.

        Skipped records count. Documents that were given as an iterable have the path "<documents>".
        """
        source, path, record = self._find(document)
        if path is None:
            raise Error(f"document {document} is from {source}, where an earlier bytemill stored no origin")
        return path, record

    def stored_origin(self, document: SupportsIndex) -> tuple[str, int] | None:
        """Internal. The same, or None where an earlier bytemill stored none."""
        _, path, record = self._find(document) if self.manifest.origins else ("", None, 0)
        return None if path is None else (path, record)

    def source(self, document: SupportsIndex) -> str:
        """The folder that `encode` wrote a document to, before any mix or pack."""
        return self._find(document)[0]

    @property
    def fields(self) -> Any:
        """The kept fields, as a pyarrow table with a row for each document. It is read into memory."""
        if not self.manifest.keep:
            raise Error(f"{self.folder} has no fields; they are stored by encoding with {option('keep')}")
        if self._documents == range(self._firsts[-1]):
            return self._fields()
        from bytemill.support.columns import from_numpy

        return self._fields().take(from_numpy(np.array(self._documents, np.int64)))

    def document_at(self, offset: SupportsIndex) -> int:
        """The number in the folder of the document that holds a token, counted over all shards from 0."""
        if not 0 <= (token := operator.index(offset)) < self._starts[-1]:
            raise IndexError(f"token {token} is out of range: there are {self._starts[-1]}")
        shard = bisect_right(self._starts, token) - 1
        return self._firsts[shard] + int(self._ends(shard).searchsorted(token - self._starts[shard], "right"))

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        """The tokenizer that the folder keeps."""
        from bytemill.shards.kept_tokenizer import load_kept

        with self.unchanged():
            return load_kept(self.folder, self.manifest)

    def path(self, shard: int) -> Place:
        """The file of one shard's ids."""
        return self.folder / (self.manifest.shards[shard].name + self._format.suffix)

    def ids(self, shard: int) -> NDArray[Any]:
        """Maps all the ids of one shard. From a URL, they are downloaded to a temporary file."""
        with self.unchanged():
            return self._checked(
                shard, map_array(self.path(shard), self.manifest.dtype, self._format.header_size)
            )

    def view(self, shard: int) -> Sliceable:
        """Internal. Opens one shard's ids, to take slices of."""
        path, listed, header = self.path(shard), self.manifest.shards[shard], self._format.header_size
        size = listed.files[path.name].size if path.name in listed.files else header
        count = (size - header) // np.dtype(self.manifest.dtype).itemsize
        with self.unchanged():
            return self._checked(shard, view_array(path, self.manifest.dtype, count, header))

    def _checked(self, shard: int, ids: Ids) -> Ids:
        if len(ids) != (tokens := self.manifest.shards[shard].tokens):
            raise Error(f"{self.path(shard)} holds {len(ids):,} tokens, but the manifest says {tokens:,}")
        return ids

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Internal. Raises an error unless the files that the block opens are those of this manifest.

        A job removes the old manifest before it publishes a shard. So if the manifest still stands after a
        file was opened, that file is the old one. An append leaves the old shards as they are.
        """
        with remote_errors():
            try:
                yield
            except (Error, OSError):
                self._confirm_manifest()  # A replacement is the real cause of whatever went wrong.
                raise
            self._confirm_manifest()

    def _confirm_manifest(self) -> None:
        with suppress(FileNotFoundError, Error):
            if (stamp := places.stamp(self.folder / MANIFEST)) and stamp in self._confirmed:
                return
            files = read_manifest(self.folder).shard_files()
            listed = self.manifest.shard_files().items()
            if all(
                files.get(name) == file or name.endswith(Datatrove.metadata_suffix) for name, file in listed
            ):
                self._confirmed.add(stamp)
                return
        raise Error(f"{self.folder} has been replaced or removed since it was opened; open it again")

    def runs(self, start: int, stop: int) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_] | None]]:
        """Internal. Yields the ids and any mask of some tokens, counted over all shards, block by block."""
        while start < stop:
            shard = bisect_right(self._starts, start) - 1
            first, mask = start - self._starts[shard], self._masks(shard)
            span = slice(first, first + min(stop - start, self._starts[shard + 1] - start, _RUN))
            yield self._opened(shard)[span], None if mask is None else mask[span]
            start += span.stop - first

    def mask_path(self, shard: int) -> Place:
        """Internal. The file of one shard's mask, if the shards have masks."""
        return self.folder / (self.manifest.shards[shard].name + MASK_SUFFIX)

    def stored_mask(self, shard: int) -> Sliceable | None:
        """Internal. Opens all of one shard's mask, if it has one."""
        if not self.manifest.has_masks:
            return None
        with self.unchanged():
            return view_array(self.mask_path(shard), bool, self.manifest.shards[shard].tokens)

    def numbers(self, shard: int, suffix: str) -> Offsets:
        """Internal. Reads one of a shard's files of int64, such as the ends of its rows."""
        listed = self.manifest.shards[shard]
        path = self.folder / (listed.name + suffix)
        with self.unchanged():
            # A mapping holds a file descriptor, which a small file is not worth.
            if listed.files[path.name].size < 1 << 16:
                return np.frombuffer(path.read_bytes(), "<i8")
            return np.asarray(map_array(path, np.int64))

    def first_document(self, shard: int) -> int:
        """Internal. The number of the first document that has a part in a shard."""
        return self._firsts[shard]

    def first_token(self, shard: int) -> int:
        """Internal. The number of a shard's first token, counted over all shards."""
        return self._starts[shard]

    def _number(self, document: SupportsIndex) -> int:
        if not -len(self) <= (index := operator.index(document)) < len(self):
            raise IndexError(f"document {index} is out of range: there are {len(self)}")
        return self._documents[index]

    def _spans(self, index: SupportsIndex) -> Iterator[tuple[int, slice]]:
        """Each shard that has a part of a document, and where in it."""
        document = self._number(index)
        last = bisect_right(self._firsts, document) - 1
        first = min(last, bisect_left(self._firsts, document))
        if first and self._firsts[first] == document and self.manifest.shards[first - 1].continues:
            first -= 1
        for shard in range(first, last + 1):
            ends, place = self._ends(shard), document - self._firsts[shard]
            yield shard, slice(ends.item(place - 1) if place else 0, ends.item(place))

    @remote_errors()
    def _read_ends(self, number: int) -> Offsets:
        """Reads a shard's index. A large one is checked and mapped: from its own file, or a temporary one."""
        shard, blocks = self.manifest.shards[number], document_ends(self, number)
        if shard.documents <= _LARGEST_READ_INDEX:
            return np.concatenate([np.empty(0, np.int64), *blocks])
        if self._format.index_is_ends and not places.is_slow(self.folder):
            deque(blocks, 0)
            return self.numbers(number, self._format.index_suffix)
        with tempfile.TemporaryFile() as file:
            file.writelines(ends.tobytes() for ends in blocks)
            file.flush()
            return np.asarray(np.memmap(file, np.int64, "r"))

    @cached_property
    def _catalog(self) -> origins.Catalog:
        return origins.Catalog(origins.sources_of(self.folder, self.manifest))

    def _find(self, index: SupportsIndex) -> tuple[str, str | None, int]:
        document = self._number(index)
        if self.manifest.origins is None:
            raise Error(
                f"{self.folder} stores no origins: its documents were encoded by an earlier bytemill; "
                "encode the corpus again to have them"
            )
        shard = bisect_right(self._firsts, document) - 1
        block, place = divmod(document - self._firsts[shard], origins.BLOCK)
        return self._catalog.find(self._origins(shard, block).item(place))

    def _read_fields(self) -> Any:
        from bytemill.shards.fields import read_table

        with self.unchanged():
            return read_table(self.folder, self.manifest)

    def _read_origins(self, shard: int, block: int) -> Offsets:
        start = block * origins.BLOCK
        stop = min(start + origins.BLOCK, self.manifest.shards[shard].ending)
        with self.unchanged():
            return origins.read_origins(self.folder, self.manifest, shard, start, stop)


def document_ends(shards: Shards, number: int) -> Iterator[Offsets]:
    """Yields one shard's index in blocks, and checks it against the manifest."""
    shard, format = shards.manifest.shards[number], FORMATS[shards.manifest.format]
    path = shards.folder / (shard.name + format.index_suffix)
    count = end = 0
    with shards.unchanged(), path.open("rb") as file:
        try:
            for ends in format.read_index(file):
                if (np.diff(ends, prepend=end) < 0).any():
                    raise ValueError("its documents are out of order")
                count, end = count + len(ends), ends[-1]
                yield ends
        except places.RemoteError:
            raise
        except (ValueError, OSError, EOFError, struct.error, zlib.error) as error:
            raise Error(f"{path} is damaged: {error}") from error
    if (count, end) != (shard.documents, shard.tokens):
        raise Error(
            f"{path} lists {count:,} documents and {end:,} tokens, which is not what the manifest says"
        )


def listed_documents(shards: Shards) -> Iterator[Offsets]:
    """Yields every document in order, as rows of (start, length, origin), a block at a time."""
    for number in range(len(shards.manifest.shards)):
        yield from documents_ending_in(shards, number)


def documents_ending_in(shards: Shards, number: int) -> Iterator[Offsets]:
    """Yields those rows for the documents that end in one shard. The first may have begun earlier."""
    if not (count := shards.manifest.shards[number].ending):
        return
    start, shard_start, done = _first_start(shards, number), shards.first_token(number), 0
    for block in document_ends(shards, number):
        # The end of a shard is no document's end if that goes on.
        bounds = np.append(start, block[: count - done] + shard_start)
        rows = np.empty((len(bounds) - 1, 3), np.int64)
        rows[:, 0], rows[:, 1], start = bounds[:-1], np.diff(bounds), bounds[-1]
        rows[:, 2] = origins.read_origins(shards.folder, shards.manifest, number, done, done + len(rows))
        done += len(rows)
        yield rows


def _first_start(shards: Shards, number: int) -> int:
    """Returns the token at which the first document that has a part in a shard begins."""
    while number and (before := shards.manifest.shards[number - 1]).continues:
        number -= 1
        if before.documents > 1:
            ends = np.concatenate(deque(document_ends(shards, number), 2))
            return shards.first_token(number) + int(ends[-2])
    return shards.first_token(number)
