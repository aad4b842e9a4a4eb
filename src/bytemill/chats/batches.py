"""Rendering a batch of records, which is the part of the work that other processes can take."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bytemill.chats.records import read_chat
from bytemill.chats.rendering import ChatSettings, NoTemplateError, Rendered, Renderer
from bytemill.errors import Error, marked


class Records(NamedTuple):
    """Record `i` is the JSON in `data[starts[i]:ends[i]]`."""

    data: bytes
    starts: list[int]
    ends: list[int]


class Reading(NamedTuple):
    """What the corpus says of its records."""

    parse: Callable[[bytes], dict[str, Any]]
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
                self._renderer.add(read_chat(reading.parse(records.data[start:end]), reading.field), rendered)
            except NoTemplateError:
                raise
            except Error as error:
                faults[number] = marked(error)
                if not reading.skips:
                    break
        return rendered, faults
