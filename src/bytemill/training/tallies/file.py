"""Tallies on disk: Arrow IPC files with the columns `piece` and `count`. docs/training.md has the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import msgspec
import numpy as np
import xxhash
from msgspec import Struct

from bytemill.errors import Error
from bytemill.storage import places
from bytemill.storage.names import TALLY_KEY
from bytemill.storage.places import Location, Place, locate
from bytemill.training.tallies.blocks import Block, Stream, in_even_blocks

VERSION = 1


class Header(Struct, frozen=True):
    version: int = VERSION
    # How the text was split: by a pattern, or else as the tokenizer does whose steps have this digest. A
    # tally for superwords has both.
    pattern: str | None = None
    tokenizer: str | None = None
    special_tokens: tuple[str, ...] = ()
    # What one occurrence counts as. It is above 1 where weights were fractions.
    unit: int = 1
    skipped: int = 0


class Tally:
    """A file of piece counts, which `train` and `tally` take in place of text."""

    def __init__(self, path: Location) -> None:
        self.path = locate(path)
        with _reading(self.path), self.path.open("rb") as file:
            self._header = _header_of(_open(file), self.path)

    @property
    def pattern(self) -> str | None:
        """The regex that split the text, or None if it was split as some tokenizer or kind of model does."""
        return self._header.pattern

    @property
    def special_tokens(self) -> tuple[str, ...]:
        return self._header.special_tokens

    def __repr__(self) -> str:
        return f"Tally({str(self.path)!r})"

    def items(self) -> Iterator[tuple[bytes, int | float]]:
        """Yields each piece and its count, in the order of their bytes."""
        unit = self._header.unit
        for block in blocks_of(self):
            data, offsets = block.data.tobytes(), block.offsets.tolist()
            for start, end, count in zip(offsets, offsets[1:], block.counts.tolist(), strict=False):
                yield data[start:end], count if unit == 1 else count / unit


def header_of(tally: Tally) -> Header:
    return tally._header


def blocks_of(tally: Tally) -> Iterator[Block]:
    with _reading(tally.path), tally.path.open("rb") as file:
        yield from read_blocks(file, tally._header)


def save_tally(path: Place, header: Header, stream: Stream) -> None:
    with places.writing(path) as file:
        write_blocks(file, header, stream, "zstd")


def write_blocks(file: BinaryIO, header: Header, stream: Stream, compression: str) -> None:
    """Write a tally. Each batch has a checksum of the header and all batches so far. The last is empty."""
    import pyarrow as pa

    described = msgspec.json.encode(header)
    schema = pa.schema([("piece", pa.large_binary()), ("count", pa.uint64())], {TALLY_KEY: described})
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    digest = xxhash.xxh3_64(described)
    end = Block(np.empty(0, np.uint8), np.zeros(1, np.int64), np.empty(0, np.uint64))
    with pa.ipc.new_file(file, schema, options=options) as writer:
        for blocks in (in_even_blocks(stream), [end]):
            for block in blocks:
                data, offsets, counts = map(pa.py_buffer, block)
                pieces = pa.Array.from_buffers(pa.large_binary(), len(block.counts), [None, offsets, data])
                numbers = pa.Array.from_buffers(pa.uint64(), len(block.counts), [None, counts])
                batch = pa.record_batch([pieces, numbers], schema=schema)
                writer.write_batch(batch, custom_metadata={"xxh3": _absorb(digest, block)})


def read_blocks(file: BinaryIO, header: Header) -> Iterator[Block]:
    reader = _open(file)
    digest = xxhash.xxh3_64(reader.schema.metadata[TALLY_KEY])
    if msgspec.json.decode(reader.schema.metadata[TALLY_KEY], type=Header) != header:
        raise ValueError("it changed while it was in use")
    for batch, notes in reader:
        batch.validate(full=True)
        size, (_, offsets, data), (_, counts) = len(batch), batch["piece"].buffers(), batch["count"].buffers()
        bounds = np.frombuffer(offsets, np.int64, size + 1) if size else np.zeros(1, np.int64)
        block = Block(
            np.frombuffer(data, np.uint8, bounds[-1]), bounds, np.frombuffer(counts, np.uint64, size)
        )
        if _absorb(digest, block).encode() != (notes or {}).get(b"xxh3") or not block.counts.all():
            raise ValueError("a checksum does not match")
        if size == 0:
            return
        yield block
    raise ValueError("its end is missing")


def _absorb(digest: xxhash.xxh3_64, block: Block) -> str:
    for array in block:
        digest.update(array.data)
    return digest.hexdigest()


def _open(file: BinaryIO) -> Any:
    import pyarrow as pa

    from bytemill.support.arrow_files import ArrowFile

    return ArrowFile(file, pa.system_memory_pool())


def _header_of(reader: Any, path: Place) -> Header:
    if (described := (reader.schema.metadata or {}).get(TALLY_KEY)) is None:
        raise ValueError("it has no header")
    if (version := msgspec.json.decode(described)["version"]) != VERSION:
        raise Error(f"{path} is a tally of version {version}, and this bytemill reads version {VERSION}")
    header = msgspec.json.decode(described, type=Header)
    columns = [(field.name, str(field.type)) for field in reader.schema]
    if columns != [("piece", "large_binary"), ("count", "uint64")] or header.unit < 1:
        raise ValueError("its columns are not a tally's")
    return header


@contextmanager
def _reading(path: Place) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException, msgspec.MsgspecError) as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | places.RemoteError):
            raise Error(f"{path}: {error.strerror}") from None
        raise Error(f"{path} is damaged, or is not a tally: {error}") from None
