"""Outputs and sources at a URL, on a file system that has no rename. test_s3_server.py has a real store."""

import tempfile
from itertools import count

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import check_shards, mix_shards, open_rows, open_shards, pack_shards, write_shards
from tests.corpus.helpers import json_lines
from tests.shards.helpers import FORMATS, PLAIN_CHAT, contents, documents, masked_documents, write_records

URL = "store://ann:secret@host"


class Store(MemoryFileSystem):
    protocol = "store"
    store, pseudo_dirs = {}, [""]
    before_upload = staticmethod(lambda: None)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix(URL))

    def mv(self, *_, **__):
        raise NotImplementedError

    cp_file = mv

    def put_file(self, local, path, **_):
        with open(local, "rb") as file:
            self.pipe_file(path, file.read())

    def pipe_file(self, path, value, **_):
        self.before_upload()
        super().pipe_file(path, value)


@pytest.fixture(autouse=True)
def store(monkeypatch, tmp_path):
    fsspec.register_implementation("store", Store, clobber=True)
    monkeypatch.setattr(Store, "store", {})
    monkeypatch.setattr(Store, "pseudo_dirs", [""])
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return Store()


def objects(folder):
    start = f"/{folder}/"
    return {
        name[len(start) :]: file.getvalue() for name, file in Store.store.items() if name.startswith(start)
    }


def ids_of(files):
    """The manifest of a mix or a pack names its sources, which differ."""
    return {name: data for name, data in files.items() if not name.endswith("manifest.json")}


@pytest.mark.parametrize("format", FORMATS)
def test_the_same_bytes_as_on_a_disk(format, corpus, gpt2, tmp_path):
    for root in (tmp_path, URL):
        for rank in (1, 0):
            options = {
                "format": format,
                "shard_size": 4000,
                "unit_size": 30_000,
                "rank": rank,
                "world_size": 2,
            }
            write_shards(corpus, gpt2, f"{root}/tokens", **options)
        mix_shards([f"{root}/tokens"], f"{root}/mix", holdout=0.2, shard_size=7000)
        pack_shards(f"{root}/mix/train", f"{root}/rows", length=256, parquet=format == "bin")
    assert objects("tokens") == contents(tmp_path / "tokens")
    assert documents(f"{URL}/tokens") == documents(tmp_path / "tokens")
    for folder in ("mix", "rows"):
        assert ids_of(objects(folder)) == ids_of(contents(tmp_path / folder))
    here, there = open_rows(tmp_path / "rows"), open_rows(f"{URL}/rows")
    assert [row["labels"].tolist() for row in here] == [row["labels"].tolist() for row in there]
    assert (there.shards.ids(0) == here.shards.ids(0)).all()
    assert check_shards(f"{URL}/rows", gpt2) == there.shards.manifest
    assert not any(b"secret" in data for name, data in objects("rows").items() if name == "manifest.json")
    assert not contents(tmp_path / "scratch")


def test_chats_keep_their_masks(gpt2, texts, tmp_path):
    records = [{"prompt": text[:50], "completion": "so " + text[50:90]} for text in texts[:20]]
    corpus = Corpus(write_records(tmp_path / "chats.jsonl", records))
    for root in (tmp_path, URL):
        write_shards(corpus, gpt2, f"{root}/tokens", chat=True, chat_template=PLAIN_CHAT)
        pack_shards(f"{root}/tokens", f"{root}/rows", length=256)
    assert masked_documents(f"{URL}/rows") == masked_documents(tmp_path / "rows")
    rows = open_shards(f"{URL}/rows")
    assert sorted(rows.origin(number)[1] for number in range(len(rows))) == list(range(20))


def test_each_upload_may_fail(corpus, gpt2, tmp_path, monkeypatch):
    options = {"shard_size": 6000, "unit_size": 40_000, "threads": 1}
    write_shards(corpus, gpt2, tmp_path / "whole", **options)
    whole = contents(tmp_path / "whole")
    for point in count():

        def upload(seen=count(), point=point):  # noqa: B008
            assert len(list(tmp_path.glob("scratch/*/*.bin.partial"))) <= 2
            if next(seen) == point:
                raise RuntimeError(f"{URL} is out of reach")

        monkeypatch.setattr(Store, "before_upload", staticmethod(upload))
        try:
            write_shards(corpus, gpt2, f"{URL}/{point}", **options)
            break
        except Error as error:
            assert "store://host is out of reach" in str(error) and "secret" not in str(error)
        assert {n: d for n, d in objects(point).items() if n[0] != "."}.items() < whole.items()
        write_shards(corpus, gpt2, f"{URL}/{point}", **options)
        assert objects(point) == whole
    assert point > 20


def test_other_jobs_and_files_are_respected(store, corpus, gpt2):
    write_shards(corpus, gpt2, f"{URL}/out", unit_size=30_000, rank=0, world_size=2)
    with pytest.raises(Error, match="store://host/out holds an unfinished job"):
        write_shards(corpus, gpt2, f"{URL}/out", eot="none")
    store.pipe("/out/notes", b"mine")
    write_shards(corpus, gpt2, f"{URL}/out", eot="none", overwrite=True)
    assert objects("out")["notes"] == b"mine"
    store.pipe("/out/shard-00000-00000.bin", b"ab")
    with pytest.raises(Error, match="has 2 bytes"):
        check_shards(f"{URL}/out")
    assert write_shards(corpus, gpt2, f"{URL}/out", eot="none") == check_shards(f"{URL}/out")


def test_the_password_of_a_corpus_is_not_stored(store, gpt2, tmp_path, caplog):
    store.pipe("/a.jsonl", json_lines(["a"]) + b"{broken\n")
    for _ in range(2):
        write_shards(Corpus(f"{URL}/a.jsonl", on_error="skip"), gpt2, tmp_path / "out")
    manifest = tmp_path / "out/manifest.json"
    assert "secret" not in manifest.read_text() + caplog.text
    name = open_shards(tmp_path / "out").origin(0)[0]
    assert name.startswith("store://host/a.jsonl#") and "ann" not in name
    # As an earlier release stored it, it is the same job still.
    manifest.write_text(manifest.read_text().replace(name, "store://ann@host/a.jsonl"))
    assert "secret" not in repr(
        write_shards(Corpus(f"{URL}/a.jsonl", on_error="skip"), gpt2, tmp_path / "out")
    )
    with pytest.raises(Error, match="^store://host/absent: No such"):
        Corpus(f"{URL}/absent")


def test_a_tally(store, corpus, tmp_path):
    local = bytemill.tally(corpus, tmp_path / "a.arrow")
    assert bytemill.tally(corpus, f"{URL}/a.arrow", unit_size=30_000, rank=0, world_size=2) is None
    remote = bytemill.tally(corpus, f"{URL}/a.arrow", unit_size=30_000, rank=1, world_size=2)
    assert store.cat("/a.arrow") == (tmp_path / "a.arrow").read_bytes()
    assert list(remote.items()) == list(local.items())
    store.pipe("/a.txt", b"mine")
    with pytest.raises(Error, match="would overwrite the input"):
        bytemill.tally(Corpus(f"{URL}/a.txt"), f"{URL}/a.txt")
