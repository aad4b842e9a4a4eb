"""Documents to passages that fit a model's limit.

Each library breaks elsewhere, so what is compared is the text that the passages hold, without white space.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from benchmarks.trials.common import Clock, Measurement, checksum, documents, leading

CHARACTERS = 5_000_000
MAX_TOKENS = 512


def _splitter(library: str, vocabulary: str) -> Callable[[list[str]], Any]:
    """Each library's fastest call that gives the chunks' texts."""
    module = import_module(library)
    if library == "bytemill":
        chunk_batch = module.load(vocabulary).chunk_batch
        return lambda texts: [
            [text[start:end] for start, end in spans.tolist()]
            for text, spans in zip(texts, chunk_batch(texts, MAX_TOKENS), strict=True)
        ]
    if library == "chonkie":
        chunker = module.RecursiveChunker(import_module("tokie").Tokenizer.from_json(vocabulary), MAX_TOKENS)
        return lambda texts: chunker.chunk_batch(texts, show_progress=False)
    splitter = module.TextSplitter.from_huggingface_tokenizer_file(vocabulary, MAX_TOKENS)
    return lambda texts: splitter.chunk_all(texts)


def chunks(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    split = _splitter(library, vocabulary)
    split(["first"])
    texts = list(leading(documents(corpus), CHARACTERS))
    with clock.running():
        found = split(texts)
    kept = "".join(each.text if library == "chonkie" else each for passages in found for each in passages)
    yield clock.read(checksum("".join(kept.split()).encode()), len("".join(texts).encode()))
