"""A job that was begun under version 1 of the rules of reading is finished by them."""

import json

import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import open_shards, write_shards
from bytemill.training import tally
from tests.corpus.helpers import json_lines

TEXTS = [f"document {number}" for number in range(40)]
TABLE = "text\n" + "\n".join(TEXTS)


@pytest.fixture(params=[("README.md", "A card", []), ("a.csv", TABLE, TEXTS)], ids=["card", "csv"])
def folder(request, tmp_path):
    """A folder, its documents by version 1, and its documents today."""
    name, text, today = request.param
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / name).write_text(text)
    (tmp_path / "data/b.jsonl").write_bytes(json_lines(TEXTS))
    return tmp_path / "data", [text, *TEXTS], [*today, *TEXTS]


def version_1(path):
    return Corpus(path).as_begun(lambda corpus: corpus.settings.version == 1)


def test_shards(folder, vocabularies, tmp_path, caplog):
    path, earlier, today = folder
    tokenizer, output = bytemill.load(vocabularies / "gpt2.json"), tmp_path / "shards"
    options = {"unit_size": 200, "eot": "none"}
    assert write_shards(version_1(path), tokenizer, output, rank=0, world_size=2, **options) is None
    for _ in ("unfinished", "finished"):
        caplog.clear()
        write_shards(Corpus(path), tokenizer, output, **options)
        assert list(map(tokenizer.decode, open_shards(output))) == earlier
        assert "begun by an earlier bytemill" in caplog.text
    write_shards(Corpus(path), tokenizer, output, overwrite=True, **options)
    write_shards(Corpus(path), tokenizer, output, **options)
    assert list(map(tokenizer.decode, open_shards(output))) == today


def test_a_checkpoint(folder, tmp_path):
    path, earlier, _ = folder
    options = {"checkpoint": tmp_path / "checkpoint", "unit_size": 200}
    assert tally(version_1(path), tmp_path / "a.tally", rank=0, world_size=2, **options) is None
    tally(Corpus(path), tmp_path / "a.tally", **options)
    tally(earlier, tmp_path / "b.tally")
    assert (tmp_path / "a.tally").read_bytes() == (tmp_path / "b.tally").read_bytes()


def test_a_job_that_stopped_at_a_bad_record_of_an_array_goes_on_with_skip(vocabularies, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(json_lines(TEXTS))
    (tmp_path / "b.json").write_text(json.dumps([{"text": "a"}, None, {"text": "b"}]))
    paths, tokenizer = sorted(tmp_path.iterdir()), bytemill.load(vocabularies / "gpt2.json")
    options = {"unit_size": 200, "eot": "none", "threads": 1}
    with pytest.raises(Error, match="record 2"):
        write_shards(Corpus(paths), tokenizer, tmp_path / "out", **options)
    write_shards(Corpus(paths, on_error="skip"), tokenizer, tmp_path / "out", **options)
    assert list(map(tokenizer.decode, open_shards(tmp_path / "out"))) == [*TEXTS, "a", "b"]
