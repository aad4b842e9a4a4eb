"""Only what our own records list is removed, no input is written over, and finished means whole."""

import json
import shutil

import pytest

from bytemill import Corpus, Error, load
from bytemill.shards import check_shards, mix_shards, open_shards, write_shards
from tests.corpus.helpers import json_lines, parquet
from tests.shards.helpers import contents


def put(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return files


@pytest.fixture
def source(corpus, gpt2, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "source")
    return tmp_path / "source"


def test_inputs_that_are_named_like_shards_are_read_and_kept(gpt2, tmp_path):
    names = ["train-00000.jsonl", "shard-00000-00000.jsonl", "test.jsonl"]
    files = {name: json_lines([name]) for name in names}
    files["validation-00000.parquet"] = parquet({"text": ["b"]})
    put(tmp_path, files)
    for options in ({}, {}, {"format": "olmo", "overwrite": True}, {"eot": "none", "overwrite": True}):
        assert write_shards(Corpus(tmp_path, split="all"), gpt2, tmp_path, **options).documents == 4
        assert contents(tmp_path).items() >= files.items()


@pytest.mark.parametrize("state", ["empty", "unfinished", "finished"])
@pytest.mark.parametrize("name", ["shard-00077-00000.bin", "shard-00077-00000.ends", "train-00000.npy"])
def test_a_shard_that_no_record_lists_is_never_removed(state, name, corpus, gpt2, tmp_path):
    out = tmp_path / "out"
    if state != "empty":
        write_shards(corpus, gpt2, out, unit_size=9000, rank=0, world_size=1 + (state == "unfinished"))
    put(out, {name: b"theirs"})
    before = contents(out)
    with pytest.raises(Error, match=f"already holds {name}"):
        write_shards(corpus, gpt2, out, overwrite=True)
    assert contents(out) == before


@pytest.mark.parametrize("data", [b'{"name": "my app"}', b'{"version": 3}', b"[]"])
def test_another_tools_manifest_is_kept(data, corpus, gpt2, source, tmp_path):
    out = tmp_path / "out"
    files = put(out, {"train/manifest.json": data, "validation/manifest.json": data})
    with pytest.raises(Error, match=r"manifest\.json.*move it"):
        write_shards(corpus, gpt2, out / "train", overwrite=True)
    with pytest.raises(Error, match=r"manifest\.json.*move it"):
        mix_shards([source], out, overwrite=True)
    assert contents(out) == files
    (out / "train/manifest.json").unlink()
    mix_shards([source], out, overwrite=True)
    assert (out / "validation/manifest.json").read_bytes() == data


def test_overwriting_does_not_remove_the_kept_tokenizer_that_it_reads(corpus, source):
    before = contents(source)
    with pytest.raises(Error, match="would overwrite the input .*kept-tokenizer"):
        write_shards(corpus, load(source / "kept-tokenizer"), source, eot="none", overwrite=True)
    assert contents(source) == before


def test_mixes_replace_each_other_among_a_users_files(source, tmp_path):
    names = ["train/train-00000.parquet", "validation/validation-00000.parquet", "train/.unfinished/train/a"]
    files = put(tmp_path / "out", dict.fromkeys([*names, "validation/.unfinished/notes"], b"mine"))
    mix_shards([source], tmp_path / "out", validation_tokens=100, shards=3)
    for name in ("out", "fresh"):
        mix_shards([source], tmp_path / name, overwrite=True)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh") | files


def test_a_stopped_mix_can_be_replaced(source, tmp_path):
    def stop(stage, done, total, unit="bytes"):
        if stage == "writing train" and done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mix_shards([source], tmp_path / "out", shards=3, validation_tokens=100, progress=stop)
    for name in ("out", "fresh"):
        mix_shards([source], tmp_path / name, overwrite=True)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_the_last_rank_does_not_finish_a_job_whose_shard_is_cut_short(corpus, gpt2, tmp_path):
    def run(**options):
        return write_shards(corpus, gpt2, tmp_path / "out", unit_size=9000, **options)

    run(rank=0, world_size=2)
    for finished in (False, True):
        (tmp_path / "out/shard-00000-00000.bin").write_bytes(b"ab")
        with pytest.raises(Error, match="has 2 bytes"):
            run(rank=1, world_size=2)
        assert (tmp_path / "out/manifest.json").exists() == finished
        assert run() == check_shards(tmp_path / "out")


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_job_is_not_finished_beside_a_shard_that_it_does_not_list(world_size, corpus, gpt2, tmp_path):
    out = tmp_path / "out"
    write_shards(corpus, gpt2, out, unit_size=9000, rank=0, world_size=world_size)
    shutil.copy(out / "shard-00000-00000.bin", out / "shard-00000-00001.bin")
    with pytest.raises(Error, match=r"shard-00000-00001\.bin"):
        write_shards(corpus, gpt2, out, unit_size=9000)


def test_a_shard_that_is_missing_from_the_manifest(corpus, gpt2, tmp_path):
    out = tmp_path / "out"
    write_shards(corpus, gpt2, out, shard_size=3000)
    manifest = json.loads((out / "manifest.json").read_bytes())
    for name in manifest["shards"].pop()["files"]:
        (out / name).unlink()
    (out / "manifest.json").write_text(json.dumps(manifest))
    for call in (lambda: write_shards(corpus, gpt2, out, shard_size=3000), lambda: open_shards(out)):
        with pytest.raises(Error, match="not the sums over its shards"):
            call()
    assert write_shards(corpus, gpt2, out, shard_size=3000, overwrite=True) == check_shards(out)
