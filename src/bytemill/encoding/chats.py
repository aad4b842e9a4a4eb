"""A corpus of chats to ids and masks, on every core.

Jinja holds the GIL, so other processes render the chats. They need no vocabulary: the text comes back, and
the engine encodes a batch of it at a time.
"""

import hashlib
import logging
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

from bytemill.chats.batches import Reading, RecordRenderer, Records
from bytemill.chats.encoding import Encoded
from bytemill.chats.rendering import ChatSettings, Rendered, Renderer
from bytemill.corpus import Batch, Corpus, Unit
from bytemill.corpus.readers.jsonl import parse_record
from bytemill.digests import stable_json
from bytemill.errors import Error
from bytemill.jobs.processes import Processes
from bytemill.tokenizer.chats import chat_encoder, chat_settings

if TYPE_CHECKING:
    from bytemill.tokenizer import Tokenizer

_BATCH_SIZE = 1 << 19
# Starting a process takes about as long as rendering this many bytes.
_WORTH_A_PROCESS = 4 << 20
_MOST_WARNINGS = 10
_log = logging.getLogger("bytemill")


@dataclass(frozen=True)
class ChatJob:
    """How a job renders its chats."""

    tokenizer: "Tokenizer"
    rendering: ChatSettings
    given_template: str | None  # the text of the template, if it is not the tokenizer's own

    @classmethod
    def of(cls, tokenizer: "Tokenizer", template: str | None, allow_special: bool) -> "ChatJob":
        rendering = chat_settings(tokenizer, template, bool(allow_special), date.today())
        Renderer(rendering)  # A template that does not compile is refused before any folder is touched.
        return cls(tokenizer, rendering, None if template is None else rendering.template)

    @property
    def prints_date(self) -> bool:
        return "strftime_now" in f"{self.rendering.template} {self.rendering.tool_template}"

    def on(self, day: str) -> "ChatJob":
        return replace(self, rendering=replace(self.rendering, day=date.fromisoformat(day)))

    def settings(self) -> dict[str, Any]:
        """What a manifest records of it. The tokenizer's digest leaves out templates and roles."""
        own, tokenizer = self.rendering, self.tokenizer
        digest = hashlib.sha256(stable_json([own.template, own.tool_template, own.names, own.around]))
        pad_id = next((id for id in (tokenizer.pad_id, tokenizer.eos_id) if id is not None), 0)
        return {"contents": "chats", "chat_template": digest.hexdigest(), "pad_id": pad_id}

    def reading(self, corpus: Corpus, processes: int) -> "ChatReading":
        return ChatReading(corpus, self, processes)


class ChatReading:
    """Reads a corpus as chats, with up to `processes` others to render them. Close it when done."""

    def __init__(self, corpus: Corpus, job: ChatJob, processes: int) -> None:
        self.corpus, self._job = corpus.with_chats("records"), job
        settings = self.corpus.settings
        field = settings.field if settings.field_chosen else None
        reading = Reading(partial(parse_record, settings=settings), field, settings.on_error == "skip")
        self._renderer = RecordRenderer(job.rendering, reading)
        self._count = (
            processes if corpus.size is None else min(processes, -(-corpus.size // _WORTH_A_PROCESS))
        )
        self._processes = Processes(self._renderer, self._count) if self._count > 1 else None
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return ChatReading, (self.corpus, self._job, self._count)

    def close(self) -> None:
        if self._processes:
            self._processes.close()

    def encode(
        self, threads: Callable[[], int], unit: Unit | None = None
    ) -> Generator[tuple[Batch, Encoded], None, None]:
        """Each batch of records, with the bad ones moved to `skipped`, and its chats.

        `threads` tells how many of the processes are this caller's to keep busy at the moment.
        """
        encoder = chat_encoder(self._job.tokenizer)
        waiting: deque[tuple[Batch, Callable[[], tuple[Rendered, dict[int, str]]]]] = deque()

        def finish_oldest() -> tuple[Batch, Encoded]:
            batch, result = waiting.popleft()
            rendered, faults = result()
            return self._report(batch, rendered, faults), encoder.encode(rendered)

        with closing(self.corpus.batches(size=_BATCH_SIZE, unit=unit, read_ahead=False)) as batches:
            for batch in batches:
                waiting.append((batch, self._start(batch)))
                while len(waiting) > (2 * threads() if self._processes else 0):
                    yield finish_oldest()
        while waiting:
            yield finish_oldest()

    def encode_one(self, number: int) -> Encoded:
        """The chat of one record, counted from 0. The others are not rendered."""
        passed = 0
        with closing(self.corpus.batches(size=_BATCH_SIZE, read_ahead=False)) as batches:
            for batch in batches:
                if number < passed + len(batch):
                    record = batch[number - passed : number - passed + 1]
                    rendered, faults = self._start(record)()
                    self._report(record, rendered, faults)
                    return chat_encoder(self._job.tokenizer).encode(rendered)
                passed += len(batch)
        raise Error(f"there is no chat {number}: the corpus has {passed:,}, counted from 0")

    def _report(self, batch: Batch, rendered: Rendered, faults: dict[int, str]) -> Batch:
        """The batch without its bad records. Each warning is given once, for the first record that has it."""
        batch = self.corpus.reject(batch, faults)
        for warning, number in rendered.warnings.items():
            if len(self._warned) < _MOST_WARNINGS and warning not in self._warned:
                self._warned.add(warning)
                assert batch.blame is not None
                record = batch.blame(int(batch.starts[number]))
                _log.warning("%s, %s: %s", record.file, record.place, warning)
        return batch

    def _start(self, batch: Batch) -> Callable[[], tuple[Rendered, dict[int, str]]]:
        first, last = (batch.starts[0], batch.ends[-1]) if len(batch) else (0, 0)
        starts, ends = (batch.starts - first).tolist(), (batch.ends - first).tolist()
        records = Records(batch.data[first:last].tobytes(), starts, ends)
        if not self._processes or not starts:
            return partial(self._renderer, records)
        return self._processes.submit(records).result
