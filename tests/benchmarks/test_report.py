"""What the benchmark concludes from its measurements. Nothing here is timed."""

import pytest

from benchmarks import report
from benchmarks.results import Record, Run
from benchmarks.runner import contenders, run_round
from benchmarks.tables import TABLES, Job
from benchmarks.trials.common import SEPARATOR, Measurement, documents

TABLE = TABLES["one-thread"]


def run(seconds, digest="same"):
    return Run({"": Measurement(seconds, digest, size=10**8)})


def cells(*rounds):
    return report.Row(TABLE, "english, gpt2", Record(list(rounds)), "").cells()[1:]


def test_ratio_is_the_median_within_rounds_against_the_fastest_peer():
    assert cells(
        {"bytemill": run(1), "gigatoken": run(2), "fastokens": run(9), "tokenizers": Run(failure="no")},
        {"bytemill": run(10), "gigatoken": run(30)},
        {"bytemill": run(2), "gigatoken": run(8)},
    ) == ["50.0 MB/s", "12.5 MB/s", "11.1 MB/s ¹", "refuses", "3.00x (1x)", "3"]


def test_a_loss_is_shown_even_against_a_peer_with_other_ids():
    shown = cells({"bytemill": run(2), "gigatoken": run(1, "other"), "fastokens": run(4)})
    assert shown[1] == "100 MB/s ≠" and shown[-2] == "**0.500x, misses 1x**"


@pytest.mark.parametrize("digests", [["wrong", "wrong"], ["same", "wrong"]])
def test_no_time_without_a_peer_that_agrees_in_every_round(digests):
    rounds = [{"bytemill": run(1, digest), "gigatoken": run(2)} for digest in digests]
    shown = cells(*rounds)
    assert (shown[0], shown[-2]) == ("**no peer agrees**", report.ABSENT)
    assert not report.sound(TABLE, {"english, gpt2": Record(rounds)})


def test_slow_and_refusing_peers_run_once():
    first = {"bytemill": run(9), "gigatoken": run(2), "fastokens": run(5), "tokenizers": Run(failure="no")}
    job = Job(TABLE, "english", "gpt2", None)
    assert [each.name for each in contenders(job, Record([first]), False)] == ["bytemill", "gigatoken"]
    assert len(contenders(job, Record([first]), True)) == 3


def test_a_real_round_gives_the_same_ids_on_any_number_of_threads(tmp_path, vocabularies, sample_documents):
    corpus = tmp_path / "own.txt"
    corpus.write_bytes(SEPARATOR.join(sample_documents).encode())
    assert list(documents(corpus)) == sample_documents
    record = Record()
    run_round(
        Job(TABLES["threads"], str(corpus), str(vocabularies / "gpt2.json"), None), record, tmp_path, False
    )
    assert [run.failure for run in record.rounds[0].values()] == [None] * 4
    assert len(record.digests("one thread", "")) == 1
    assert record.digests("one thread", "") == record.digests("all threads", "")
