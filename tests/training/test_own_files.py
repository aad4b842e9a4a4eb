"""A run never writes over what it reads, reads what it wrote, or removes what it did not write."""

import fsspec
import pyarrow as pa
import pytest
from pyarrow import feather

import bytemill
from bytemill import Corpus, Error
from tests.training.helpers import saved

RECORDS = b'{"text": "the mill turns"}\n{"text": "the miller sleeps"}\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d").mkdir()
    (tmp_path / "d/in.jsonl").write_bytes(RECORDS)
    return tmp_path / "d"


@pytest.mark.parametrize("source", ["d/in.jsonl", "d", "d/*.jsonl", "file://{}/in.jsonl"])
@pytest.mark.parametrize("output", ["d/in.jsonl", "d/../d/in.jsonl", "link"])
def test_a_tally_does_not_replace_its_corpus(folder, source, output):
    (folder.parent / "link").symlink_to("d/in.jsonl")
    with pytest.raises(Error, match="would overwrite the input"):
        bytemill.tally(Corpus(source.format(folder)), output)
    assert saved(folder) == {"in.jsonl": RECORDS}


def test_nor_any_other_input(command, folder):
    first = bytemill.tally(["a b"], "a.arrow")
    bytemill.train(["a b"], 257).save("base")
    with open("d/in.jsonl") as lines:
        for documents, output, options in (
            ([first, Corpus("d")], "a.arrow", {}),
            (lines, "d/in.jsonl", {}),
            (["a"], "base/tokenizer.json", {"extend": "base"}),
        ):
            with pytest.raises(Error, match="would overwrite the input"):
                bytemill.tally(documents, output, **options)
        assert "would overwrite" in command("tally", "-", "-o", "d/in.jsonl", stdin=lines, fails=True).stderr
    assert saved(folder) == {"in.jsonl": RECORDS}


@pytest.mark.parametrize("output", ["mine", "link"])
def test_a_file_that_is_no_tally_is_refused(output, tmp_path):
    (tmp_path / "link").symlink_to("mine")
    feather.write_feather(pa.table({"text": ["bytemill.tally"]}), "table", compression="uncompressed")
    for data in (RECORDS, (tmp_path / "table").read_bytes()):
        (tmp_path / "mine").write_bytes(data)
        with pytest.raises(Error, match="exists: give overwrite=True"):
            bytemill.tally(["a"], output)
        assert (tmp_path / "mine").read_bytes() == data
        assert list(bytemill.tally(["a"], output, overwrite=True).items()) == [(b"a", 1)]


def test_at_a_url_too(tmp_path):
    system, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/mine"
    system.pipe_file(url, RECORDS)
    with pytest.raises(Error, match="exists"):
        bytemill.tally(["a"], url)
    assert system.cat_file(url) == RECORDS
    bytemill.tally(["a"], url, overwrite=True)
    assert list(bytemill.tally(["b"], url).items()) == [(b"b", 1)]


def test_a_run_of_another_job_is_locked_out(tmp_path):
    """The other runs start when the first has counted its unit, and holds the folder."""

    def meanwhile(stage, done, *_):
        if done and not met:
            met.append(stage)
            with pytest.raises(Error, match="another run of bytemill is writing"):
                bytemill.tally(Corpus("d"), "all.arrow", pattern="gpt2", rank=1, world_size=2)
            with pytest.raises(Error, match="another run of bytemill is writing"):
                bytemill.train(Corpus("d"), 260, pattern="gpt2", checkpoint="all.arrow.parts")
            assert bytemill.tally(Corpus("d"), "all.arrow", rank=1, world_size=2) is None

    met = []
    assert bytemill.tally(Corpus("d"), "all.arrow", rank=0, world_size=2, progress=meanwhile) and met
    assert [*saved(tmp_path / "all.arrow.parts")] == ["checkpoint.json", "unit-0-00000.arrow"]
    bytemill.tally(Corpus("d"), "all.arrow", rank=0, world_size=1)
    assert not (tmp_path / "all.arrow.parts").exists()


def test_a_tally_or_an_empty_file_is_just_replaced(tmp_path, caplog):
    (tmp_path / "empty").touch()
    for text in "ab":
        assert list(bytemill.tally([text], "empty").items()) == [(text.encode(), 1)]
    assert not caplog.messages


def test_a_tokenizer_does_not_replace_its_corpus(command, folder):
    (folder / "in.jsonl").rename(folder / "tokenizer.json")
    failed = command("train", "d/tokenizer.json", "-o", "d", "--vocab-size", 260, fails=True)
    assert "would overwrite the input" in failed.stderr
    assert saved(folder) == {"tokenizer.json": RECORDS}


@pytest.mark.parametrize("checkpoint", ["d", "d/kept"])
def test_a_checkpoint_in_the_corpus_is_resumed(checkpoint, folder):
    expected = bytemill.train(Corpus("d"), 260).spec
    for _ in range(2):
        assert bytemill.train(Corpus("d"), 260, checkpoint=checkpoint).spec == expected
    assert (folder.parent / checkpoint / "unit-0-00000.arrow").exists()


@pytest.mark.parametrize("options", [{}, {"rank": 0, "world_size": 2}])
def test_a_tally_in_the_corpus_is_made_again(options):
    expected = list(bytemill.tally(Corpus("d"), "outside.arrow").items())
    for _ in range(2):
        assert list(bytemill.tally(Corpus("d"), "d/all.arrow", **options).items()) == expected


def test_only_a_jobs_own_parts_are_removed(folder):
    bytemill.tally(Corpus("d"), "all.arrow", rank=0, world_size=2)
    parts = folder.parent / "all.arrow.parts"
    for name in ("unit-tests.arrow", "unit-0-00007.arrow"):
        (parts / name).write_bytes(b"mine")
    bytemill.tally(Corpus("d"), "all.arrow", rank=0, world_size=1)
    assert saved(parts) == {"unit-0-00007.arrow": b"mine", "unit-tests.arrow": b"mine"}
