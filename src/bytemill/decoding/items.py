"""What a user gives to decode: ids, text files of ids, shards, and folders of shards."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from bytemill.decoding.stored import stretches_of, tokenizer_for
from bytemill.decoding.text import Ids, Stretch
from bytemill.errors import Error, option
from bytemill.shards.formats import FORMATS, SUFFIXES, map_loose_shard
from bytemill.shards.manifest import read_manifest, token_files
from bytemill.shards.reader import Shards, open_shards
from bytemill.storage import places
from bytemill.storage.names import MANIFEST, WORK
from bytemill.storage.record import recorded_files
from bytemill.storage.urls import public_name
from bytemill.tokenizer import Tokenizer

_READ_SIZE = 1 << 20
_BETWEEN_IDS = bytes.maketrans(b",[]", b"   ")


def open_items(
    items: Sequence[str], given: Tokenizer | None, dtype: str | None, any_tokenizer: bool
) -> list[Ids]:
    """Find the ids and the tokenizer of each item. `dtype` is for shards that have no manifest."""
    if _are_ids(items):
        return [Ids("", _required(given), [_parse(os.fsencode(" ".join(items)), "")])]
    sources = []
    for item in items:
        label = "" if item == "-" else f"{public_name(item)}: "
        shards, only = shards_of(item)
        tokenizer = _required(given) if shards is None else tokenizer_for(shards, given, any_tokenizer)
        kind = FORMATS["bin"].choose_dtype(tokenizer.vocab_size, dtype)
        stretches = _loose(item, kind, label) if shards is None else stretches_of(shards, only)
        sources.append(Ids(label, tokenizer, stretches))
    return sources


def files_behind(items: Sequence[str]) -> Iterator[Path]:
    """Yields the files that decoding the items reads. A shard is read with its index and its manifest."""
    for item in () if _are_ids(items) else items:
        yield (path := Path("/dev/stdin" if item == "-" else item))
        if path.is_dir():
            yield from (path / name for name in (*recorded_files(path), *token_files(path)))
        elif path.name == MANIFEST or path.name.lower().endswith(SUFFIXES):
            yield path.with_suffix(".idx")
            yield from (path.parent / name for name in recorded_files(path.parent))


def shards_of(item: str) -> tuple[Shards | None, int | None]:
    """Returns the shards that an item names, if it has a manifest, and which one it is if it is not all."""
    path = places.locate(item)
    if item == "-":
        return None, None
    if path.name == MANIFEST:
        return open_shards(path.parent), None
    if path.name.lower().endswith(SUFFIXES) and not path.is_dir() and (path.parent / MANIFEST).exists():
        manifest = read_manifest(path.parent)
        for number, shard in enumerate(manifest.shards):
            if path.name in shard.files:
                return Shards(path.parent, manifest), number
    # Files of ids and shards without a manifest are read from a disk. open_shards explains any other item.
    local = Path(item)
    is_loose_folder = local.is_dir() and token_files(local) and not {MANIFEST, WORK} & {*os.listdir(local)}
    if is_loose_folder or (local.exists() and not local.is_dir()):
        return None, None
    return open_shards(path), None


def _are_ids(items: Sequence[str]) -> bool:
    return all(
        item != "-" and re.fullmatch(r"[-\d\s,\[\]]*", item) and not os.path.isdir(item) for item in items
    )


def _required(tokenizer: Tokenizer | None) -> Tokenizer:
    if tokenizer is None:
        raise Error(
            f"name a tokenizer with {option('tokenizer')}: only shards with a manifest keep their own"
        )
    return tokenizer


def _loose(item: str, dtype: str, label: str) -> Iterator[Stretch]:
    """Yields the ids of what has no manifest: shards, or a text of numbers."""
    path = Path(item)
    if item != "-" and path.is_dir():
        yield from (Stretch(map_loose_shard(path / name, dtype)) for name in token_files(path))
    elif path.name.lower().endswith(SUFFIXES):
        yield Stretch(map_loose_shard(path, dtype))
    else:
        with nullcontext(sys.stdin.buffer) if item == "-" else path.open("rb") as file:
            text = file.read(_READ_SIZE).removeprefix(b"\xef\xbb\xbf")
            while more := file.read(_READ_SIZE):
                whole = text.rstrip(b"-0123456789") or text
                yield _parse(whole, label)
                text = text[len(whole) :] + more
            yield _parse(text, label)


def _parse(text: bytes, label: str) -> Stretch:
    words = text.translate(_BETWEEN_IDS).split()
    for word in words:
        if not word.removeprefix(b"-").isdigit() or len(word) > 18:
            raise Error(
                f"{label}{word[:20].decode(errors='replace')!r} is not a token id: expected whole numbers "
                f"between spaces or commas, or a shard whose name ends in {', '.join(sorted(SUFFIXES))}"
            )
    return Stretch(np.array(list(map(int, words)), np.int64))
