"""The calls of transformers and tiktoken, lists of Python integers included."""

import json
import shutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.trials.common import Clock, Measurement, checksum, documents, leading, lists_digest
from benchmarks.trials.serving import stretches

CHARACTERS = 10_000_000
PASSAGES, BATCHES = 256, 20


def transformers(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    if library in ("fastokens", "snaptokens"):
        import_module(library).patch_transformers()
    from transformers import AutoTokenizer

    shutil.copy(vocabulary, "tokenizer.json")
    Path("tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    tokenizer = AutoTokenizer.from_pretrained(".")
    if library == "bytemill":
        import bytemill

        tokenizer = bytemill.accelerate(tokenizer)
    tokenizer(["first"])
    texts = list(leading(documents(corpus), CHARACTERS))
    with clock.running():
        batch = tokenizer(texts)
        lists = batch["input_ids"] + batch["attention_mask"]
    yield clock.read(lists_digest(lists), len("".join(texts).encode()))


def passages(clock: Clock, library: str, corpus: str, vocabulary: str) -> Iterator[Measurement]:
    """The call that sentence-transformers makes, on batches never seen. It gives arrays, to need no torch."""
    from transformers import PreTrainedTokenizerFast

    names = ["input_ids", "token_type_ids", "attention_mask"]
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=vocabulary, model_input_names=names)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    if library == "bytemill":
        import bytemill

        bytemill.accelerate(tokenizer)
    options = {"padding": True, "truncation": "longest_first", "max_length": 256, "return_tensors": "np"}
    tokenizer(["first"] * PASSAGES, **options)
    texts = stretches(corpus, [300 + 4 * passage for passage in range(PASSAGES)] * BATCHES)
    seconds, digests = 0.0, ""
    for start in range(0, len(texts), PASSAGES):
        with clock.running():
            batch = tokenizer(texts[start : start + PASSAGES], **options)
        seconds += clock.seconds
        digests += checksum(*(batch[name].tobytes() for name in names))
    yield Measurement(seconds / BATCHES, checksum(digests.encode()))


def tiktoken(clock: Clock, library: str, corpus: str, encoding: str) -> Iterator[Measurement]:
    module = import_module("bytemill.compat.tiktoken" if library == "bytemill" else library)
    tokenizer = module.get_encoding(encoding)
    tokenizer.encode_ordinary_batch(["first"])
    texts = list(leading(documents(corpus), CHARACTERS))
    with clock.running():
        lists = tokenizer.encode_ordinary_batch(texts)
    yield clock.read(lists_digest(lists), len("".join(texts).encode()))
