"""Limits, and special tokens by name."""

import random
from itertools import combinations

import tiktoken

import bytemill
from tests.properties.random_texts import random_text


def check_limits(tokenizer, text, limits, note):
    ids = tokenizer.encode_list(text, allow_special=True)
    before, after = list(tokenizer.spec.before), list(tokenizer.spec.after)
    for limit in limits:
        for given in (text, text.encode()):
            assert tokenizer.encode_list(given, allow_special=True, limit=limit) == ids[:limit], (note, limit)
        options = {"allow_special": True, "add_special_tokens": True, "limit": limit + len(before + after)}
        expected = before + ids[:limit] + after
        assert tokenizer.encode(text, **options).tolist() == expected, (note, limit)
        assert tokenizer.encode_batch([text] * 2, **options).to_lists() == [expected] * 2, (note, limit)


def test_a_limit_gives_the_first_ids(published, sample_text):
    check_limits(published[0], sample_text[:150_000], [0, 1, 7, 300, 5000, 10**6, 10**30], "real text")
    check_limits(published[0], "é" * 70_000, [3], "one word")


def test_limits_of_random_tokenizers(generated):
    for seed, tokenizer, _, alphabet in generated:
        rng = random.Random(seed)
        text = "".join(random_text(rng, alphabet) for _ in range(30))
        check_limits(tokenizer, text, [0, *rng.sample(range(200), 5)], seed)
        check_limits(tokenizer, text * (70_000 // (len(text) + 1) + 1), [rng.randrange(400)], seed)


def test_what_lies_far_past_the_limit_is_not_read(published):
    tokenizer, text = published[0], "naïve words " * 10_000
    expected = tokenizer.encode_list(text)[:50]
    assert tokenizer.encode_list(text.encode() + b"\xff", limit=50) == expected
    assert tokenizer.encode_list(text + "\ud800", limit=50) == expected


def test_special_tokens_by_name():
    tokenizer, reference = bytemill.load("p50k_edit"), tiktoken.get_encoding("p50k_edit")
    names = list(tokenizer.special_tokens)
    text = " a ".join(names) + "".join(names) + "<|endoftext|"
    for size in range(len(names) + 1):
        for allowed in combinations(names, size):
            expected = reference.encode(text, allowed_special=set(allowed), disallowed_special=())
            assert tokenizer.encode_list(text, allow_special=allowed) == expected
            assert tokenizer.encode_batch([text], allow_special=iter(allowed)).to_lists() == [expected]
            assert tokenizer.encode_with_offsets(text, allow_special=allowed)[0].tolist() == expected
            assert tokenizer.count(text, allow_special=set(allowed)) == len(expected)
    assert tokenizer.encode_list(text) == reference.encode_ordinary(text)
