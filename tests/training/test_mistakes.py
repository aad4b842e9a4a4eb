import logging
import random

import pandas
import pytest

import bytemill
from bytemill import Error
from bytemill.errors import for_command
from bytemill.training.bpe import repeats


@pytest.mark.parametrize("kind", [list, iter])
@pytest.mark.parametrize(
    ("documents", "warned"),
    [
        (["part0.jsonl"], True),
        (["a.txt.gz", __file__], True),
        (["a.txt", "some text"], False),
        (["."], False),
    ],
)
def test_names_of_files_get_a_warning(monkeypatch, kind, documents, warned):
    warnings = []
    monkeypatch.setattr(logging.getLogger("bytemill"), "warning", lambda text, *_: warnings.append(text))
    counts = bytemill.train(kind(documents), 258).spec.model
    assert any("bytemill.Corpus" in text for text in warnings) == warned
    assert counts == bytemill.train([text.encode() for text in documents], 258).spec.model


@pytest.mark.parametrize("kind", [dict, pandas.DataFrame])
def test_a_table_gives_its_keys_and_a_warning(monkeypatch, kind):
    warnings = []
    monkeypatch.setattr(logging.getLogger("bytemill"), "warning", lambda text, name: warnings.append(name))
    table = kind({"texttext": ["rye", "oats"]})
    tokenizer = bytemill.train(table, 258)
    assert tokenizer.spec == bytemill.train(["texttext"], 258).spec
    for spans in (None, "char"):
        assert tokenizer.encode_batch(table, spans=spans).to_lists() == [tokenizer.encode_list("texttext")]
    assert len(tokenizer.encode_batch(table["texttext"])) == 2
    assert warnings == [kind.__name__] * 3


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


def test_a_run_that_stops_early_leaves_no_work_to_do():
    reports = []
    bytemill.train(["abc"], 300, progress=lambda *report: reports.append(report))
    assert reports[-1] == ("merging", 2, 2, "merges")
