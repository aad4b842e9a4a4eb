"""Offsets of texts and of batches, through the caches and the threads."""

import random
from itertools import accumulate

import numpy as np
import pyarrow
import pytest

import bytemill
from bytemill.compiler.bpe import BpeCompiler
from bytemill.runtime.offsets import locate_texts
from tests.compat.calls import some_text
from tests.properties.random_texts import random_text
from tests.properties.search import seeds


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
    return model.unknown is not None or (model.byte_level and not BpeCompiler(model).may_drop)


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
    smollm2 = bytemill.load(vocabularies / "smollm2.json", drop_unknown=True)
    assert smollm2.encode_with_offsets("\x04!")[1].tolist() == [[1, 2]]


def test_offsets_of_part_of_a_character_and_of_added_tokens(vocabularies):
    roberta = bytemill.load(vocabularies / "roberta.json")
    spans = roberta.encode_with_offsets("a🙂 b", add_special_tokens=True)[1]
    assert spans.tolist() == [[0, 0], [0, 1], [1, 2], [1, 2], [2, 4], [0, 0]]
    assert roberta.encode_with_offsets("a🙂 b", unit="byte")[1].tolist() == [[0, 1], [1, 3], [3, 5], [5, 7]]
