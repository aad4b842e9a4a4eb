"""hf:// URLs, with the real client and a mock on loopback. The Hub limits API calls, and commits."""

import base64
import json
import socket
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec.config
import pytest
from huggingface_hub import HfFileSystem

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import open_rows, open_shards, pack_shards, write_shards
from bytemill.storage import places
from tests.corpus.helpers import json_lines
from tests.shards.helpers import contents

TEXTS = [f"document {number}" for number in range(8)]
URL = "hf://datasets/a/b"


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub as listing, reading and committing to a dataset take."""

    def do_GET(self):
        address, files = urlsplit(self.path), self.server.files
        path = unquote(address.path)
        if "/resolve/main/" in path:
            if (data := files.get(path.partition("/resolve/main/")[2])) is None:
                return self.reply(b"", 404)
            first, last = self.headers.get("Range", f"bytes=0-{len(data)}")[6:].split("-")
            self.server.sent += len(part := data[int(first) : int(last) + 1])
            return self.reply(part)
        self.server.calls += 1
        if "/tree/main" not in path:
            return self.reply({"id": "a/b", "sha": "0" * 40})
        folder = (path.partition("/tree/main")[2] + "/").lstrip("/")
        deep, entries = parse_qs(address.query).get("recursive", [""])[0].lower() == "true", {}
        for name, data in files.copy().items():
            parts = name.removeprefix(folder).split("/") if name.startswith(folder) else []
            for depth in range(1, len(parts) + 1 if deep else min(len(parts), 1) + 1):
                kind = "file" if depth == len(parts) else "directory"
                entry = {"type": kind, "size": len(data), "oid": sha1(data).hexdigest()}
                entries[folder + "/".join(parts[:depth])] = entry
        listing = [{"path": name, **entry} for name, entry in entries.items()]
        return self.reply(listing) if entries or not folder else self.reply({}, 404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls += 1
        if "/preupload/" in self.path:
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply({"files": [file | modes for file in json.loads(body)["files"]]})
        if self.server.refuses(body):
            return self.reply({"error": "stopped"}, 400)
        self.server.commits += 1
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                self.server.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del self.server.files[line["value"]["path"]]
        url = f"http://127.0.0.1:{self.server.server_port}/datasets/a/b/commit/1"
        return self.reply({"commitUrl": url, "commitOid": "1"})

    def reply(self, body, status=200):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.calls = server.commits = server.sent = 0
        server.refuses = lambda _: False
        server.files = {f"data/{index}.jsonl": json_lines([text]) for index, text in enumerate(TEXTS)}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        connect = socket.create_connection

        def only_to_the_mock(address, *more, **options):
            if address != server.server_address:
                pytest.fail(f"the client asked for {address}")
            return connect(address, *more, **options)

        monkeypatch.setattr(socket, "create_connection", only_to_the_mock)
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": endpoint, "token": "dummy"})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
        HfFileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def tokenizer():
    return bytemill.train(["a"], 257, special_tokens=["<|endoftext|>"])


def test_a_folder_is_not_listed_again_for_each_file(hub):
    corpus = Corpus(f"{URL}/data")
    calls = hub.calls
    assert list(corpus) == TEXTS
    assert sum(map(len, corpus.batches())) == len(TEXTS)
    assert hub.calls == calls < 6


def test_a_hundred_rows_take_few_calls(hub, tokenizer, tmp_path):
    write_shards([f"document {number}" * 9 for number in range(4000)], tokenizer, tmp_path / "tokens")
    pack_shards(tmp_path / "tokens", tmp_path / "rows", length=128)
    hub.files |= {f"rows/{name}": data for name, data in contents(tmp_path / "rows").items()}
    here, there = open_rows(tmp_path / "rows"), open_rows(f"{URL}/rows")
    for number in range(100):
        assert (there[number]["input_ids"] == here[number]["input_ids"]).all()
    assert hub.calls <= 12 and hub.sent < len(hub.files["rows/rows-00000.bin"]) / 2


def test_shards_are_written_and_nothing_else_is_left(hub, tokenizer, tmp_path):
    for output in (tmp_path, f"{URL}/out"):
        write_shards(Corpus(f"{URL}/data"), tokenizer, output, eot="none")
    assert {n[4:]: data for n, data in hub.files.items() if n.startswith("out/")} == contents(tmp_path)
    assert list(map(tokenizer.decode, open_shards(f"{URL}/out"))) == TEXTS


def test_a_refused_upload_leaves_the_old_file(hub):
    hub.refuses = lambda _: True
    with pytest.raises(Error, match="0.jsonl"), places.remote_errors():
        places.write_bytes(places.locate(f"{URL}/data/0.jsonl"), b"new")
    assert hub.files["data/0.jsonl"] == json_lines(TEXTS[:1])


def test_a_stopped_upload_commits_nothing(hub, tmp_path, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    (tmp_path / "shard").write_bytes(bytes(6 << 20))
    monkeypatch.setattr(base64, "b64encode", stop)
    with pytest.raises(KeyboardInterrupt):
        places.publish(tmp_path / "shard", places.locate(f"{URL}/shard"))
    assert hub.commits == 0 and (tmp_path / "shard").exists()
