"""Folders and globs behind URLs, read by the real clients from servers on loopback."""

import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import fsspec.config
import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

from bytemill import Corpus
from tests.corpus.helpers import json_lines

TEXTS = [f"document {number}" for number in range(8)]
FILES = {f"data/{index}.jsonl": json_lines([text]) for index, text in enumerate(TEXTS)}
FILES["data/README.md"] = b"card"


@pytest.fixture
def ftp(tmp_path):
    (tmp_path / "data").mkdir()
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    handler = type("Handler", (FTPHandler,), {"authorizer": DummyAuthorizer()})
    handler.authorizer.add_user("user", "word", str(tmp_path))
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


@pytest.mark.parametrize("inner", ["zip://data", "zip://**/*.jsonl", "zip://", "simplecache::zip://data"])
def test_files_in_an_archive(inner, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, data in FILES.items():
            archive.writestr(name, data)
    assert list(Corpus(f"{inner}::file://{tmp_path}/a.zip")) == TEXTS


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub as listing and reading a dataset take."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if "/resolve/main/" in path:
            body = FILES[path.partition("/resolve/main/")[2]]
        elif "/tree/main" in path:
            self.server.listings += 1
            entries = [{"type": "file", "path": n, "size": len(d), "oid": "1"} for n, d in FILES.items()]
            root = [{"type": "directory", "path": "data", "oid": "1"}]
            body = json.dumps(entries if path.endswith("data") else root).encode()
        else:
            body = b'{"id": "a/b"}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_a_folder_of_the_hub_is_not_listed_again_for_each_file(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.listings = 0
        settings = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
        monkeypatch.setitem(fsspec.config.conf, "hf", settings)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            corpus = Corpus("hf://datasets/a/b/data")
            listings = server.listings
            assert list(corpus) == TEXTS
            assert sum(map(len, corpus.batches())) == len(TEXTS)
            assert server.listings == listings
        finally:
            server.shutdown()
