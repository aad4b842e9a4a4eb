"""Only the options decide what is pruned. A run that fails after counting keeps its counts."""

import os
import random
import re

import pytest

import bytemill
from bytemill import Error
from bytemill.training import budget
from bytemill.training.bpe import merger, repeats
from tests.training.helpers import saved

MB = 10**6
WORDS = [
    "".join(chr(97 + int(digit)) for digit in f"{n:08o}") for n in random.Random(0).sample(range(8**8), 3000)
]
# 1,000 words occur once, 1,000 twice and 1,000 three times.
TEXTS = [" " + " ".join(WORDS[start:]) for start in (0, 1000, 2000)]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Each 1,000 words take 30 MB to merge. Returns a function that sets what is free, and what is held."""
    monkeypatch.setenv("BYTEMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(merger, "_BYTES_PER_CELL", 3000)
    monkeypatch.setattr(budget, "_ARROW", 0)  # which an earlier test may have loaded

    def set_memory(free=10_000, held=50):
        monkeypatch.setattr(budget, "available", lambda: free * MB)
        monkeypatch.setattr(budget, "resident", lambda: held * MB)

    set_memory()
    return set_memory


def kept_by(error):
    return bytemill.Tally(re.search(r"train on bytemill.Tally\('(.*?)'\)", str(error.value))[1])


def test_little_free_memory_stops_the_run_and_keeps_the_counts(machine):
    whole, pruned = (bytemill.train(TEXTS, 300, min_count=least).spec for least in (1, 2))
    assert whole != pruned
    machine(free=240)
    with pytest.raises(Error, match="fits with min_count=2, which leaves out 1,000 of 3,000") as error:
        bytemill.train(iter(TEXTS), 300)
    assert bytemill.train(kept_by(error), 300, min_count=2).spec == pruned
    needed = re.search(r"training takes (\d+ MB)", str(error.value))[1]
    assert bytemill.train(kept_by(error), 300, memory=needed).spec == whole


def test_the_command_keeps_what_came_through_a_pipe(machine, in_process, tmp_path):
    (tmp_path / "a.txt").write_text("".join(TEXTS))
    options = ["--vocab-size", 300, "--special", "<s>", "--pattern", "gpt2"]
    in_process("train", "a.txt", "-o", "expected", *options, "--min-count", 2)
    machine(free=240)
    (reader, writer), original = os.pipe(), os.dup(0)
    with open(writer, "w") as pipe:
        pipe.write("".join(TEXTS))
    os.dup2(reader, 0)
    try:
        message = in_process("train", "-", "-o", "out", *options, fails=True).err
    finally:
        os.dup2(original, 0)
        os.close(original)
        os.close(reader)
    assert "fits with --min-count 2" in message and not (tmp_path / "out").exists()
    in_process("train", re.search(r"train on (\S+)", message)[1], "-o", "out", *options, "--min-count", 2)
    assert saved(tmp_path / "out") == saved(tmp_path / "expected")


def test_no_second_copy_is_kept_of_a_tally_or_a_checkpoint(machine, tmp_path):
    (tmp_path / "a.txt").write_text("".join(TEXTS))
    tally = bytemill.tally(TEXTS, tmp_path / "t")
    machine(free=240)
    with pytest.raises(Error, match="min_count=2.*of the text$"):
        bytemill.train(tally, 300)
    with pytest.raises(Error, match="min_count=2.*kept in .*checkpoint, so"):
        bytemill.train(bytemill.Corpus(tmp_path / "a.txt"), 300, checkpoint=tmp_path / "checkpoint")
    assert not list(tmp_path.glob("cache/tally-*"))


def test_weights_are_kept_with_the_counts_though_the_cache_is_unusable(machine, tmp_path, monkeypatch):
    expected = bytemill.train(TEXTS, 300, weights=[0.5]).spec
    (tmp_path / "file").touch()
    monkeypatch.setenv("BYTEMILL_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(Error, match="no piece occurs 9 times.*without weights") as error:
        bytemill.train(TEXTS, 300, weights=[0.5], min_count=9)
    assert bytemill.train(kept_by(error), 300).spec == expected


def test_a_given_budget_prunes_alike_in_any_process_or_stops(machine):
    expected = bytemill.train(TEXTS, 300, min_count=2).spec
    for held, threads in ((20, 1), (64, 8), (80, 3)):
        machine(free=held, held=held)
        assert bytemill.train(TEXTS, 300, memory="230MB", threads=threads).spec == expected
    machine(held=100)
    with pytest.raises(Error, match="all else that this process holds.*min_count=3.*counts are kept"):
        bytemill.train(TEXTS, 300, memory="230MB")


@pytest.mark.parametrize("most_repeated", [200_000, 1 << 30])
def test_a_huge_repeated_piece_need_not_be_counted_again(machine, monkeypatch, most_repeated):
    monkeypatch.setattr(merger, "_BYTES_PER_CELL", 14)
    monkeypatch.setattr(merger, "_MOST_EXTRA_TOKEN_BYTES", 1000)
    monkeypatch.setattr(repeats, "MOST_REPEATED", most_repeated)
    texts = ["\n" * 300_000, "a b"]
    with pytest.raises(Error, match="max_token_length") as error:
        bytemill.train(iter(texts), 280)
    expected = bytemill.train(texts, 260, max_token_length=64).spec
    assert bytemill.train(kept_by(error), 260, max_token_length=64).spec == expected
