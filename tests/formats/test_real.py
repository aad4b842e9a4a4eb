"""Every real vocabulary against its reference, on the cases and on a sample of real text."""

import re

import numpy as np
import pytest

import bytemill
from bytemill.formats import to_json
from bytemill.patterns import resolve
from tests.formats.references import FILES, Tiktoken, Tokenizers, reference_for, short_texts
from tests.properties.checks import all_cuts, encode_in_parts, lists

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning", "ignore::FutureWarning")


def check(tokenizer, reference, texts):
    encoded = lists(tokenizer.encode_batch(texts, allow_special=reference.allow_special))
    for text, ids, expected in zip(texts, encoded, reference.encode(texts), strict=True):
        same = ids == expected  # pytest would take minutes to compare long lists for display
        assert same, ascii(text[:100])
        same = tokenizer.decode(ids, skip_special=reference.skip_special) == reference.decode(ids)
        assert same, ascii(text[:100])


@pytest.mark.parametrize("name", FILES)
def test_ids_text_and_cuts(vocabularies, cases, sample_documents, name):
    tokenizer, reference = (
        bytemill.load(vocabularies / name, drop_unknown=True),
        reference_for(vocabularies / name),
    )
    check(tokenizer, reference, short_texts(cases) + [text[:2500] for text in sample_documents[:40]])

    # Without cuts the ids would be right, but one document would get no threads and no bound on memory.
    text = "\n\n".join(text[:300] for text in sample_documents[:30])
    data = np.frombuffer(text.encode(), np.uint8)
    cuts = all_cuts(tokenizer.engine, data)
    assert len(cuts) > len(data) / 50
    assert [encode_in_parts(tokenizer.engine, data, cuts, False)] == reference.encode([text])


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_long_runs(vocabularies, cases, name):
    """At full length, except that tiktoken panics on a million spaces and a letter."""
    tokenizer, reference = (
        bytemill.load(vocabularies / name, drop_unknown=True),
        reference_for(vocabularies / name),
    )
    for case in (case for case in cases if "unit" in case):
        try:
            check(tokenizer, reference, [case["text"]])
        except BaseException as error:
            if reference.library == "tokenizers" or not re.search("StackOverflow|Max stack size", str(error)):
                raise
            assert tokenizer.decode(tokenizer.encode(case["text"])) == case["text"]


@pytest.mark.parametrize(
    "name",
    [
        name
        if name in ("roberta.json", "p50k_base.tiktoken", "mistral-v1.model")
        else pytest.param(name, marks=pytest.mark.slow)
        for name in FILES
        if name != "mistral-v3.model"  # refused below
    ],
)
def test_what_is_saved_gives_the_same_ids(vocabularies, cases, sample_documents, name, tmp_path):
    original, texts = (
        bytemill.load(vocabularies / name, drop_unknown=True),
        short_texts(cases) + sample_documents[:10],
    )
    original.save(tmp_path)
    saved = bytemill.load(tmp_path, drop_unknown=True)
    for options in ({}, {"add_special_tokens": True}):
        assert lists(saved.encode_batch(texts, **options)) == lists(original.encode_batch(texts, **options))
    assert (saved.special_tokens, saved.eos_id) == (original.special_tokens, original.eos_id)
    check(saved, Tokenizers(tmp_path / "tokenizer.json"), texts)


def test_pieces_that_tokenizers_would_match_differently_are_saved_for_sentencepiece(
    vocabularies, cases, tmp_path
):
    original = bytemill.load(vocabularies / "mistral-v3.model")
    with pytest.raises(bytemill.UnsupportedError, match="user-defined piece"):
        to_json(original.spec)
    original.save(tmp_path)
    check(original, reference_for(tmp_path / "tokenizer.model"), short_texts(cases))


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("modernbert.json", "a  [MASK]", [66, 50284]),
        ("pythia.json", "x\u0301\u1df9", [89, 136, 212, 157, 117, 119]),
        ("gpt2.json", "\U000323b0's", [172, 110, 236, 108, 6, 82]),
        ("mistral-v1.model", "a <s> b", [264, 523, 28713, 28767, 287]),
    ],
)
def test_where_other_fast_tokenizers_go_wrong(vocabularies, name, text, ids):
    assert bytemill.load(vocabularies / name).encode_list(text, allow_special=name.endswith("json")) == ids


def test_an_id_in_a_gap_or_past_the_end_is_an_error():
    tokenizer = bytemill.load("cl100k_base")
    for id in (100256, 100277, -1, 2**40):
        with pytest.raises(bytemill.Error, match=str(id)):
            tokenizer.decode([1, id])


KIMI_WORD = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lo}\p{M}&&[^\p{Han}]]*[\p{Ll}\p{Lo}\p{M}&&[^\p{Han}]]+"


@pytest.mark.parametrize(
    "pattern", ["nanochat", rf"[\p{{Han}}]+|{KIMI_WORD}|\p{{N}}{{1,3}}|\s+(?!\S)|\s+|\S"]
)
def test_ranks_with_another_pattern(vocabularies, cases, sample_documents, pattern):
    path = vocabularies / "p50k_base.tiktoken"
    reference = Tiktoken(path, resolve(pattern).source)
    check(bytemill.load(path, pattern=pattern), reference, short_texts(cases) + sample_documents[:20])
