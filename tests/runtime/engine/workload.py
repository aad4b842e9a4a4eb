"""python -m tests.runtime.engine.workload VOCABULARIES prints the instruction set, and each part's digest."""

import hashlib
import json
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import bytemill
from bytemill import _kernels
from bytemill.formats import from_json
from bytemill.runtime.engine import instruction_set
from tests.properties.checks import all_cuts, texts_for
from tests.properties.random_texts import of_size, random_alphabet, random_text
from tests.properties.random_tokenizers import random_json
from tests.properties.search import seeds
from tests.runtime.engine.test_invalid_text import EDGES
from tests.runtime.engine.test_sizes import LONG, SHORT, UNITS


def outcome(tokenizer, texts):
    """Twice, so that the second time is from the cache."""
    parts = [tokenizer.encode_batch(texts, allow_special=True, threads=2) for _ in range(2)]
    cuts = all_cuts(tokenizer.engine, np.frombuffer("".join(texts[-20:]).encode(), np.uint8))
    narrow = tokenizer.engine.encode_flat(texts, dtype=np.uint16)[0] if tokenizer.vocab_size < 2**16 else []
    return [*(part.ids for part in parts), parts[0].offsets, cuts, narrow]


def outcomes(vocabularies):
    texts = [of_size(unit, size) for unit in UNITS for size in SHORT + LONG]
    texts += [Path(module.__file__).read_text("utf-8") for module in (json.decoder, warnings)]
    texts += [random_text(rng, random_alphabet(rng), 200) for _, rng in seeds(300)]
    for name in ("gpt2.json", "modernbert.json", "cl100k_base.tiktoken", "mistral-v3.model"):
        yield name, outcome(bytemill.load(vocabularies / name, drop_unknown=True), texts)
    for seed, rng in seeds(15):
        with suppress(bytemill.UnsupportedError):
            spec = from_json(json.dumps(random_json(rng, alphabet := random_alphabet(rng))))
            yield seed, outcome(bytemill.Tokenizer(spec, drops=True), texts_for(rng, alphabet, spec, 100))
    damaged = [
        of_size("é中a😀", rng.randrange(200)).encode()
        + bytes(rng.choices(EDGES, k=3))
        + b"a" * rng.randrange(99)
        for _, rng in seeds(5000)
    ]
    yield "invalid", [_kernels.invalid_places(damaged)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", bytemill.TokenizerWarning)
    print(instruction_set())
    for label, arrays in outcomes(Path(sys.argv[1])):
        print(label, *(hashlib.sha256(np.array(each, np.int64).data).hexdigest()[:16] for each in arrays))
