"""Each library's fastest documented calls: to load a tokenizer.json, to encode a prompt, and a corpus."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.trials.common import SEPARATOR, Clock, documents


def load(library: str, vocabulary: str) -> Any:
    module = import_module(library)
    match library:
        case "bytemill":
            return module.load(vocabulary)
        case "fastokens" | "snaptokens":
            return module.Tokenizer.from_file(vocabulary)
        case "tokenizers":
            return module.Tokenizer.from_file(vocabulary).compile()
        case "tokie":
            return module.Tokenizer.from_json(vocabulary)
        case "splintr":
            return module.from_json(vocabulary)
    return module.Tokenizer(vocabulary)


def list_encoder(library: str, tokenizer: Any) -> Callable[[str], Any]:
    """From a string to a list of ids, without those that the post-processor adds."""
    return {
        "bytemill": lambda text: tokenizer.encode_list(text),
        "gigatoken": lambda text: tokenizer.encode(text).tolist(),
        "fastokens": lambda text: tokenizer.encode(text).ids,
        "snaptokens": lambda text: tokenizer.encode(text).ids,
        "tokenizers": lambda text: tokenizer.encode(text, add_special_tokens=False).ids,
        "tokie": lambda text: tokenizer.encode(text, add_special_tokens=False).ids,
        "splintr": lambda text: tokenizer.encode_raw(text),
        "tuetoken": lambda text: tokenizer.encode_ordinary(text),
        "nanotoken": lambda text: tokenizer.encode(text, add_special_tokens=False).tolist(),
    }[library]


def gigatoken_ids(tokenizer: Any, source: Any) -> tuple[Any, Any]:
    layout = tokenizer.encode_files(source, parallel=len(os.sched_getaffinity(0)) > 1).layout
    return layout.content.data, layout.offsets.data


def encode_corpus(clock: Clock, library: str, tokenizer: Any, corpus: str) -> tuple[Any, Any]:
    """The ids of all documents, and where each starts. The peers match special tokens, so bytemill does."""
    module = import_module(library)
    match library:
        case "bytemill":
            source = module.Corpus
            with clock.running():
                tokens = tokenizer.encode_batch(source(corpus, separator=SEPARATOR), allow_special=True)
            return tokens.ids, tokens.offsets
        case "gigatoken":
            import_module("awkward")  # It would be imported on the clock.
            with clock.running():
                return gigatoken_ids(tokenizer, module.TextFileSource([corpus], separator=SEPARATOR))
        case "tokie":
            with clock.running():
                ids, offsets = tokenizer.encode_files([corpus], SEPARATOR.encode())
            return ids, offsets
        case "nanotoken":
            with clock.running():
                source = module.TextFileSource(corpus, separator=SEPARATOR)
                ragged = tokenizer.encode_files(source, add_special_tokens=False)
            return ragged.ids, ragged.offsets
    return _encode_strings(clock, library, tokenizer, list(documents(corpus)))


def _encode_strings(clock: Clock, library: str, tokenizer: Any, texts: list[str]) -> tuple[Any, Any]:
    """A library that reads no files is handed strings before the clock starts."""
    match library:
        case "tuetoken":
            with clock.running():
                buffers = tokenizer.encode_ordinary_to_buffer(texts)
            return buffers["data"], buffers["offsets"]
        case "tokenizers":
            with clock.running():
                encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
            ids = np.concatenate([np.from_dlpack(each.ids_dlpack).astype(np.uint32) for each in encodings])
            return ids, np.cumsum([0, *map(len, encodings)])
    with clock.running():
        flat, bounds = tokenizer.encode_batch_flat(texts)
    return np.frombuffer(flat, np.uint32), np.frombuffer(bounds, np.int64)
