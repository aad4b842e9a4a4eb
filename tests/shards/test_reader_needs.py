"""What trainers need of the shards beyond their layout."""

import random
from functools import partial
from pathlib import Path

import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.digests import tokenizer_digest
from bytemill.encoding import iterables
from bytemill.shards import check_shards, mix_shards, open_shards, reader_needs, write_shards
from tests.corpus.helpers import json_lines
from tests.mixing.helpers import store
from tests.shards.helpers import FORMATS, contents, documents


@pytest.mark.parametrize("format", FORMATS)
def test_bos_before_and_end_of_text_after(format, vocabularies, tmp_path):
    mistral = bytemill.load(vocabularies / "mistral-v1.model")
    (tmp_path / "a.jsonl").write_bytes(json_lines(["The mill turns slowly.", ""]))
    write_shards(Corpus(tmp_path / "a.jsonl"), mistral, tmp_path / "out", format=format, eot="both")
    expected = [[1, 415, 2545, 8617, 7160, 28723, 2], [1, 2]]
    assert documents(tmp_path / "out") == expected
    mix_shards([tmp_path / "out"], tmp_path / "mix")
    assert sorted(documents(tmp_path / "mix/train")) == sorted(expected)
    manifest = check_shards(tmp_path / "mix/train", mistral)
    assert (manifest.eot, manifest.bos_id, manifest.eot_id) == ("both", 1, 2)


def test_both_needs_a_bos(corpus, cl100k, tmp_path):
    with pytest.raises(Error, match=r"eot='both' .* names none"):
        write_shards(corpus, cl100k, tmp_path / "out", eot="both")


def first_lines(folder):
    return {path.read_text().split("\n")[0] for path in folder.glob("*.metadata")}


@pytest.mark.parametrize("world_size", [1, 2], ids=["finished", "unfinished"])
def test_metadata_that_held_the_digest_is_given_the_name(world_size, corpus, gpt2, tmp_path):
    def run(name, **options):
        return write_shards(corpus, gpt2, tmp_path / name, format="datatrove", unit_size=9000, **options)

    run("out", rank=0, world_size=world_size, tokenizer_name=tokenizer_digest(gpt2.spec))
    inodes = {path: path.stat().st_ino for path in tmp_path.glob("out/*.ds")}
    for name in ("out", "fresh"):
        run(name, tokenizer_name="openai-community/gpt2")
    assert first_lines(tmp_path / "out") == {"openai-community/gpt2|2"}
    assert all(path.stat().st_ino == inode for path, inode in inodes.items())

    # Without a name, a repair and a mix take the one that is there.
    (tmp_path / "out/shard-00000-00000.ds.metadata").unlink()
    assert run("out") == check_shards(tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")
    mix_shards([tmp_path / "out"], tmp_path / "mix", dtype="uint32")
    assert first_lines(tmp_path / "mix/train") == {"openai-community/gpt2|4"}


def test_without_a_name_the_metadata_has_the_tokenizers_folder(corpus, gpt2, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "out", format="datatrove")
    assert first_lines(tmp_path / "out") == {f"{gpt2.source.name}|2"}


@pytest.mark.parametrize(("format", "name"), [("bin", "gpt2"), ("datatrove", "a|b"), ("datatrove", "")])
def test_a_name_that_cannot_be_written(format, name, corpus, gpt2, tmp_path):
    with pytest.raises(Error, match="tokenizer_name"):
        write_shards(corpus, gpt2, tmp_path / "out", format=format, tokenizer_name=name)


@pytest.mark.parametrize("eot", ["before", "none"])
def test_olmo_needs_an_end_of_text_after_each_document(eot, corpus, gpt2, tmp_path):
    with pytest.raises(Error, match="OLMo finds.*eot='after'"):
        write_shards(corpus, gpt2, tmp_path / "out", format="olmo", eot=eot)
    write_shards(corpus, gpt2, tmp_path / "out", eot=eot)
    with pytest.raises(Error, match="OLMo finds"):
        mix_shards([tmp_path / "out"], tmp_path / "mix", format="olmo")


def test_datatrove_needs_a_name_that_nanotron_can_load(corpus, cl100k, tmp_path):
    url = f"memory://{tmp_path.name}"
    with pytest.raises(Error, match="pass its Hub id or folder as tokenizer_name"):
        write_shards(corpus, cl100k, url, format="datatrove")
    assert write_shards(corpus, cl100k, url, format="datatrove", tokenizer_name="a/b") == check_shards(url)


@pytest.mark.parametrize(
    ("format", "tokens", "sizes"),
    [
        ("llmc", 3003, [1000, 1000, 502, 501]),
        ("llmc", 2250, [1000, 1000, 250]),
        ("llmc", 2000, [1000, 1000]),
        ("llmc", 3, [3]),
        ("bin", 2003, [1000, 1000, 3]),
    ],
)
def test_an_llmc_mix_does_not_end_in_a_tiny_shard(format, tokens, sizes, corpus, gpt2, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "out")
    mix_shards([tmp_path / "out"], tmp_path / "mix", format=format, tokens=tokens, shard_size=1000)
    assert [shard.tokens for shard in check_shards(tmp_path / "mix/train").shards] == sizes


@pytest.mark.parametrize("seed", range(12))
def test_encode_writes_no_tiny_llmc_shard_however_the_ids_arrive(seed, tmp_path, monkeypatch):
    generator = random.Random(seed)
    ids = [[n] * generator.choice([2, 2, 30, 97, 102, 205]) for n in range(generator.randint(8, 14))]
    for size in (4, 120, 1 << 20):
        monkeypatch.setattr(iterables, "BATCH_SIZE", size)
        store(ids, tmp_path / str(size), format="llmc", shard_size=100, eot="none")
    assert contents(tmp_path / "4") == contents(tmp_path / "120") == contents(tmp_path / str(1 << 20))
    assert documents(tmp_path / "4") == ids
    assert all(25 <= shard.tokens <= 100 for shard in check_shards(tmp_path / "4").shards)


def test_a_small_file_gets_no_llmc_shard_of_its_own(gpt2, tmp_path):
    texts = {"a.txt": "x", "b.txt": " b" * 900, "c.txt": "y", "d.txt": " d" * 500, "e.txt": "z"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    manifest = write_shards(Corpus(tmp_path), gpt2, tmp_path / "out", format="llmc", unit_size=1000)
    assert len(manifest.shards) == 3 and min(shard.tokens for shard in manifest.shards) > 400
    shards = open_shards(tmp_path / "out")
    assert {Path(shards.origin(n)[0]).name: gpt2.decode(ids[:-1]) for n, ids in enumerate(shards)} == texts


@pytest.mark.parametrize("options", [{"unit_size": 1000}, {"shard_size": 700}])
def test_tiny_llmc_shards_of_the_release_are_repaired_as_they_were(options, gpt2, tmp_path, monkeypatch):
    for name, text in {"a.txt": "x", "b.txt": " b" * 701, "c.txt": "y"}.items():
        (tmp_path / name).write_text(text)
    write = partial(write_shards, Corpus(tmp_path), gpt2, tmp_path / "out", format="llmc", **options)
    with monkeypatch.context() as patch:
        patch.setattr(reader_needs, "_LLMC_ENOUGH", 0)
        assert min(shard.tokens for shard in write().shards) == 2
    before = contents(tmp_path / "out")
    for path in sorted(tmp_path.glob("out/*.bin")):
        path.unlink()
        assert write() and contents(tmp_path / "out") == before


@pytest.mark.parametrize("rank", [0, 1])
def test_an_llmc_job_that_the_release_began_is_resumed(rank, gpt2, tmp_path, monkeypatch):
    texts = {"a.txt": "x", "b.txt": " b" * 701, "c.txt": "y"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    write = partial(write_shards, Corpus(tmp_path), gpt2, tmp_path / "out", format="llmc", unit_size=1000)
    with monkeypatch.context() as patch:
        patch.setattr(reader_needs, "_LLMC_ENOUGH", 0)
        assert write(rank=rank, world_size=2) is None
    assert write() == check_shards(tmp_path / "out")
    assert [gpt2.decode(ids[:-1]) for ids in open_shards(tmp_path / "out")] == list(texts.values())


def test_an_append_that_gives_a_tiny_llmc_shard_is_an_error(gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr(reader_needs, "_LLMC_ENOUGH", 100)
    for name, text in {"a.txt": " a" * 500, "b.txt": "b"}.items():
        (tmp_path / name).write_text(text)
    write_shards(Corpus(tmp_path / "a.txt"), gpt2, tmp_path / "out", format="llmc")
    with pytest.raises(Error, match="only 2 tokens; train on a mix of the folder"):
        write_shards(Corpus(tmp_path / "b.txt"), gpt2, tmp_path / "out", format="llmc", append=True)
    assert [shard.tokens for shard in mix_shards(tmp_path / "out", tmp_path / "mix")["train"].shards] == [503]
