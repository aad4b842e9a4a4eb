"""Encoding many documents, in whichever form they come."""

from bytemill import _kernels
from bytemill.corpus import Corpus, Documents, as_batches, is_columnar
from bytemill.errors import InvalidTextError
from bytemill.runtime.engine import Engine, gathered, thread_count
from bytemill.runtime.options import Options
from bytemill.runtime.tokens import Tokens

_BATCH_SIZE = 32 << 20


def encode_documents(engine: Engine, documents: Documents, options: Options, threads: int | None) -> Tokens:
    # A limit is for a whole document, which then may not be spread over batches.
    batches = as_batches(documents, None if options.limited else engine, size=_BATCH_SIZE)
    if not is_columnar(documents):
        return Tokens(*gathered(engine.encode_texts(documents, options, threads)))
    output, threads, done = _kernels.Output(4), thread_count(threads), 0
    corpus = documents if isinstance(documents, Corpus) else None
    if corpus and not options.limited:
        output.reserve(min((corpus.size or 0) // 2, 1 << 29))
    for batch in batches:
        try:
            engine.encoder.encode(batch, options, threads, output)
        except InvalidTextError as error:
            in_array = InvalidTextError(done + error.document, error.offset)
            raise corpus.explain(error, batch) if corpus else in_array from None
        if batch.unfinished:
            output.drop_last_offset()
        done += len(batch)
    return Tokens(*gathered(output))
