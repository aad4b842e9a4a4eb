"""SuperBPE against a plain trainer of its rules, and samples of sentences."""

import logging
import re
from collections import Counter

import pytest
import regex

import bytemill
from bytemill import Error
from bytemill.training import budget
from bytemill.training.bpe import merger
from tests.properties.search import seeds
from tests.reference import trainer as reference
from tests.training.helpers import assert_loads_alike, merges_of, pieces_of, tokens_in

SECOND = regex.compile(r"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))")
WORDS = [
    "a",
    "b",
    "ab",
    "it's",
    "я",
    "中",
    " ",
    " ",
    " ",
    " ",
    "  ",
    ":",
    ": ",
    ".",
    "...",
    "\n",
    "12",
    "<s>",
]


def sentences_of(documents):
    passages = (passage for text in documents for passage in text.split("<s>"))
    return Counter(piece.encode() for passage in passages for piece in SECOND.split(passage) if piece)


def test_merges_equal_the_references():
    for seed, rng in seeds(25):
        documents = ["".join(rng.choices(WORDS, k=40)) for _ in range(6)] + ["a b a b a b a b: a"] * 5
        first, superwords = rng.choice([0, 4, 12]), rng.choice([1, 40])
        pattern, ties = rng.choice(["gpt4", "gpt2", "o200k"]), rng.choice(["ids", "huggingface", "bytes"])
        options = {"pattern": pattern, "ties": ties, "special_tokens": ["<s>"]}
        ours = bytemill.train(iter(documents), 257 + first + superwords, superwords=superwords, **options)
        pieces = pieces_of(documents, pattern, ["<s>"]), sentences_of(documents)
        assert merges_of(ours) == reference.train_superwords(*pieces, first + superwords, superwords, ties), (
            seed
        )


def test_superwords_shorten_text_in_every_library(texts, tmp_path):
    ours, plain = bytemill.train(texts[0], 4000, superwords=1000), bytemill.train(texts[0], 4000)
    assert merges_of(ours)[:2744] == merges_of(plain)[:2744] and b" of the" in ours.spec.model.tokens()
    assert tokens_in(ours, texts[0]) < 0.97 * tokens_in(plain, texts[0])
    assert ours.decode(ours.encode("".join(texts[1]))) == "".join(texts[1])
    assert_loads_alike(ours, tmp_path, texts[1])


def test_a_long_file_is_cut_only_where_both_patterns_allow(sample_text, tmp_path):
    (tmp_path / "a.txt").write_text(text := sample_text * 4, "utf-8", newline="")
    whole = bytemill.tally([text], tmp_path / "whole", superwords=1)
    for name, more in (("read", {}), ("in-units", {"checkpoint": tmp_path / "kept", "unit_size": 500_000})):
        parts = bytemill.tally(bytemill.Corpus(tmp_path / "a.txt"), tmp_path / name, superwords=1, **more)
        assert list(parts.items()) == list(whole.items())
    assert len(list((tmp_path / "kept").glob("unit-*"))) > 5


@pytest.fixture
def dear_cells(monkeypatch, tmp_path):
    monkeypatch.setenv("BYTEMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(merger, "_BYTES_PER_CELL", 1000)
    monkeypatch.setattr(budget, "resident", lambda: 0)
    monkeypatch.setattr(budget, "available", lambda: 10**12)


def test_sentences_are_sampled_by_a_seed_to_fit(texts, vocabularies, dear_cells, caplog):
    documents = [line for text in texts[0] for line in text.splitlines() if line.isascii()]
    options = {"like": bytemill.load(vocabularies / "mistral.json"), "memory": "200MB"}
    with caplog.at_level(logging.WARNING, "bytemill"):
        sample = bytemill.train(documents, 1800, **options)
    share = float(re.search(r"a sample of ([\d.]+)% of the distinct text", caplog.text)[1]) / 100
    assert 45_000 < share * sum(map(len, set(documents))) < 50_300  # which is how many cells fit
    assert sample.spec == bytemill.train(documents[::-1], 1800, threads=3, **options).spec
    assert sample.spec != bytemill.train(documents, 1800, seed=1, **options).spec
    whole = bytemill.train(documents, 1800, like=options["like"])
    assert tokens_in(sample, documents) < 1.05 * tokens_in(whole, documents)


def test_a_sample_keeps_common_pieces_in_proportion(dear_cells):
    # "xy" is in one piece that occurs 20,000 times, and "qz" in 25,000 that occur once.
    documents = ["xy"] * 20_000 + [
        "qz" + chr(0x4E00 + n % 160) + chr(0x5E00 + n // 160) for n in range(25_000)
    ]
    ours = bytemill.train(documents, 256 + 12, superwords=12, pattern=r"[\s\S]", memory="200MB")
    assert merges_of(ours).index((b"q", b"z")) < merges_of(ours).index((b"x", b"y"))


def test_sentences_that_do_not_fit_stop_the_run_unless_a_budget_is_given(texts, dear_cells, monkeypatch):
    monkeypatch.setattr(budget, "available", lambda: 270 * 10**6)
    with pytest.raises(Error, match="With memory, it uses a sample that fits.*counts are kept"):
        bytemill.train(texts[0], 300, superwords=20, min_count=5)
    with pytest.raises(Error, match="too long for a sample"):
        bytemill.train(["one two " * 30_000], 270, superwords=14, memory="200MB")


@pytest.mark.parametrize("option", ["extend", "pattern"])
def test_sentences_of_any_recipe_are_sampled_and_not_pruned(option, texts, dear_cells, caplog):
    lines = list({line: 0 for text in texts[0] for line in text.splitlines() if line.isascii()})
    value = bytemill.train(lines[:50], 300, superwords=10) if option == "extend" else r"[^\n]+|\n"
    with caplog.at_level(logging.WARNING, "bytemill"):
        assert bytemill.train(lines, 400, memory="180MB", **{option: value}).vocab_size == 400
    assert "uses a sample of" in caplog.text
