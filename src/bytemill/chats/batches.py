"""Rendering a batch of records, which is the part of the work that other processes can take."""

from typing import Any, NamedTuple

from bytemill.chats.records import read_chat
from bytemill.chats.rendering import ChatSettings, NoTemplateError, Rendered, Renderer
from bytemill.corpus.jsonl import parse_record
from bytemill.corpus.settings import Settings
from bytemill.errors import Error, marked


class Records(NamedTuple):
    """Record `i` is the JSON in `data[starts[i]:ends[i]]`."""

    data: bytes
    starts: list[int]
    ends: list[int]


class RecordRenderer:
    """Gives the chats that could be rendered, and the cause for each other, by its number in the batch."""

    def __init__(self, settings: ChatSettings, reading: Settings) -> None:
        self._renderer, self._reading = Renderer(settings), reading

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordRenderer, (self._renderer.settings, self._reading)

    def __call__(self, records: Records) -> tuple[Rendered, dict[int, str]]:
        rendered, faults, reading = Rendered(), {}, self._reading
        field = reading.field if reading.field_chosen else None
        for number, (start, end) in enumerate(zip(records.starts, records.ends, strict=True)):
            try:
                self._renderer.add(read_chat(parse_record(records.data[start:end], reading), field), rendered)
            except NoTemplateError:
                raise
            except Error as error:
                faults[number] = marked(error)
                if reading.on_error == "raise":
                    break
        return rendered, faults
