"""Encoding superwords in two steps gives the ids of tokenizers."""

import pytest
import tokenizers
from msgspec import structs

import bytemill
from bytemill import formats
from bytemill.runtime.compiling import compile_spec
from bytemill.spec import Pattern, Split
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
        in_two_steps.append(compile_spec(ours.spec).superwords is not None)
        expected = [each.ids for each in theirs(ours).encode_batch(documents)]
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


def test_an_ordinary_vocabulary_takes_one_step(trained, vocabularies):
    assert compile_spec(bytemill.load(vocabularies / "mistral.json").spec).superwords is None
    by_words = structs.replace(
        trained.spec, splitters=bytemill.load(vocabularies / "gpt2.json").spec.splitters
    )
    assert compile_spec(by_words).superwords is None
