"""A folder of shards as a sequence of memory-mapped documents."""

import operator
import os
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.shards.formats import FORMATS, map_ids
from bytemill.shards.manifest import MASK_SUFFIX, Manifest, read_manifest
from bytemill.shards.output import local_folder

MOST_OPEN = 128  # each mapping holds a file descriptor


def open_shards(folder: str | os.PathLike[str]) -> "Shards":
    """Open what `encode` or `pack` wrote, or a split of a mix. It checks sizes; `check_shards` does more."""
    folder = local_folder(folder)
    manifest = read_manifest(folder)
    if faults := manifest.total_faults(folder):
        raise Error(faults[0])
    for shard in manifest.shards:
        if faults := shard.faults(folder, sizes_only=True):
            raise Error(faults[0])
    return Shards(folder.absolute(), manifest)


class Shards:
    """`shards[i]` is the ids of document `i`, with its end-of-text token, as a read-only view of its file.

    Only a document that spans several shards is copied.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._format = FORMATS[manifest.format]
        # The number of the first document that has a part in each shard.
        self._firsts = list(accumulate((s.documents - s.continues for s in manifest.shards), initial=0))
        self._opened = lru_cache(MOST_OPEN)(self._open)
        self._masks = lru_cache(MOST_OPEN)(self.stored_mask)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.folder, self.manifest)

    def __repr__(self) -> str:
        return (
            f"<Shards of {len(self):,} documents and {self.manifest.tokens:,} tokens in {str(self.folder)!r}>"
        )

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, document: SupportsIndex) -> NDArray[Any]:
        parts = [self._opened(shard)[0][span] for shard, span in self._spans(document)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(len(self)))

    def mask(self, document: SupportsIndex) -> NDArray[np.bool_]:
        """Which of a document's tokens are trained on. Where no mask was stored, all are."""
        parts = [
            np.ones(span.stop - span.start, bool) if (mask := self._masks(shard)) is None else mask[span]
            for shard, span in self._spans(document)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def path(self, shard: int) -> Path:
        """The file of one shard's ids."""
        return self.folder / (self.manifest.shards[shard].name + self._format.suffix)

    def ids(self, shard: int) -> NDArray[Any]:
        """All the ids of one shard."""
        ids = map_ids(self.path(shard), self.manifest.dtype, self._format.header_size)
        if len(ids) != (tokens := self.manifest.shards[shard].tokens):
            raise Error(f"{self.path(shard)} holds {len(ids):,} tokens, but the manifest says {tokens:,}")
        return ids

    def mask_path(self, shard: int) -> Path:
        """Internal. The file of one shard's mask, if the shards have masks."""
        return self.folder / (self.manifest.shards[shard].name + MASK_SUFFIX)

    def stored_mask(self, shard: int) -> NDArray[np.bool_] | None:
        """Internal. All of one shard's mask."""
        return map_ids(self.mask_path(shard), bool) if self.manifest.has_masks else None

    def _spans(self, document: SupportsIndex) -> Iterator[tuple[int, slice]]:
        """Each shard that has a part of a document, and where in it."""
        document = range(len(self))[operator.index(document)]
        last = bisect_right(self._firsts, document) - 1
        first = min(last, bisect_left(self._firsts, document))
        if first and self._firsts[first] == document and self.manifest.shards[first - 1].continues:
            first -= 1
        for shard in range(first, last + 1):
            bounds, index = self._opened(shard)[1], document - self._firsts[shard]
            yield shard, slice(bounds[index], bounds[index + 1])

    def _open(self, shard: int) -> tuple[NDArray[Any], Offsets]:
        return self.ids(shard), np.concatenate([[0], *document_ends(self, shard)])


def document_ends(shards: Shards, number: int) -> Iterator[Offsets]:
    """One shard's index in blocks, checked against the manifest."""
    shard, format = shards.manifest.shards[number], FORMATS[shards.manifest.format]
    path = shards.folder / (shard.name + format.index_suffix)
    count = end = 0
    with path.open("rb") as file:
        try:
            for ends in format.read_index(file):
                if (np.diff(ends, prepend=end) < 0).any():
                    raise ValueError("its documents are out of order")
                count, end = count + len(ends), ends[-1]
                yield ends
        except (ValueError, OSError, EOFError, struct.error, zlib.error) as error:
            raise Error(f"{path} is damaged: {error}") from error
    if (count, end) != (shard.documents, shard.tokens):
        raise Error(
            f"{path} lists {count:,} documents and {end:,} tokens, which is not what the manifest says"
        )
