"""Nothing is removed that was not named, and no half of a file is stored, whatever the store does."""

import gc
import shutil

import fsspec
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from pyarrow.fs import LocalFileSystem

import bytemill
from bytemill import Corpus
from bytemill.shards import check_shards, mix_shards, pack_shards, write_shards
from bytemill.storage import places
from bytemill.storage.places import locate
from tests.corpus.helpers import json_lines
from tests.shards.helpers import contents


@pytest.fixture
def register(monkeypatch):
    from fsspec.registry import _registry

    return lambda scheme, kind: monkeypatch.setitem(_registry, scheme, kind)


class Hdfs(ArrowFSWrapper):
    """What fsspec makes of HDFS, over a disk. Its `rmdir` removes a whole tree."""

    protocol = "hdfs"

    def __init__(self, **_):
        super().__init__(LocalFileSystem())


def test_every_job_on_hdfs_keeps_its_output_and_the_users_files(register, tmp_path):
    register("hdfs", Hdfs)
    (tmp_path / "a.jsonl").write_bytes(json_lines([f"document {number}" for number in range(100)]))
    root, corpus = f"hdfs://{tmp_path}", Corpus(tmp_path / "a.jsonl")
    tokenizer = bytemill.train(["a"], 257, special_tokens=["<|endoftext|>"])
    folders = ("tokens", "mix", "mix/train", "rows", "parts", "tokens/kept-tokenizer", "rows/.unfinished")
    for folder in folders:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "notes").write_text("mine")
    for eot in ("after", "before"):
        write_shards(corpus, tokenizer, f"{root}/tokens", eot=eot, unit_size=1000, overwrite=True)
        mix_shards([f"{root}/tokens"], f"{root}/mix", holdout=0.2, overwrite=True)
        pack_shards(f"{root}/mix/train", f"{root}/rows", length=32, overwrite=True)
    for rank in range(2):
        bytemill.tally(corpus, f"{root}/a.arrow", checkpoint=f"{root}/parts", rank=rank, world_size=2)
    assert all((tmp_path / folder / "notes").read_text() == "mine" for folder in folders)
    assert all(check_shards(tmp_path / folder).tokens for folder in ("tokens", "mix/train", "rows"))
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob(".*")] == ["rows/.unfinished"]


def test_only_an_empty_work_folder_is_removed_where_that_is_recursive(register, tmp_path):
    register("hdfs", Hdfs)
    for name in ("theirs", ".unfinished/empty", ".unfinished/full/deep"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("theirs", ".unfinished/empty", ".unfinished/full", "absent"):
        places.remove_empty_folder(locate(f"hdfs://{tmp_path}/{name}"))
    assert sorted(path.name for path in tmp_path.rglob("*")) == [".unfinished", "deep", "full", "theirs"]


@pytest.mark.parametrize("scheme", ["abfs", "abfss", "az", "s3", "gs"])
def test_no_container_is_made_or_removed(register, scheme):
    class Blobs(MemoryFileSystem):
        def rmdir(self, *_, **__):
            pytest.fail("this would act on the container")

        makedirs = rmdir

    register(scheme, Blobs)
    for folder in (container := locate(f"{scheme}://container@account"), container / ".unfinished"):
        folder.mkdir()
        places.remove_empty_folder(folder)
        places.remove_tree(folder)


def test_a_name_is_no_wildcard_when_it_is_removed(tmp_path):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    kept = ["run1/.unfinished/a", "run[1]/x1", "run[1]/.unfinished2/a"]
    for name in (*kept, "run[1]/.unfinished/job/a", "run[1]/.unfinished/*", "run[1]/x[1]"):
        memory.pipe_file(f"{root}/{name}", b"data")
    places.remove_tree(locate(f"{root}/run[1]/.unfinished"))
    places.remove_file(locate(f"{root}/run[1]/x[1]"))
    assert sorted(locate(root).files()) == sorted(kept)


def stop_half_way(source, target, _):
    target.write(source.read(2))
    raise KeyboardInterrupt


def test_a_stopped_write_to_hdfs_leaves_the_old_file(register, tmp_path, monkeypatch):
    register("hdfs", Hdfs)
    places.write_bytes(path := locate(f"hdfs://{tmp_path}/manifest.json"), b"old")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfileobj", stop_half_way)
        places.write_bytes(path, b"new")
    assert path.read_bytes() == b"old"
    places.write_bytes(path, b"new")
    assert contents(tmp_path) == {"manifest.json": b"new"}


def test_a_store_that_commits_on_closing_gets_no_half_of_a_file(register, tmp_path, monkeypatch):
    committed = []

    class Upload(AbstractBufferedFile):
        def _upload_chunk(self, final=False):
            committed.append(self.buffer.getvalue())

    class Store(AbstractFileSystem):
        def _open(self, path, mode, **_):
            return Upload(self, path, mode)

    register("store", Store)
    (tmp_path / "shard").write_bytes(b"whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfileobj", stop_half_way)
        places.publish(tmp_path / "shard", locate("store://a/shard"))
    gc.collect()
    places.publish(tmp_path / "shard", locate("store://a/shard"))
    assert committed == [b"whole"] and not contents(tmp_path)
