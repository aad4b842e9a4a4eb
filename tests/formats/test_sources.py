"""Paths, the Hub, tiktoken's names and live objects. Every server here is a mock on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tiktoken

import bytemill
from bytemill import Error
from bytemill.formats.tiktoken import encodings
from tests.formats.references import short_texts
from tests.formats.small import RANKS, tekken_json, tokenizer_json, written
from tests.properties.checks import lists

UNAVAILABLE = b"503"


class Files(BaseHTTPRequestHandler):
    """Serves `server.files` by path, with the headers of the Hub."""

    def do_HEAD(self):
        data = self.server.files.get(self.path.partition("?")[0])
        if data == UNAVAILABLE:
            self.send_error(503)
            return
        self.send_response(404 if data is None else 200)
        self.send_header("X-Repo-Commit", hashlib.sha1(str(self.path.split("/")[:5]).encode()).hexdigest())
        self.send_header("ETag", hashlib.sha1(data or b"").hexdigest())
        self.send_header("Content-Length", len(data or b""))
        if data is None and "/inner/" not in self.path:  # That folder is served as by a plain mirror.
            self.send_header("X-Error-Code", "EntryNotFound" if "/me/model/" in self.path else "RepoNotFound")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path.partition("?")[0], b""))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_hub_at_a_revision_and_then_offline(server, tmp_path):
    server.files["/me/model/resolve/main/tokenizer.json"] = tokenizer_json()
    server.files["/me/model/resolve/main/tokenizer_config.json"] = b'{"eos_token": "<end>"}'
    server.files["/me/model/resolve/old/tekken.json"] = tekken_json()
    script = """if True:
        import bytemill
        for name, revision in (("me/model", None), ("me/model", "old"), ("me/nothing", None)):
            try:
                tokenizer = bytemill.load(name, revision=revision)
                print(tokenizer.encode_list("ab"), tokenizer.eos_id)
            except bytemill.Error as error:
                print(error)
    """
    settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    settings |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    for offline in "01":
        output = subprocess.check_output(
            [sys.executable, "-c", script], env=settings | {"HF_HUB_OFFLINE": offline}, text=True
        )
        *found, missing = output.splitlines()
        assert found == ["[256] 260", "[276] 2"]
        assert missing.startswith("me/nothing: no such file or folder") and "connection" not in missing
        server.files.clear()


def test_a_file_that_could_not_be_fetched_is_not_taken_for_absent(server, tmp_path):
    at = "/me/model/resolve"
    for place in ("down", "main/inner"):
        server.files[f"{at}/{place}/tokenizer.json"] = tokenizer_json()
    server.files[f"{at}/down/tokenizer_config.json"] = UNAVAILABLE
    server.files[f"{at}/main/inner/tokenizer_config.json"] = b'{"eos_token": "<end>"}'
    server.files[f"{at}/main/inner/additional_chat_templates/rag.jinja"] = b"{{ documents }}"
    listing = [{"type": "file", "path": "inner/additional_chat_templates/rag.jinja", "size": 15, "oid": "0"}]
    tree = "/api/models/me/model/tree/main/inner%2Fadditional_chat_templates"
    server.files[tree] = json.dumps(listing).encode()
    script = """if True:
        import time, bytemill
        time.sleep = lambda seconds: None  # between the client's retries
        sources = {"hf://me/model@down": None, "hf://me/model/inner": None, "me/model": "inner"}
        for name, subfolder in sources.items():
            try:
                tokenizer = bytemill.load(name, subfolder=subfolder)
                print(tokenizer.eos_id, b"{{ documents }}" in tokenizer.spec.extras)
            except bytemill.Error as error:
                print(error)
    """
    settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    settings |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    for offline, reason in (("0", "status 503"), ("1", "HF_HUB_OFFLINE")):
        output = subprocess.check_output(
            [sys.executable, "-c", script], env=settings | {"HF_HUB_OFFLINE": offline}, text=True
        )
        refused, *found = output.splitlines()
        assert "tokenizer_config.json could not be fetched" in refused and reason in refused
        assert found == ["260 True"] * 2


def test_an_empty_cache_variable_turns_the_cache_off(server, vocabularies, tmp_path, monkeypatch):
    monkeypatch.setattr(encodings, "HOST", server.url + "/")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    monkeypatch.setenv("DATA_GYM_CACHE_DIR", str(tmp_path))
    server.files["/encodings/p50k_base.tiktoken"] = (vocabularies / "p50k_base.tiktoken").read_bytes()
    assert bytemill.load("p50k_base").encode_list("Hello") == [15496]
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["gpt2", "r50k_base", "p50k_edit", "cl100k_base", "o200k_harmony"])
def test_the_names_of_tiktoken(cases, name):
    ours, theirs = bytemill.load(name), tiktoken.get_encoding(name)
    assert (ours.special_tokens, ours.vocab_size) == (theirs._special_tokens, theirs.n_vocab)
    texts = short_texts(cases)
    assert lists(ours.encode_batch(texts, allow_special=True)) == theirs.encode_batch(
        texts, allowed_special="all"
    )


def test_a_download_is_checked_and_kept(server, vocabularies, tmp_path, monkeypatch):
    monkeypatch.setattr(encodings, "HOST", server.url + "/")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    with pytest.raises(Error, match="could not download p50k_base"):
        bytemill.load("p50k_base")
    server.files["/encodings/p50k_base.tiktoken"] = RANKS
    with pytest.raises(Error, match="digest differs"):
        bytemill.load("p50k_base")
    server.files["/encodings/p50k_base.tiktoken"] = (vocabularies / "p50k_base.tiktoken").read_bytes()
    for _ in range(2):
        assert bytemill.load("p50k_base").encode_list("Hello") == [15496]
        server.files.clear()


def test_live_objects(vocabularies):
    import sentencepiece
    import tokenizers
    import transformers

    text, path = "Hello,  wörld<new>", str(vocabularies / "roberta.json")
    bare, wrapped = (
        tokenizers.Tokenizer.from_file(path),
        transformers.PreTrainedTokenizerFast(tokenizer_file=path),
    )
    wrapped.add_special_tokens({"eos_token": "<new>"})
    assert bytemill.load(bare).encode_list(text, add_special_tokens=True) == bare.encode(text).ids
    loaded = bytemill.load(wrapped)
    assert loaded.encode_list(text, allow_special=True, add_special_tokens=True) == wrapped.encode(text)
    assert loaded.eos_id == wrapped.eos_token_id and bytemill.load(loaded) is loaded
    pieces = sentencepiece.SentencePieceProcessor(str(vocabularies / "mistral-v1.model"))
    for live in (pieces, tiktoken.get_encoding("r50k_base")):
        assert bytemill.load(live).encode_list(text) == live.encode(text)


def test_what_is_no_source(tmp_path):
    for source, options, cause in [
        (tmp_path / "absent", {}, "no such file"),
        ("absent.json", {}, "no such file"),
        ("", {}, "no such file"),
        (tmp_path, {}, "holds no tokenizer"),
        (written(tmp_path, tokenizer_json(), "a.json"), {"revision": "main"}, "only to a Hub id"),
        ("p50k_base", {"revision": "main"}, "only to a Hub id"),
        ("p50k_base", {"pattern": "gpt5"}, "no pattern is named"),
    ]:
        with pytest.raises(Error, match=cause):
            bytemill.load(source, **options)
    with pytest.raises(TypeError, match="not int"):
        bytemill.load(5)
