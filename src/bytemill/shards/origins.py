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
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import BinaryIO

import numpy as np
from msgspec.structs import replace

from bytemill import _kernels
from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.shards.manifest import ORIGINS_SUFFIX, Manifest, Origins, SourceFiles
from bytemill.storage.names import storable
from bytemill.storage.places import Place, stored_name

BLOCK = 4096
_ENTRY = np.dtype([("least", "<i8"), ("width", "u1")])
_STEPS = np.arange(BLOCK)


class OriginsWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self._waiting: list[Offsets] = [_STEPS[:0]]
        self._count = 0
        self._table: list[tuple[int, int]] = []

    def add(self, numbers: Offsets) -> None:
        self._waiting.append(numbers)
        self._count += len(numbers)
        if self._count >= BLOCK:
            numbers, self._count = np.concatenate(self._waiting), self._count % BLOCK
            whole = len(numbers) - self._count
            self._write(numbers[:whole].reshape(-1, BLOCK))
            self._waiting = [numbers[whole:]]

    def close(self) -> None:
        if self._count:
            self._write(np.concatenate(self._waiting)[None])
        self.file.write(np.array(self._table, _ENTRY).tobytes())
        self.file.close()

    def _write(self, blocks: Offsets) -> None:
        blocks -= _STEPS[: blocks.shape[1]]
        for block, least, most in zip(blocks, blocks.min(1).tolist(), blocks.max(1).tolist(), strict=True):
            self._table.append((least, width := (most - least).bit_length()))
            if width:
                packed = np.empty(-(-len(block) * width // 8), np.uint8)
                _kernels.pack_bits(block - least, width, packed)
                self.file.write(packed.data)


def read_origins(folder: Place, manifest: Manifest, number: int, first: int = 0) -> Iterator[Offsets]:
    """The numbers of the documents that end in one shard, a block at a time from block `first`."""
    shard = manifest.shards[number]
    count, base = shard.documents - shard.continues, manifest.origins and manifest.origins.bases[number]
    sizes = np.minimum(BLOCK, count - np.arange(0, count, BLOCK))
    if base is None:
        yield from (np.zeros(size, np.int64) for size in sizes[first:].tolist())
        return
    path = folder / (shard.name + ORIGINS_SUFFIX)
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - len(sizes) * _ENTRY.itemsize))
        data = file.read(len(sizes) * _ENTRY.itemsize)
        table = np.frombuffer(data, _ENTRY, len(data) // _ENTRY.itemsize)
        lengths = -(-sizes[: len(table)] * table["width"] // 8)
        if len(table) != len(sizes) or lengths.sum() != start or (table["width"] > 63).any():
            raise Error(f"{path} is damaged")
        file.seek(int(lengths[:first].sum()))
        for (least, width), size in zip(table[first:].tolist(), sizes[first:].tolist(), strict=True):
            numbers = _STEPS[:size] + (base + least)
            if width:
                packed = np.frombuffer(file.read(-(-size * width // 8)), np.uint8)
                _kernels.unpack_bits(packed, width, rests := np.empty(size, np.int64))
                numbers += rests
            yield numbers


def sources_of(folder: Place, manifest: Manifest) -> tuple[SourceFiles, ...]:
    """A folder's sources, as a mix or a pack of it has to list them, so that it needs no other folder."""
    name = storable(stored_name(folder))
    if manifest.origins is None:
        return (SourceFiles((), name),)
    if (own := manifest.origins.sources[0]).path:
        return manifest.origins.sources
    return (replace(own, path=name).with_files([input.path for input in manifest.inputs]),)


def span_of(sources: Sequence[SourceFiles]) -> int:
    """How many numbers these sources take."""
    return sum(1 + sum(source.records) for source in sources)


def drawn_from(sources: Sequence[SourceFiles], shards: int) -> Origins:
    """Those of a mix or a pack, whose shards hold the numbers themselves."""
    return Origins(tuple(sources), (0,) * shards)


class Catalog:
    """Turns a number into its source, file and record."""

    def __init__(self, sources: Sequence[SourceFiles]) -> None:
        self._entries = [(source, file) for source in sources for file in (None, *range(len(source.records)))]
        sizes = (1 if file is None else source.records[file] for source, file in self._entries)
        self._starts = list(accumulate(sizes, initial=0))

    def find(self, number: int) -> tuple[str, str | None, int]:
        """The file is None where it is not known."""
        if not 0 <= number < self._starts[-1]:
            raise Error("an .origins file is damaged: it names a record that the manifest does not have")
        entry = bisect_right(self._starts, number) - 1
        source, file = self._entries[entry]
        path = None if file is None else source.root + source.files[file]
        return source.path, path, number - self._starts[entry]
