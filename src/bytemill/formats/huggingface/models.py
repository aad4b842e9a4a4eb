"""The "model" of a tokenizer.json: BPE, WordPiece, WordLevel or Unigram."""

from typing import Annotated, Protocol

import numpy as np
from msgspec import Meta, Raw, Struct, structs

from bytemill import vocabulary
from bytemill._kernels import TokenizerJson
from bytemill.errors import Error, UnsupportedError
from bytemill.spec import AnyModel, Bpe, Unigram, WordLevel, WordPiece

Count = Annotated[int, Meta(ge=0)]


class JsonModel(Struct):
    type: str | None = None
    # The kernel reads a vocabulary that is an object, and the merges, and leaves these two empty.
    vocab: dict[str, Raw] | list[tuple[str, Raw]] | None = None
    merges: list[Raw] | None = None
    dropout: float | None = None
    unk_token: str | None = None
    unk_id: Count | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    fuse_unk: bool | None = None
    byte_fallback: bool | None = None
    ignore_merges: bool | None = None
    max_input_chars_per_word: Count | None = None
    byte_level: bool = False  # Only version 2.0 says so here.


class Spellings(Protocol):
    """A model's tokens as the file spells them."""

    def find(self, spelling: str, /) -> int | None: ...
    def token_count(self) -> int: ...


class _Listed:
    """Of equal tokens, the last is found."""

    def __init__(self, tokens: list[str]) -> None:
        self._ids = {token: id for id, token in enumerate(tokens)}
        self._count = len(tokens)

    def find(self, spelling: str, /) -> int | None:
        return self._ids.get(spelling)

    def token_count(self) -> int:
        return self._count


def read_model(
    source: JsonModel, vocab: TokenizerJson, byte_level: bool, *, live: bool
) -> tuple[AnyModel, Spellings]:
    """Read the model, and how the file spells its tokens.

    With `live`, the JSON shows an object in memory, and its numbers are exactly that object's.
    """
    match source.type or _kind(source):
        case "BPE":
            return _bpe(source, vocab, byte_level), vocab
        case "WordPiece" | "WordLevel" as kind:
            return _words(kind, source, vocab, byte_level), vocab
        case "Unigram":
            return _unigram(source, byte_level, live)
    raise UnsupportedError(
        f"a {source.type} model is not supported, only BPE, WordPiece, WordLevel and Unigram"
    )


def _kind(source: JsonModel) -> str:
    """Tell the kind of model from its fields. Older files have no "type"."""
    if source.merges is not None or source.vocab is None:
        return "BPE"
    if isinstance(source.vocab, list):
        return "Unigram"
    return (
        "WordLevel"
        if None in (source.max_input_chars_per_word, source.continuing_subword_prefix)
        else "WordPiece"
    )


def _affix(source: JsonModel, name: str, byte_level: bool) -> bytes:
    spelling: str = getattr(source, name) or ""
    data = vocabulary.unspell(spelling) if byte_level else spelling.encode()
    if data is None:
        raise UnsupportedError(f"a {name} outside the byte-level alphabet is not supported")
    return data


def _byte_fallback(source: JsonModel, vocab: Spellings) -> tuple[int, ...]:
    ids = [vocab.find(f"<0x{byte:02X}>") for byte in range(256)] if source.byte_fallback else []
    return () if all(id is None for id in ids) else tuple(-1 if id is None else id for id in ids)


def _bpe(source: JsonModel, vocab: TokenizerJson, byte_level: bool) -> Bpe:
    if not isinstance(source.vocab, dict) or source.merges is None:
        raise Error('a BPE model needs a "vocab" object and a "merges" array')
    if source.dropout:
        raise UnsupportedError(f"BPE dropout ({source.dropout}) is not supported")
    prefix = _affix(source, "continuing_subword_prefix", byte_level)
    suffix = _affix(source, "end_of_word_suffix", byte_level)
    data, bounds, unmatchable = vocab.flatten(vocabulary.ALPHABET if byte_level else ())
    fallback = _byte_fallback(source, vocab)
    unknown = None if source.unk_token is None else vocab.find(source.unk_token)

    # Where every byte is a token, neither the fallback nor the unknown token is ever used.
    complete = byte_level and not prefix and not suffix and _has_every_byte(vocab)
    if byte_level and fallback:
        if not complete:
            raise UnsupportedError("byte_fallback is not supported in a byte-level model that lacks bytes")
        fallback = ()
    if source.unk_token is not None and unknown is None and not complete and -1 in (fallback or [-1]):
        raise Error(f"the unknown token {source.unk_token!r} is not in the vocabulary")

    model = Bpe(
        data,
        bounds,
        vocab.merges(),
        byte_level,
        ignore_merges=bool(source.ignore_merges),
        unmatchable=tuple(unmatchable),
        byte_fallback=fallback,
        unknown=unknown,
        fuse_unknown=bool(source.fuse_unk),
        continuing_prefix=prefix,
        end_of_word_suffix=suffix,
    )
    _check_utf8(model)
    if unmatchable:
        parts = model.merges[:, :2]
        dead = np.isin(parts, [id for id in unmatchable if id != unknown]).any(axis=1)
        model = structs.replace(model, merge_data=model.merges[~dead].tobytes())
    return model


def _has_every_byte(vocab: Spellings) -> bool:
    return all(vocab.find(chr(code)) is not None for code in vocabulary.ALPHABET)


def _words(kind: str, source: JsonModel, vocab: TokenizerJson, byte_level: bool) -> WordPiece | WordLevel:
    if not isinstance(source.vocab, dict) or source.unk_token is None:
        raise Error(f'a {kind} model needs a "vocab" object and an "unk_token"')
    data, bounds, unmatchable = vocab.flatten(vocabulary.ALPHABET if byte_level else ())
    shared = data, bounds, byte_level, tuple(unmatchable), vocab.find(source.unk_token)
    model: WordPiece | WordLevel
    if kind == "WordLevel":
        model = WordLevel(*shared)
    elif source.continuing_subword_prefix is None or source.max_input_chars_per_word is None:
        raise Error('a WordPiece model needs a "continuing_subword_prefix" and "max_input_chars_per_word"')
    else:
        prefix = _affix(source, "continuing_subword_prefix", byte_level)
        model = WordPiece(*shared, prefix, min(source.max_input_chars_per_word, 2**63 - 1))
    _check_utf8(model)
    return model


def _unigram(source: JsonModel, byte_level: bool, live: bool) -> tuple[Unigram, Spellings]:
    if not isinstance(source.vocab, list):
        raise Error('a Unigram model needs a "vocab" array of tokens and their scores')
    if source.unk_id is not None and source.unk_id >= len(source.vocab):
        raise Error(f"the unk_id {source.unk_id} is not in the vocabulary")
    from bytemill.formats.huggingface.scores import read_score  # The other models do without it.

    read, scores = float if live else read_score, []
    for token, score in source.vocab:
        try:
            scores.append(read(bytes(score)))
        except ValueError:
            raise Error(f"the score of the token {token!r} is not a number, or is out of range") from None

    names = [token for token, _ in source.vocab]
    spellings = _Listed(names)
    fallback = _byte_fallback(source, spellings)
    if byte_level and fallback:
        raise UnsupportedError("byte_fallback is not supported in a byte-level Unigram model")
    tokens = list(map(vocabulary.unspell if byte_level else str.encode, names))
    data, bounds = vocabulary.flatten(
        [token or name.encode() for token, name in zip(tokens, names, strict=True)]
    )
    unmatchable = tuple(id for id, token in enumerate(tokens) if not token)
    score_data = np.array(scores, np.float64).tobytes()
    return Unigram(
        data, bounds.tobytes(), byte_level, unmatchable, source.unk_id, score_data, fallback
    ), spellings


def _check_utf8(model: AnyModel) -> None:
    """Refuse a token that was kept as the file spells it, and is not UTF-8."""
    bounds = model.bounds.astype(np.intp)
    # With a NUL between them, no two broken tokens can add up to a valid character.
    if model.byte_level:
        text = b"\0".join(model.token_data[bounds[id] : bounds[id + 1]] for id in model.unmatchable)
    else:
        text = np.insert(np.frombuffer(model.token_data, np.uint8), bounds, 0).tobytes()
    try:
        text.decode()
    except UnicodeError:
        raise Error("the vocabulary is not valid UTF-8") from None
