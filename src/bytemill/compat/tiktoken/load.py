"""Reading and writing rank files."""

import base64
import hashlib
from pathlib import Path

from bytemill.errors import Error
from bytemill.files import atomic_write
from bytemill.formats import encodings
from bytemill.formats.rank_reader import parse_ranks

_PUBLISHED = {encodings.HOST + known.path: name for name, known in encodings.ENCODINGS.items()}


def load_tiktoken_bpe(tiktoken_bpe_file: str, expected_hash: str | None = None) -> dict[bytes, int]:
    """From a path or a URL. OpenAI's files go through tiktoken's cache."""
    import fsspec

    name = _PUBLISHED.get(tiktoken_bpe_file)
    system, path = fsspec.core.url_to_fs(str(encodings.fetch(name) if name else tiktoken_bpe_file))
    data = system.cat_file(path)
    if expected_hash and hashlib.sha256(data).hexdigest() != expected_hash:
        raise ValueError(f"{tiktoken_bpe_file} does not have the SHA-256 digest {expected_hash}")
    try:
        return parse_ranks(data)
    except Error as error:
        raise ValueError(f"{tiktoken_bpe_file}: {error}") from None


def dump_tiktoken_bpe(bpe_ranks: dict[bytes, int], tiktoken_bpe_file: str) -> None:
    with atomic_write(Path(tiktoken_bpe_file)) as file:
        for token in sorted(bpe_ranks, key=bpe_ranks.__getitem__):
            file.write(b"%b %d\n" % (base64.b64encode(token), bpe_ranks[token]))
