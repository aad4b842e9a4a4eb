"""Rendering a batch of records, which is the part of the work that other processes can take."""

import pickle
from typing import Any, NamedTuple

import msgspec

from bytemill.chats.records import read_chat
from bytemill.chats.rendering import ChatSettings, NoTemplateError, Rendered, Renderer
from bytemill.errors import Error, marked

_decode = msgspec.json.Decoder(dict[str, Any]).decode


class Records(NamedTuple):
    """Record `i` is the JSON in `data[starts[i]:ends[i]]`."""

    data: bytes
    starts: list[int]
    ends: list[int]


class Reading(NamedTuple):
    """What the corpus says of its records."""

    # The corpus's function that parses a line, or says what is wrong with it. It stays pickled until msgspec
    # refuses a line, since it brings in NumPy: a process then starts in 0.10 s, and not in 0.18 s.
    pickled_parse: bytes
    field: str | None  # if the user chose one
    skips: bool  # whether to go on after a bad record


class RecordRenderer:
    """Gives the chats that could be rendered, and the cause for each other, by its number in the batch."""

    def __init__(self, settings: ChatSettings, reading: Reading) -> None:
        self._renderer, self._reading = Renderer(settings), reading

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordRenderer, (self._renderer.settings, self._reading)

    def __call__(self, records: Records) -> tuple[Rendered, dict[int, str]]:
        rendered, faults, reading = Rendered(), {}, self._reading
        for number, (start, end) in enumerate(zip(records.starts, records.ends, strict=True)):
            try:
                self._renderer.add(read_chat(self._parse(records.data[start:end]), reading.field), rendered)
            except NoTemplateError:
                raise
            except Error as error:
                faults[number] = marked(error)
                if not reading.skips:
                    break
        return rendered, faults

    def _parse(self, line: bytes) -> Any:
        try:
            return _decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return pickle.loads(self._reading.pickled_parse)(line)
