"""Offsets of batches, through the caches and the threads."""

import random

import numpy as np
import pyarrow
import pytest

import bytemill
from bytemill.runtime.offsets import locate_texts
from tests.properties.random_texts import random_text


@pytest.fixture(scope="module")
def documents(sample_documents):
    """With one that several threads share, one longer than a tile without a cut, and some long tokens."""
    some = sample_documents[:25]
    return [
        *some,
        "",
        " é ".join(some * 3)[:150_000],
        "x" * 20_000 + " 中文",
        "a" + " " * 700 + "=" * 300,
        "",
    ]


def test_a_batch_has_the_offsets_of_tokenizers(published, documents):
    tokenizer, reference = published
    expected = reference.encode_batch(documents)
    for threads in (1, 3):  # The second time, from the caches.
        tokens = tokenizer.encode_batch(documents, allow_special=True, threads=threads, spans="char")
        assert tokens.to_lists() == [each.ids for each in expected]
        assert np.array_equal(tokens.spans, [span for each in expected for span in each.offsets])
    found = locate_texts(tokenizer.engine, documents, tokenizer._options(True), "char", words=True)
    assert found.words.tolist() == [word for each in expected for word in each.word_ids]
    assert np.array_equal(found.spans, tokens.spans)


@pytest.mark.parametrize("unit", ["char", "byte"])
def test_every_form_of_input_with_a_limit_and_added_tokens(published, documents, unit):
    tokenizer = published[0]
    before, after = len(tokenizer.spec.before), len(tokenizer.spec.after)
    for given in (documents, iter(documents), pyarrow.array(documents)):
        tokens = tokenizer.encode_batch(given, add_special_tokens=True, limit=40, spans=unit)
        for number, text in enumerate(documents):
            own = tokenizer.encode_with_offsets(text, unit=unit)[1][: 40 - before - after].tolist()
            assert tokens[number : number + 1].spans.tolist() == [[0, 0]] * before + own + [[0, 0]] * after
    assert np.array_equal(tokens[::-2][:1].spans, tokens[-1:].spans)


def test_the_caches_change_no_offset(generated):
    """Asking for words takes every piece through the model afresh."""
    for seed, tokenizer, _, alphabet in generated:
        rng = random.Random(seed)
        texts = [random_text(rng, alphabet, 60) for _ in range(20)]
        options = tokenizer._options(True)
        cached, afresh = (
            locate_texts(tokenizer.engine, texts, options, "char", words=each) for each in (False, True)
        )
        assert np.array_equal(cached.ids, tokenizer.encode_batch(texts, allow_special=True).ids), seed
        assert np.array_equal(cached.spans, afresh.spans), seed


def test_a_corpus_and_mistakes(vocabularies, tmp_path):
    tokenizer = bytemill.load(vocabularies / "gpt2.json")
    (tmp_path / "a.txt").write_text("né là|one two", encoding="utf-8")
    tokens = tokenizer.encode_batch(bytemill.Corpus(tmp_path / "a.txt", separator="|"), spans="char")
    assert tokens[1:].spans.tolist() == [[0, 3], [3, 7]] and tokens[:1].spans[-1, 1] == 5
    assert tokenizer.encode_batch(["a"]).spans is None
    assert tokenizer.encode_batch([], spans="byte").spans.shape == (0, 2)
    with pytest.raises(bytemill.Error, match="spans must be 'char' or 'byte'"):
        tokenizer.encode_batch(["a"], spans="word")
    with pytest.raises(bytemill.InvalidTextError, match="document 1"):
        tokenizer.encode_batch(["a", b"\xff"], spans="byte")
