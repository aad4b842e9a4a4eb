"""What each trainer expects of a shard: a file of little-endian ids, and an index of its documents."""

import gzip
import io
import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bytemill.corpus.batch import Offsets
from bytemill.errors import Error
from bytemill.storage.arrays import map_array

# An index is read and written this many documents at a time, since that of short documents is large.
BLOCK = 1 << 16
# llm.c's header and Megatron's lengths count tokens in signed 32 bits.
MOST_TOKENS = 2**31 - 1
_LLMC_MARKS = {"uint16": struct.pack("<ii", 20240520, 1), "uint32": struct.pack("<ii", 20240801, 7)}
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")
_MEGATRON_CODES = {"uint16": 8, "int32": 4}


@dataclass(frozen=True)
class Contents:
    """A finished shard. `ends` gives, as often as it is called, blocks of where its documents end."""

    tokenizer_name: str
    dtype: str
    tokens: int
    documents: int
    ends: Callable[[], Iterator[Offsets]]

    def spans(self) -> Iterator[tuple[Offsets, Offsets]]:
        start = 0
        for ends in self.ends():
            yield np.append(start, ends[:-1]), ends
            start = ends[-1]


def read_blocks(file: BinaryIO, dtype: str = "<i8", count: int = 2**62) -> Iterator[Offsets]:
    width = np.dtype(dtype).itemsize
    while block := file.read(width * min(BLOCK, count)):
        count -= len(block) // width
        yield np.frombuffer(block, dtype).astype(np.int64, copy=False)


class Bin:
    """Bare ids, as nanoGPT reads them. The index, a uint64 end for each document, is for bytemill."""

    suffix, index_suffix = ".bin", ".ends"
    header_size = 0
    index_is_ends = True  # whether the index is a bare array of them, which can be mapped
    # Whether the trainer sees documents, and so would see a split one as two.
    has_documents = False
    narrow_vocabulary, wide = 1 << 16, "uint32"

    def header(self, contents: Contents) -> bytes:
        return b""

    def write_index(self, file: BinaryIO, contents: Contents) -> None:
        file.writelines(ends.astype("<u8").data for ends in contents.ends())

    def read_index(self, file: BinaryIO) -> Iterator[Offsets]:
        return read_blocks(file)

    def extras(self, contents: Contents) -> dict[str, bytes]:
        """Any further files, by suffix."""
        return {}

    def choose_dtype(self, vocab_size: int, asked: str | None) -> str:
        if asked is None:
            return "uint16" if vocab_size <= self.narrow_vocabulary else self.wide
        if asked not in ("uint16", self.wide):
            raise Error(f"this format holds ids as uint16 or {self.wide}, not {asked!r}")
        if asked == "uint16" and vocab_size > 1 << 16:
            raise Error(f"the ids of a vocabulary of {vocab_size:,} do not fit in uint16")
        return asked


class Llmc(Bin):
    header_size = 1024

    def header(self, contents: Contents) -> bytes:
        return (_LLMC_MARKS[contents.dtype] + struct.pack("<i", contents.tokens)).ljust(1024, b"\0")


class Datatrove(Bin):
    suffix, index_suffix = ".ds", ".ds.index"
    metadata_suffix = ".ds.metadata"
    has_documents = True

    def extras(self, contents: Contents) -> dict[str, bytes]:
        return {self.metadata_suffix: self.metadata(contents.tokenizer_name, contents.dtype, contents.tokens)}

    @staticmethod
    def metadata(tokenizer_name: str, dtype: str, tokens: int) -> bytes:
        return os.fsencode(f"{tokenizer_name}|{np.dtype(dtype).itemsize}\n{tokens}\n{tokens:,} T")


class Megatron(Bin):
    index_suffix = ".idx"
    index_is_ends = False
    has_documents = True
    narrow_vocabulary, wide = 65_499, "int32"

    def write_index(self, file: BinaryIO, contents: Contents) -> None:
        count, width = contents.documents, np.dtype(contents.dtype).itemsize
        file.write(_MEGATRON_HEADER.pack(b"MMIDIDX", 1, _MEGATRON_CODES[contents.dtype], count, count + 1))
        file.writelines((ends - starts).astype("<i4").data for starts, ends in contents.spans())
        file.writelines((starts * width).astype("<i8").data for starts, _ in contents.spans())
        for first in range(0, count + 1, BLOCK):
            file.write(np.arange(first, min(first + BLOCK, count + 1), dtype="<i8").data)

    def read_index(self, file: BinaryIO) -> Iterator[Offsets]:
        count = _MEGATRON_HEADER.unpack(file.read(_MEGATRON_HEADER.size))[3]
        start = 0
        for lengths in read_blocks(file, "<i4", count):
            yield start + np.cumsum(lengths)
            start += lengths.sum()


class Olmo(Bin):
    """Despite its suffix, the array has no NumPy header."""

    suffix, index_suffix = ".npy", ".csv.gz"
    index_is_ends = False
    has_documents = True

    def write_index(self, file: BinaryIO, contents: Contents) -> None:
        # Without a name or a time, so that the same documents give the same bytes.
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as rows:
            for starts, ends in contents.spans():
                rows.write(b"%d,%d\n" * len(ends) % tuple(np.column_stack([starts, ends]).ravel().tolist()))

    def read_index(self, file: BinaryIO) -> Iterator[Offsets]:
        with io.TextIOWrapper(gzip.GzipFile(fileobj=file), "ascii") as rows:
            while block := list(islice(rows, BLOCK)):
                yield np.loadtxt(block, np.int64, delimiter=",", usecols=1, ndmin=1)


FORMATS = {"bin": Bin(), "megatron": Megatron(), "llmc": Llmc(), "datatrove": Datatrove(), "olmo": Olmo()}
SUFFIXES = tuple({format.suffix for format in FORMATS.values()})


def find_format(name: str) -> Bin:
    if name not in FORMATS:
        raise Error(f"the format must be one of {', '.join(FORMATS)}, not {name!r}")
    return FORMATS[name]


def map_loose_shard(path: Path, dtype: str) -> np.ndarray[Any, Any]:
    """Maps the ids of a shard that has no manifest. They are `dtype`, unless the file or its index says."""
    with path.open("rb") as file:
        head = file.read(12)
    for kind, mark in _LLMC_MARKS.items():
        if head.startswith(mark):
            ids = map_array(path, kind, Llmc.header_size)
            if len(ids) != int.from_bytes(head[8:], "little"):
                raise Error(f"{path} does not hold the number of tokens that its header gives")
            return ids
    if head.startswith(b"\x93NUMPY"):
        try:
            return np.ravel(np.load(path, "r"))
        except ValueError as error:
            raise Error(f"{path}: {error}") from error
    if (index := path.with_suffix(".idx")).exists():
        with index.open("rb") as file:
            code = file.read(18)[17:]
        dtype = next((kind for kind, known in _MEGATRON_CODES.items() if code == bytes([known])), dtype)
    return map_array(path, dtype)
