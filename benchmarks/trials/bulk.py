"""Whole corpora: to ids in memory, to shards on disk, and back to text."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.trials.common import (
    SEPARATOR,
    Clock,
    Measurement,
    checksum,
    documents,
    leading,
    lists_digest,
    process_memory,
    ragged_digest,
)
from benchmarks.trials.libraries import encode_corpus, gigatoken_ids, list_encoder, load

DECODED_CHARACTERS = 50_000_000


def encode(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """A file to uint32 ids."""
    ids, offsets = encode_corpus(clock, library, load(library, vocabulary), corpus)
    yield clock.read(ragged_digest(ids, np.diff(offsets)), os.path.getsize(corpus))


def offsets(
    clock: Clock, library: str, corpus: str, vocabulary: str, spans: str | None
) -> Iterator[Measurement]:
    """A file to ids, with their spans or without."""
    from bytemill import Corpus

    tokenizer = load(library, vocabulary)
    with clock.running():
        tokenizer.encode_batch(Corpus(corpus, separator=SEPARATOR), allow_special=True, spans=spans)
    yield clock.read(size=os.path.getsize(corpus))


def memory(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """What a library adds to a process that has imported NumPy. Nothing here depends on time."""
    before = process_memory("VmRSS")
    tokenizer = load(library, vocabulary)
    digest = lists_digest([list_encoder(library, tokenizer)("Hello, world")])
    yield Measurement(0, digest, memory=process_memory("VmHWM") - before, row="peak while loading")
    yield Measurement(0, digest, memory=process_memory("VmRSS") - before, row="held once loaded")
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is held.
    ids, offsets = encode_corpus(clock, library, tokenizer, corpus)
    digest = ragged_digest(ids, np.diff(offsets))
    yield Measurement(0, digest, memory=clock.memory - before, row="peak while encoding")


def copy(clock: Clock, library: str, corpus: str, reuse: bool, **_: str) -> Iterator[Measurement]:
    """One thread copies the corpus from memory, into new pages or into ones that it has used."""
    source = np.fromfile(corpus, np.uint8)
    target = source.copy() if reuse else np.empty_like(source)
    with clock.running():
        np.copyto(target, source)
    yield clock.read(size=len(source))


def decode(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    tokenizer = load(library, vocabulary)
    ids = tokenizer.encode("".join(leading(documents(corpus), DECODED_CHARACTERS)))
    to_bytes = tokenizer.decode_bytes if library == "bytemill" else tokenizer.decode
    to_bytes(ids[:1])
    with clock.running():
        data = to_bytes(ids)
    yield clock.read(checksum(data), len(data))


def shards(
    clock: Clock,
    library: str,
    corpus: str,
    vocabulary: str,
    separator: str | None = None,
    format: str | None = None,
) -> Iterator[Measurement]:
    """A file to bare ids on disk, in the narrowest type. Only bytemill adds end-of-text tokens."""
    tokenizer = load(library, vocabulary)
    dtype = np.uint16 if tokenizer.vocab_size <= 1 << 16 else np.uint32
    output = Path("shards")
    if library == "bytemill":
        import pyarrow.parquet  # noqa: F401 (bytemill would import it on the clock)

        from bytemill import Corpus
        from bytemill.shards import write_shards

        with clock.running():
            write_shards(Corpus(corpus, separator=separator, format=format), tokenizer, output)
        ids = np.concatenate([np.fromfile(path, dtype) for path in sorted(output.glob("*.bin"))])
        ids = ids[ids != ids[-1]]
    else:
        import awkward  # noqa: F401 (gigatoken would import it on the clock)
        from gigatoken import JsonlFileSource, ParquetFileSource

        source = (ParquetFileSource if corpus.endswith(".parquet") else JsonlFileSource)([corpus])
        with clock.running():
            ids = gigatoken_ids(tokenizer, source)[0].astype(dtype, copy=False)
            ids.tofile(output)
    yield clock.read(checksum(ids))
