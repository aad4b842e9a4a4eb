"""Whole corpora: to ids in memory, to shards on disk, and back to text."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.trials.common import (
    SEPARATOR,
    Clock,
    Measurement,
    checksum,
    documents,
    leading,
    load,
    ragged_digest,
)

DECODED_CHARACTERS = 50_000_000


def gigatoken_ids(tokenizer: Any, source: Any) -> tuple[Any, Any]:
    layout = tokenizer.encode_files(source, parallel=len(os.sched_getaffinity(0)) > 1).layout
    return layout.content.data, layout.offsets.data


def encode(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """A file to uint32 ids. A library that reads no files is handed strings before the clock starts.

    The peers always match special tokens, so bytemill is told to.
    """
    tokenizer = load(library, vocabulary)
    if library == "bytemill":
        from bytemill import Corpus

        with clock.running():
            tokens = tokenizer.encode_batch(Corpus(corpus, separator=SEPARATOR), allow_special=True)
        ids, offsets = tokens.ids, tokens.offsets
    elif library == "gigatoken":
        import awkward  # noqa: F401 (gigatoken would import it on the clock)
        from gigatoken import TextFileSource

        with clock.running():
            ids, offsets = gigatoken_ids(tokenizer, TextFileSource([corpus], separator=SEPARATOR))
    elif library == "fastokens":
        texts = list(documents(corpus))
        with clock.running():
            flat, bounds = tokenizer.encode_batch_flat(texts)
        ids, offsets = np.frombuffer(flat, np.uint32), np.frombuffer(bounds, np.int64)
    else:
        texts = list(documents(corpus))
        with clock.running():
            encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
        ids = np.concatenate([np.from_dlpack(each.ids_dlpack).astype(np.uint32) for each in encodings])
        offsets = np.cumsum([0, *map(len, encodings)])
    yield clock.read(ragged_digest(ids, np.diff(offsets)), os.path.getsize(corpus))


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
    clock: Clock, library: str, corpus: str, vocabulary: str, separator: str | None = None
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
            write_shards(Corpus(corpus, separator=separator), tokenizer, output)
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
