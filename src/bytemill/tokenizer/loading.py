"""From whatever names a tokenizer to one that is ready."""

import warnings
from collections.abc import Iterable, Mapping

from bytemill import formats
from bytemill.errors import Error, TokenizerWarning
from bytemill.runtime import store
from bytemill.runtime.engine import Engine
from bytemill.tokenizer.cache_entries import from_cache
from bytemill.tokenizer.core import Tokenizer


def load(
    source: object,
    *,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | Iterable[str] | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
    drop_unknown: bool = False,
) -> Tokenizer:
    """Loads a file, folder, Hub id, tiktoken name, or object of tokenizers, transformers or tiktoken.

    `pattern` and `special_tokens` are for rank files, which hold neither, and `revision` is for Hub ids.
    `subfolder` is the tokenizer's place within a folder or a repository. With `transformers:` before a
    folder or a Hub id, the ids are those of transformers' AutoTokenizer, which must be installed.
    With `drop_unknown`, text that a BPE model has no token for is dropped, where it is otherwise an error.
    """
    if isinstance(source, Tokenizer) and pattern is special_tokens is revision is subfolder is None:
        return source.dropping() if drop_unknown else source
    found = formats.locate(source, revision=revision, subfolder=subfolder)
    if isinstance(special_tokens, Mapping):
        special_tokens = dict(special_tokens)
    elif special_tokens is not None and not isinstance(special_tokens, str):
        special_tokens = list(special_tokens)

    try:
        has_files = found.files and found.live is None
        stamps = (
            store.name_of_stamps((found.key, pattern, special_tokens), found.files) if has_files else None
        )
        if (loaded := from_cache(stamps and store.read(stamps, str))) is None:
            from bytemill.tokenizer.first_load import Reader

            loaded = Reader(found, pattern, special_tokens).load(stamps)
    except OSError as error:
        raise Error(f"{error.filename or found.name}: {error.strerror}") from None
    spec, tables, cautions = loaded
    for message in cautions:
        warnings.warn(f"{found.name} {message}", TokenizerWarning, stacklevel=2)
    drops = bool(drop_unknown)
    return Tokenizer(spec, Engine(tables, drops=drops), found if found.live is None else None, drops)
