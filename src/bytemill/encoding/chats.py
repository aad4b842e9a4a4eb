"""A corpus of chats to ids and masks, on every core.

Jinja holds the GIL, so other processes render the chats. They need no vocabulary: the text comes back, and
the engine encodes a batch of it at a time.
"""

import hashlib
import pickle
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bytemill.chats.batches import RecordRenderer, Records
from bytemill.chats.encoding import Encoded
from bytemill.chats.losses import describe
from bytemill.chats.rendering import RULES, ChatSettings, Rendered, Renderer
from bytemill.corpus import Batch, Corpus, Done, Driver, Unit
from bytemill.corpus.batch import Offsets
from bytemill.corpus.kept_names import kept_at
from bytemill.corpus.readers.jsonl import parse_record
from bytemill.digests import stable_json
from bytemill.errors import Error, TokenizerWarning
from bytemill.jobs.processes import Processes
from bytemill.tokenizer.chats import chat_encoder, chat_settings, sanitizes

if TYPE_CHECKING:
    from bytemill.corpus.kept import Kept
    from bytemill.tokenizer import Tokenizer

# A batch costs this process about a millisecond under the GIL, so a large corpus has larger ones.
_BATCH_SIZE, _LARGEST_BATCH, _LEAST_BATCHES = 1 << 19, 2 << 20, 128
# Starting a process takes about as long as rendering this many bytes.
_WORTH_A_PROCESS = 4 << 20
_LOST = "lost_"  # and a kind, for a count in a manifest


@dataclass(frozen=True)
class ChatJob:
    """How a job renders its chats."""

    tokenizer: "Tokenizer"
    rendering: ChatSettings
    given_template: str | None  # the text of the template, if it is not the tokenizer's own
    allow_special: bool

    @classmethod
    def of(
        cls,
        tokenizer: "Tokenizer",
        template: str | None,
        allow_special: bool,
        allow_loss: Iterable[str] = (),
        each_turn: bool = False,
    ) -> "ChatJob":
        rendering = chat_settings(
            tokenizer, template, bool(allow_special), date.today(), allow_loss, each_turn
        )
        Renderer(rendering)  # A template that does not compile is refused before any folder is touched.
        return cls(
            tokenizer, rendering, None if template is None else rendering.template, bool(allow_special)
        )

    @property
    def prints_date(self) -> bool:
        return "strftime_now" in f"{self.rendering.template} {self.rendering.tool_template}"

    def on(self, day: str) -> "ChatJob":
        return replace(self, rendering=replace(self.rendering, day=date.fromisoformat(day)))

    def settings(self) -> dict[str, Any]:
        """Returns what a manifest records of it. The tokenizer's digest leaves out templates and roles."""
        own, tokenizer = self.rendering, self.tokenizer
        digest = hashlib.sha256(stable_json([own.template, own.tool_template, own.names, own.around]))
        pad_id = next((id for id in (tokenizer.pad_id, tokenizer.eos_id) if id is not None), 0)
        usual = {
            "contents": "chats",
            "chat_template": digest.hexdigest(),
            "chat_rules": RULES,
            "pad_id": pad_id,
        }
        further = {
            "allow_loss": sorted(own.allow_loss),
            "each_turn": own.each_turn,
            "sanitize_control_tokens": sanitizes(tokenizer),
            "chat_control_tokens": list(own.control_tokens),
        }
        return usual | {name: value for name, value in further.items() if value}

    @staticmethod
    def report(counts: Mapping[str, int]) -> None:
        """Tells the caller of `write_shards` how much of each kind was lost, given the job's counts."""
        for name, count in sorted(counts.items()):
            if name.startswith(_LOST):
                warnings.warn(describe(name.removeprefix(_LOST), count), TokenizerWarning, stacklevel=4)

    def reading(self, corpus: Corpus, processes: int) -> "ChatReading":
        return ChatReading(corpus, self, processes)


class Examples(NamedTuple):
    """What a batch of chats gives."""

    encoded: Encoded
    records: Offsets  # for each example, that of its chat in the batch
    losses: dict[str, int]
    fields: "Kept | None"  # for each example


class ChatReading:
    """Reads a corpus as chats, with up to `processes` others to render them. Close it when done."""

    def __init__(self, corpus: Corpus, job: ChatJob, processes: int) -> None:
        self.corpus, self._job = corpus.with_chats("records"), job
        settings = self.corpus.settings
        field = settings.field if settings.field_chosen else None
        parse = pickle.dumps(partial(parse_record, settings=settings))
        renderer = RecordRenderer(job.rendering, parse, field, settings.on_error == "skip")
        size = corpus.size
        self._count = processes if size is None else min(processes, -(-size // _WORTH_A_PROCESS))
        self._turn = threading.Semaphore(max(self._count, 1))
        self._render = Processes(renderer) if self._count > 1 else renderer

    def __reduce__(self) -> tuple[Any, ...]:
        return ChatReading, (self.corpus, self._job, self._count)

    def close(self) -> None:
        if isinstance(self._render, Processes):
            self._render.close()

    def encode(
        self, driver: Driver, counts: Counter[str], unit: Unit | None = None
    ) -> Iterator[Done[Examples]]:
        """Yields the examples of each batch. What the chats lose is added to `counts`."""
        size = min(max((self.corpus.size or 0) // _LEAST_BATCHES, _BATCH_SIZE), _LARGEST_BATCH)
        for done in driver.run(self.corpus, self._examples, unit=unit, size=size, weigh=_weigh):
            counts.update(done.result.losses)
            yield done

    def encode_one(self, number: int, counts: Counter[str]) -> Encoded:
        """Returns the examples of one record, counted from 0. The others are not rendered."""
        passed = 0
        with closing(self.corpus.batches(size=_BATCH_SIZE)) as batches:
            for batch in batches:
                if number < passed + len(batch):
                    record = batch.only(slice(number - passed, number - passed + 1))
                    examples = self._examples(record)
                    self.corpus.note_skipped(record.skipped[len(batch.skipped) :])
                    counts.update(examples.losses)
                    return examples.encoded
                passed += len(batch)
        raise Error(f"there is no chat {number}: the corpus has {passed:,}, counted from 0")

    def _examples(self, batch: Batch, threads: int = 1) -> Examples:
        """Each of the driver's threads waits for a process, and then encodes what that has rendered."""
        rendered, faults = Rendered(), dict[int, str]()
        if len(batch):
            first, last = batch.starts[0], batch.ends[-1]
            arrays: Any = batch.data[first:last], batch.starts - first, batch.ends - first
            with self._turn:
                rendered, faults = self._render(Records(*map(pickle.PickleBuffer, arrays)))
        chats = np.repeat(
            np.delete(np.arange(len(batch)), list(faults))[: len(rendered.sizes)], rendered.sizes
        )
        encoder = chat_encoder(self._job.tokenizer, self._job.allow_special)
        try:
            encoded = encoder.encode(rendered)
        except Error:
            if not (unencoded := encoder.faults(rendered)):
                raise
            faults |= {int(chats[number]): cause for number, cause in unencoded.items()}
            return self._examples(self.corpus.reject(batch, dict(sorted(faults.items()))))
        self.corpus.reject(batch, faults)
        losses, records = {_LOST + kind: count for kind, count in rendered.lost.items()}, batch.records[chats]
        return Examples(encoded, records, losses, kept_at(batch, records, self.corpus.settings.keep))


def _weigh(examples: Examples) -> int:
    return examples.encoded.ids.nbytes + examples.encoded.mask.nbytes
