"""However a mix or a pack is run, stopped or repeated, it gives the same bytes and harms no other output."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import pytest
import xxhash

from bytemill import Error
from bytemill.mixing import copying, duplicates, matches, order, pack, pools, stream
from bytemill.shards import mix_shards, open_shards, pack_shards
from bytemill.shards.manifest import read_manifest
from bytemill.shards.receipts import Receipts
from bytemill.storage import places
from tests.mixing.helpers import filtered_mix, random_documents, shard_files, store
from tests.released.make import relative_paths
from tests.shards.helpers import contents, documents


class Stopped(BaseException):
    pass


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    a = store(random_documents(600, 30), folder / "a", shard_size=4000, eot="none")
    return [a, store(random_documents(12, 900, 1), folder / "b", shard_size=700, eot="none", dtype="uint32")]


@pytest.fixture(params=["holdout", "validation_tokens", "pack", "filters"])
def job(request, sources, monkeypatch, tmp_path_factory):
    """A call with several units in each of its steps."""
    for module, name, value in [
        (stream, "_STRETCH", 1500),
        (copying, "_WINDOW", 1000),
        (order, "_SMALLEST_UNIT", 250),
        (pools, "_POOL_ROWS", 30),
        (pack, "_SHARD_ROWS", 25),
        (duplicates, "_UNIT", 150),
        (matches, "_SMALLEST_UNIT", 4000),
    ]:
        monkeypatch.setattr(module, name, value)
    if request.param == "pack":
        return partial(pack_shards, sources[0], length=100, parquet=True)
    if request.param == "filters":
        return filtered_mix(tmp_path_factory.mktemp("filtered"))
    validation = {"holdout": 0.2} if request.param == "holdout" else {"validation_tokens": 2000}
    return partial(mix_shards, sources, weights=[1, 1], tokens=16_000, shards=4, **validation)


def stop_at_publication(number, monkeypatch):
    """Stops a run just before it publishes its nth file."""
    seen, publish = count(), places.publish

    def stopping(local, target):
        if next(seen) >= number:
            raise Stopped
        publish(local, target)

    monkeypatch.setattr(places, "publish", stopping)


def test_threads_and_ranks_give_the_same_bytes(job, tmp_path):
    result = job(tmp_path / "one", threads=1)
    assert job(tmp_path / "many", threads=9) == result
    in_turn = [job(tmp_path / "in-turn", rank=rank, world_size=3) for rank in (2, 0, 1, 1)]
    assert in_turn == [None, None, result, result]
    with ThreadPoolExecutor(6) as pool:  # Some have no shard to write.
        assert result in pool.map(lambda rank: job(tmp_path / "at-once", rank=rank, world_size=6), range(6))
    for name in ("many", "in-turn", "at-once"):
        assert contents(tmp_path / name) == contents(tmp_path / "one")


def test_a_stopped_run_keeps_its_shards(job, tmp_path, monkeypatch):
    job(tmp_path / "whole")
    most = 0
    for number in count(0, 5):
        with monkeypatch.context() as patch:
            stop_at_publication(number, patch)
            try:
                job(folder := tmp_path / str(number), threads=1)
                break
            except Stopped:
                pass
        whole = {name: inode for name, inode in shard_files(folder).items() if name.endswith(".bin")}
        job(folder)
        assert contents(folder) == contents(tmp_path / "whole")
        assert whole.items() <= shard_files(folder).items()
        most = max(most, len(whole))
    assert most >= 3


def test_a_run_that_is_stopped_after_the_last_shard_of_a_unit_goes_on(job, tmp_path, monkeypatch):
    add = Receipts.add

    def stopping(receipts, receipt, *, done=False):
        if done and receipts.folder.name.endswith("-00001"):
            raise Stopped
        add(receipts, receipt, done=done)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Receipts, "add", stopping)
        job(tmp_path / "stopped", threads=1)
    assert job(tmp_path / "stopped") == job(tmp_path / "whole")
    assert contents(tmp_path / "stopped") == contents(tmp_path / "whole")


def test_a_finished_output_is_left_alone_or_repaired(job, tmp_path):
    result, stages = job(tmp_path), []
    before, inodes = contents(tmp_path), shard_files(tmp_path)
    assert job(tmp_path, progress=lambda stage, *_: stages.append(stage)) == result
    assert shard_files(tmp_path) == inodes and not stages
    next(tmp_path.rglob("*-00001.ends")).unlink()
    damaged = next(tmp_path.rglob("*-00002.bin"))
    damaged.write_bytes(damaged.read_bytes()[::-1])
    next(tmp_path.rglob("tokenizer.json")).unlink()
    assert job(tmp_path) == result and contents(tmp_path) == before
    assert {each for each in inodes.items() if "-00000" in each[0]} <= shard_files(tmp_path).items()


def test_two_jobs_on_one_folder_exclude_each_other(job, sources, tmp_path):
    refused = []

    def intrude(stage, done, *_):
        for other in (partial(mix_shards, sources), partial(pack_shards, sources[1], length=9), job):
            if len(refused) < 3:
                with pytest.raises(Error, match="another run") as error:
                    other(tmp_path / "out", overwrite=True)
                refused.append(error)

    job(tmp_path / "out", progress=intrude)
    job(tmp_path / "alone")
    assert len(refused) == 3 and contents(tmp_path / "out") == contents(tmp_path / "alone")


@pytest.mark.parametrize("options", [{}, {"holdout": 0.2}])
def test_an_earlier_mix_stays_until_the_new_one_has_a_shard(options, sources, tmp_path, monkeypatch):
    old, new = tmp_path / "old", partial(mix_shards, seed=1, shards=2, overwrite=True, threads=1, **options)
    mix_shards(sources, old, validation_tokens=500, shards=3)
    new(sources, tmp_path / "new")
    before, damaged = contents(old), shutil.copytree(sources[1], tmp_path / "damaged")
    (path := open_shards(damaged).path(2)).write_bytes(path.read_bytes()[::-1])
    with pytest.raises(Error, match="checksum"):
        new([sources[0], damaged], old)
    with pytest.raises(Error, match="cannot fill"):
        new(sources, old, tokens=1)
    assert contents(old) == before

    untouched = 0
    for number in count(0, 3):
        folder = shutil.copytree(old, tmp_path / str(number))
        with monkeypatch.context() as patch:
            stop_at_publication(number, patch)
            try:
                new(sources, folder)
                break
            except Stopped:
                pass
        untouched += contents(folder) == before
        seeds = {read_manifest(path.parent).settings["seed"] for path in folder.rglob("manifest.json")}
        assert contents(folder) == before or seeds <= {1}
        new(sources, folder)
        assert contents(folder) == contents(tmp_path / "new")
    assert untouched and (folder / "validation").exists() == bool(options)


def test_a_pack_and_a_mix_do_not_share_a_folder(sources, tmp_path):
    mix_shards(sources, tmp_path / "mix")
    pack_shards(sources[0], tmp_path / "rows", length=9)
    before = contents(tmp_path)
    with pytest.raises(Error, match="holds a mix, which a pack would hide"):
        pack_shards(tmp_path / "mix/train", tmp_path / "mix", length=9, overwrite=True)
    with pytest.raises(Error, match="holds the output of another job"):
        mix_shards(sources, tmp_path / "rows", overwrite=True)
    assert contents(tmp_path) == before
    pack_shards(tmp_path / "mix/train", tmp_path / "mix/rows", length=9)


def test_a_source_that_is_written_again_meanwhile(tmp_path):
    source = store([[1] * 50] * 9, tmp_path / "a")

    def replace(stage, done, *_):
        if stage == "writing train" and not done:
            store([[2] * 50] * 9, source, overwrite=True)

    with pytest.raises(Error, match="a was written again while it was being read"):
        mix_shards([source], tmp_path / "mix", progress=replace)


def test_seeds_give_the_orders_of_e980d4c(sources, tmp_path):
    """These digests were made with that release. Its stretches and pools have their real sizes here."""
    many = store(random_documents(140_000, 20, 2), tmp_path / "many", eot="none")
    mix_shards([many, *sources], tmp_path / "a", weights=[9, 1, 1], tokens=2_200_000, holdout=0.01, seed=3)
    distinct = store(random_documents(40, 900, 3), tmp_path / "distinct", eot="none")
    mix_shards([distinct, sources[1]], tmp_path / "b", validation_tokens=3000, seed=4)
    pack_shards(tmp_path / "a/train", tmp_path / "c", length=128, seed=5)
    digests = [
        xxhash.xxh3_64_hexdigest(open_shards(tmp_path / name).ids(0).tobytes())
        for name in ("a/train", "a/validation", "b/train", "c")
    ]
    assert digests == ["6d58ab30d9024534", "06bdc1d96e4751fd", "c276d8fd7e9cedd7", "9784e9f352202b6e"]


def test_the_command_of_a_stored_pack_writes_it_again_by_todays_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "released/e980d4c", tmp_path / "release"))
    stored = documents("packed")
    with relative_paths():
        with pytest.raises(Error, match="differs in .*length"):
            pack_shards("chats", "packed", length=255, parquet=True)
        manifest = pack_shards("chats", "packed", length=256, parquet=True)
    assert documents("packed") == stored
    assert manifest.settings["chat_template"] == read_manifest(Path("chats")).settings["chat_template"]
