"""No user info and no query is shown or stored."""

import json
import re
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import bytemill
from bytemill import Corpus, Error
from bytemill.shards import mix_shards, open_shards, write_shards
from bytemill.storage.places import RemotePath
from bytemill.storage.urls import address, public_name, without_passwords, without_secrets_of
from tests.corpus.helpers import json_lines
from tests.shards.helpers import contents

BARE = {
    "https://host/a.jsonl?api_key=SECRET": "https://host/a.jsonl",
    "https://host/a?SECRET": "https://host/a",
    "https://host/a#access=SECRET": "https://host/a",
    "https://SECRET@host:8080/a@b": "https://host:8080/a@b",
    "HTTPS://SECRET:@host/a?to=x@SECRET": "HTTPS://host/a",
    "ftp://SECRET:SEC@RET@host/a": "ftp://host/a",
    "ftp://ann:SECRET/SECRET?@host/a": "ftp://host/a",
    "s3://bucket/a?versionId=SECRET": "s3://bucket/a",
    "abfss://container@account.dfs.core.windows.net/a?sv=1&sig=SECRET": (
        "abfss://container@account.dfs.core.windows.net/a"
    ),
    "zip://a@b.txt::https://SECRET@host/a.zip?k=SECRET": "zip://a@b.txt::https://host/a.zip",
    "simplecache::https://host/a?k=SECRET::SECRET": "simplecache::https://host/a",
}


@pytest.mark.parametrize("url", BARE)
def test_secrets_are_left_out(url):
    name = public_name(url)
    assert address(url) == str(RemotePath(url)) == BARE[url]
    assert re.fullmatch(re.escape(BARE[url]) + "#[0-9a-f]{12}", name) and public_name(name) == name
    sentence = "cannot read '{0}', or {0}, line 3: (see {0})"
    assert without_passwords(sentence.format(url)) == sentence.format(name)
    assert without_passwords(sentence.format(name)) == sentence.format(name)


@pytest.mark.parametrize(
    "location",
    [
        "/data/a?b=c@d",
        "s3://bucket/part-?/lang=en/a@b#c.jsonl",
        "hf://datasets/a/b@refs/convert/parquet",
        "abfss://container@account.dfs.core.windows.net/a",
        "github://owner:repo@main/a.txt",
        "hdfs://node:8020/a@b",
    ],
)
def test_an_address_is_no_secret(location):
    assert public_name(location) == without_passwords(location) == location


def test_the_digest_tells_users_and_queries_apart_but_outlasts_a_password():
    urls = ["https://host/a", "https://host/a?p=1", "https://host/a?p=2", "ftp://ann@h/a", "ftp://bob@h/a"]
    assert len(set(map(public_name, urls))) == len(urls)
    assert (
        public_name("ftp://ann:old@h/a") == public_name("ftp://ann:new@h/a") == public_name("ftp://ann@h/a")
    )
    # The second is what bytemill 0.1 stored.
    assert public_name("https://h/a?p=1&token=S") == public_name("https://h/a?p=1&token=...")


def test_a_client_may_quote_any_part():
    url = "https://annabel:p%40ss-word@host/a?key=top secret&p=1"
    said = "530 annabel, p@ss-word: GET /a?key=top%20secret&p=1 gave 1 redirect to https://cdn/b?Policy=XYZ"
    assert (
        without_secrets_of(url, said) == "530 ..., ...: GET /a?key=...&p=1 gave 1 redirect to https://cdn/b"
    )


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json_lines([self.path[-1]]) + b"{broken\n"
        self.send_response(self.server.status, f"no {self.path}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def test_no_output_and_no_message_has_a_secret(tmp_path, caplog):
    tokenizer = bytemill.train(["a"], 256)
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.status = 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        urls = [f"http://SECRET@127.0.0.1:{server.server_port}/a.jsonl?api_key=SECRET&p={p}" for p in "12"]
        try:
            corpus = Corpus(urls, on_error="skip")
            for _ in range(2):
                manifest = write_shards(corpus, tokenizer, tmp_path / "out", eot="none")
            bytemill.tally(corpus, tmp_path / "a.arrow", checkpoint=tmp_path / "parts")
            shown = [repr(corpus), repr(corpus.files), repr(manifest), caplog.text]
            for server.status in (403, 404):  # noqa: B020
                for fail in (lambda: list(corpus), lambda: Corpus(urls)):
                    with pytest.raises(Error, match="a.jsonl") as caught:
                        fail()
                    shown += traceback.format_exception(caught.value)
        finally:
            server.shutdown()
    shards = open_shards(tmp_path / "out")
    assert list(map(tokenizer.decode, shards)) == ["1", "2"] and shards.origin(0) != shards.origin(1)
    assert not [text for text in shown if "SECRET" in text or "api_key" in text]
    assert not [name for name, data in contents(tmp_path).items() if b"SECRET" in data or b"api_key" in data]


def test_the_secrets_in_a_mix_of_the_last_release_go_no_further(tmp_path):
    write_shards(["a", "b"], bytemill.train(["a"], 256), tmp_path / "a", eot="none")
    mix_shards([tmp_path / "a"], tmp_path / "old")
    stored = json.loads((path := tmp_path / "old/train/manifest.json").read_text())
    url = "https://SECRET@host/a?api_key=SECRET"
    stored["origins"]["sources"][0] |= {"path": "ftp://SECRET@host/a", "root": url[:11], "files": [url[11:]]}
    path.write_text(json.dumps(stored))
    assert open_shards(path.parent).origin(0)[0] == public_name(url)
    mix_shards([path.parent], tmp_path / "new")
    assert not [name for name, data in contents(tmp_path / "new").items() if b"SECRET" in data]


@pytest.mark.parametrize("prefix", ["", "transformers:"])
def test_a_tokenizer_at_a_url_is_refused_without_its_secrets(prefix):
    with pytest.raises(Error, match=r"^https://host/a\.json: .* download its files"):
        bytemill.load(f"{prefix}https://SECRET@host/a.json?api_key=SECRET")


def test_and_so_is_a_chat_template(in_process):
    template = ["--chat", "--chat-template", "https://SECRET@host/a?api_key=SECRET"]
    printed = in_process("encode", "a.jsonl", "-t", "r50k_base", "-o", "out", *template, fails=True).err
    assert "cannot be a URL" in printed and "SECRET" not in printed
