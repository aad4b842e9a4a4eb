"""A bucket on loopback, which the real client reads, and which counts what it sends."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from unittest.mock import patch
from urllib.parse import parse_qs, unquote, urlsplit

import fsspec.config


@lru_cache(16)
def tag_of(data: bytes) -> str:
    return md5(data).hexdigest()


class Bucket(BaseHTTPRequestHandler):
    """As much of S3 as listing and reading take."""

    server: Any

    def do_GET(self) -> None:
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

    def listing(self, query: dict[str, list[str]]) -> str:
        prefix, entries = query.get("prefix", [""])[0], set()
        for key, data in self.server.objects.items():
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and slash and "delimiter" in query:
                entries.add(f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
            elif key.startswith(prefix):
                details = f"<Key>{key}</Key><Size>{len(data)}</Size><ETag>{tag_of(data)}</ETag>"
                entries.add(f"<Contents>{details}</Contents>")
        return f"<ListBucketResult><KeyCount>{len(entries)}</KeyCount>{''.join(entries)}</ListBucketResult>"

    def reply(self, status: int, body: bytes, tag: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", tag)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving(objects: dict[str, bytes]) -> Iterator[Any]:
    """Makes these the objects of s3://bucket. The server's `requests` lists the size of each answer."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith("AWS_") or name.lower().endswith("_proxy"))
    }
    environment |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        vars(server).update(objects=objects, denied=set(), requests=[])
        settings = {
            "endpoint_url": f"http://127.0.0.1:{server.server_port}",
            "key": "dummy",
            "secret": "dummy",
        }
        with patch.dict(os.environ, environment, clear=True), patch.dict(fsspec.config.conf, s3=settings):
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield server
            finally:
                server.shutdown()
                fsspec.get_filesystem_class("s3").clear_instance_cache()
