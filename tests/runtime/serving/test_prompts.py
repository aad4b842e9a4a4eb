"""Offsets, limits, special tokens by name, and streaming."""

import random
from itertools import accumulate, combinations

import pytest
import tiktoken

import bytemill
from bytemill.compiler.model import BpeCompiler
from tests.compat.calls import some_text
from tests.properties.random_texts import random_text
from tests.properties.search import seeds


def check_offsets(tokenizer, reference, text, note):
    expected = reference.encode(text, add_special_tokens=False)
    ids, spans = tokenizer.encode_with_offsets(text, allow_special=True)
    assert ids.tolist() == expected.ids, (note, text)
    assert list(map(tuple, spans.tolist())) == expected.offsets, (note, text)
    starts = list(accumulate((len(character.encode()) for character in text), initial=0))
    in_bytes = tokenizer.encode_with_offsets(text, unit="byte", allow_special=True)[1].tolist()
    for (start, end), (first, last) in zip(in_bytes, expected.offsets, strict=True):
        assert starts[first] <= start <= end <= starts[last], (note, text)


def test_offsets_of_published_tokenizers(published, sample_documents):
    specials = list(published[0].special_tokens)[:5]
    for seed, rng in seeds(150):
        check_offsets(*published, some_text(rng, specials), seed)
    for index, text in enumerate(sample_documents[:8]):
        check_offsets(*published, text, index)


def has_a_token_for_all(model):
    """Otherwise tokenizers drops a character, or moves it, and then shifts the offsets of what follows."""
    if model.byte_fallback:
        return -1 not in model.byte_fallback and not (model.continuing_prefix or model.end_of_word_suffix)
    return model.unknown is not None or (model.byte_level and not BpeCompiler(model).dropped)


def test_offsets_of_random_tokenizers(generated):
    checked = 0
    for seed, tokenizer, reference, alphabet in generated:
        rng = random.Random(seed)
        for _ in range(20 * has_a_token_for_all(tokenizer.spec.model)):
            text = random_text(rng, alphabet, 8)
            try:
                reference.encode(text)
            except BaseException as error:
                assert type(error).__name__ == "PanicException"
                continue
            check_offsets(tokenizer, reference, text, seed)
            checked += 1
    assert checked > 750


def test_offsets_after_a_dropped_byte_are_not_shifted(vocabularies):
    with pytest.warns(bytemill.TokenizerWarning):
        smollm2 = bytemill.load(vocabularies / "smollm2.json")
    assert smollm2.encode_with_offsets("\x04!")[1].tolist() == [[1, 2]]


def test_offsets_of_part_of_a_character_and_of_added_tokens(vocabularies):
    roberta = bytemill.load(vocabularies / "roberta.json")
    spans = roberta.encode_with_offsets("a🙂 b", add_special_tokens=True)[1]
    assert spans.tolist() == [[0, 0], [0, 1], [1, 2], [1, 2], [2, 4], [0, 0]]
    assert roberta.encode_with_offsets("a🙂 b", unit="byte")[1].tolist() == [[0, 1], [1, 3], [3, 5], [5, 7]]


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


def test_a_stream_gives_the_text_in_whole_characters(published):
    tokenizer, reference = published
    for seed, rng in seeds(100):
        ids = tokenizer.encode_list(some_text(rng, list(tokenizer.special_tokens)[:3]), allow_special=True)
        skip, split = rng.random() < 0.5, rng.randint(0, len(ids))
        stream = tokenizer.stream_decoder(skip_special=skip)
        steps = [stream.step(id) for id in ids]
        assert "".join(steps) + stream.finish() == reference.decode(ids, skip), seed
        assert "\ufffd" not in "".join(steps)
        primed = tokenizer.stream_decoder(ids[:split], skip_special=skip)
        assert primed.step(ids[split:]) == "".join(steps[split:]), seed


def test_a_stream_holds_back_at_most_one_character(published):
    tokenizer, _ = published
    stream = tokenizer.stream_decoder(tokenizer.encode("a"))
    ids = tokenizer.encode_list("a" + "\ufffd" * 2000)[1:]
    steps = [stream.step(id) for id in ids]
    assert "".join(steps) == "\ufffd" * 2000 and max(map(len, steps)) < 50
    with pytest.raises(bytemill.Error, match="out of range"):
        stream.step(tokenizer.vocab_size)
