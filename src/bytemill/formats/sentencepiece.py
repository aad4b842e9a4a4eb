"""SentencePiece's .model files. The numbers of the fields are those of sentencepiece_model.proto."""

import math
import re
from collections import Counter
from enum import IntEnum

import numpy as np
from msgspec import Struct

from bytemill import vocabulary
from bytemill.errors import Error, UnsupportedError
from bytemill.formats.protobuf import Message
from bytemill.spec import AddedToken, DecoderStep, Model, Normalizer, Pattern, Prepend, Replace, Roles, Spec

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
    byte_fallback: bool
    add_dummy_prefix: bool
    remove_extra_whitespaces: bool
    space: str


def is_sentencepiece(data: bytes) -> bool:
    """A model starts with its first piece, and that with its text: field 1 within field 1, then a score."""
    start = re.match(rb"\n[\x80-\xff]?[\x00-\x7f]\n([\x00-\x7f])", data)
    return bool(start and data[start.end() + start[1][0] :][:1] in (b"\x15", b"\x18"))


def read_sentencepiece(data: bytes) -> Spec:
    file = Message(data)
    settings = _read_settings(file)
    pieces = [Piece(m.text(1, ""), m.get(2, 0.0), m.get(3, 1)) for m in map(Message, file.all(1, bytes))]
    _check_pieces(pieces, settings)

    added = []
    for id, piece in enumerate(pieces):
        if piece.kind in (Kind.CONTROL, Kind.UNKNOWN):
            added.append(AddedToken(id, piece.text))
        elif piece.kind == Kind.USER_DEFINED:
            added.append(AddedToken(id, piece.text, special=False, normalized=True, verbatim=True))
    special = {token.content: token.id for token in added if token.special}
    trainer = file.message(2)
    names = (trainer.text(46, "<s>"), trainer.text(47, "</s>"), trainer.text(48, "<pad>"))
    bos, eos, pad = (name if name in special else None for name in names)
    model = _model(pieces, settings)
    decoder: dict[str, str | int | bool] = {
        "unk_surface": trainer.text(44, " \u2047 "),
        "add_dummy_prefix": settings.add_dummy_prefix,
        "remove_extra_whitespaces": settings.remove_extra_whitespaces,
    }
    return Spec(
        model,
        reference="sentencepiece",
        normalizers=_normalizers(settings),
        added_tokens=tuple(added),
        before=() if bos is None else (special[bos],),
        decoders=(DecoderStep("SentencePiece", decoder),),
        roles=Roles(bos, eos, pad, unk=None if model.unknown is None else pieces[model.unknown].text),
    )


def _read_settings(file: Message) -> Settings:
    if 2 not in file or 3 not in file:
        raise Error("the SentencePiece model is damaged: it ends before its settings")
    trainer, normalizer = file.message(2), file.message(3)
    if (kind := _MODEL_TYPES.get(trainer.get(3, 1), "unknown")) != "BPE":
        raise UnsupportedError(f"a SentencePiece {kind} model is not supported, only BPE")
    if normalizer.get(2, b""):
        name = normalizer.text(1, "precompiled")
        raise UnsupportedError(
            f"SentencePiece's normalization rule {name!r} is not supported, only 'identity'"
        )
    if file.message(5).get(2, b""):
        raise UnsupportedError("a SentencePiece denormalizer is not supported")
    if trainer.get(24, 0):
        raise UnsupportedError("SentencePiece's treat_whitespace_as_suffix is not supported")
    return Settings(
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
        "a piece is listed twice": len({piece.text for piece in pieces}) < len(pieces),
        "a piece is of no known type": not set(kinds) <= set(Kind),
        "a score is not a number": any(math.isnan(piece.score) for piece in pieces),
        "it needs one unknown piece": kinds[Kind.UNKNOWN] not in (1, not settings.byte_fallback),
        "its byte pieces do not agree with byte_fallback": byte_pieces
        != {f"<0x{byte:02X}>" for byte in range(256) if settings.byte_fallback},
    }
    for fault, found in faults.items():
        if found:
            raise Error(f"the SentencePiece model is damaged: {fault}")

    # SentencePiece merges strings, and so can merge a character that has no id. A model that it trained
    # never does.
    known = {piece.text for piece in pieces if piece.kind in (Kind.NORMAL, Kind.USER_DEFINED)}
    for piece in pieces:
        if piece.kind == Kind.NORMAL and not known.issuperset(piece.text):
            raise UnsupportedError(f"the piece {piece.text!r} has a character that is not a piece itself")
        if piece.kind == Kind.USER_DEFINED and settings.remove_extra_whitespaces and "  " in piece.text:
            raise UnsupportedError(
                f"the user-defined piece {piece.text!r} is not supported with remove_extra_whitespaces"
            )


def _model(pieces: list[Piece], settings: Settings) -> Model:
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

    ids = {piece.text: id for id, piece in enumerate(pieces)}
    return Model(
        data,
        bounds.tobytes(),
        merges[np.argsort(merges[:, 3], kind="stable")].tobytes(),
        byte_level=False,
        unmatchable=tuple(np.flatnonzero(kinds == Kind.CONTROL).tolist()),
        byte_fallback=tuple(ids[f"<0x{byte:02X}>"] for byte in range(256) if settings.byte_fallback),
        unknown=next((id for id, piece in enumerate(pieces) if piece.kind == Kind.UNKNOWN), None),
        fuse_unknown=True,
    )


def _normalizers(settings: Settings) -> tuple[Normalizer, ...]:
    steps: list[Normalizer] = []
    if settings.remove_extra_whitespaces:
        steps += [Replace(Pattern(" {2,}", "tokenizers"), " "), Replace(Pattern(r"\A ", "tokenizers"), "")]
    if settings.add_dummy_prefix:
        steps.append(Prepend(settings.space))
    if settings.space != " ":
        steps.append(Replace(Pattern(" ", "literal"), settings.space))
    if settings.remove_extra_whitespaces:
        steps.append(Replace(Pattern(rf"{settings.space}+\z", "tokenizers"), ""))
    return tuple(steps)
