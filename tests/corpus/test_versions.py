"""A corpus has the version that a release gave it, unless its files now give other documents."""

import json

import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import open_shards, write_shards
from tests.corpus.helpers import json_lines

TEXTS = [f"document {number}" for number in range(40)]
CHAT = json.dumps({"messages": [{"role": "user", "content": "Hi"}]}).encode()


@pytest.mark.parametrize(
    ("name", "data", "options", "version"),
    [
        ("a.txt", b"a\nb\n", {"separator": "\n"}, None),
        ("a.txt", b"a\r\nb\r\n", {}, None),
        ("a.txt", b"a\r\nb\r\n", {"separator": "\r\n"}, None),
        ("a.txt", b"a\r\nb\r\n", {"separator": "\n"}, 3),
        ("a.json", json_lines(TEXTS), {}, None),
        ("a.jsonl", b"{}", {}, None),
        ("a.jsonl", CHAT, {}, 3),
        ("a.json", b'[{"text": "a"}]', {}, 2),
        ("a.csv", b'id,text\n1,"a\n2,b"\n', {}, 2),
        ("a.csv", b"id,text\n1,a\n", {"format": "csv"}, None),
        ("a.tsv", b"id\ttext\n1\ta\n", {}, 2),
        ("a.tsv", b'id\ttext\n1\t"a\nb"\n', {}, 2),
        ("a.tsv", b'id\ttext\n1\t"a\n2\tb"\n', {}, 3),
        ("a.dat", b'id\ttext\n1\t"a\n2\tb"\n', {"format": "tsv"}, 3),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_the_version(name, data, options, version, tmp_path):
    (tmp_path / name).write_bytes(data)
    assert Corpus(tmp_path, **options).reading_version().get("reading_version") == version


@pytest.mark.parametrize(("name", "text"), [("a.csv", "id,body\n1,a\n"), ("a.txt", "A.<|endoftext|>B.")])
def test_a_file_that_is_now_refused_stops_a_job_before_it_resumes(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(Error, match=name):
        Corpus(tmp_path).fingerprint()


def test_a_job_that_stopped_at_a_bad_record_of_an_array_goes_on_with_skip(vocabularies, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(json_lines(TEXTS))
    (tmp_path / "b.json").write_text(json.dumps([{"text": "a"}, None, {"text": "b"}]))
    paths, tokenizer = sorted(tmp_path.iterdir()), bytemill.load(vocabularies / "gpt2.json")
    options = {"unit_size": 200, "eot": "none", "threads": 1}
    with pytest.raises(Error, match="record 2"):
        write_shards(Corpus(paths), tokenizer, tmp_path / "out", **options)
    write_shards(Corpus(paths, on_error="skip"), tokenizer, tmp_path / "out", **options)
    assert list(map(tokenizer.decode, open_shards(tmp_path / "out"))) == [*TEXTS, "a", "b"]
