"""The published rank files: their digests, patterns and special tokens, and tiktoken's download cache."""

import hashlib
import os
import tempfile
from pathlib import Path

from msgspec import Struct

from bytemill.errors import Error
from bytemill.storage.files import atomic_write

HOST = "https://openaipublic.blob.core.windows.net/"

_R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
_CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)


class KnownRanks(Struct, frozen=True):
    sha256: str
    pattern: str  # a regular expression, or the name of one
    special_tokens: dict[str, int]
    path: str = ""  # under HOST, for those that tiktoken knows by name


def _numbered(first: int, *names: str) -> dict[str, int]:
    return {f"<|{name}|>": id for id, name in enumerate(names, first)}


def _series(stem: str, start: int, stop: int) -> list[str]:
    return [f"{stem}_{number}" for number in range(start, stop)]


def _openai(file: str, sha256: str, pattern: str, special_tokens: dict[str, int]) -> KnownRanks:
    return KnownRanks(sha256, pattern, special_tokens, f"encodings/{file}.tiktoken")


_FIM = ("fim_prefix", "fim_middle", "fim_suffix")
_GPT2_END = _numbered(50256, "endoftext")
_O200K_ENDS = _numbered(199999, "endoftext") | _numbered(200018, "endofprompt")
_HARMONY = _numbered(
    199998, "startoftext", "endoftext", *_series("reserved", 200000, 200002), "return", "constrain",
    "reserved_200004", "channel", "start", "end", "message", *_series("reserved", 200009, 200012), "call",
    *_series("reserved", 200013, 201088),
)  # fmt: skip
_P50K_SHA256 = "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069"
_O200K_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# What tiktoken knows by name. Of two that share a file, the file alone means the first.
ENCODINGS = {
    "gpt2": KnownRanks(
        "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
        _R50K,
        _GPT2_END,
        "gpt-2/encodings/main/encoder.json",
    ),
    "r50k_base": _openai(
        "r50k_base", "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930", _R50K, _GPT2_END
    ),
    "p50k_base": _openai("p50k_base", _P50K_SHA256, _R50K, _GPT2_END),
    "p50k_edit": _openai("p50k_base", _P50K_SHA256, _R50K, _GPT2_END | _numbered(50281, *_FIM)),
    "cl100k_base": _openai(
        "cl100k_base",
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
        _CL100K,
        _numbered(100257, "endoftext", *_FIM) | _numbered(100276, "endofprompt"),
    ),
    "o200k_base": _openai("o200k_base", _O200K_SHA256, "o200k", _O200K_ENDS),
    "o200k_harmony": _openai("o200k_base", _O200K_SHA256, "o200k", _O200K_ENDS | _HARMONY),
}

# Meta's special tokens, as its llama-models 0.3.0 names them.
_RESERVED = "reserved_special_token"
_LLAMA3_SPECIAL = _numbered(
    128000, "begin_of_text", "end_of_text", *_series(_RESERVED, 0, 2), "finetune_right_pad_id", "step_id",
    "start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image",
    *_series(_RESERVED, 2, 246),
)  # fmt: skip
_LLAMA4_SPECIAL = _numbered(
    200000, "begin_of_text", "end_of_text", *_FIM, "header_start", "header_end", "eom", "eot", "step",
    *_series(f"text_post_train_{_RESERVED}", 0, 6), "python_start", "python_end", "finetune_right_pad",
    *_series(f"text_post_train_{_RESERVED}", 8, 69), "image_start", "image_end",
    *_series(f"vision_{_RESERVED}", 0, 2), "tile_x_separator", "tile_y_separator",
    *_series(f"vision_{_RESERVED}", 2, 6), "image", f"vision_{_RESERVED}_6", "patch",
    *_series(f"vision_{_RESERVED}", 7, 1048), *_series(f"reasoning_{_RESERVED}", 0, 8),
    "reasoning_thinking_start", "reasoning_thinking_end", *_series(_RESERVED, 0, 904),
)  # fmt: skip

OTHER_PUBLISHERS = {
    "llama3": KnownRanks(
        "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55", "llama3", _LLAMA3_SPECIAL
    ),
    "llama4": KnownRanks(
        "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed", "o200k", _LLAMA4_SPECIAL
    ),
    "qwen": KnownRanks(
        "b2b1b8dfb5cc5f024bafc373121c6aba3f66f9a5a0269e243470a1de16a33186",
        "qwen2",
        _numbered(151643, "endoftext", "im_start", "im_end", *_series("extra", 0, 205)),
    ),
}


def by_digest(data: bytes) -> KnownRanks | None:
    sha256 = hashlib.sha256(data).hexdigest()
    return next((known for known in (ENCODINGS | OTHER_PUBLISHERS).values() if known.sha256 == sha256), None)


def cache_path(url: str) -> Path | None:
    """Return where tiktoken keeps a download, so that the two share them.

    An empty variable turns the cache off.
    """
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))
    if folder is None:
        folder = os.path.join(tempfile.gettempdir(), "data-gym-cache")
    return Path(folder, hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()) if folder else None


def cached_file(name: str) -> Path | None:
    """Return the file of one of ENCODINGS, if the cache has a sound copy."""
    path = cache_path(HOST + ENCODINGS[name].path)
    if path and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == ENCODINGS[name].sha256:
        return path
    return None


def contents(name: str) -> bytes:
    """Return the bytes of one of ENCODINGS, from the cache or else downloaded."""
    if path := cached_file(name):
        return path.read_bytes()
    path = cache_path(url := HOST + ENCODINGS[name].path)
    # These two are slow to import, and most loads download nothing.
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=60) as response:
            data: bytes = response.read()
    except (OSError, HTTPException) as error:
        cache = f"{path} is no copy of it" if path else "tiktoken's cache is turned off"
        raise Error(f"could not download {name} from {url} ({error}), and {cache}") from error
    if hashlib.sha256(data).hexdigest() != ENCODINGS[name].sha256:
        raise Error(f"what was downloaded from {url} is not {name}: its SHA-256 digest differs")
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(data)
    return data
