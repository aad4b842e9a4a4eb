"""The merges, against the plain reference, rustbpe and tokenizers."""

import json
import logging
import random
from functools import partial

import pytest
import rustbpe
import tokenizers
from msgspec import structs

import bytemill
from bytemill.patterns import NAMED
from bytemill.runtime import training as kernels
from bytemill.vocabulary import unspell
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.search import seeds
from tests.reference import trainer as reference
from tests.training.helpers import merges_of, pieces_of, write_corpus

PATTERNS = [*NAMED, r"[\s\S]+", r"\S+", r"(?<=a)\w+|\s|a"]


def cramped(merger, kept_pairs, rules):
    """So little room that pairs are let go, and counted afresh, all the time."""
    return shared(merger, structs.replace(rules, kept_pairs=kept_pairs, positions=rules.cells))


def shared(merger, rules):
    """Threads share even the shortest lists."""
    return merger(structs.replace(rules, threads=3, least_share=1))


@pytest.mark.parametrize("ties", ["ids", "huggingface", "bytes"])
def test_merges_equal_the_references(ties, monkeypatch):
    merger = kernels.Merger
    for seed, rng in seeds(40):
        alphabet = random_alphabet(rng)
        documents = [
            "aaaaa abab",
            *(random_text(rng, [*alphabet, "<s>"]) for _ in range(rng.choice([2, 30]))),
        ]
        pattern, special = rng.choice(PATTERNS), rng.choice([(), ("<s>",), ("<s>", "<s>a")])
        count, longest, least = rng.choice([3, 60]), rng.choice([None, None, 1, 2, 5]), rng.choice([1, 1, 3])
        kept = rng.choice([1, 3, 20, None])
        monkeypatch.setattr(
            kernels, "Merger", partial(cramped, merger, kept) if kept else partial(shared, merger)
        )
        tokenizer = bytemill.train(
            documents,
            256 + count + len(special),
            pattern=pattern,
            special_tokens=special,
            ties=ties,
            max_token_length=longest,
            min_pair_count=least,
        )
        expected = reference.train(pieces_of(documents, pattern, special), count, ties, longest, least)
        assert merges_of(tokenizer) == expected, seed


@pytest.mark.parametrize("pattern", [None, NAMED["gpt2"].source, NAMED["nanochat"].source])
def test_merges_equal_rustbpes_on_real_text(sample_documents, pattern):
    theirs = rustbpe.Tokenizer()
    theirs.train_from_iterator(iter(sample_documents), 12_000, pattern=pattern)
    ours = bytemill.train(sample_documents, 12_000, **({"pattern": pattern} if pattern else {}))
    assert [(ours.token_bytes(id), id) for id in range(12_000)] == theirs.get_mergeable_ranks()


def test_merges_equal_those_of_tokenizers_on_real_text(sample_documents):
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = theirs.pre_tokenizer.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=8000, initial_alphabet=alphabet, show_progress=False)
    theirs.train_from_iterator(sample_documents, trainer)
    expected = [tuple(map(unspell, pair)) for pair in json.loads(theirs.to_str())["model"]["merges"]]
    assert merges_of(bytemill.train(sample_documents, 8000, pattern="gpt2", ties="huggingface")) == expected


def test_threads_and_the_form_of_the_input_change_nothing(sample_documents, tmp_path):
    corpus = bytemill.Corpus(write_corpus(tmp_path / "a.txt", sample_documents), separator="<|doc|>")
    expected = bytemill.train(sample_documents, 2000, threads=1).spec
    assert bytemill.train(corpus, 2000, threads=5).spec == expected
    assert bytemill.train(map(str.encode, sample_documents), 2000).spec == expected


def test_thousands_of_different_counts():
    """A cell has room to name only so many; the others are looked up."""
    rng = random.Random(0)
    words = {"".join(rng.choices("abc", k=9)): count for count in range(1, 2600)}
    documents = (f"{word} " * count for word, count in words.items())
    expected = reference.train({word.encode(): count for word, count in words.items()}, 25)
    assert merges_of(bytemill.train(documents, 281, pattern=r"\S+")) == expected


def test_one_long_piece():
    dna = "".join(random.Random(0).choices("ACGT", k=20_000))
    assert merges_of(bytemill.train([dna], 296)) == reference.train({dna.encode(): 1}, 40)
    doubling = merges_of(bytemill.train(["a" * 2**21], 277))
    assert doubling == [(b"a" * 2**power,) * 2 for power in range(21)]


def test_several_sizes_are_those_of_separate_runs(sample_documents):
    train = partial(bytemill.train, sample_documents[:40], special_tokens=["<s>"])
    assert [each.spec for each in train([900, 257, 400])] == [train(size).spec for size in (900, 257, 400)]


def test_rare_pieces_are_left_out_and_reported(caplog):
    with caplog.at_level(logging.INFO, "bytemill"):
        tokenizer = bytemill.train(["ab ab ab xyzw"], 300, pattern=r"\S+", min_count=2)
    assert merges_of(tokenizer) == [(b"a", b"b")]
    assert "left out 1 of 2 distinct pieces, 40.00% of the text" in caplog.text
    assert "stopped at 257 of 300 tokens" in caplog.text


def test_special_tokens_come_last_and_are_never_merged_into():
    tokenizer = bytemill.train(["a<s>b a<s>b xy xy"], 300, pattern="gpt2", special_tokens=["<s>", "Ġxy"])
    assert merges_of(tokenizer) == [(b" ", b"x"), (b" ", b"a")]
    assert tokenizer.special_tokens == {"<s>": 258, "Ġxy": 259}


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ([], {}, "corpus is empty"),
        (["", "<s>"], {"special_tokens": ["<s>"]}, "corpus is empty"),
        (["a"], {"vocab_size": 255}, "from 256"),
        (["a"], {"vocab_size": 256, "special_tokens": ["<s>"]}, "from 257"),
        (["a"], {"vocab_size": 2**21}, "to 2,097,150"),
        (["a"], {"pattern": "(a"}, "regex"),
        (["a"], {"pattern": "gpt5"}, "no pattern is named"),
        (["a"], {"ties": "first"}, "ties must be"),
        (["a"], {"min_count": 0}, "min_count must be"),
        (["a"], {"min_count": 2}, "no piece occurs 2 times"),
        (["a"], {"threads": 0}, "threads must be"),
        (["a"], {"special_tokens": ["<s>", "<s>"]}, "listed twice"),
        (["a"], {"special_tokens": ["x"]}, "one of the 256 bytes"),
        (["a"], {"eos": "</s>"}, "must be one of the special tokens"),
        (["a"], {"memory": "100MB"}, "too small"),
        (["a"], {"memory": "much"}, "takes a size"),
        (["a"], {"weights": [1, 2]}, "2 weights for 1 sources"),
        (["a"], {"weights": [float("nan")]}, "a weight must be"),
        (["a"], {"unit_size": 5}, "only with a checkpoint"),
        (["a"], {"checkpoint": "unused"}, "needs files"),
        (["a", b"bc\xff"], {}, "document 1 is not valid UTF-8 at byte 2"),
    ],
)
def test_mistakes_are_named(documents, options, message):
    with pytest.raises(bytemill.Error, match=message):
        bytemill.train(documents, **{"vocab_size": 300, **options})


def test_one_string_is_not_a_corpus():
    with pytest.raises(TypeError, match="Corpus"):
        bytemill.train("data.txt", 300)
