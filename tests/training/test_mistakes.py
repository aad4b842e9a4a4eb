import random

import pandas
import pytest

import bytemill
from bytemill import Error
from bytemill.errors import for_command
from bytemill.training.bpe import repeats


@pytest.fixture(params=["train", "tally", "compare"])
def read(request, tmp_path):
    """Each function that takes documents."""
    return {
        "train": lambda documents: bytemill.train(documents, 256),
        "tally": lambda documents: bytemill.tally(documents, tmp_path / "t"),
        "compare": lambda documents: bytemill.compare([bytemill.train(["a"], 256)], {"a": documents}),
    }[request.param]


@pytest.mark.parametrize("kind", [list, iter])
def test_names_of_files_are_refused(read, kind):
    for names in (["part0.jsonl"], ["a.txt.gz", __file__]):
        with pytest.raises(Error, match="names of files.*bytemill.Corpus"):
            read(kind(names))
    for texts in (["a.txt", "some text"], ["."], [b"part0.jsonl"]):
        assert read(kind(texts))


@pytest.mark.parametrize("kind", [dict, pandas.DataFrame])
def test_a_table_is_refused(read, kind):
    table = kind({"text": ["rye", "oats"]})
    with pytest.raises(Error, match="gives only its keys"):
        read(table)
    assert read(table["text"])


def test_stories_are_parted_by_a_special_token_or_refused(tmp_path):
    (tmp_path / "a.txt").write_text("\n<|endoftext|>\n".join(["Once there was a mill."] * 9))
    corpus = bytemill.Corpus(tmp_path / "a.txt")
    with pytest.raises(Error, match="endoftext"):
        bytemill.train(corpus, 260)
    base = bytemill.train(corpus, 260, special_tokens=["<|endoftext|>"])
    pieces = dict(bytemill.tally(corpus, tmp_path / "t", extend=base).items())
    assert pieces[b" mill"] == 9 and b"endoftext" not in pieces


@pytest.mark.parametrize(
    "options", [{"min_count": 0}, {"unit_size": 5}, {"memory": "much"}, {"memory": 5}, {"eos": "</s>"}]
)
def test_errors_name_the_keyword_or_the_flag(options):
    [keyword] = options
    with pytest.raises(Error, match=f"^{keyword} ") as caught:
        bytemill.train(["a"], 300, **options)
    assert for_command(caught.value).startswith(f"--{keyword.replace('_', '-')} ")


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(repeats, "MOST_REPEATED", 200_000)


@pytest.mark.parametrize("unit", ["\n", "\r\n", "é", "mill"])
def test_a_huge_piece_that_repeats_itself_is_refused(low_limit, unit):
    documents = [unit * 300_000, "a b", "a b"]
    with pytest.raises(Error, match="repeats itself.*max_token_length"):
        bytemill.train(documents, 300)
    for options in ({"max_token_length": 64}, {"min_count": 2}):
        assert bytemill.train(documents, 257, **options).vocab_size == 257


def test_a_huge_piece_that_does_not_is_trained_on(low_limit):
    assert bytemill.train(["".join(random.Random(0).choices("acgt", k=300_000))], 300).vocab_size == 300


def test_tokens_of_many_megabytes_are_refused():
    with pytest.raises(Error, match="tokens are too long.*max_token_length"):
        bytemill.train(["\n" * 15_000_000], 1000)


def test_no_folder_is_named_for_a_size_that_it_lacks(in_process, tmp_path):
    (tmp_path / "a.txt").write_text("abc")
    printed = in_process("train", "a.txt", "-o", "out", "--vocab-size", 300, "--vocab-size", 257, fails=True)
    assert "gives only 258 tokens" in printed.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["257"]


def test_a_run_that_stops_early_leaves_no_work_to_do():
    reports = []
    bytemill.train(["abc"], 300, progress=lambda *report: reports.append(report))
    assert reports[-1] == ("merging", 2, 2, "merges")
