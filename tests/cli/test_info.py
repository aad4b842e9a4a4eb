"""What a folder says of itself: `info`, and `decode` without a tokenizer. And `count` by source."""

import json

import pytest
from typer.testing import CliRunner

from bytemill import Error
from bytemill.cli import application
from tests.corpus.helpers import json_lines


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bytemill.cli.corpus_options.show_log", lambda: None)

    def run(line):
        result = CliRunner().invoke(application(line.split()), line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    (tmp_path / "a.jsonl").write_bytes(json_lines(" a" * length for length in range(100)))
    (tmp_path / "b.jsonl").write_bytes(json_lines(["Hello"]))
    for name in "ab":
        run(f"encode {name}.jsonl -t r50k_base -o {name} --shard-size 1000 --append")
    return run


def test_info_of_shards(run, tmp_path):
    facts = json.loads(run("info a --json").stdout)
    assert (facts["documents"], facts["tokens"]) == (100, 5050)
    assert [facts["lengths"][name] for name in ("min", "p50", "p99", "max", "mean")] == [1, 50, 99, 100, 50.5]
    run("mix a b -o mix --holdout 20%")
    facts = json.loads(run("info mix --json").stdout)
    sources = zip(facts["train"]["sources"], facts["validation"]["sources"], strict=True)
    assert [(t["path"], t["tokens"] + v["tokens"]) for t, v in sources] == [
        (str(tmp_path / "a"), 5050),
        (str(tmp_path / "b"), 2),
    ]
    assert "    holdout: 0.2\n" in run("info mix").stdout


def test_info_of_a_tokenizer(run):
    facts = json.loads(run("info r50k_base --json").stdout)
    assert (facts["model"]["type"], facts["vocab_size"], facts["roles"]["eos"]["id"]) == ("BPE", 50257, 50256)
    assert facts["digest"] == json.loads(run("info a --json").stdout)["tokenizer_digest"]
    assert "<|endoftext|>: 50,256" in run("info r50k_base").stdout


def test_info_lists_every_role(run, vocabularies):
    roles = json.loads(run(f"info {vocabularies / 'models/all-MiniLM-L6-v2'} --json").stdout)["roles"]
    ids = {role: facts["id"] for role, facts in roles.items()}
    assert ids == {"pad": 0, "unk": 100, "cls": 101, "sep": 102, "mask": 103}


def test_decode_chooses_documents(run):
    assert run("decode b").stdout == "Hello<|endoftext|>"
    result = run("decode a --document 3,1:3 --skip-special")
    assert result.stdout == " a a a\n a\n a a\n" and "a.jsonl, record 3" in result.stderr
    samples = [run(f"decode a --sample 5 --seed {seed}").stdout for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2] and len(set(samples[0].splitlines())) == 5
    for line, message in [
        ("a --document 100", "from 0 to 99"),
        ("5 6", "name a tokenizer with"),
        ("a b --sample 1", "one folder"),
    ]:
        with pytest.raises(Error, match=message):
            run(f"decode {line}")


def test_count_by_source(run, tmp_path):
    (tmp_path / "c.txt").touch()
    totals = json.loads(run("count a.jsonl b.jsonl c.txt -t r50k_base --json").stdout)
    assert [(s["path"], s["tokens"]) for s in totals["sources"]] == [
        ("a.jsonl", 4950),
        ("b.jsonl", 1),
        ("c.txt", 0),
    ]
    result = run("count a.jsonl b.jsonl -t r50k_base")
    assert result.stdout == "4951\n" and "4,950" in result.stderr


def test_shards_beside_a_mix_do_not_hide_it(run):
    run("mix a -o both")
    run("encode b.jsonl -t r50k_base -o both")
    facts = json.loads(run("info both --json").stdout)
    assert (facts["documents"], facts["train"]["documents"]) == (1, 100)
