"""One pass over a source for any number of tokenizers, in memory that does not grow with it."""

import operator
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bytemill.corpus import Batch, Corpus, Documents, Driver, SharedCuts
from bytemill.runtime.batches import add_uses, encode
from bytemill.runtime.engine import thread_count
from bytemill.runtime.options import EVERYWHERE, make_options
from bytemill.support.mistakes import refuse_file_names
from bytemill.support.progress import Progress
from bytemill.tokenizer import Tokenizer

if TYPE_CHECKING:
    from bytemill.comparison.measures import InBatch, Measures

OPENING_BYTES = 400
Counts = NDArray[np.int64]


class Reading:
    """`encode` makes the pass. The totals and `opening`, the start of the first text, are known after it."""

    def __init__(self, name: str, source: Documents, tokenizers: Sequence[Tokenizer]) -> None:
        self.name, self.source = name, source
        self._tokenizers = tokenizers
        self.documents = self.bytes = 0
        self.tokens = [0] * len(tokenizers)
        self.opening = ""

    def encode(
        self,
        progress: Progress,
        threads: int | None,
        allow_special: bool = False,
        uses: Sequence[Counts] = (),
        measures: "Measures | None" = None,
        device: str = "cpu",
    ) -> None:
        """Counts each tokenizer's tokens. If `uses` has an array for each, each id is counted there too.

        `measures` is shown each batch, with the ids of the tokenizers that it asks for.
        """
        options = make_options((EVERYWHERE, allow_special, ()), (), (), None)
        engines = [tokenizer.engine_on(device, threads) for tokenizer in self._tokenizers]
        spare_uses: deque[list[Counts]] = deque()  # A thread counts in arrays that no other has.

        def work(batch: Batch, share: int) -> "tuple[int, list[int], bytes, InBatch | None]":
            try:
                own = spare_uses.pop()
            except IndexError:
                own = [np.zeros_like(each) for each in uses]
            tokens, encoded = [], {}
            for index, engine in enumerate(engines):
                # Ids that are only counted need not fit.
                ids, ends = encode(engine, batch, options, share, np.uint32 if uses else np.uint16)
                tokens.append(len(ids))
                if uses:
                    add_uses(ids, own[index])
                if measures and index in measures.needs_ids_of:
                    encoded[index] = ids, np.diff(np.r_[0, ends, len(ids)])[: len(batch)]
            spare_uses.append(own)
            lengths = batch.ends - batch.starts
            size = int(lengths.sum())
            opening = _opening(batch, lengths) if size and not self.opening else b""
            return size, tokens, opening, measures.measure(batch, encoded, share) if measures else None

        corpus = self.source if isinstance(self.source, Corpus) else None
        stage, read, total = f"encoding {self.name}", 0, corpus.size if corpus else None
        progress(stage, read, total)
        cuts = SharedCuts(engines) if len(engines) > 1 or measures else engines[0]
        with Driver(thread_count(threads)) as driver:
            for done in driver.run(refuse_file_names(self.source), work, cuts):
                size, tokens, opening, measured = done.result
                if measures and measured:
                    measures.add(measured)
                self.opening = self.opening or opening.decode(errors="ignore")
                self.documents += done.documents
                self.bytes += size
                self.tokens = list(map(operator.add, self.tokens, tokens))
                progress(stage, read := read + (done.progress if corpus else size), total)
        for own in spare_uses:
            for whole, part in zip(uses, own, strict=True):
                whole += part


def _opening(batch: Batch, lengths: Counts) -> bytes:
    first = np.argmax(lengths > 0)
    return batch.data[batch.starts[first] : batch.ends[first]][:OPENING_BYTES].tobytes()


def count_texts(
    name: str,
    corpus: Corpus,
    tokenizer: Tokenizer,
    allow_special: bool,
    threads: int | None,
    progress: Progress,
    device: str = "cpu",
) -> dict[str, int]:
    """Count the documents, bytes, tokens and skipped records of a corpus."""
    corpus = corpus.with_special_tokens(tokenizer.special_tokens if allow_special else ())
    reading = Reading(name, corpus, [tokenizer])
    reading.encode(progress, threads, allow_special, device=device)
    return {
        "documents": reading.documents,
        "bytes": reading.bytes,
        "tokens": reading.tokens[0],
        "skipped": corpus.skipped,
    }
