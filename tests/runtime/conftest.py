import json
import warnings

import pytest
import tokenizers

import bytemill
from tests.properties.random_texts import random_alphabet
from tests.properties.random_tokenizers import random_json
from tests.properties.search import seeds


def quietly_loaded(source):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bytemill.TokenizerWarning)
        return bytemill.load(source, drop_unknown=True)


@pytest.fixture(scope="session", params=["gpt2", "smollm2", "roberta", "qwen", "mistral"])
def published(request, vocabularies):
    """Ours, and that of tokenizers without the post-processor, which may trim offsets."""
    path = vocabularies / f"{request.param}.json"
    reference = tokenizers.Tokenizer.from_file(str(path))
    reference.post_processor = None
    return quietly_loaded(path), reference


@pytest.fixture(scope="session")
def generated():
    """Rows of a seed, our tokenizer, that of tokenizers, and the parts to make texts of."""
    rows = []
    for seed, rng in seeds(60):
        alphabet = random_alphabet(rng)
        file = random_json(rng, alphabet)
        try:
            reference = tokenizers.Tokenizer.from_str(json.dumps(file))
        except BaseException:  # A file that tokenizers refuses, or panics on.
            continue
        try:
            tokenizer = quietly_loaded(reference)
        except bytemill.UnsupportedError:
            continue
        normal = [tokenizer.engine.pipeline.normalize(t.content) for t in tokenizer.spec.added_tokens]
        if len(set(normal)) < len(normal):
            continue  # Which of them tokenizers finds is arbitrary.
        rows.append((seed, tokenizer, reference, alphabet + [t["content"] for t in file["added_tokens"]]))
    assert len(rows) > 50
    return rows


@pytest.fixture(scope="session")
def gpt2(vocabularies):
    return bytemill.load(vocabularies / "gpt2.json")
