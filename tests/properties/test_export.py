"""What is exported gives the same ids in the library that it is for, or the export is refused."""

import pytest
import tiktoken
import tokenizers

import bytemill
from bytemill.formats import from_json, to_json
from bytemill.formats.rank_writer import to_ranks
from tests.properties.checks import agree, texts_for
from tests.properties.random_texts import random_alphabet
from tests.properties.search import seeds
from tests.properties.test_encoder import NoAnswerError, answered, json_case, ranks_case, sentencepiece_case


def as_json(spec):
    data = to_json(spec)
    assert from_json(data).vocab_size == spec.vocab_size
    theirs = tokenizers.Tokenizer.from_buffer(data)
    return lambda text: theirs.encode(text, add_special_tokens=False).ids


def as_ranks(spec):
    """By way of tokenizer.json, so that the pattern is translated there and back."""
    ranks = to_ranks(from_json(to_json(spec)))
    theirs = tiktoken.Encoding(
        "", pat_str=ranks.pattern, mergeable_ranks=ranks.ranks, special_tokens=ranks.special_tokens
    )
    return lambda text: theirs.encode(text, allowed_special="all")


def try_seed(case, export, rng, label):
    alphabet = random_alphabet(rng)
    try:
        spec = case(rng, alphabet)[0]
        theirs, tokenizer = answered(export)(spec), bytemill.Tokenizer(spec)
        texts = texts_for(rng, alphabet, spec, 25)
        agree(lambda text: tokenizer.encode_list(text, allow_special=True), answered(theirs), texts, label)
    except (bytemill.UnsupportedError, NoAnswerError):
        return False
    return True


@pytest.mark.parametrize(
    ("case", "export"),
    [(json_case, as_json), (ranks_case, as_json), (sentencepiece_case, as_json), (ranks_case, as_ranks)],
)
def test_random_exports(case, export):
    assert sum(try_seed(case, export, rng, f"seed {seed}") for seed, rng in seeds(25)) > 0
