"""What `write_shards` writes, wherever the work runs, and what it refuses."""

import json
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.corpus import driver
from bytemill.encoding import task
from bytemill.shards import check_shards, open_shards, write_shards
from tests.corpus.helpers import json_lines, parquet, zstd
from tests.shards.helpers import EOT, FORMATS, contents, documents


@pytest.mark.parametrize("seed", range(40))
def test_any_settings_give_the_reference_ids_and_any_placement_the_same_bytes(
    seed, gpt2, reference, texts, tmp_path, monkeypatch
):
    generator = random.Random(seed)
    expected = []
    (tmp_path / "in").mkdir()
    for number in range(generator.randint(1, 4)):
        some = generator.sample(texts, generator.randint(2, 15)) + generator.choice([[], [""], ["", "", "a"]])
        suffix, data, held = generator.choice(
            [
                ("txt", "".join(some).encode(), ["".join(some)]),
                ("jsonl", json_lines(some), some),
                ("jsonl.zst", zstd.compress(json_lines(some)), some),
                ("parquet", parquet({"text": some}, row_group_size=2), some),
            ]
        )
        (tmp_path / f"in/{number}.{suffix}").write_bytes(data)
        expected += reference(held)
    eot = generator.choice(["after", "both"] + ["before", "none"] * (FORMATS[seed % 5] != "olmo"))
    expected = [
        [EOT] * (eot in ("before", "both")) + ids + [EOT] * (eot in ("after", "both")) for ids in expected
    ]
    options = {
        "format": FORMATS[seed % 5],
        "eot": eot,
        "shard_size": generator.choice([100, 700, 10**6]),
        "unit_size": generator.choice([300, 2000, None]),
    }
    corpus = Corpus(tmp_path / "in", on_error=generator.choice(["raise", "raise", "skip"]))
    manifest = write_shards(corpus, gpt2, tmp_path / "one", threads=1, **options)
    assert documents(tmp_path / "one") == expected
    assert (manifest.documents, manifest.tokens) == (len(expected), sum(map(len, expected)))
    assert max(shard.tokens for shard in manifest.shards) <= options["shard_size"]
    assert [shard.name for shard in manifest.shards] == sorted(shard.name for shard in manifest.shards)
    assert check_shards(tmp_path / "one", gpt2) == manifest

    # Nor does the size of a batch show in the output.
    monkeypatch.setattr(driver, "LARGEST_BATCH", generator.choice([64, 900]))
    write_shards(corpus, gpt2, tmp_path / "threads", threads=3, **options)
    for rank in generator.sample(range(3), 3):
        write_shards(corpus, gpt2, tmp_path / "ranks", rank=rank, world_size=3, **options)
    assert contents(tmp_path / "one") == contents(tmp_path / "threads") == contents(tmp_path / "ranks")


@pytest.mark.parametrize("name", ["mistral-v1.model", "deepseek.json", "modernbert.json"])
def test_one_document_split_among_units_has_the_ids_of_the_whole(name, vocabularies, sample_text, tmp_path):
    tokenizer, text = bytemill.load(vocabularies / name), sample_text[:200_000]
    (tmp_path / "a.txt").write_bytes(text.encode())
    manifest = write_shards(
        Corpus(tmp_path / "a.txt"), tokenizer, tmp_path / "out", eot="none", unit_size=5000
    )
    assert len(manifest.shards) > 30
    assert documents(tmp_path / "out") == [tokenizer.encode_list(text)]


def test_ranks_that_run_at_once(corpus, gpt2, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "one", unit_size=15_000)
    for trial in range(25):

        def run(rank, out=tmp_path / str(trial)):
            return write_shards(corpus, gpt2, out, unit_size=15_000, rank=rank, world_size=8)

        with ThreadPoolExecutor(8) as pool:
            assert any(list(pool.map(run, range(8))))
        assert contents(tmp_path / str(trial)) == contents(tmp_path / "one")


def test_a_missing_rank_leaves_the_output_unfinished(corpus, gpt2, tmp_path):
    assert write_shards(corpus, gpt2, tmp_path / "out", unit_size=9000, rank=0, world_size=2) is None
    with pytest.raises(Error, match="unfinished"):
        open_shards(tmp_path / "out")
    assert write_shards(corpus, gpt2, tmp_path / "out", unit_size=9000).documents == len(list(corpus))


def test_a_document_is_split_only_if_it_is_longer_than_a_shard(gpt2, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(json_lines(" a" * length for length in (3, 5, 2, 24, 1)))
    manifest = write_shards(Corpus(tmp_path), gpt2, tmp_path / "out", shard_size=10)
    assert [(shard.tokens, shard.continues) for shard in manifest.shards] == [
        (10, False), (3, False), (10, True), (10, True), (7, False),
    ]  # fmt: skip


def test_documents_are_mapped_and_survive_pickling(corpus, gpt2, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "out", shard_size=3000)
    shards = pickle.loads(pickle.dumps(open_shards(tmp_path / "out")))
    assert isinstance(shards[-1], np.memmap) and not shards[-1].flags.writeable
    assert shards[-1].data.format == "H"  # which the decoder reads in place
    assert gpt2.decode(shards[-1]) == list(corpus)[-1] + "<|endoftext|>"
    with pytest.raises(IndexError):
        shards[len(shards)]


def test_special_tokens_are_text_unless_allowed(corpus, gpt2, texts, tmp_path):
    for allowed in (False, True):
        write_shards(corpus, gpt2, tmp_path / "out", allow_special=allowed, eot="none", overwrite=True)
        assert list(chain(*documents(tmp_path / "out"))).count(EOT) == allowed


def test_the_manifest_records_skips(gpt2, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "a"}\n{"text": null}\n{"text": "\xff"}\n{"text": "b"}\n')
    write_shards(Corpus(tmp_path, on_error="skip"), gpt2, tmp_path / "out", unit_size=20)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["documents"], manifest["skipped"]) == (2, 2)
    assert [record.split(", ")[1][:6] for record in manifest["skipped_records"]] == ["line 2", "line 3"]
    with pytest.raises(Error, match="differs in on_error"):
        write_shards(Corpus(tmp_path / "a.jsonl"), gpt2, tmp_path / "out", unit_size=20)


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("change", ["tokenizer", "format", "eot", "input"])
def test_another_job_is_never_overwritten_unasked(change, finished, corpus, gpt2, cl100k, tmp_path):
    out = tmp_path / "out"
    write_shards(corpus, gpt2, out, unit_size=9000, rank=0, world_size=1 if finished else 2)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    if change == "input":
        (tmp_path / "corpus.jsonl").write_bytes(json_lines(["other"]))
    arguments = Corpus(tmp_path / "corpus.jsonl"), cl100k if change == "tokenizer" else gpt2
    options = {"unit_size": 9000} | {"format": {"format": "llmc"}, "eot": {"eot": "none"}}.get(change, {})
    with pytest.raises(Error, match=f"differs in {change}.*overwrite=True" if finished else "unfinished job"):
        write_shards(*arguments, out, **options)
    assert contents(out) == before
    write_shards(*arguments, out, overwrite=True, **options)
    write_shards(*arguments, tmp_path / "fresh", **options)
    assert contents(out) == contents(tmp_path / "fresh") | {"notes.txt": b"mine"}


def test_a_strangers_shards_are_left_alone(corpus, gpt2, tmp_path):
    (tmp_path / "train.bin").write_bytes(b"theirs")
    for overwrite in (False, True):
        with pytest.raises(Error, match=r"already holds train\.bin"):
            write_shards(corpus, gpt2, tmp_path, overwrite=overwrite)
    assert list(contents(tmp_path)) == ["corpus.jsonl", "train.bin"]


def test_an_output_inside_the_corpus_is_not_read(corpus, gpt2, tmp_path):
    first = write_shards(Corpus(tmp_path), gpt2, tmp_path / "out")
    assert write_shards(Corpus(tmp_path), gpt2, tmp_path / "out") == first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "npz"}, "format must be one of"),
        ({"eot": "around"}, "^eot must be after, before, both or none"),
        ({"eot_token": "<nothing>"}, "has no token"),
        ({"eot": "none", "eot_token": "a"}, "cannot be combined"),
        ({"shard_size": 0}, "from 1 to"),
        ({"shard_size": 2**31}, "from 1 to"),
        ({"dtype": "uint8"}, "uint16 or uint32"),
        ({"unit_size": 0}, "must be positive"),
        ({"threads": 0}, "at least 1"),
        ({"rank": 0}, "go together"),
        ({"rank": 2, "world_size": 2}, "not 2 of 2"),
        ({"rank": 0, "world_size": 2, "overwrite": True}, "cannot be combined"),
    ],
)
def test_bad_settings(options, message, corpus, gpt2, tmp_path):
    with pytest.raises(Error, match=message):
        write_shards(corpus, gpt2, tmp_path / "out", **options)
    assert not contents(tmp_path / "out")


@pytest.mark.parametrize(
    ("data", "message"), [(b"", "empty"), (b"word " * 99 + b"\xff", r"a\.txt, line 1, byte offset 495")]
)
def test_a_bad_corpus_leaves_nothing(data, message, gpt2, tmp_path):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(Error, match=message):
        write_shards(Corpus(tmp_path), gpt2, tmp_path / "out")
    assert not contents(tmp_path / "out")


def flip(path):
    path.write_bytes(bytes([path.read_bytes()[0] ^ 1]) + path.read_bytes()[1:])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("shard-00000-00000.bin", flip, "does not match its checksum"),
        ("shard-00000-00000.ends", flip, "does not match its checksum"),
        ("shard-00000-00000.bin", lambda path: path.write_bytes(b""), "has 0 bytes"),
        ("shard-00000-00000.bin", lambda path: path.unlink(), "is missing"),
        ("shard-00000-00000.bin", lambda path: shutil.copy(path, path.with_stem("x")), "not in the manifest"),
        ("manifest.json", flip, "damaged"),
        ("manifest.json", lambda path: path.write_text('{"version": 3}'), "has version 3"),
        (
            "manifest.json",
            lambda path: path.write_text(path.read_text().replace('"shard-', '"../')),
            "damaged",
        ),
    ],
)
def test_check_finds_damage(name, damage, message, corpus, gpt2, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "out")
    damage(tmp_path / "out" / name)
    with pytest.raises(Error, match=message):
        check_shards(tmp_path / "out")


def test_check_knows_the_tokenizer(corpus, gpt2, cl100k, tmp_path):
    write_shards(corpus, gpt2, tmp_path / "out")
    with pytest.raises(Error, match="another tokenizer"):
        check_shards(tmp_path / "out", cl100k)


@pytest.mark.parametrize("failing", [0, 2, -1])
def test_a_failure_to_write_stops_the_job_and_loses_nothing(failing, gpt2, texts, tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_bytes(json_lines(texts))
    monkeypatch.setattr(driver, "LARGEST_BATCH", 900)
    write, calls, limit = task.ShardWriter.write, [], None

    def counted(self, *arguments, **keywords):
        calls.append(1)
        if len(calls) == limit:
            raise OSError(28, "No space left on device")
        write(self, *arguments, **keywords)

    def run(name):
        calls.clear()
        write_shards(Corpus(tmp_path / "a.jsonl"), gpt2, tmp_path / name, shard_size=500, threads=2)

    monkeypatch.setattr(task.ShardWriter, "write", counted)
    run("clean")
    limit = range(1, len(calls) + 1)[failing]
    with pytest.raises(Error, match="No space left"):
        run("out")
    assert len(calls) == limit
    assert not (tmp_path / "out/manifest.json").exists()
    limit = None
    run("out")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_the_staged_tokenizer_does_not_keep_another_job_out(gpt2, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"body": "text"}\n')
    with pytest.raises(Error, match="line 1"):
        write_shards(Corpus(tmp_path / "a.jsonl"), gpt2, tmp_path / "out", threads=2)
    assert not (tmp_path / "out").exists()
    write_shards(Corpus(tmp_path / "a.jsonl", field="body"), gpt2, tmp_path / "out", threads=2)
    assert check_shards(tmp_path / "out").tokenizer


def test_skipped_records_are_listed_alike_on_any_number_of_threads(gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LARGEST_BATCH", 100)
    (tmp_path / "a.jsonl").write_bytes(b'{"text": "\xff"}\n{"text": "good"}\n{"body": "no text"}\n' * 50)
    for threads in (1, 2):
        corpus = Corpus(tmp_path / "a.jsonl", on_error="skip")
        assert write_shards(corpus, gpt2, tmp_path / str(threads), threads=threads).skipped == 100
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
