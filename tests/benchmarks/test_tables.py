"""The tables that run only when they are named, each at a tiny size. No time is judged."""

import json
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks import pages, peers, report, runner
from benchmarks.parts import Entrant
from benchmarks.results import Record
from benchmarks.tables import TABLES
from benchmarks.trials.common import SEPARATOR


@pytest.fixture
def rehearse(sample_documents, tmp_path, monkeypatch):
    """Runs a table, and returns its cells."""
    monkeypatch.setattr(runner, "BYTECODE", {})
    (corpus := tmp_path / "text").write_text(SEPARATOR.join(sample_documents[:60]), encoding="utf-8")

    def run(name, rounds=1, **changes):
        table, record = replace(TABLES[name], **changes), Record()
        (job,) = table.jobs([str(corpus)], [])
        for _ in range(rounds):
            runner.run_round(job, list(table.entrants), record, tmp_path, patient=True)
        text = report.markdown(table, {job.label: record})
        assert report.sound(table, {job.label: record}), text
        return pages.read_tables(f"<!-- table -->\n{text}<!-- end -->")["table"]

    return run


def test_serial(rehearse):
    assert "text, gpt2, building lists" in rehearse("serial")


@pytest.mark.parametrize(("job", "shape"), [("ids", None), ("chunk", "jsonl.zst"), ("chats", "chats")])
def test_scaling(job, shape, rehearse):
    (row,) = rehearse("scaling", variants={job: {"job": job, "shape": shape, "copies": 2}}).values()
    assert row["under the GIL"][-1] == row["serial"][-1] == "%"


def test_small_files(rehearse):
    (row,) = rehearse("small-files", variants={"few": {"shape": "20-files"}}).values()
    assert "x" in row["tally over Python"]


def test_downloads(rehearse):
    rows = rehearse("downloads", variants={"zstd": {"shape": "jsonl.zst"}})
    assert [row["downloaded"][-1] for row in rows.values()] == ["x"] * 2


def test_patterns(rehearse):
    (row,) = rehearse(
        "patterns",
        vocabularies=("qwen",),
        entrants=TABLES["patterns"].entrants[:2],
        ratios=TABLES["patterns"].ratios[:1],
    ).values()
    assert "x" in row["time, digits from the right"]


def test_sentencepiece_unigram(rehearse):
    (row,) = rehearse("sentencepiece-unigram", vocabularies=("t5-small",)).values()
    assert "x" in row["time"]


def test_free_threads(rehearse):
    assert [row["gain"][-1] for row in rehearse("free-threads").values()] == ["x"] * 6


def test_many_documents(rehearse):
    rows = rehearse("many-documents", entrants=[Entrant("few", settings={"count": 5000})])
    assert [pages.quantity(row["few"], "MB") > 10 for row in rows.values()] == [True] * 5


@pytest.mark.parametrize("name", ["filters", "decontaminate"])
def test_filters(name, rehearse, monkeypatch):
    monkeypatch.setattr(peers, "python_for", lambda _: sys.executable)
    (row,) = rehearse(name, settings={"items": 50, "characters": 50_000}, variants={}).values()
    assert "x" in row[TABLES[name].ratios[-1].title]


def test_pruning(rehearse):
    first, *_, last = rehearse("pruning", settings={"size": 260}).values()
    assert (first["pieces left out"], first["tokens in common"]) == ("0%", "100.0%")
    assert pages.quantity(last["pieces left out"] + " of", "% of") > 90


def test_front_end(rehearse, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"token_ids": [len(body)]}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setattr(peers, "python_for", lambda _: sys.executable)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        entrants = [
            replace(each, settings={"port": server.server_port}) for each in TABLES["front-end"].entrants
        ]
        try:
            rows = rehearse("front-end", entrants=entrants)
        finally:
            server.shutdown()
    assert len(rows) == 5 and all("x" in row["against fastokens"] for row in rows.values())
