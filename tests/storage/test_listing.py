"""Folders and globs, on a disk and behind URLs. The real clients read from servers on loopback."""

import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

import bytemill
from bytemill import Corpus
from bytemill.shards import open_shards, write_shards
from bytemill.storage.listing import find_files
from tests.corpus.helpers import json_lines, parquet

TEXTS = [f"document {number}" for number in range(8)]
FILES = {f"data/{index}.jsonl": json_lines([text]) for index, text in enumerate(TEXTS)}
FILES["data/README.md"] = b"card"


@pytest.fixture
def ftp(tmp_path):
    (tmp_path / "data").mkdir()
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    handler = type("Handler", (FTPHandler,), {"authorizer": DummyAuthorizer()})
    handler.authorizer.add_user("user", "word", str(tmp_path), perm="elrdfmw")
    server, stop = FTPServer(("127.0.0.1", 0), handler, IOLoop()), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    yield f"ftp://user:word@127.0.0.1:{server.address[1]}"
    stop.set()
    thread.join()


@pytest.mark.parametrize("cache", ["", "simplecache::", "filecache::"])
@pytest.mark.parametrize("path", ["data", "data/*.jsonl", ""])
def test_the_host_and_the_cache_are_kept(ftp, cache, path):
    corpus = Corpus(f"{cache}{ftp}/{path}")
    assert [file.location for file in corpus.files] == [f"{cache}{ftp}/data/{n}.jsonl" for n in range(8)]
    assert list(corpus) == TEXTS


def test_shards_are_written_to_ftp(ftp, tmp_path):
    tokenizer = bytemill.train(["a"], 256)
    for name in ("0.jsonl", "*.jsonl"):
        write_shards(Corpus(f"{ftp}/data/{name}"), tokenizer, f"{ftp}/out", eot="none", append=True)
    assert list(map(tokenizer.decode, open_shards(f"{ftp}/out"))) == TEXTS
    assert not list(tmp_path.glob("out/**/.*")) and "user" not in (tmp_path / "out/manifest.json").read_text()


def test_parquet_from_files_that_do_not_say_their_size(ftp, tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet({"text": TEXTS}))
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "a.parquet", "a.parquet")
    for url in (f"simplecache::{ftp}/a.parquet", f"tar://a.parquet::file://{tmp_path}/a.tar"):
        assert list(Corpus(url)) == TEXTS


@pytest.mark.parametrize("inner", ["zip://data", "zip://**/*.jsonl", "zip://", "simplecache::zip://data"])
def test_files_in_an_archive(inner, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, data in FILES.items():
            archive.writestr(name, data)
    assert list(Corpus(f"{inner}::file://{tmp_path}/a.zip")) == TEXTS


@pytest.mark.parametrize("path", ["set[v1]", "set[v1]/a.txt", "set[v1]/*.txt", "set[[]v1]/[ab].txt"])
def test_brackets_in_a_name(tmp_path, path):
    (tmp_path / "set[v1]").mkdir()
    (tmp_path / "set[v1]/a.txt").write_text("a")
    for root in (tmp_path, f"file://{tmp_path.as_posix()}"):
        assert [file.size for file in find_files(f"{root}/{path}")] == [1]


def test_names_are_as_they_were_given_and_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a.txt", "a/b.txt", "a/c/d.txt", "b.txt"]
    for name in (*names, ".hidden/e.txt", "a/.f"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    for path, prefix in {".": "", "./": "", "**": "", "a/..": "a/../"}.items():
        files = find_files(path)
        assert [file.path for file in files] == [prefix + name for name in names]
        assert [file.location for file in files] == [str(tmp_path / name) for name in names]


def test_a_web_server_that_sends_only_whole_files(tmp_path):
    texts = [f"document {number}" * 20 for number in range(4000)]
    (tmp_path / "a.jsonl").write_bytes(json_lines(texts))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert list(Corpus(f"http://127.0.0.1:{server.server_port}/a.jsonl")) == texts
        finally:
            server.shutdown()
