"""From whatever names a tokenizer to one that is ready."""

import warnings
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from bytemill import formats
from bytemill.compiler.tables import Tables
from bytemill.errors import Error, TokenizerWarning
from bytemill.formats.extras import Extras
from bytemill.formats.sources import MAX_FILE_SIZE
from bytemill.runtime.engine import Engine
from bytemill.runtime.store import stored
from bytemill.spec import Spec
from bytemill.tokenizer import Tokenizer


class _Loaded(Struct):
    spec: Spec
    tables: Tables
    cautions: list[str]  # The reader's warnings, stored so that a load from the cache gives them too.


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

    def make() -> _Loaded:
        from bytemill.runtime.compiling import compile_spec

        cautions: list[str] = []
        spec = formats.read(found, pattern=pattern, special_tokens=special_tokens, warn=cautions.append)
        try:
            return _Loaded(spec, compile_spec(spec), cautions)
        except Error as error:
            raise type(error)(f"{found.name}: {error}") from None

    try:
        files = found.files if found.live is None else ()
        if files and all(path.is_file() and path.stat().st_size <= MAX_FILE_SIZE for path in files):
            loaded = stored((found.key, pattern, special_tokens), files, _Loaded, make)
        else:
            loaded = make()
    except OSError as error:
        raise Error(f"{error.filename or found.name}: {error.strerror}") from None
    for message in (*found.cautions, *_cautions(loaded)):
        warnings.warn(f"{found.name} {message}", TokenizerWarning, stacklevel=2)
    return Tokenizer(loaded.spec, Engine(loaded.tables))


def _cautions(loaded: _Loaded) -> Iterator[str]:
    yield from loaded.cautions
    if dropped := loaded.tables.dropped:
        yield (
            f"has no token for {len(dropped)} bytes, which are dropped from the text, as tokenizers drops "
            f"them: {dropped[:24].hex(' ').upper()}{' ...' * (len(dropped) > 24)}"
        )
    extras = Extras.of(loaded.spec)
    for name, remedy in (("truncation", "encode(limit=...)"), ("padding", "Tokens.to_padded")):
        if getattr(extras, name):
            yield f"is set up for {name}, which bytemill does not apply: use {remedy}"
