"""Encoding many documents, in whichever form they come."""

from collections.abc import Callable, Iterable

from bytemill import _kernels
from bytemill.corpus import Batch, Corpus, Documents, as_batches, is_columnar
from bytemill.errors import InvalidTextError
from bytemill.runtime.engine import Engine, gathered, thread_count
from bytemill.runtime.offsets import Located, SpanCollector, SpanUnit
from bytemill.runtime.options import Options
from bytemill.runtime.tokens import Tokens

# Enough for each thread to get many tasks, and little enough to still be in the processor's cache.
_BYTES_PER_THREAD = 2 << 20
_LARGEST_BATCH = 256 << 20


def encode_documents(engine: Engine, documents: Documents, options: Options, threads: int | None) -> Tokens:
    threads = thread_count(threads)
    # A limit is for a whole document, which then may not be spread over batches.
    batches = as_batches(
        documents, None if options.limited else engine, size=_batch_size(threads), threads=threads
    )
    if not is_columnar(documents):
        return Tokens(*gathered(engine.encode_texts(documents, options, threads)))
    output = _kernels.Output(4)
    if isinstance(documents, Corpus) and not options.limited:
        output.reserve(min((documents.size or 0) // 2, 1 << 29))

    def encode(batch: Batch) -> None:
        engine.chosen_by(options).encoder.encode(batch, options, threads, output)
        if batch.unfinished:
            output.drop_last_offset()

    _feed(documents, batches, encode)
    return Tokens(*gathered(output))


def locate_documents(
    engine: Engine, documents: Documents, options: Options, unit: SpanUnit, threads: int | None
) -> Located:
    collector = SpanCollector(engine, options, unit, threads)
    batches = as_batches(documents, None, size=_batch_size(thread_count(threads)))
    if is_columnar(documents):
        _feed(documents, batches, collector.add)
    else:
        collector.add_texts(documents)
    return collector.result()


def _batch_size(threads: int) -> int:
    return min(threads * _BYTES_PER_THREAD, _LARGEST_BATCH)


def _feed(documents: Documents, batches: Iterable[Batch], encode: Callable[[Batch], None]) -> None:
    done = 0
    for batch in batches:
        try:
            encode(batch)
        except InvalidTextError as error:
            if isinstance(documents, Corpus):
                raise documents.explain(error, batch) from None
            raise InvalidTextError(done + error.document, error.offset) from None
        done += len(batch)
