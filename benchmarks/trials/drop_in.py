"""The calls of transformers and tiktoken, lists of Python integers included."""

import json
import shutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.trials.common import Clock, Measurement, documents, leading, lists_digest

CHARACTERS = 10_000_000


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


def tiktoken(clock: Clock, library: str, corpus: str, encoding: str) -> Iterator[Measurement]:
    module = import_module("bytemill.compat.tiktoken" if library == "bytemill" else library)
    tokenizer = module.get_encoding(encoding)
    tokenizer.encode_ordinary_batch(["first"])
    texts = list(leading(documents(corpus), CHARACTERS))
    with clock.running():
        lists = tokenizer.encode_ordinary_batch(texts)
    yield clock.read(lists_digest(lists), len("".join(texts).encode()))
