"""What the benchmark concludes from its measurements. Nothing here is timed."""

import json
from dataclasses import replace

import pytest

from benchmarks import report, runner
from benchmarks.contenders import contenders, time_limit
from benchmarks.parts import Job
from benchmarks.results import Record, Run
from benchmarks.runner import run_round
from benchmarks.tables import TABLES, libraries
from benchmarks.trials.common import SEPARATOR, Measurement, documents
from bytemill.runtime.engine import instruction_set

TABLE = replace(TABLES["one-thread"], entrants=libraries("gigatoken", "fastokens", "tokenizers"))


def run(seconds, digest="same"):
    return Run({"": Measurement(seconds, digest, size=10**8)})


def cells(*rounds):
    return report.Row(TABLE, "english, gpt2", Record(list(rounds)), "").cells()[1:]


def test_ratio_is_the_median_within_rounds_against_the_fastest_peer():
    assert cells(
        {"bytemill": run(1), "gigatoken": run(2), "fastokens": run(9), "tokenizers": Run(failure="no")},
        {"bytemill": run(10), "gigatoken": run(30)},
        {"bytemill": run(2), "gigatoken": run(8)},
    ) == ["50.0 MB/s", "12.5 MB/s", "11.1 MB/s ¹", "refuses", "3.00x (1x)"]


def test_a_loss_is_shown_even_against_a_peer_with_other_ids():
    shown = cells({"bytemill": run(2), "gigatoken": run(1, "other"), "fastokens": run(4)})
    assert shown[1] == "100 MB/s ≠" and shown[-1] == "**0.500x, misses 1x**"


@pytest.mark.parametrize("digests", [["wrong", "wrong"], ["same", "wrong"]])
def test_no_time_without_a_peer_that_agrees_in_every_round(digests):
    rounds = [{"bytemill": run(1, digest), "gigatoken": run(2)} for digest in digests]
    shown = cells(*rounds)
    assert (shown[0], shown[-2]) == ("**no peer agrees**", report.ABSENT)
    assert not report.sound(TABLE, {"english, gpt2": Record(rounds)})


def names(job, record, others=(), patient=False):
    return [entrant.name for entrant in contenders(job, record, others, patient)]


def test_slow_and_refusing_peers_run_once():
    first = {"bytemill": run(9), "gigatoken": run(2), "fastokens": run(5), "tokenizers": Run(failure="no")}
    job = Job(TABLE, "english", "gpt2", None)
    assert names(job, Record([first])) == ["bytemill", "gigatoken"]
    assert names(job, Record([first]), patient=True) == ["bytemill", "gigatoken", "fastokens"]


@pytest.mark.parametrize(("seconds", "stays"), [(1.9, True), (2.1, False)])
def test_a_peer_with_other_ids_runs_again_only_if_it_is_the_fastest(seconds, stays):
    first = {"bytemill": run(1), "gigatoken": run(2), "fastokens": run(seconds, "other")}
    assert ("fastokens" in names(Job(TABLE, "english", "gpt2", None), Record([first]))) == stays


def test_a_peer_is_stopped_only_once_another_has_agreed():
    job, last = Job(TABLE, "english", "gpt2", None), TABLE.entrants[-1]
    runs = {"bytemill": run(1), "gigatoken": run(2, "other")}
    assert time_limit(job, last, runs) == 0
    assert time_limit(job, last, runs | {"fastokens": run(9)}) == pytest.approx(3.1)


def test_a_peer_is_left_out_only_if_it_fell_behind_with_both_the_corpus_and_the_vocabulary():
    def past(corpus, vocabulary, *seconds):
        runs = {entrant.name: run(time) for entrant, time in zip(TABLE.entrants, seconds, strict=True)}
        return Job(TABLE, corpus, vocabulary, None), Record([runs])

    job = Job(TABLE, "cjk", "qwen", None)
    others = [past("cjk", "gpt2", 1, 9, 9, 2), past("english", "qwen", 1, 2, 9, 2)]
    assert names(job, Record(), others[:1]) == ["bytemill", "tokenizers", "gigatoken", "fastokens"]
    assert names(job, Record(), others) == ["bytemill", "tokenizers", "gigatoken"]


def test_a_peer_takes_only_its_kind_of_model(tmp_path):
    (path := tmp_path / "bert.json").write_text(json.dumps({"model": {"max_input_chars_per_word": 100}}))
    table = replace(TABLE, entrants=libraries("gigatoken", "tokie", "nanotoken"))
    assert names(Job(table, "english", str(path), None), Record()) == ["bytemill", "tokie", "nanotoken"]
    assert names(Job(table, "english", "gpt2", None), Record()) == ["bytemill", "gigatoken", "tokie"]


def test_thread_counts_make_a_row_each():
    labels = [job.label for job in TABLES["train"].jobs(["cjk"], [], [1, 64])]
    assert labels == ["cjk, 1 thread", "cjk, 64 threads"]


def test_a_real_round_gives_the_same_ids_on_any_number_of_threads(
    tmp_path, vocabularies, sample_documents, monkeypatch
):
    monkeypatch.setattr(runner, "BYTECODE", {})
    corpus = tmp_path / "own.txt"
    corpus.write_bytes(SEPARATOR.join(sample_documents).encode())
    assert list(documents(corpus)) == sample_documents
    record = Record()
    job = Job(TABLES["threads"], str(corpus), str(vocabularies / "gpt2.json"), None)
    run_round(job, job.table.entrants, record, tmp_path, False)
    assert f"1 round, {instruction_set()}" in report.markdown(job.table, {job.label: record})
    assert [run.failure for run in record.rounds[0].values()] == [None] * 4
    assert len(record.digests("one thread", "")) == 1
    assert record.digests("one thread", "") == record.digests("all threads", "")


@pytest.mark.parametrize(("tokens", "counts"), [(1005, True), (1006, False)])
def test_a_vocabulary_that_cannot_be_equal_counts_by_its_tokens(tokens, counts):
    ours, theirs = Measurement(1, "ours", tokens=tokens), Measurement(9, "theirs", tokens=1000)
    record = Record([{"bytemill": Run({"": ours}), "its library": Run({"": theirs})}])
    assert report.sound(TABLES["recipe-peers"], {"unigram": record}) == counts
