"""Chunks of texts and of a corpus's batches. kernels/chunk/ chooses them."""

import operator
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.errors import Error, InvalidTextError, option
from bytemill.runtime.engine import Engine, Texts, places_in, thread_count
from bytemill.spec import Spec

Spans = NDArray[np.int64]
json_rows = _kernels.json_rows

# No text has more tokens, and the kernels can add to it without overflow.
_MOST_ROOM = 2**62


class Chunks(NamedTuple):
    """The chunks of some documents. The last two hold int64."""

    spans: Spans  # in characters, from the start of the chunk's document
    byte_spans: bytearray  # the same in bytes
    offsets: bytearray  # each document's first chunk, and then the number of chunks


class Tokenizer(Protocol):
    @property
    def engine(self) -> Engine: ...
    @property
    def spec(self) -> Spec: ...


@cache
def _kernel() -> _kernels.Chunker:
    from bytemill.runtime.chunks.breaks import make_kernel  # Start-up is spared the compiler.

    return make_kernel()


class Chunker:
    """An engine with limits that are known to be sound. `added` counts the post-processor's own tokens."""

    def __init__(
        self, engine: Engine, max_tokens: int, overlap: int, added: int, threads: int | None
    ) -> None:
        room = operator.index(max_tokens) - added
        if room < 1:
            reason = f", since the tokenizer adds {added} to every text" if added else ""
            raise Error(f"{option('max_tokens')} must be at least {added + 1}{reason}, not {max_tokens}")
        if not 0 <= operator.index(overlap) < room:
            raise Error(
                f"{option('overlap')} must be from 0 to {room - 1}, not {overlap}: "
                f"a chunk has room for {room} tokens of text, and one must be new"
            )
        self._engine, self._threads = engine.dropping, thread_count(threads)
        self._room, self._overlap = min(room, _MOST_ROOM), min(operator.index(overlap), _MOST_ROOM - 1)
        # The size of all the candidates for a chunk so far, which must stay linear in the text.
        self.counted_bytes = 0

    def of_documents(
        self, documents: "_kernels.Documents", label: Callable[[int], str], threads: int | None = None
    ) -> Chunks:
        """Returns the documents' chunks. `label(index)` starts the message of an error about one."""
        engine = self._engine
        run, pipeline, encoder = _kernel().chunk, engine.pipeline, engine.locating_encoder
        work = documents, self._room, self._overlap, threads or self._threads
        # Most texts spell no special token, and are spared the making of an unguarded engine.
        found = run(pipeline, encoder, engine.unguarded_encoder, *work)
        found = found or run(pipeline, encoder, engine.unguarded.encoder, *work)
        assert found is not None
        bounds, byte_bounds, offsets, unfit, counted_bytes = found
        if unfit:
            document, position, code, tokens = unfit
            raise Error(
                f"{label(document)}{option('max_tokens')} leaves room for {self._room} of the text's tokens, "
                f"but character {position:,} (U+{code:04X}) alone has {tokens}"
            )
        self.counted_bytes += counted_bytes
        return Chunks(np.frombuffer(bounds, np.int64).reshape(-1, 2), byte_bounds, offsets)

    def of_texts(self, texts: Iterable[str], label: Callable[[int], str]) -> list[Spans]:
        """Does the same for strings, whose surrogates some tokenizers mend."""
        found: list[Spans] = []

        def add(group: Texts) -> None:
            spans, _, offsets = self.of_documents(group, lambda index: label(len(found) + index))
            found.extend(spans[first:last] for first, last in pairwise(memoryview(offsets).cast("q")))

        checked = [_checked(text, index, label) for index, text in enumerate(texts)]
        for index, text in self._engine.feed(checked, add, lambda done: None).items():
            found[index] = places_in(text)[found[index]]
        return found


def _checked(text: str, index: int, label: Callable[[int], str]) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{label(index)}the text to chunk must be str, not {type(text).__name__}")
    return text


def chunk(engine: Engine, text: str, max_tokens: int, overlap: int, added: int) -> Spans:
    """Returns the spans of `Tokenizer.chunk`."""
    chunker = Chunker(engine, max_tokens, overlap, added, 1)
    try:
        if isinstance(text, str):
            return chunker.of_documents([text], "".format).spans
    except InvalidTextError:
        pass  # Surrogates take the longer way.
    return chunker.of_texts([text], "".format)[0]


def chunker_of(tokenizer: Tokenizer, max_tokens: int, overlap: int, threads: int | None = None) -> Chunker:
    added = len(tokenizer.spec.before) + len(tokenizer.spec.after)
    return Chunker(tokenizer.engine, max_tokens, overlap, added, threads)


def chunk_batch(
    tokenizer: Tokenizer,
    texts: Iterable[str],
    max_tokens: int,
    *,
    overlap: int = 0,
    threads: int | None = None,
) -> list[Spans]:
    """Returns what `chunk` gives for each of the texts. Threads share them out."""
    if isinstance(texts, str | bytes):
        raise TypeError("chunk_batch takes many texts; for one, use chunk")
    return chunker_of(tokenizer, max_tokens, overlap, threads).of_texts(texts, "document {}: ".format)
