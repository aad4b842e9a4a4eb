"""SentencePiece's .model files. The numbers of the fields are those of sentencepiece_model.proto."""

import math
import re
from collections import Counter
from enum import IntEnum

import numpy as np
from msgspec import Struct, structs

from bytemill import vocabulary
from bytemill.compiler.charsmaps import read_keys
from bytemill.errors import Error, UnsupportedError
from bytemill.formats.extras import Extras
from bytemill.formats.huggingface.config import Config, ListedToken, Warn, unheard
from bytemill.formats.huggingface.settings import follow_settings
from bytemill.formats.sentencepiece.protobuf import Message
from bytemill.spec import (
    AddedToken,
    Bpe,
    DecoderStep,
    Normalizer,
    Pattern,
    Prepend,
    Replace,
    Roles,
    SentencePieceRules,
    Spec,
    Unigram,
)

_MODEL_TYPES = {1: "Unigram", 2: "BPE", 3: "word", 4: "character"}


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class Piece(Struct, frozen=True):
    text: str
    score: float
    kind: int


class Settings(Struct, frozen=True):
    unigram: bool
    charsmap: bytes  # the normalization rules; empty for none
    byte_fallback: bool
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    space: str


def is_sentencepiece(data: bytes) -> bool:
    """Whether the data is a SentencePiece model.

    A model starts with its first piece, and that with its text: field 1 within field 1, then a score.
    """
    start = re.match(rb"\n[\x80-\xff]?[\x00-\x7f]\n([\x00-\x7f])", data)
    return bool(start and data[start.end() + start[1][0] :][:1] in (b"\x15", b"\x18"))


def read_sentencepiece(data: bytes, config: Config = Config(), warn: Warn = unheard) -> Spec:  # noqa: B008
    file = Message(data)
    settings = _read_settings(file)
    pieces = [Piece(m.text(1, ""), m.get(2, 0.0), m.get(3, 1)) for m in map(Message, file.all(1, bytes))]
    _check_pieces(pieces, settings)
    original, pieces = pieces, _renamed(pieces, config, warn)

    added = []
    for id, piece in enumerate(pieces):
        if piece.kind in (Kind.CONTROL, Kind.UNKNOWN):
            added.append(AddedToken(id, piece.text))
        elif piece.kind == Kind.USER_DEFINED and not (settings.unigram or _is_unreachable(piece)):
            added.append(AddedToken(id, piece.text, special=False, normalized=True, verbatim=True))
    special = {token.content: token.id for token in added if token.special}
    trainer = file.message(2)
    names = (trainer.text(46, "<s>"), trainer.text(47, "</s>"), trainer.text(48, "<pad>"))
    bos, eos, pad = (name if name in special else None for name in names)
    model = _unigram(pieces) if settings.unigram else _bpe(pieces)
    decoder: dict[str, str | int | bool] = {
        "unk_surface": trainer.text(44, " \u2047 "),
        "add_dummy_prefix": settings.add_dummy_prefix,
        "remove_extra_whitespaces": settings.remove_extra_whitespaces,
    }
    spec = Spec(
        model,
        reference="sentencepiece",
        normalizers=_normalizers(pieces, settings),
        added_tokens=tuple(added),
        before=() if bos is None else (special[bos],),
        decoders=(DecoderStep("SentencePiece", decoder),),
        roles=Roles(bos, eos, pad, unk=None if model.unknown is None else pieces[model.unknown].text),
    )
    if not (config.settings or config.tokenizer_class):
        return spec
    ids = {piece.text: id for id, piece in enumerate(pieces)}
    config = config.with_default_roles(ids.__contains__, {})
    if config.tokenizer_class and config.tokenizer_class.name == "T5Tokenizer":
        config = _with_sentinels(config, len(pieces))
    tokens = _with_tokens_of_config(spec, ids, config)
    # sentencepiece finds no special token in a text, so only the other changes make it differ.
    matched = [[token for token in each if not token.special] for each in (tokens, spec.added_tokens)]
    extras = Extras(overruled=pieces != original or matched[0] != matched[1])
    spec = structs.replace(spec, added_tokens=tokens, extras=extras.encode())
    return follow_settings(config.apply(spec), config, warn)


def _is_unreachable(piece: Piece) -> bool:
    """Whether no text gives this piece.

    sentencepiece never matches a piece that is a raw NUL, as InternLM has, and falls back to <0x00>.
    """
    return piece.text == "\0"


def _renamed(pieces: list[Piece], config: Config, warn: Warn) -> list[Piece]:
    """Rename the pieces that the config renames.

    added_tokens_decoder may give spare pieces new names, as InternLM turns [UNUSED_TOKEN_145] into
    <|im_end|>. A name that another piece keeps cannot be taken.
    """
    stated = {
        token.id: token
        for token in config.overriding
        if token.id is not None and 0 <= token.id < len(pieces) and token.content
        if token.content != pieces[token.id].text and pieces[token.id].kind != Kind.BYTE
    }
    taken = {piece.text for id, piece in enumerate(pieces) if id not in stated} if stated else set()
    renamed, changes = pieces.copy(), []
    for id, token in stated.items():
        if token.content not in taken:
            taken.add(token.content)
            kind = Kind.CONTROL if token.special else Kind.USER_DEFINED
            renamed[id] = Piece(token.content, 0.0, Kind.UNKNOWN if pieces[id].kind == Kind.UNKNOWN else kind)
            changes.append(f"{pieces[id].text!r} to {token.content!r}")
    if changes:
        others = f" (and {len(changes) - 1} more)" if len(changes) > 1 else ""
        warn(f"renames the piece {changes[0]}{others} in added_tokens_decoder; tokenizer_config.json wins")
    return renamed


def _with_sentinels(config: Config, size: int) -> Config:
    """Add T5's sentinel tokens.

    T5's class adds <extra_id_99> to <extra_id_0> after the pieces, in that order.
    """
    count = config.settings.get("extra_ids", 100)
    if not isinstance(count, int) or not 0 <= count <= 100_000:
        raise Error(f"extra_ids in tokenizer_config.json must be from 0 to 100,000, not {count!r}")
    sentinels = (ListedToken(f"<extra_id_{count - 1 - i}>", size + i, special=True) for i in range(count))
    stated = [token for token in config.added_tokens if token.id is not None]
    return structs.replace(config, added_tokens=(*stated, *sentinels, *config.added_tokens))


def _with_tokens_of_config(spec: Spec, ids: dict[str, int], config: Config) -> tuple[AddedToken, ...]:
    """Return the added tokens, with those of the config.

    A token that is a piece has that piece's id. Any other has the id that is stated, or else the next.
    """
    tokens = {token.id: token for token in spec.added_tokens}
    listed: dict[str, ListedToken] = {}
    for token in config.added_tokens:
        first = listed.setdefault(token.content, token)
        listed[token.content] = structs.replace(first, special=first.special or token.special)
    next_id = max([spec.model.size, *(token.id + 1 for token in listed.values() if token.id is not None)])
    for content, token in listed.items():
        id = ids.get(content, token.id)
        if not content or (id in tokens and not token.special and tokens[id].verbatim):
            continue
        if id is None or (content not in ids and 0 <= id < spec.model.size):
            id, next_id = next_id, next_id + 1
        # As in transformers, it is found in the raw text. Normalized, it would start with a space mark.
        special = token.special or (id in tokens and tokens[id].special)
        normalized = token.normalized is not False and not special and Prepend("▁") not in spec.normalizers
        tokens[id] = structs.replace(token, special=special, normalized=normalized).at(id)
    return tuple(tokens[id] for id in sorted(tokens))


def _read_settings(file: Message) -> Settings:
    if 2 not in file or 3 not in file:
        raise Error("the SentencePiece model is damaged: it ends before its settings")
    trainer, normalizer = file.message(2), file.message(3)
    if (kind := _MODEL_TYPES.get(trainer.get(3, 1), "unknown")) not in ("BPE", "Unigram"):
        raise UnsupportedError(f"a SentencePiece {kind} model is not supported, only BPE and Unigram")
    if file.message(5).get(2, b""):
        raise UnsupportedError("a SentencePiece denormalizer is not supported")
    if trainer.get(24, 0):
        raise UnsupportedError("SentencePiece's treat_whitespace_as_suffix is not supported")
    return Settings(
        unigram=kind == "Unigram",
        charsmap=normalizer.get(2, b""),
        byte_fallback=bool(trainer.get(35, 0)),
        add_dummy_prefix=bool(normalizer.get(3, 1)),
        remove_extra_whitespaces=bool(normalizer.get(4, 1)),
        space="▁" if normalizer.get(5, 1) else " ",
    )


def _check_pieces(pieces: list[Piece], settings: Settings) -> None:
    kinds = Counter(piece.kind for piece in pieces)
    byte_pieces = {piece.text for piece in pieces if piece.kind == Kind.BYTE}
    faults = {
        "a piece is empty": not all(piece.text for piece in pieces),
        "a piece has a NUL in it": any(
            "\0" in piece.text and not (_is_unreachable(piece) and settings.byte_fallback) for piece in pieces
        ),
        "a piece is listed twice": len({piece.text for piece in pieces}) < len(pieces),
        "a piece is of no known type": not set(kinds) <= set(Kind),
        "a score is not a number": any(
            math.isnan(piece.score) or (settings.unigram and math.isinf(piece.score)) for piece in pieces
        ),
        "it needs one unknown piece": kinds[Kind.UNKNOWN] not in (1, not settings.byte_fallback),
        "its byte pieces do not agree with byte_fallback": byte_pieces
        != {f"<0x{byte:02X}>" for byte in range(256) if settings.byte_fallback},
    }
    for fault, found in faults.items():
        if found:
            raise Error(f"the SentencePiece model is damaged: {fault}")

    # SentencePiece's BPE merges strings, and so can merge a character that has no id. A model that it trained
    # never does.
    known = {piece.text for piece in pieces if piece.kind in (Kind.NORMAL, Kind.USER_DEFINED)}
    for piece in pieces:
        if piece.kind == Kind.NORMAL and not settings.unigram and not known.issuperset(piece.text):
            raise UnsupportedError(f"the piece {piece.text!r} has a character that is not a piece itself")
        if piece.kind == Kind.USER_DEFINED and settings.remove_extra_whitespaces and "  " in piece.text:
            raise UnsupportedError(
                f"the user-defined piece {piece.text!r} is not supported with remove_extra_whitespaces"
            )


def _ids_of(pieces: list[Piece], kind: Kind) -> tuple[int, ...]:
    return tuple(id for id, piece in enumerate(pieces) if piece.kind == kind)


def _unmatchable(pieces: list[Piece]) -> tuple[int, ...]:
    return tuple(
        id for id, piece in enumerate(pieces) if piece.kind == Kind.CONTROL or _is_unreachable(piece)
    )


def _byte_fallback(pieces: list[Piece]) -> tuple[int, ...]:
    return tuple(sorted(_ids_of(pieces, Kind.BYTE), key=lambda id: pieces[id].text))


def _unigram(pieces: list[Piece]) -> Unigram:
    data, bounds = vocabulary.flatten([piece.text.encode() for piece in pieces])
    return Unigram(
        data,
        bounds.tobytes(),
        byte_level=False,
        unmatchable=_unmatchable(pieces),
        unknown=next(iter(_ids_of(pieces, Kind.UNKNOWN)), None),
        score_data=np.array([piece.score for piece in pieces], np.float64).tobytes(),
        byte_fallback=_byte_fallback(pieces),
        sentencepiece=True,
        unused=_ids_of(pieces, Kind.UNUSED),
        user_defined=_ids_of(pieces, Kind.USER_DEFINED),
    )


def _bpe(pieces: list[Piece]) -> Bpe:
    data, bounds = vocabulary.flatten([piece.text.encode() for piece in pieces])
    kinds = np.array([piece.kind for piece in pieces])
    merges = vocabulary.implied_merges(data, bounds)
    merges = merges[(kinds[merges[:, :2]] == Kind.NORMAL).all(axis=1)]
    if len(unused := merges[kinds[merges[:, 2]] == Kind.UNUSED, 2]):
        raise UnsupportedError(
            f"merging through the unused piece {pieces[unused[0]].text!r} is not supported"
        )
    merges = merges[kinds[merges[:, 2]] == Kind.NORMAL]
    scores = np.array([piece.score for piece in pieces])
    merges[:, 3] = np.unique(-scores[merges[:, 2]], return_inverse=True)[1]
    return Bpe(
        data,
        bounds.tobytes(),
        merges[np.argsort(merges[:, 3], kind="stable")].tobytes(),
        byte_level=False,
        unmatchable=_unmatchable(pieces),
        byte_fallback=_byte_fallback(pieces),
        unknown=next(iter(_ids_of(pieces, Kind.UNKNOWN)), None),
        fuse_unknown=True,
    )


def _normalizers(pieces: list[Piece], settings: Settings) -> tuple[Normalizer, ...]:
    steps: list[Normalizer] = []
    if settings.charsmap:
        # sentencepiece would keep both spaces, where the steps below leave one.
        if b"  " in read_keys(settings.charsmap).spellings and settings.remove_extra_whitespaces:
            raise UnsupportedError(
                "a normalization rule that gives two spaces in a row is not supported with "
                "remove_extra_whitespaces"
            )
        kept = (pieces[id] for id in _ids_of(pieces, Kind.USER_DEFINED))
        texts = tuple(piece.text for piece in kept if not _is_unreachable(piece))
        steps.append(SentencePieceRules(settings.charsmap, texts))
    if settings.remove_extra_whitespaces:
        steps += [Replace(Pattern(" {2,}", "tokenizers"), " "), Replace(Pattern(r"\A ", "tokenizers"), "")]
    if settings.add_dummy_prefix:
        steps.append(Prepend(settings.space))
    if settings.space != " ":
        steps.append(Replace(Pattern(" ", "literal"), settings.space))
    if settings.remove_extra_whitespaces:
        steps.append(Replace(Pattern(rf"{settings.space}+\z", "tokenizers"), ""))
    return tuple(steps)
