"""One pass over a source for any number of tokenizers, in memory that does not grow with it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus import Corpus, Cuts, Documents, as_batches
from bytemill.corpus.batch import Bytes
from bytemill.errors import Error, InvalidTextError
from bytemill.support.mistakes import refuse_file_names
from bytemill.support.progress import Progress
from bytemill.tokenizer import Tokenizer

OPENING_BYTES = 400


class SharedCuts:
    """The places where a document can be parted for every one of several tokenizers."""

    def __init__(self, members: Sequence[Cuts]) -> None:
        self.members = members
        self.reach = max(member.reach for member in members)

    def next_cut(self, data: Bytes, start: int) -> int | None:
        while True:
            cuts = [member.next_cut(data, start) for member in self.members]
            if None in cuts or len(set(cuts)) == 1:
                return None if None in cuts else cuts[0]
            start = max(cut or 0 for cut in cuts)

    def last_cut(self, data: Bytes) -> int | None:
        """Returns a cut near the end, which serves as well as the very last."""
        window = 4 * self.reach + 256
        while (cut := self.next_cut(data, max(0, len(data) - window))) is None and window < len(data):
            window *= 4
        return cut


class Reading:
    """`encode` makes the pass. The totals and `opening`, the start of the first text, are known after it."""

    def __init__(self, name: str, source: Documents, tokenizers: Sequence[Tokenizer]) -> None:
        self.name, self.source = name, source
        self.engines = [tokenizer.engine for tokenizer in tokenizers]
        self.documents = self.bytes = 0
        self.opening = ""

    def encode(
        self, progress: Progress, threads: int | None, allow_special: bool = False, may_be_empty: bool = False
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        """Yields a tokenizer's index and its ids, for each batch and tokenizer.

        The ids lie in one shared buffer, so each must be used before the next is asked for.
        """
        corpus = self.source if isinstance(self.source, Corpus) else None
        stage, done, total = f"encoding {self.name}", 0, corpus.size if corpus else None
        progress(stage, done, total)
        buffer = np.empty(0, np.uint8)
        for batch in as_batches(refuse_file_names(self.source), SharedCuts(self.engines)):
            lengths = batch.ends - batch.starts
            size = int(lengths.sum())
            if len(buffer) < 4 * size:
                buffer = np.empty(5 * size, np.uint8)
            for index, engine in enumerate(self.engines):
                try:
                    ids, _ = engine.encode_flat(
                        batch, threads=threads, allow_special=allow_special, out=buffer
                    )
                except InvalidTextError as error:
                    in_source = InvalidTextError(self.documents + error.document, error.offset)
                    raise corpus.explain(error, batch) if corpus else in_source from None
                yield index, ids
            if size and not self.opening:
                first = np.flatnonzero(lengths)[0]
                text = batch.data[batch.starts[first] : batch.ends[first]]
                self.opening = text[:OPENING_BYTES].tobytes().decode(errors="ignore")
            self.documents += len(batch) - batch.resumed
            self.bytes += size
            done += batch.progress if corpus else size
            progress(stage, done, total)
        if not self.bytes and not may_be_empty:
            raise Error(f"{self.name} is empty: it holds no text")


def count_texts(
    name: str,
    corpus: Corpus,
    tokenizer: Tokenizer,
    allow_special: bool,
    threads: int | None,
    progress: Progress,
) -> dict[str, int]:
    """Count the documents, bytes, tokens and skipped records of a corpus."""
    corpus = corpus.with_special_tokens(tokenizer.special_tokens if allow_special else ())
    reading, tokens = Reading(name, corpus, [tokenizer]), 0
    for _, ids in reading.encode(progress, threads, allow_special, may_be_empty=True):
        tokens += len(ids)
    return {
        "documents": reading.documents,
        "bytes": reading.bytes,
        "tokens": tokens,
        "skipped": corpus.skipped,
    }
