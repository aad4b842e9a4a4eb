"""A corpus in a bucket, read by the real client from a mock on loopback."""

import gzip
import random

import numpy as np
import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import open_shards, write_shards
from bytemill.storage import arrays, places
from bytemill.storage.listing import find_files
from scripts.support.mock_s3 import serving
from tests.corpus.helpers import json_lines, parquet

TEXTS = [f"document {number} é" for number in range(200)]


@pytest.fixture
def bucket():
    objects = {
        "data/a.jsonl": json_lines(TEXTS),
        "data/b.json.gz": gzip.compress(json_lines(TEXTS)),
        "data/deep/c.parquet": parquet({"text": TEXTS}, row_group_size=20),
        "data/.hidden": b"no",
        "database.txt": b"no",
    }
    with serving(objects) as server:
        yield server


def test_files_folders_and_globs(bucket):
    assert list(Corpus("s3://bucket/data/deep/c.parquet")) == TEXTS
    assert list(Corpus("s3://bucket/data")) == list(Corpus("s3://bucket/data/")) == TEXTS * 3
    assert list(Corpus("s3://bucket/data/*.json*")) == TEXTS * 2


def test_shards_from_split_objects(bucket, vocabularies, tmp_path):
    tokenizer = bytemill.load(vocabularies / "gpt2.json")
    manifest = write_shards(Corpus("s3://bucket/data"), tokenizer, tmp_path, unit_size=2000, eot="none")
    assert len(manifest.shards) > 5
    assert list(map(tokenizer.decode, open_shards(tmp_path))) == TEXTS * 3
    bucket.objects["data/a.jsonl"] = json_lines(reversed(TEXTS))
    with pytest.raises(Error, match="differs in inputs"):
        write_shards(Corpus("s3://bucket/data"), tokenizer, tmp_path, unit_size=2000, eot="none")


def test_faults_name_the_object(bucket):
    with pytest.raises(Error, match="s3://bucket/absent: No such file"):
        Corpus("s3://bucket/absent")
    bucket.denied.add("data/a.jsonl")
    with pytest.raises(Error, match=r"s3://bucket/data/a\.jsonl: Denied"):
        list(Corpus("s3://bucket/data", on_error="skip"))
    bucket.objects["bad.jsonl"] = json_lines(TEXTS) + b"{"
    with pytest.raises(Error, match=r"s3://bucket/bad\.jsonl, line 201"):
        list(Corpus("s3://bucket/bad.jsonl"))


@pytest.mark.parametrize("path", ["data/a.jsonl", "data"])
@pytest.mark.parametrize("texts", [TEXTS * 2, TEXTS[::-1]], ids=["longer", "the same size"])
def test_an_object_that_changes_is_noticed(bucket, path, texts):
    corpus = Corpus(f"s3://bucket/{path}")
    bucket.objects["data/a.jsonl"] = json_lines(texts)
    with pytest.raises(Error, match="has changed"):
        list(corpus)


def test_an_object_that_changes_while_it_is_read(bucket):
    bucket.objects["big"] = bytes(1 << 20)
    with pytest.raises(Error, match="has changed"), find_files("s3://bucket/big")[0].open() as stream:
        stream.read(10)
        bucket.objects["big"] = b"x" * (1 << 20)
        stream.read()


def test_an_open_array_takes_one_request_for_a_slice_and_never_gives_another_object(bucket):
    bucket.objects["ids"] = bytes(range(100))
    ids = arrays.view_array(places.locate("s3://bucket/ids"), np.uint8, 100)
    bucket.requests.clear()
    assert ids[3:5].tolist() == [3, 4] and bucket.requests == [2]
    bucket.objects["ids"] = bytes(100)
    with pytest.raises(Error, match="has been replaced"):
        ids[3:5]


@pytest.mark.parametrize("path", ["set[v1]", "set[v1]/a.jsonl", "set[v1]/*.jsonl"])
def test_brackets_in_a_name(bucket, path):
    bucket.objects["set[v1]/a.jsonl"] = json_lines(TEXTS)
    assert list(Corpus(f"s3://bucket/{path}")) == TEXTS
    assert list(Corpus("s3://bucket/data/[ax].jsonl")) == TEXTS


def test_little_more_is_downloaded_than_is_needed(bucket, vocabularies, tmp_path):
    noise = random.Random(0).randbytes
    texts = [noise(500).hex() for _ in range(4000)]
    bucket.objects["a.jsonl"] = json_lines(texts)
    bucket.objects["a.jsonl.gz"] = gzip.compress(json_lines(texts), 1)
    table = {"text": texts, "image": [noise(5000) for _ in texts]}
    bucket.objects["a.parquet"] = parquet(table, row_group_size=1000, compression="none")
    tokenizer = bytemill.train(["a"], 256)
    for name in ("a.jsonl", "a.jsonl.gz", "a.parquet"):
        needed = min(len(bucket.objects[name]), 4_100_000)
        bucket.requests.clear()
        assert list(Corpus(f"s3://bucket/{name}")) == texts
        assert sum(bucket.requests) < 1.2 * needed and len(bucket.requests) < 30
        bucket.requests.clear()
        options = {"unit_size": len(bucket.objects[name]) // 2, "eot": "none"}
        write_shards(Corpus(f"s3://bucket/{name}"), tokenizer, tmp_path / name, **options)
        assert sum(bucket.requests) < 1.2 * needed
