"""Where in its text each token lies."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.errors import Error
from bytemill.runtime.engine import Engine, gathered, places_in, thread_count
from bytemill.runtime.options import Options

SpanUnit = Literal["char", "byte"]


class Located(NamedTuple):
    """Document `i` has the rows from `offsets[i]` to `offsets[i + 1]` of the other arrays."""

    ids: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    # (start, end), from the start of the document. It is int64 only if a document is over 2 GiB.
    spans: NDArray[np.int32 | np.int64]
    # The number of the token's piece in its document, or -1 for one that the post-processor added.
    words: NDArray[np.int32]


class SpanCollector:
    """Gathers the ids and spans of batches of documents.

    `words` is empty unless it is asked for. It takes several times as long, since the caches do not hold it.
    """

    def __init__(
        self,
        engine: Engine,
        options: Options,
        unit: SpanUnit,
        threads: int | None,
        *,
        words: bool = False,
        name: str = "spans",
    ) -> None:
        if unit not in ("char", "byte"):
            raise Error(f"{name} must be 'char' or 'byte', not {unit!r}")
        self._engine, self._options, self._threads = engine.chosen_by(options), options, thread_count(threads)
        self._in_characters, self._with_words = unit == "char", words
        self._ids, self._spans, self._words = (_kernels.Output(4) for _ in range(3))
        self._shortened: dict[int, str] = {}
        self._huge = False

    def add(self, documents: "_kernels.Documents") -> None:
        words = self._words if self._with_words else None
        encoder = self._engine.words_encoder if self._with_words else self._engine.locating_encoder
        self._huge |= encoder.locate(
            documents, self._options, self._threads, self._in_characters, self._ids, self._spans, words
        )

    def add_texts(self, texts: Iterable[str | bytes]) -> None:
        def rewind(done: int) -> None:
            self._ids.rewind(done)
            self._spans.keep(2 * len(self._ids))
            self._words.keep(len(self._ids) if self._with_words else 0)

        self._shortened = self._engine.feed(texts, self.add, rewind)

    def result(self) -> Located:
        ids, offsets = gathered(self._ids)
        bounds = gathered(self._spans)[0].reshape(-1, 2)
        spans = bounds.astype(np.int64) if self._huge else bounds.view(np.int32)
        for number, text in self._shortened.items() if self._in_characters else ():
            own = spans[offsets[number] : offsets[number + 1]]
            own[:] = places_in(text)[own]
        return Located(ids, offsets, spans, gathered(self._words)[0].view(np.int32))


def locate_texts(
    engine: Engine,
    texts: Iterable[str | bytes],
    options: Options,
    unit: SpanUnit,
    threads: int | None = None,
    *,
    words: bool = False,
    name: str = "spans",
) -> Located:
    collector = SpanCollector(engine, options, unit, threads, words=words, name=name)
    collector.add_texts(texts)
    return collector.result()
