"""Shards in a bucket of a real S3 server. scripts/suites/s3 installs one and runs this with only loopback."""

import json
import os
import re
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress

import fsspec.config
import numpy as np
import pytest
import s3fs

import bytemill
from bytemill import Corpus, Error
from bytemill.runtime.tokens import Tokens
from bytemill.shards import check_shards, mix_shards, open_rows, open_shards, pack_shards, write_shards
from bytemill.storage.arrays import view_array
from bytemill.storage.places import locate
from tests.corpus.helpers import json_lines
from tests.shards.helpers import contents, documents

pytestmark = pytest.mark.slow
PORT = 8333


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if not shutil.which("weed") or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("run scripts/suites/s3, which starts the server where it sees nothing but loopback")
    home = tmp_path_factory.mktemp("s3")
    keys = {"accessKey": "test", "secretKey": "test-secret"}
    user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (home / "s3.json").write_text(json.dumps({"identities": [user]}))
    line = [
        "weed",
        "server",
        f"-dir={home}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    ]
    line += ["-master.volumeSizeLimitMB=256", "-volume.max=32", "-s3", f"-s3.config={home}/s3.json"]
    line += [f"-s3.port={PORT}", "-s3.port.iceberg=0"]
    with pytest.MonkeyPatch.context() as patch, (home / "log").open("wb") as log:
        for name in [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]:
            patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": keys["accessKey"],
            "SECRET_ACCESS_KEY": keys["secretKey"],
            "ENDPOINT_URL": f"http://127.0.0.1:{PORT}",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
            "MAX_ATTEMPTS": "1",
        }.items():
            patch.setenv(f"AWS_{name}", value)
        server = subprocess.Popen(
            line, cwd=home, stdout=log, stderr=log, env=os.environ | {"HOME": str(home)}
        )
        try:
            wait_for(lambda: server.poll() is not None or is_listening(PORT))
            assert server.poll() is None, (home / "log").read_text()
            system = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
            system.mkdir("bucket")
            yield system
        finally:
            server.kill()
            server.wait()
            s3fs.S3FileSystem.clear_instance_cache()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def objects(bucket, folder):
    start = f"bucket/{folder}/"
    return {name.removeprefix(start): data for name, data in bucket.cat(bucket.find(start)).items()}


@pytest.fixture
def encode(corpus, gpt2, tmp_path):
    """Starts the command on a corpus of several units, whose local output is tmp_path/local."""
    write_shards(corpus, gpt2, tmp_path / "local", shard_size=1000, unit_size=15_000)
    (tmp_path / "scratch").mkdir()

    def start(folder, *more):
        line = [sys.executable, "-m", "bytemill", "encode", tmp_path / "corpus.jsonl", "-t", gpt2.source.name]
        line += ["-o", f"s3://bucket/{folder}", "--shard-size=1k", "--unit-size=15kB", "--threads=1", *more]
        return subprocess.Popen(line, env=os.environ | {"TMPDIR": str(tmp_path / "scratch")})

    return start


def test_a_kill(bucket, encode, tmp_path):
    process = encode("killed")
    wait_for(lambda: len(bucket.glob("bucket/killed/*.bin")) > 2 or process.poll() is not None)
    process.kill()
    assert process.wait() < 0
    whole = contents(tmp_path / "local")
    assert {n: d for n, d in objects(bucket, "killed").items() if n[0] != "."}.items() < whole.items()
    with pytest.raises(Error, match="unfinished"):
        open_shards("s3://bucket/killed")
    first = bucket.info("bucket/killed/shard-00000-00000.bin")["LastModified"]
    assert encode("killed").wait() == 0
    assert objects(bucket, "killed") == whole
    assert bucket.info("bucket/killed/shard-00000-00000.bin")["LastModified"] == first
    assert not list((tmp_path / "scratch").iterdir())


def test_two_ranks_at_once(bucket, encode, tmp_path):
    ranks = [encode("ranks", f"--rank={rank}", "--world-size=2") for rank in range(2)]
    assert [rank.wait() for rank in ranks] == [0, 0]
    assert objects(bucket, "ranks") == contents(tmp_path / "local")


class Relay(socketserver.BaseRequestHandler):
    """Passes all on to the server, but while `cutting`, hangs up 1 MB into the second part of an upload."""

    def handle(self):
        left = None
        with suppress(OSError), socket.create_connection(("127.0.0.1", PORT)) as store:
            while True:
                source = select.select([self.request, store], [], [])[0][0]
                data = source.recv(1 << 16)
                if self.server.cutting and re.match(rb"PUT \S*partNumber=2", data):
                    left = 10**6
                if not data or (left is not None and (left := left - len(data)) < 0):
                    return
                (store if source is self.request else self.request).sendall(data)


def test_an_upload_that_fails_half_way(bucket, gpt2, tmp_path, monkeypatch):
    tokens = Tokens(np.arange(18 << 20, dtype=np.uint32) % 50_000, np.arange(19) << 20)
    write_shards(tokens, gpt2, tmp_path / "source")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = relay.cutting = True
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        monkeypatch.setitem(
            fsspec.config.conf, "s3", {"endpoint_url": "http://{}:{}".format(*relay.server_address)}
        )
        try:
            with pytest.raises(Error, match=r"train-00000\.bin: .*the same command goes on"):
                mix_shards([tmp_path / "source"], "s3://bucket/cut")
            assert not bucket.glob("bucket/cut/train/*.bin") + bucket.glob("bucket/cut/train/*.json")
            relay.cutting = False
            mix_shards([tmp_path / "source"], "s3://bucket/cut")
        finally:
            relay.shutdown()
    mix_shards([tmp_path / "source"], tmp_path / "mix")
    assert objects(bucket, "cut") == contents(tmp_path / "mix")


def test_a_listing_of_several_pages(bucket, corpus, gpt2):
    """A page has 1,000 names, and the shards come after all of these."""
    bucket.pipe({f"bucket/pages/note-{number}.txt": b"mine" for number in range(1050)})
    manifest = write_shards(corpus, gpt2, "s3://bucket/pages")
    assert check_shards("s3://bucket/pages") == open_shards("s3://bucket/pages").manifest == manifest
    bucket.pipe("bucket/pages/train.bin", b"theirs")
    with pytest.raises(Error, match=r"train\.bin is not in the manifest"):
        check_shards("s3://bucket/pages")


def test_from_a_corpus_in_the_bucket_to_rows(bucket, gpt2, texts, tmp_path):
    for name, some in (("b", texts[:70]), ("a", texts[70:])):
        bucket.pipe(f"bucket/corpus/{name}.jsonl", json_lines(some))
        write_shards(Corpus("s3://bucket/corpus"), gpt2, "s3://bucket/tokens", append=True)
    write_shards(texts, gpt2, tmp_path / "tokens")
    assert documents("s3://bucket/tokens") == documents(tmp_path / "tokens")
    for root in ("s3://bucket", tmp_path):
        mix_shards([f"{root}/tokens"], f"{root}/mix", holdout=0.5)
        mix_shards([f"{root}/tokens"], f"{root}/mix", holdout=0.1, overwrite=True)
        pack_shards(f"{root}/mix/train", f"{root}/rows", length=512)
    assert bucket.cat("bucket/rows/rows-00000.bin") == (tmp_path / "rows/rows-00000.bin").read_bytes()
    rows = open_rows("s3://bucket/rows")
    assert (rows[3]["labels"] == open_rows(tmp_path / "rows")[3]["labels"]).all()
    path, record = rows.shards.origin(number := rows.documents(3)[0])
    assert rows.shards.tokenizer.decode(rows.shards[number][:-1]) in list(Corpus(path))[record]


def test_of_two_appends_at_once_the_second_fails(bucket, gpt2):
    def slow():
        with pytest.raises(Error, match="another run of bytemill"):
            write_shards(["lost"], gpt2, "s3://bucket/both", append=True)
        yield "b"

    write_shards(["a"], gpt2, "s3://bucket/both")
    write_shards(slow(), gpt2, "s3://bucket/both", append=True)
    assert [gpt2.decode(ids[:-1]) for ids in open_shards("s3://bucket/both")] == ["a", "b"]
    assert not [name for name in objects(bucket, "both") if name[0] == "."]


def test_brackets_in_names_and_an_object_that_is_replaced(bucket, gpt2):
    bucket.pipe_file("bucket/set[v1]/a.jsonl", json_lines(["a"]))
    corpus = Corpus("s3://bucket/set[v1]")
    write_shards(corpus, gpt2, "s3://bucket/run1")
    neighbour = objects(bucket, "run1")
    write_shards(corpus, gpt2, "s3://bucket/run[1]")
    ids = view_array(locate("s3://bucket/run[1]/shard-00000-00000.bin"), np.uint16, 2)
    assert ids[:1].tolist() == list(gpt2.encode("a"))
    write_shards(corpus, gpt2, "s3://bucket/run[1]", eot="before", overwrite=True)
    assert objects(bucket, "run1") == neighbour
    with pytest.raises(Error, match="has been replaced"):
        ids[:1]
    bucket.pipe_file("bucket/set[v1]/a.jsonl", json_lines(["b"]))
    with pytest.raises(Error, match="has changed"):
        list(corpus)


def test_a_tally_by_two_ranks(bucket, corpus, tmp_path):
    bytemill.tally(corpus, tmp_path / "a.arrow")
    for rank in range(2):
        bytemill.tally(corpus, "s3://bucket/a.arrow", unit_size=15_000, rank=rank, world_size=2)
    assert bucket.cat("bucket/a.arrow") == (tmp_path / "a.arrow").read_bytes()
