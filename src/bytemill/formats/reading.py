"""From a Located to a Spec. A file's format is recognised by its content, except that of vocab.txt.

Each reader but that of tokenizer.json is imported when it is needed, which shortens a first load.
"""

import codecs
import re
from functools import partial
from pathlib import Path

from msgspec import structs

from bytemill.errors import Error, marked
from bytemill.formats.contents import Contents
from bytemill.formats.huggingface.classes import SENTENCEPIECE
from bytemill.formats.huggingface.config import Config, Warn, read_config, unheard
from bytemill.formats.huggingface.json_file import parse_json
from bytemill.formats.huggingface.reader import read_json
from bytemill.formats.layout import MERGE_LIST, WORD_LIST
from bytemill.formats.sources import MAX_FILE_SIZE, Located, is_gguf
from bytemill.formats.tiktoken import SpecialTokens
from bytemill.patterns import resolve
from bytemill.spec import Pattern, Spec

_OTHER_FILES = {
    b"version https://git-lfs": "this is a Git LFS pointer, not the file itself: run `git lfs pull`",
    b"#version": "this is a merges.txt, which is only a part of a tokenizer: give its folder",
    b"GGUF": "a GGUF file cannot be read from a pipe: give its path",
    b"\x1f\x8b": "this file is compressed with gzip: unpack it",
    codecs.BOM_UTF16_LE: "this file is in UTF-16: save it as UTF-8",
    codecs.BOM_UTF16_BE: "this file is in UTF-16: save it as UTF-8",
}


def read(
    source: Located,
    *,
    pattern: str | Pattern | None = None,
    special_tokens: SpecialTokens | None = None,
    warn: Warn = unheard,
    first: Contents | None = None,
) -> Spec:
    """Read a source's tokenizer. `pattern` and `special_tokens` are for rank files, which hold neither.

    `first` is the first of the source's files, if that is in memory already.
    """
    try:
        if source.files and source.live is None and is_gguf(source.files[0]):
            from bytemill.formats.gguf.reader import read_gguf

            _refuse(special_tokens=special_tokens)
            return read_gguf(source.files[0], pattern.source if isinstance(pattern, Pattern) else pattern)
        pattern = resolve(pattern) if isinstance(pattern, str) else pattern
        return _read(source, pattern, special_tokens, warn, first)
    except Error as error:
        raise type(error)(f"{source.name}: {marked(error)}") from None


def _refuse(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise Error(f"{name} can be given only for a rank file: this tokenizer has its own")


def _read(
    source: Located,
    pattern: Pattern | None,
    special_tokens: SpecialTokens | None,
    warn: Warn,
    first: Contents | None,
) -> Spec:
    refuse_options = partial(_refuse, pattern=pattern, special_tokens=special_tokens)
    if source.live is not None or not (source.files or source.encoding):
        from bytemill.formats.live import read_live

        refuse_options()
        return read_live(source.live)
    if source.encoding:
        from bytemill.formats.tiktoken.reader import from_ranks, load_encoding

        regex, ranks, own_tokens = load_encoding(source.encoding)
        special_tokens = own_tokens if special_tokens is None else special_tokens
        return from_ranks(ranks, pattern or Pattern(regex, "tiktoken"), special_tokens)

    data = first.data if first else _contents(source.files[0])
    if [path.name for path in source.files[1:2]] == [MERGE_LIST]:
        from bytemill.formats.huggingface.merges_txt import read_merge_list

        refuse_options()
        config = read_config(source.files[2:], warn, needs_class=True)
        return read_merge_list(data, _contents(source.files[1]), config, warn)
    is_bare = source.files[0].name in ("tokenizer.model", "spiece.model", WORD_LIST)
    config = read_config(source.files[1:], warn, needs_class=is_bare)
    if data.startswith(b"{"):
        refuse_options()
        return _from_json(data, first, config, warn)

    from bytemill.formats.huggingface.vocab_txt import read_word_list
    from bytemill.formats.sentencepiece.reader import is_sentencepiece, read_sentencepiece
    from bytemill.formats.tiktoken.reader import is_rank_file, read_rank_file

    if is_sentencepiece(data):
        refuse_options()
        config.require_class_of(SENTENCEPIECE)
        return read_sentencepiece(data, config, warn)
    if is_rank_file(data):
        spec = read_rank_file(data, pattern, special_tokens)
        return _with_config(
            spec,
            config if special_tokens is None else structs.replace(config, added_tokens=()),
            may_move=True,
        )
    if re.match(rb"\s*\{", data):
        refuse_options()
        return _from_json(data, first, config, warn)
    for start, problem in _OTHER_FILES.items():
        if data.startswith(start):
            raise Error(problem)
    if not data.strip():
        raise Error("the file is empty")
    if source.files[0].name == WORD_LIST:
        refuse_options()
        return read_word_list(data, config, warn)
    raise Error(
        "not a tokenizer.json, a tekken.json, a rank file, a SentencePiece model or a file named vocab.txt"
    )


def _from_json(data: bytes, first: Contents | None, config: Config, warn: Warn) -> Spec:
    file, vocab = parse_json(data, first.vocabulary if first else None)
    if file.config and file.model is None:
        from bytemill.formats.tiktoken.tekken import read_tekken

        return _with_config(read_tekken(data), config)
    return read_json(file, vocab, config, warn)


def _contents(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_SIZE:
        raise Error(f"the file is over the limit of {MAX_FILE_SIZE >> 30} GiB for a tokenizer")
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)


def _with_config(spec: Spec, config: Config, *, may_move: bool = False) -> Spec:
    """Add a config's tokens to a format that has no rule for numbering them, at the ids that it states.

    A token that the tokenizer's own file names keeps its id, unless the config `may_move` it.
    """
    if not config.settings:
        return spec
    bounds = spec.model.bounds
    fixed = {} if may_move else {token.content: token.id for token in spec.added_tokens}
    listed = {
        token.id: token.at(token.id)
        for token in config.added_tokens
        if token.id is not None and token.content and fixed.get(token.content, token.id) == token.id
        if not 0 <= token.id < spec.model.size or bounds[token.id] == bounds[token.id + 1]
    }
    names = {token.content for token in listed.values()}
    kept = [token for token in spec.added_tokens if token.id not in listed and token.content not in names]
    tokens = sorted([*kept, *listed.values()], key=lambda token: token.id)
    return config.apply(structs.replace(spec, added_tokens=tuple(tokens)))
