"""Where each document came from.

The manifest's `origins` lays out all the records of all the sources in one row: for each source a number
that means "not known", and then the records of its files in order. So an origin is one number. A shard's
.origins file has one for each document that ends in the shard, counted from that shard's entry in `bases`.

The file has blocks of 4,096 documents, and then a table with an int64 `least` and a uint8 `width` for each
block. Document `i` of a block has the number `least + i + rest`, and the block holds each `rest` in `width`
bits, lowest first. Records that follow each other, as those of `encode` do, therefore take no bits at all.
"""

import os
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import BinaryIO

import numpy as np
from msgspec.structs import replace

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.shards.manifest import ORIGINS_SUFFIX, Manifest, SourceFiles
from bytemill.storage.names import storable
from bytemill.storage.places import Place, stored_name

BLOCK = 4096
_ENTRY = np.dtype([("least", "<i8"), ("width", "u1")])


class OriginsWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._waiting, self._table = file, np.empty(0, np.int64), bytearray()

    def add(self, numbers: Offsets) -> None:
        numbers = np.concatenate([self._waiting, numbers])
        if whole := len(numbers) - len(numbers) % BLOCK:
            self._write(numbers[:whole])
        self._waiting = numbers[whole:]

    def finish(self) -> None:
        self._write(self._waiting)
        self._file.write(self._table)

    def _write(self, numbers: Offsets) -> None:
        blocks, entries = _kernels.pack_origins(numbers)
        self._file.write(blocks)
        self._table += entries


def read_origins(folder: Place, manifest: Manifest, number: int, start: int, stop: int) -> Offsets:
    """Returns the origins of the documents that end in one shard, from `start` to `stop` among them."""
    shard = manifest.shards[number]
    if not manifest.origins or (base := manifest.origins.bases[number]) is None:
        return np.zeros(stop - start, np.int64)
    sizes = np.minimum(BLOCK, np.arange(shard.ending, 0, -BLOCK))
    first, last, table_size = start // BLOCK, -(-stop // BLOCK), len(sizes) * _ENTRY.itemsize
    with (path := folder / (shard.name + ORIGINS_SUFFIX)).open("rb") as file:
        data_size = file.seek(max(0, file.seek(0, os.SEEK_END) - table_size))
        table = np.frombuffer(file.read(table_size).ljust(table_size, b"\xff"), _ENTRY)
        lengths = -(-sizes * table["width"] // 8)
        if lengths.sum() != data_size or (table["width"] > 63).any():
            raise Error(f"{path} is damaged")
        file.seek(int(lengths[:first].sum()))
        data = file.read(int(lengths[first:last].sum()))
    numbers = np.empty(sizes[first:last].sum(), np.int64)
    _kernels.unpack_origins(data, table[first:last].tobytes(), base, numbers)
    return numbers[start - first * BLOCK : stop - first * BLOCK]


def sources_of(folder: Place, manifest: Manifest) -> tuple[SourceFiles, ...]:
    """Returns a folder's sources as a mix or a pack of it lists them, so that it needs no other folder."""
    name = storable(stored_name(folder))
    if manifest.origins is None:
        return (SourceFiles((), name),)
    if (own := manifest.origins.sources[0]).path:
        return manifest.origins.sources
    return (replace(own, path=name).with_files([input.path for input in manifest.inputs]),)


def span_of(sources: Sequence[SourceFiles]) -> int:
    """Returns how many numbers these sources take."""
    return sum(1 + sum(source.records) for source in sources)


class Catalog:
    """Turns a number into its source, file and record."""

    def __init__(self, sources: Sequence[SourceFiles]) -> None:
        self._entries = [(source, file) for source in sources for file in (None, *range(len(source.records)))]
        sizes = (1 if file is None else source.records[file] for source, file in self._entries)
        self._starts = list(accumulate(sizes, initial=0))

    def find(self, number: int) -> tuple[str, str | None, int]:
        """Returns the source, the file and the record. The file is None where it is not known."""
        if not 0 <= number < self._starts[-1]:
            raise Error("an .origins file is damaged: it names a record that the manifest does not have")
        entry = bisect_right(self._starts, number) - 1
        source, file = self._entries[entry]
        path = None if file is None else source.root + source.files[file]
        return source.path, path, number - self._starts[entry]
