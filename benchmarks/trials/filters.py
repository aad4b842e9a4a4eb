"""Kept fields and the filters of `mix`, as whole commands beside `encode`, and datatrove's n-gram filter."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash

from benchmarks.trials.common import Clock, Measurement, checksum, command, documents, leading

_ENCODE = ["encode", "records.jsonl", "-t"]
_KEEP = ["--keep", "score,language,url"]


def write_inputs(corpus: str, characters: int, items: int) -> int:
    """Writes records with three fields, and benchmark items of 30 words. Returns the bytes of text.

    The corpus is repeated as far as needed, with a number before each copy of a document. One record in 20
    repeats the one before. One item in 100 is a passage of the corpus, and the others are random words.
    """
    texts, rng, size = list(leading(documents(corpus), characters)), random.Random(0), 0
    with open("records.jsonl", "w", encoding="utf-8") as file:
        for number in range(len(texts) * max(1, round(characters / sum(map(len, texts))))):
            own = number - (number % 20 == 19)
            text = f"{own} {texts[own % len(texts)]}"
            fields = {
                "score": rng.randrange(60) / 10,
                "language": "en",
                "url": f"https://example.com/{number}",
            }
            size += len(text.encode())
            file.write(json.dumps({"text": text, **fields}, ensure_ascii=False) + "\n")
    words = [word for text in leading(texts, 5_000_000) for word in text.split()]
    with open("items.jsonl", "w", encoding="utf-8") as file:
        for number in range(items):
            start = rng.randrange(len(words))
            chosen = rng.choices(words, k=30) if number % 100 else words[start : start + 30]
            file.write(json.dumps({"text": " ".join(chosen)}) + "\n")
    return size


def commands(
    clock: Clock, library: str, corpus: str, vocabulary: str, work: str, characters: int, items: int
) -> Iterator[Measurement]:
    size = write_inputs(corpus, characters, items)
    if work in ("where", "decontaminate"):
        command(*_ENCODE, vocabulary, *(_KEEP if work == "where" else ()), "-o", "ids")
    arguments = {
        "encode": [*_ENCODE, vocabulary],
        "keep": [*_ENCODE, vocabulary, *_KEEP],
        "where": ["mix", "ids", "--where", "score >= 3", "--dedup"],
        "decontaminate": ["mix", "ids", "--decontaminate", "items.jsonl"],
    }
    clock.await_turn()
    measurement = command(*arguments[work], "-o", "out")
    measurement.size = size
    yield measurement


def against_datatrove(
    clock: Clock, library: str, corpus: str, vocabulary: str, characters: int, items: int
) -> Iterator[Measurement]:
    """On one core. Ours is the whole command; datatrove only loads an index, and judges texts in memory.

    The two count words differently and so drop different documents. Their digest is only that of the input.
    """
    size = write_inputs(corpus, characters, items)
    if library == "bytemill":
        for measurement in commands(clock, library, corpus, vocabulary, "decontaminate", characters, items):
            measurement.digest = checksum(Path("records.jsonl").read_bytes())
            yield measurement
        return
    from datatrove.data import Document
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
    from datatrove.utils.text import ngrams, simplify_text
    from datatrove.utils.word_tokenizers import WordTokenizer

    class Spaces(WordTokenizer):  # type: ignore[misc]
        """Quicker than its default, which is spaCy."""

        word_tokenize = sent_tokenize = span_tokenize = staticmethod(str.split)

    def texts_of(name: str) -> list[str]:
        return [json.loads(line)["text"] for line in Path(name).read_bytes().splitlines()]

    Path("index").mkdir()
    step = NGramsDecontFilter("index", NGramsDecontConfig(n_grams=13), language=Spaces())
    step.hash_func = lambda text: xxhash.xxh64_intdigest(text.encode())  # xxhash 4 refuses its strings.
    words = (simplify_text(text, step.config.norm_config).split() for text in texts_of("items.jsonl"))
    hashes = {step.hash_func(" ".join(gram)) for own in words for gram in ngrams(own, 13)}
    np.array(list(hashes), step.config.hash_config.np_descr).tofile("index/items.index.hashes")
    records = [Document(text, "") for text in texts_of("records.jsonl")]
    with clock.running():
        for record in records:
            step.filter(record)
    yield clock.read(checksum(Path("records.jsonl").read_bytes()), size)
