"""A mock on loopback of the Hub, and of any server of files."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Files(BaseHTTPRequestHandler):
    """Serves `server.files` by path. A path that holds a key of `server.failing` gets that status."""

    def do_HEAD(self):
        self.server.requests.append(path := self.path.partition("?")[0])
        status = next((status for part, status in self.server.failing.items() if part in path), None)
        data = None if status else self.server.files.get(path)
        self.send_response(status or (404 if data is None else 200))
        self.send_header("Content-Length", len(data or b""))
        if not status:
            commit = str([self.server.commit, path.split("/")[:5]])
            self.send_header("X-Repo-Commit", hashlib.sha1(commit.encode()).hexdigest())
            self.send_header("ETag", hashlib.sha1(data or b"").hexdigest())
            if data is None and "/inner/" not in path:  # That folder is served as by a plain mirror.
                self.send_header("X-Error-Code", "EntryNotFound" if "/me/model/" in path else "RepoNotFound")
        self.end_headers()
        return data or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.failing, server.requests, server.commit = {}, {}, [], 1
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
