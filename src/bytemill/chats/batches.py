"""Rendering a batch of records, which is the part of the work that other processes can take."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from bytemill.chats.records import read_chat
from bytemill.chats.rendering import ChatSettings, NoTemplateError, Rendered, Renderer
from bytemill.errors import Error, marked

_decode = msgspec.json.Decoder(dict[str, Any]).decode


class Records(NamedTuple):
    """Record `i` is the JSON in `data[starts[i]:ends[i]]`. Pickle does not copy buffers."""

    data: pickle.PickleBuffer
    starts: pickle.PickleBuffer  # of int64
    ends: pickle.PickleBuffer


@dataclass
class RecordRenderer:
    """Gives the chats that could be rendered, and the cause for each other, by its number in the batch."""

    settings: ChatSettings
    # The corpus's function that parses a line, or says what is wrong with it. It stays pickled until msgspec
    # refuses a line, since it brings in NumPy: a process then starts in 0.10 s, and not in 0.18 s.
    pickled_parse: bytes
    field: str | None  # if the user chose one
    skips: bool  # whether to go on after a bad record

    @cached_property
    def _renderer(self) -> Renderer:
        """A process that only hands out the records never compiles the template."""
        return Renderer(self.settings)

    def __call__(self, records: Records) -> tuple[Rendered, dict[int, str]]:
        rendered, faults, renderer = Rendered(), {}, self._renderer
        data, starts, ends = (memoryview(each).cast("B") for each in records)
        for number, (start, end) in enumerate(zip(starts.cast("q"), ends.cast("q"), strict=True)):
            try:
                renderer.add(read_chat(self._parse(data[start:end]), self.field), rendered)
            except NoTemplateError:
                raise
            except Error as error:
                faults[number] = marked(error)
                if not self.skips:
                    break
        return rendered, faults

    def _parse(self, line: memoryview) -> Any:
        try:
            return _decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return pickle.loads(self.pickled_parse)(bytes(line))
