"""A corpus in a bucket, read by the real client from a mock on loopback."""

import gzip
import os
import random
import threading
from functools import lru_cache
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec.config
import numpy as np
import pytest
import s3fs

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import open_shards, write_shards
from bytemill.storage import arrays, places
from bytemill.storage.listing import find_files
from tests.corpus.helpers import json_lines, parquet

TEXTS = [f"document {number} é" for number in range(200)]


@lru_cache(16)
def tag_of(data):
    return md5(data).hexdigest()


class Bucket(BaseHTTPRequestHandler):
    """As much of S3 as listing and reading take."""

    def do_GET(self):
        address = urlsplit(self.path)
        key, objects = unquote(address.path).removeprefix("/bucket").lstrip("/"), self.server.objects
        if not key:
            return self.reply(200, self.listing(parse_qs(address.query)).encode())
        if key not in objects:
            return self.reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        if key in self.server.denied and self.command == "GET":
            return self.reply(403, b"<Error><Code>AccessDenied</Code><Message>Denied</Message></Error>")
        first, last = self.headers.get("Range", f"bytes=0-{len(objects[key])}")[6:].split("-")
        part = objects[key][int(first) : int(last) + 1]
        self.server.requests.append(len(part) * (self.command == "GET"))
        return self.reply(206 if "Range" in self.headers else 200, part, tag_of(objects[key]))

    do_HEAD = do_GET

    def listing(self, query):
        prefix, entries = query.get("prefix", [""])[0], set()
        for key, data in self.server.objects.items():
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and slash and "delimiter" in query:
                entries.add(f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
            elif key.startswith(prefix):
                details = f"<Key>{key}</Key><Size>{len(data)}</Size><ETag>{tag_of(data)}</ETag>"
                entries.add(f"<Contents>{details}</Contents>")
        return f"<ListBucketResult><KeyCount>{len(entries)}</KeyCount>{''.join(entries)}</ListBucketResult>"

    def reply(self, status, body, tag=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", tag)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.denied, server.requests = set(), []
        server.objects = {
            "data/a.jsonl": json_lines(TEXTS),
            "data/b.json.gz": gzip.compress(json_lines(TEXTS)),
            "data/deep/c.parquet": parquet({"text": TEXTS}, row_group_size=20),
            "data/.hidden": b"no",
            "database.txt": b"no",
        }
        for name in [
            name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")
        ]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        settings = {
            "endpoint_url": f"http://127.0.0.1:{server.server_port}",
            "key": "dummy",
            "secret": "dummy",
        }
        monkeypatch.setitem(fsspec.config.conf, "s3", settings)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        s3fs.S3FileSystem.clear_instance_cache()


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
