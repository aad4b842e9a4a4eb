"""From whatever names a tokenizer to one that is ready."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TypeVar

import msgspec
import xxhash
from msgspec import Raw, Struct

from bytemill import formats
from bytemill.compiler.tables import Tables
from bytemill.errors import Error, TokenizerWarning
from bytemill.formats.gguf.header import Header, is_gguf
from bytemill.formats.sources import MAX_FILE_SIZE, Source
from bytemill.runtime import store
from bytemill.runtime.engine import Engine
from bytemill.spec import Spec
from bytemill.support.background import Background
from bytemill.tokenizer.core import StoredSpec, Tokenizer, special_tokens_of, tables_of


class _Reading(Struct):
    """What was read from a tokenizer's files, as the cache holds it."""

    spec: Raw
    special_tokens: dict[str, int]
    cautions: list[str]  # so that a load from the cache warns as the first one did
    tables_name: str


# A tokenizer's Spec, its tables, and what to warn of.
_Loaded = tuple[Spec | StoredSpec, Tables, list[str]]
_Made = TypeVar("_Made")
_Reader = Callable[[], tuple[Spec, list[str]]]


def load(
    source: object,
    *,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | Iterable[str] | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
) -> Tokenizer:
    """A tokenizer from a file, folder, Hub id, tiktoken name, or tokenizers, transformers or tiktoken object.

    `pattern` and `special_tokens` are for rank files, which hold neither, and `revision` is for Hub ids.
    `subfolder` is the tokenizer's place within a folder or a repository. With `transformers:` before a
    folder or a Hub id, the ids are those of transformers' AutoTokenizer, which must be installed.
    """
    if isinstance(source, Tokenizer) and pattern is special_tokens is revision is subfolder is None:
        return source
    found = formats.locate(source, revision=revision, subfolder=subfolder)
    if isinstance(special_tokens, Mapping):
        special_tokens = dict(special_tokens)
    elif special_tokens is not None and not isinstance(special_tokens, str):
        special_tokens = list(special_tokens)

    def read() -> tuple[Spec, list[str]]:
        cautions: list[str] = []
        spec = formats.read(found, pattern=pattern, special_tokens=special_tokens, warn=cautions.append)
        return spec, [*cautions, *_unapplied_settings(spec)]

    try:
        files = found.files if found.live is None else ()
        if files and is_gguf(files[0]):
            naming = partial(_name_of_header, found, (pattern, special_tokens))
            name = naming()
            loaded = _from_cache(name) or _into_cache(found, read, name, naming)
        elif files and all(path.is_file() and path.stat().st_size <= MAX_FILE_SIZE for path in files):
            naming = partial(store.name_of_files, (found.key, pattern, special_tokens), files)
            name = naming()
            loaded = _from_cache(name) or _into_cache(found, read, name, naming)
        else:
            loaded = _apart_from_cache(found, read)
    except OSError as error:
        raise Error(f"{error.filename or found.name}: {error.strerror}") from None
    spec, tables, cautions = loaded
    for message in (*found.cautions, *cautions, *_dropped_bytes(tables)):
        warnings.warn(f"{found.name} {message}", TokenizerWarning, stacklevel=2)
    return Tokenizer(spec, Engine(tables), found if found.live is None else None)


def _name_of_header(found: Source, settings: object) -> str:
    """A GGUF file's name in the cache, for which its weights are not read."""
    header = _naming_errors(found, partial(Header, found.files[0]))
    return store.name_of_files((settings, xxhash.xxh3_128_digest(header.data)), ())


def _from_cache(name: str) -> _Loaded | None:
    reading = store.read(name, _Reading)
    if reading is None or (tables := store.read(reading.tables_name, Tables)) is None:
        return None
    return StoredSpec(reading.spec, reading.special_tokens), tables, reading.cautions


def _into_cache(found: Source, read: _Reader, name: str, naming: Callable[[], str]) -> _Loaded:
    """The tables get a file of their own, named after the Spec, so that an unpickled tokenizer finds them."""
    spec, cautions = read()
    tables_name, unchanged = store.name_of_tables(spec), naming() == name

    def keep_reading() -> None:
        if unchanged:  # Otherwise a file was written to while it was read.
            encoded = Raw(msgspec.msgpack.encode(spec))
            store.write(name, _Reading(encoded, special_tokens_of(spec), cautions, tables_name))

    with Background(keep_reading) as keeping:
        if (tables := store.read(tables_name, Tables)) is None:
            from bytemill.runtime.compiling import compile_spec

            tables = _naming_errors(found, partial(compile_spec, spec))
            store.write(tables_name, tables)
        keeping.result()
    return spec, tables, cautions


def _apart_from_cache(found: Source, read: _Reader) -> _Loaded:
    """A live object may have been trained on private text, so nothing of it is written."""
    spec, cautions = read()
    return spec, _naming_errors(found, partial(tables_of, spec)), cautions


def _naming_errors(found: Source, make: Callable[[], _Made]) -> _Made:
    try:
        return make()
    except Error as error:
        raise type(error)(f"{found.name}: {error}") from None


def _dropped_bytes(tables: Tables) -> Iterator[str]:
    if dropped := tables.dropped:
        yield (
            f"has no token for {len(dropped)} bytes, which are dropped from the text, as tokenizers drops "
            f"them: {dropped[:24].hex(' ').upper()}{' ...' * (len(dropped) > 24)}"
        )


def _unapplied_settings(spec: Spec) -> Iterator[str]:
    from bytemill.formats.extras import Extras  # A load from the cache does without it.

    extras = Extras.of(spec)
    for name, remedy in (("truncation", "encode(limit=...)"), ("padding", "Tokens.to_padded")):
        if getattr(extras, name):
            yield f"is set up for {name}, which bytemill does not apply: use {remedy}"
