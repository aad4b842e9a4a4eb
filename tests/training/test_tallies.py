import random
from collections import Counter
from pathlib import Path

import pyarrow.feather
import pytest
import tokenizers

import bytemill
from bytemill.patterns import NAMED
from bytemill.training import budget
from bytemill.training.tallies import counter
from tests.reference import trainer as reference
from tests.training.helpers import merges_of, pieces_of, write_corpus


@pytest.mark.parametrize("pattern", ["gpt4", "o200k", r"(?<!a)\w+"])
def test_counts_are_those_of_the_regex(sample_documents, cases, tmp_path, pattern):
    short = [case["text"][:5000].encode(errors="ignore").decode() for case in cases if "text" in case]
    documents = sample_documents[:60] + short
    tally = bytemill.tally(documents, tmp_path / "t", pattern=pattern, special_tokens=["self", "the"])
    assert list(tally.items()) == sorted(pieces_of(documents, pattern, ["self", "the"]).items())


def test_the_cache_keeps_a_splitter_but_no_word_of_a_tokenizer(tmp_path, monkeypatch):
    monkeypatch.setenv("BYTEMILL_CACHE", str(tmp_path / "cache"))
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.add_tokens(["confidential"])
    bytemill.tally(["a b"], tmp_path / "t", extend=backend)
    assert not list(tmp_path.glob("cache/tables/*"))
    for special, pieces in (([], 3), (["b c"], 1), ([], 3), (["b c"], 1)):
        tally = bytemill.tally(["a b c"], tmp_path / "t", pattern=r"\S", special_tokens=special)
        assert len(list(tally.items())) == pieces
    assert len(list(tmp_path.glob("cache/tables/*"))) == 2


def test_other_tools_read_it(tmp_path):
    tally = bytemill.tally(["b a a"], tmp_path / "t.arrow", pattern="gpt2")
    assert tally.pattern == NAMED["gpt2"].source
    assert pyarrow.feather.read_table(tally.path).to_pydict() == {"piece": [b" a", b"b"], "count": [2, 1]}


def test_a_tally_trains_as_its_text_does(sample_documents, tmp_path):
    options = {"pattern": "qwen2", "special_tokens": ["<s>"]}
    halves = [bytemill.tally(sample_documents[i::2], tmp_path / f"{i}", **options) for i in range(2)]
    whole = bytemill.tally(sample_documents, tmp_path / "whole", **options)
    assert bytemill.tally(halves, tmp_path / "sum").path.read_bytes() == whole.path.read_bytes()
    expected = bytemill.train(sample_documents, 1000, **options).spec
    assert bytemill.train(whole, 1000).spec == bytemill.train(halves, 1000).spec == expected


@pytest.mark.parametrize("weights", [(1, 1), (0.25, 1.5), (2**31, 3 * 2**32 + 1), (1, 2**40)])
def test_weights(sample_documents, tmp_path, weights):
    texts = [[text[:1500] for text in sample_documents[i : i + 3]] for i in (0, 3)]
    corpus = bytemill.Corpus(write_corpus(tmp_path / "a.txt", texts[1]), separator="<|doc|>")
    sources = [bytemill.tally(texts[0], tmp_path / "a"), corpus]
    pieces = Counter()
    for documents, weight in zip(texts, weights, strict=True):
        pieces.update({piece: count * weight for piece, count in pieces_of(documents).items()})
    total = bytemill.tally(sources, tmp_path / "sum", weights=weights)
    assert dict(total.items()) == pieces
    kept = {piece: count for piece, count in pieces.items() if count >= 2}
    assert merges_of(bytemill.train(sources, 320, weights=weights)) == reference.train(pieces, 64)
    assert merges_of(bytemill.train(total, 320, min_count=2)) == reference.train(kept, 64)


def test_counts_past_64_bits_are_refused(tmp_path):
    tally = bytemill.tally(["abcd " * 8], tmp_path / "t", pattern=r"\S+")
    for sources, weight in (([tally], 2**62), ([tally, tally], 2**60), ([tally], 2**60)):
        with pytest.raises(bytemill.Error, match="64"):
            bytemill.train(sources, 300, weights=[weight] * len(sources))


def test_patterns_must_agree(tmp_path):
    first, second = (bytemill.tally(["a b"], tmp_path / name, pattern=name) for name in ("gpt2", "gpt4"))
    with pytest.raises(bytemill.Error, match="gpt4 was split by the pattern"):
        bytemill.train([first, second], 300)
    with pytest.raises(bytemill.Error, match="gpt2 was split by the pattern"):
        bytemill.train(first, 300, pattern="gpt4")


def test_damage_is_never_read_as_other_counts(sample_documents, tmp_path):
    path = bytemill.tally([sample_documents[0][:600]], tmp_path / "t").path
    data, rng, noticed = path.read_bytes(), random.Random(0), 0
    expected = list(bytemill.Tally(path).items())
    for _ in range(400):
        at = rng.randrange(len(data))
        path.write_bytes(rng.choice([data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]]))
        try:
            tally = bytemill.Tally(path)
            assert (list(tally.items()), tally.pattern) == (expected, NAMED["gpt4"].source)
        except bytemill.Error as error:
            noticed += str(path) in str(error)
    assert noticed > 250


def test_version_1_still_opens():
    tally = bytemill.Tally(Path(__file__).parents[1] / "data/tally-v1.arrow")
    assert list(tally.items()) == [(b" be", 1), (b" not", 0.5), (b" or", 0.5), (b" to", 0.5), (b"to", 0.5)]
    assert (tally.pattern, tally.special_tokens) == (NAMED["gpt2"].source, ("<s>",))


def test_spilling_changes_nothing(sample_documents, tmp_path, monkeypatch):
    expected = bytemill.tally(sample_documents * 3, tmp_path / "a").path.read_bytes()
    spills, spill = [], counter.Spill
    monkeypatch.setattr(counter, "Spill", lambda *arguments: spills.append(1) or spill(*arguments))
    monkeypatch.setattr(budget.Budget, "of", lambda memory: budget.Budget(0, 100_000))
    assert bytemill.tally(sample_documents * 3, tmp_path / "b").path.read_bytes() == expected
    assert len(spills) > 24  # enough to be added up in two rounds


@pytest.mark.parametrize(("threads", "room"), [(1, 16_000_000), (2, 10**9), (7, 50_000_000)])
def test_threads_tables_add_up_when_pieces_start_alike(tmp_path, monkeypatch, threads, room):
    """With little room, the tables of segments are emptied several times."""
    rng = random.Random(0)
    starts = [" ", " a", " " + "a" * 7, " " + "a" * 12, " " + "a" * 200]
    words = [rng.choice(starts) + "".join(rng.choices("abc", k=rng.randrange(1, 12))) for _ in range(150_000)]
    documents = ["".join(words[first : first + 100]) for first in range(0, len(words), 100)]
    monkeypatch.setattr(budget.Budget, "threads", lambda self, wanted, kinds: wanted)
    monkeypatch.setattr(budget.Budget, "stage", room)
    tally = bytemill.tally(documents, tmp_path / "t", pattern="gpt2", threads=threads)
    assert list(tally.items()) == sorted(Counter(map(str.encode, words)).items())


def test_ranks_give_the_same_file(command, sample_documents, tmp_path):
    corpus = [write_corpus(tmp_path / "a.txt", sample_documents), "--separator", "<|doc|>"]
    command("tally", *corpus, "-o", tmp_path / "one")
    for rank in (2, 0, 1):
        assert not (tmp_path / "three").exists()
        shared = ["--rank", rank, "--world-size", 3, "--unit-size", "200kB"]
        command("tally", *corpus, "-o", tmp_path / "three", *shared)
    assert (tmp_path / "three").read_bytes() == (tmp_path / "one").read_bytes()
