"""Encoding superwords in two steps gives the ids and offsets of tokenizers."""

import pytest
import tokenizers
from msgspec import structs

import bytemill
from bytemill import formats
from bytemill.runtime.compiling import compile_spec
from bytemill.runtime.engine import Engine
from bytemill.runtime.offsets import SpanCollector
from bytemill.spec import Pattern, Split, UnicodeForm
from bytemill.support.records import replace
from tests.properties.search import seeds

WORDS = [
    "a",
    "b",
    "ab",
    "it's",
    "я",
    "中",
    "é",
    *"     ",
    "  ",
    "\xa0",
    ":",
    ",",
    ".",
    "...",
    "\n",
    "/",
    "12",
    "<s>",
]
PATTERNS = [None, r"\p{N}+", r"\n+|, b", r"[.:]+ ?|ab(?! )"]


def theirs(tokenizer):
    return tokenizers.Tokenizer.from_buffer(formats.to_json(tokenizer.spec))


def assert_located_alike(ours, documents, encodings):
    spans = [list(span) for each in encodings for span in each.offsets]
    found = ours.encode_batch(documents, allow_special=True, spans="char", threads=3)
    assert (found.to_lists(), found.spans.tolist()) == ([each.ids for each in encodings], spans)
    opening = ours.encode_batch(documents[:1], allow_special=True, spans="char", limit=9).spans
    assert opening.tolist() == spans[: min(9, len(encodings[0].ids))]
    collector = SpanCollector(ours.engine, ours._options(True), "char", 1, words=True)
    collector.add_texts(documents)
    assert collector.result().words.tolist() == [word for each in encodings for word in each.word_ids]


def test_random_vocabularies_and_patterns_give_the_ids_of_tokenizers():
    in_two_steps = []
    for seed, rng in seeds(30):
        words = [*rng.sample(WORDS, 7), " ", " a"]
        documents = ["".join(rng.choices(words, k=rng.choice([1, 5, 300, 3000]))) for _ in range(20)]
        first, late = rng.choice([4, 20]), rng.choice([3, 60])
        ours = bytemill.train(documents[:9], 257 + first + late, superwords=late, special_tokens=["<s>"])
        if source := rng.choice(PATTERNS):
            ours = bytemill.Tokenizer(
                structs.replace(ours.spec, splitters=(Split(Pattern(source, "tokenizers")),))
            )
        if seed % 3 == 0:
            ours = bytemill.Tokenizer(structs.replace(ours.spec, normalizers=(UnicodeForm("NFKD"),)))
        in_two_steps.append(compile_spec(ours.spec).superwords is not None)
        encodings = theirs(ours).encode_batch(documents)
        expected = [each.ids for each in encodings]
        assert_located_alike(ours, documents, encodings)
        assert ours.encode_batch(documents, allow_special=True).to_lists() == expected, seed
        assert [ours.encode_list(text, allow_special=True) for text in documents] == expected, seed
        assert ours.encode_list(documents[-1], allow_special=True, limit=40) == expected[-1][:40], seed
    assert 2 * sum(in_two_steps) >= len(in_two_steps)  # Some have no merge across a space.


@pytest.fixture(scope="module")
def trained(sample_documents):
    return bytemill.train([*sample_documents[::3], " of the" * 2000], 6000, superwords=2000)


def test_real_text_and_long_runs_give_the_ids_of_tokenizers(trained, sample_text):
    assert compile_spec(trained.spec).superwords is not None
    documents = [sample_text[:400_000], " of the" * 20_000, "of " + "x" * 40_000 + " of the", ""]
    expected = theirs(trained).encode_batch(documents)
    assert trained.encode_batch(documents, threads=3).to_lists() == [each.ids for each in expected]
    assert_located_alike(trained, documents, expected)


def test_chunks_are_those_of_one_step(trained, sample_text):
    in_one_step = bytemill.Tokenizer(
        trained.spec, Engine(replace(compile_spec(trained.spec), superwords=None))
    )
    text = sample_text[:100_000] + " of the" * 3000
    assert trained.chunk(text, 100, overlap=9).tolist() == in_one_step.chunk(text, 100, overlap=9).tolist()


def test_an_ordinary_vocabulary_takes_one_step(trained, vocabularies):
    assert compile_spec(bytemill.load(vocabularies / "mistral.json").spec).superwords is None
    by_words = structs.replace(
        trained.spec, splitters=bytemill.load(vocabularies / "gpt2.json").spec.splitters
    )
    assert compile_spec(by_words).superwords is None
