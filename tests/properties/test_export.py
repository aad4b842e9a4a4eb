"""What is exported gives the same ids in the library that it is for, or the export is refused."""

from collections import Counter

import pytest
import tiktoken
import tokenizers

import bytemill
from bytemill.formats import from_json, to_json
from bytemill.formats.tiktoken.writer import to_ranks
from tests.properties.checks import agree, texts_for
from tests.properties.random_texts import random_alphabet
from tests.properties.search import require_share, seeds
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
        theirs = answered(export)(spec)
    except bytemill.UnsupportedError:
        return "refused"
    except NoAnswerError:
        return "unanswered"
    # What could be exported must also run on our engine.
    tokenizer, texts = bytemill.Tokenizer(spec, drops=True), texts_for(rng, alphabet, spec, 25)
    try:
        agree(lambda text: tokenizer.encode_list(text, allow_special=True), answered(theirs), texts, label)
    except NoAnswerError:
        return "unanswered"
    return "compared"


@pytest.mark.parametrize(
    ("case", "export", "count", "share"),
    [
        (json_case, as_json, 25, 0.95),
        (ranks_case, as_json, 25, 0.84),
        # tokenizer.json cannot express most of these, for their equal scores or user-defined pieces.
        (sentencepiece_case, as_json, 100, 0.18),
        (ranks_case, as_ranks, 25, 0.75),
    ],
)
def test_random_exports(case, export, count, share):
    outcomes = Counter(try_seed(case, export, rng, f"seed {seed}") for seed, rng in seeds(count))
    require_share(outcomes, "compared", share)
