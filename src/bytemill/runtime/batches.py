"""Encoding many documents, in whichever form they come."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bytemill import _kernels
from bytemill.corpus import Batch, Corpus, Documents, Driver
from bytemill.corpus.batch import BATCH_SIZE, Offsets
from bytemill.corpus.buffers import borrow
from bytemill.corpus.documents import as_batches, is_columnar, refuse_others
from bytemill.corpus.driver import LARGEST_BATCH
from bytemill.errors import InvalidTextError
from bytemill.runtime.engine import Engine, Texts, gathered, thread_count
from bytemill.runtime.offsets import Located, SpanCollector, SpanUnit
from bytemill.runtime.options import Options
from bytemill.runtime.tokens import Tokens

Width = type[np.uint16 | np.uint32]
# Some ids, and where the documents that end among them do so.
Ids = tuple[NDArray[Any], Offsets]

# The ids that a batch is given room for. The kernels allocate their own if more come.
_MOST_ROOM = LARGEST_BATCH

# For `compare`. NumPy would take several passes, or hold the GIL.
add_uses, count_words = _kernels.add_uses, _kernels.count_words


def encode(engine: Engine, texts: Batch | Texts, options: Options, threads: int, dtype: Width) -> Ids:
    """Encodes one batch. Every job's threads call the engine here."""
    room, unfinished = _MOST_ROOM, False
    if isinstance(texts, Batch):
        # Few texts have more ids than bytes, and only the part of the buffer that is written takes memory.
        size = texts.ends.item(-1) - texts.starts.item(0) if len(texts) else 0
        room, unfinished = min(room, size + 2 * len(texts)), texts.unfinished
    out = borrow(room * (2 if dtype is np.uint16 else 4))
    ids, offsets = engine.encode_flat(texts, options, threads=threads, dtype=dtype, out=out)
    return ids, offsets[1 : len(offsets) - unfinished]


def holds_byte(batch: Batch, byte: int) -> bool:
    """Returns whether a byte occurs in a batch's documents, or between them."""
    return len(_kernels.find_all(batch.data[batch.starts[0] : batch.ends[-1]], bytes([byte]))) > 0


def white_space(text: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Returns for each byte of UTF-8 whether it belongs to the white space of `str.split`."""
    _kernels.mark_white_space(text, marks := borrow(len(text)))
    return marks.view(bool)


def encode_documents(engine: Engine, documents: Documents, options: Options, threads: int | None) -> Tokens:
    threads = thread_count(threads)
    if isinstance(documents, Corpus):
        _encode_corpus(engine, documents, options, threads, output := _kernels.Output(4))
    elif is_columnar(documents):
        encoder, output = engine.chosen_by(options).encoder, _kernels.Output(4)
        batches = as_batches(documents, threads * BATCH_SIZE)
        _feed(documents, batches, lambda batch: encoder.encode(batch, options, threads, output))
    else:
        output = engine.encode_texts(refuse_others(documents), options, threads)
    return Tokens(*gathered(output))


def _encode_corpus(
    engine: Engine, corpus: Corpus, options: Options, threads: int, output: _kernels.Output
) -> None:
    """A batch's place in the output is known once those before it are encoded. Any thread then copies it."""
    if not options.limited:
        output.reserve(min((corpus.size or 0) // 2, 1 << 29))
    # A limit is for a whole document, which then may not be spread over batches.
    cuts = None if options.limited else engine
    with Driver(threads) as driver:
        batches = driver.run(
            corpus, lambda batch, share: encode(engine, batch, options, share, np.uint32), cuts
        )
        placed = ((output.claim(len(ids), ends), ids) for ids, ends in (done.result for done in batches))
        deque(driver.map(lambda place: output.fill(*place), placed), maxlen=0)


def locate_documents(
    engine: Engine, documents: Documents, options: Options, measure: SpanUnit, threads: int | None
) -> Located:
    collector, threads = SpanCollector(engine, options, measure, threads), thread_count(threads)
    if isinstance(documents, Corpus):
        # The collector shares out each batch itself, so the driver only reads ahead.
        with Driver(-(-threads // 2) + (threads > 1)) as driver:
            read = driver.run(documents, lambda batch, _: batch, weigh=lambda batch: len(batch.data))
            _feed(documents, (done.result for done in read), collector.add)
        return collector.result()
    if is_columnar(documents):
        _feed(documents, as_batches(documents, threads * BATCH_SIZE), collector.add)
    else:
        collector.add_texts(refuse_others(documents))
    return collector.result()


def _feed(documents: Documents, batches: Iterator[Batch], add: Callable[[Batch], None]) -> None:
    done = 0
    for batch in batches:
        try:
            add(batch)
        except InvalidTextError as error:
            if isinstance(documents, Corpus):
                raise documents.explain(error, batch) from None
            raise error.after(done) from None
        done += len(batch)
