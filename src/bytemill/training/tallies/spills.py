"""Tallies that wait on disk. Their files have no names, so nothing is left behind, even after a kill."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from bytemill.errors import Error
from bytemill.training.tallies.blocks import Block, Stream, added_up
from bytemill.training.tallies.file import Header, read_blocks, write_blocks

# Each stream that is being added holds a block in memory.
_MOST_AT_ONCE = 12


class Spill:
    """A stream that can be read again and again, one reader at a time."""

    def __init__(self, stream: Stream, folder: Path | None) -> None:
        try:
            self._raw = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
            self._file = io.BufferedRandom(self._raw, 1 << 16)
            write_blocks(self._file, Header(), stream, "lz4")
            self._file.flush()
        except OSError as error:
            place = folder or f"{tempfile.gettempdir()} (TMPDIR chooses it)"
            raise Error(f"cannot spill the tally to {place}: {error.strerror or error}") from None

    def __iter__(self) -> Iterator[Block]:
        return read_blocks(self._file, Header())

    def __del__(self) -> None:
        if hasattr(self, "_raw"):
            self._raw.close()  # Not the buffer, which would try again to write to a full disk.


class Sum:
    """Adds up any number of streams, while only a few are open at a time.

    When a level is full, its streams are added into one spill, which joins the next level. So each piece is
    written to disk once for each level, and the number of levels is logarithmic.
    """

    def __init__(self, folder: Path | None, streams: Iterable[Stream] = ()) -> None:
        self._folder = folder
        self._levels: list[list[Stream]] = [[]]
        for stream in streams:
            self.add(stream)

    def add(self, stream: Stream) -> None:
        for level in self._levels:
            level.append(stream)
            if len(level) < _MOST_AT_ONCE:
                return
            stream = Spill(added_up(level), self._folder)
            level.clear()
        self._levels.append([stream])

    def total(self) -> Iterator[Block]:
        streams = [stream for level in self._levels for stream in level]
        self._levels = [[]]
        while len(streams) > _MOST_AT_ONCE:
            streams = [*streams[_MOST_AT_ONCE:], Spill(added_up(streams[:_MOST_AT_ONCE]), self._folder)]
        return iter(streams[0]) if len(streams) == 1 else added_up(streams)


def stored(stream: Stream, room: int, folder: Path | None) -> Stream:
    """Keep a stream to read more than once: in memory, if it fits in `room` bytes."""
    blocks, remaining = [], iter(stream)
    for block in remaining:
        blocks.append(block)
        if (room := room - block.nbytes) < 0:
            return Spill(chain(blocks, remaining), folder)
    return blocks
