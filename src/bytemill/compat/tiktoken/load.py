"""Reading and writing rank files."""

import base64
import hashlib
import json
from contextlib import suppress
from pathlib import Path

from bytemill.errors import Error
from bytemill.formats.tiktoken.encodings import cache_path
from bytemill.formats.tiktoken.reader import parse_ranks
from bytemill.storage.files import atomic_write
from bytemill.storage.urls import public_name
from bytemill.vocabulary import spell, unspell

_DATA_GYM_SPECIAL = ("<|endoftext|>", "<|startoftext|>")


def check_hash(data: bytes, expected_hash: str) -> bool:
    return hashlib.sha256(data).hexdigest() == expected_hash


def read_file(blobpath: str) -> bytes:
    if "://" not in blobpath:
        return Path(blobpath).read_bytes()
    if blobpath.startswith(("http://", "https://")):
        from urllib.request import urlopen

        with urlopen(blobpath, timeout=60) as response:
            return bytes(response.read())
    from bytemill.storage.places import RemotePath

    return RemotePath(blobpath).read_bytes()


def read_file_cached(blobpath: str, expected_hash: str | None = None) -> bytes:
    """Reads a file or a URL. A download is kept where tiktoken keeps it, and a local file is read anew."""
    kept = cache_path(blobpath) if "://" in blobpath else None
    if kept and kept.is_file():
        data = kept.read_bytes()
        if not expected_hash or check_hash(data, expected_hash):
            return data
    data = read_file(blobpath)
    if expected_hash and not check_hash(data, expected_hash):
        raise ValueError(f"{public_name(blobpath)} does not have the SHA-256 digest {expected_hash}")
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
        raise ValueError(f"{public_name(tiktoken_bpe_file)}: {error}") from None


def data_gym_to_mergeable_bpe_ranks(
    vocab_bpe_file: str,
    encoder_json_file: str,
    vocab_bpe_hash: str | None = None,
    encoder_json_hash: str | None = None,
    clobber_one_byte_tokens: bool = False,
) -> dict[bytes, int]:
    """Returns the ranks of GPT-2's two files, a list of merges and an object of ids, which must agree.

    The single bytes rank in the order of their spellings, unless `clobber_one_byte_tokens` takes their
    ranks from the ids.
    """
    merges = read_file_cached(vocab_bpe_file, vocab_bpe_hash).decode().split("\n")[1:-1]
    ids = json.loads(read_file_cached(encoder_json_file, encoder_json_hash))
    stated = {_token(name): id for name, id in ids.items() if name not in _DATA_GYM_SPECIAL}
    spellings = sorted(spell(bytes(range(256)))) + [left + right for left, right in map(str.split, merges)]
    ranks = {_token(spelling): rank for rank, spelling in enumerate(spellings)}
    if clobber_one_byte_tokens:
        ranks |= {token: id for token, id in stated.items() if len(token) == 1}
    if ranks != stated:
        raise AssertionError(f"the ids in {encoder_json_file} do not follow the merges in {vocab_bpe_file}")
    return ranks


def _token(spelling: str) -> bytes:
    if (token := unspell(spelling)) is None:
        raise KeyError(spelling)
    return token


def dump_tiktoken_bpe(bpe_ranks: dict[bytes, int], tiktoken_bpe_file: str) -> None:
    with atomic_write(Path(tiktoken_bpe_file)) as file:
        for token in sorted(bpe_ranks, key=bpe_ranks.__getitem__):
            file.write(b"%b %d\n" % (base64.b64encode(token), bpe_ranks[token]))
