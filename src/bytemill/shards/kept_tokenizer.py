"""The copy of its tokenizer that a folder of shards keeps, in files that transformers loads too."""

import logging
import warnings
import weakref
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from bytemill.digests import tokenizer_digest
from bytemill.errors import Error, TokenizerWarning, UnsupportedError, option
from bytemill.runtime import store
from bytemill.shards.manifest import Checksum, Manifest
from bytemill.storage.names import KEPT
from bytemill.storage.places import Place, temporary_folder
from bytemill.tokenizer import Tokenizer
from bytemill.tokenizer.loading import load

Files = dict[str, bytes]
_CONFIG = "tokenizer_config.json"
_written: "weakref.WeakKeyDictionary[Tokenizer, Files]" = weakref.WeakKeyDictionary()


def files_to_keep(tokenizer: Tokenizer, chat_template: str | None = None) -> Files:
    """Returns the copy's files. It has `chat_template`, so that a model is served as it was trained."""
    try:
        files = dict(make_files(tokenizer))
    except UnsupportedError as error:
        logging.getLogger("bytemill").warning("the shards cannot keep their tokenizer: %s", error)
        return {}
    if chat_template is not None:
        config = msgspec.json.decode(files[_CONFIG]) | {"chat_template": chat_template}
        files[_CONFIG] = msgspec.json.format(msgspec.json.encode(config)) + b"\n"
    return files


def make_files(tokenizer: Tokenizer) -> Files:
    """Returns the tokenizer's files. Making them takes as long as encoding 100 MB, so they are cached."""
    if tokenizer not in _written:
        spec = tokenizer.spec
        name = xxhash.xxh3_128_hexdigest(store.name_of_tables(spec).encode() + msgspec.msgpack.encode(spec))
        if stored := store.read(name, list):
            files = {file: bytes(data) for file, data in stored}
        else:
            from bytemill.formats.saving import files_of

            files = files_of(spec, ranks=False)
            if tokenizer.source:  # Any other may have been trained on private text.
                store.write(name, [*files.items()])
        _written[tokenizer] = files
    return _written[tokenizer]


def kept_files(folder: Place, manifest: Manifest) -> Files:
    files = {}
    for name, expected in (manifest.tokenizer or {}).items():
        with suppress(FileNotFoundError):
            files[name] = (folder / KEPT / name).read_bytes()
        if name not in files or Checksum.of_bytes(files[name]) != expected:
            fault = "does not match its checksum" if name in files else "is missing"
            raise Error(f"{folder / KEPT / name} {fault}")
    return files


def load_kept(folder: Place, manifest: Manifest) -> Tokenizer:
    if not (files := kept_files(folder, manifest)):
        raise Error(
            f"{folder} keeps no tokenizer, as shards of an earlier bytemill do not; "
            f"name the one that wrote it with {option('tokenizer')}"
        )
    # Only the files that were checked are read, whatever else lies beside them.
    with temporary_folder() as copy:
        for name, data in files.items():
            Path(copy, name).write_bytes(data)
        # Any warning was given when the shards were written, and here it would name this passing folder.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TokenizerWarning)
            return load(copy)


def wrote(tokenizer: Tokenizer, manifest: Manifest) -> bool:
    """Whether this is the shards' tokenizer. The kept copy of a rank file, say, has a digest of its own."""
    if tokenizer_digest(tokenizer.spec) == manifest.tokenizer_digest:
        return True
    source, kept = tokenizer.source, manifest.tokenizer or {}
    file = source.files[0] if source and source.files else None
    return bool(file and file.name in kept and file.is_file() and Checksum.of(file) == kept[file.name])
