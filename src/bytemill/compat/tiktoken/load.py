"""Reading and writing rank files."""

import base64
import hashlib
import os
from contextlib import suppress
from pathlib import Path

from bytemill.errors import Error
from bytemill.formats.encodings import cache_path
from bytemill.formats.rank_reader import parse_ranks
from bytemill.support.files import atomic_write


def check_hash(data: bytes, expected_hash: str) -> bool:
    return hashlib.sha256(data).hexdigest() == expected_hash


def read_file(blobpath: str) -> bytes:
    if "://" not in blobpath:
        return Path(blobpath).read_bytes()
    if blobpath.startswith(("http://", "https://")):
        from urllib.request import urlopen

        with urlopen(blobpath, timeout=60) as response:
            return bytes(response.read())
    import fsspec

    system, path = fsspec.core.url_to_fs(blobpath)
    return bytes(system.cat_file(path))


def read_file_cached(blobpath: str, expected_hash: str | None = None) -> bytes:
    """A download is kept where tiktoken keeps it. A local file is read anew, so that it is never stale."""
    cached = "://" in blobpath and os.environ.get("TIKTOKEN_CACHE_DIR") != ""
    kept = cache_path(blobpath) if cached else None
    if kept and kept.is_file():
        data = kept.read_bytes()
        if not expected_hash or check_hash(data, expected_hash):
            return data
    data = read_file(blobpath)
    if expected_hash and not check_hash(data, expected_hash):
        raise ValueError(f"{blobpath} does not have the SHA-256 digest {expected_hash}")
    if kept:
        with suppress(OSError, Error):  # The cache may be on a read-only disk.
            kept.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(kept) as file:
                file.write(data)
    return data


def load_tiktoken_bpe(tiktoken_bpe_file: str, expected_hash: str | None = None) -> dict[bytes, int]:
    data = read_file_cached(tiktoken_bpe_file, expected_hash)
    try:
        return parse_ranks(data)
    except Error as error:
        raise ValueError(f"{tiktoken_bpe_file}: {error}") from None


def dump_tiktoken_bpe(bpe_ranks: dict[bytes, int], tiktoken_bpe_file: str) -> None:
    with atomic_write(Path(tiktoken_bpe_file)) as file:
        for token in sorted(bpe_ranks, key=bpe_ranks.__getitem__):
            file.write(b"%b %d\n" % (base64.b64encode(token), bpe_ranks[token]))
