"""Writing a SentencePiece model again, for those that no tokenizer.json can express."""

import numpy as np
from msgspec import json, structs
from numpy.typing import NDArray

from bytemill.errors import UnsupportedError
from bytemill.formats.huggingface.config import from_settings, write_config
from bytemill.formats.sentencepiece.protobuf import field
from bytemill.formats.sentencepiece.reader import Kind, read_sentencepiece
from bytemill.spec import Bpe, DecoderStep, Metaspace, Pattern, Replace, SentencePieceRules, Spec, Unigram


def to_sentencepiece(spec: Spec) -> tuple[bytes, bytes]:
    """Return tokenizer.model and tokenizer_config.json.

    They are read back, and refused unless they give `spec`.
    """
    match spec.model, spec.decoders:
        case Bpe() | Unigram() as model, [DecoderStep("SentencePiece", options), *_]:
            pass
        case _:
            raise UnsupportedError("this tokenizer is not a SentencePiece model")
    trainer = (
        field(3, 2 if isinstance(model, Bpe) else 1)
        + field(35, bool(model.byte_fallback))
        + field(40, model.unknown or 0)  # sentencepiece goes by the piece's kind, but transformers by this
        + field(44, str(options["unk_surface"]).encode())
    )
    for number, token in ((46, spec.roles.bos), (47, spec.roles.eos), (48, spec.roles.pad)):
        trainer += field(number, token.encode()) if token else b""
    charsmap = b"".join(step.charsmap for step in spec.normalizers if isinstance(step, SentencePieceRules))
    normalizer = (
        field(1, b"user_defined" if charsmap else b"identity")
        + (field(2, charsmap) if charsmap else b"")
        + field(3, bool(options["add_dummy_prefix"]))
        + field(4, bool(options["remove_extra_whitespaces"]))
        + field(5, Replace(Pattern(" ", "literal"), "▁") in spec.normalizers)
    )
    file = _pieces(spec, model) + field(2, trainer) + field(3, normalizer)
    config = write_config(
        structs.replace(spec, added_tokens=tuple(token for token in spec.added_tokens if not token.verbatim)),
        add_bos_token=bool(spec.before),
        add_eos_token=bool(spec.after),
        legacy=not any(isinstance(step, Metaspace) for step in spec.splitters),
    )
    if _essentials(read_sentencepiece(file, from_settings(json.decode(config)))) != _essentials(spec):
        raise UnsupportedError("a SentencePiece model cannot express this tokenizer")
    return file, config


def beside_json(spec: Spec) -> bytes:
    """The tokenizer.model of a tokenizer that was trained to give the same ids there as in tokenizer.json.

    A Unigram model of those has scores whose sums are exact, and no token that crosses its split.
    """
    if isinstance(model := spec.model, Unigram):
        controls = tuple(token.id for token in spec.added_tokens if token.id != model.unknown)
        model = structs.replace(model, sentencepiece=True, unmatchable=controls)
        spec = structs.replace(spec, model=model, splitters=())
    return to_sentencepiece(spec)[0]


def _merging_pieces(model: Bpe) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the scores and kinds that give a BPE model's merges."""
    scores = np.zeros(model.size)
    scores[model.merges[:, 2]] = -model.merges[:, 3].astype(float)
    # A piece of several characters that takes part in no merge must not start to.
    kinds = np.array([Kind.NORMAL if len(token.decode()) == 1 else Kind.UNUSED for token in model.tokens()])
    kinds[model.merges[:, :3]] = Kind.NORMAL
    return scores, kinds


def _pieces(spec: Spec, model: Bpe | Unigram) -> bytes:
    tokens = model.tokens()
    if isinstance(model, Bpe):
        scores, kinds = _merging_pieces(model)
    else:
        scores, kinds = model.scores, np.full(model.size, Kind.NORMAL)
        kinds[list(model.unused)] = Kind.UNUSED
        kinds[list(model.user_defined)] = Kind.USER_DEFINED
    kinds[[id for id in model.unmatchable if tokens[id] != b"\0"]] = Kind.CONTROL
    kinds[[token.id for token in spec.added_tokens if token.verbatim]] = Kind.USER_DEFINED
    kinds[list(model.byte_fallback)] = Kind.BYTE
    if model.unknown is not None:
        kinds[model.unknown] = Kind.UNKNOWN
    return b"".join(
        field(1, field(1, token) + field(2, score) + field(3, kind))
        for token, score, kind in zip(tokens, scores.tolist(), kinds.tolist(), strict=True)
    )


def _essentials(spec: Spec) -> tuple[object, ...]:
    return spec.model, spec.normalizers, spec.splitters, spec.added_tokens, spec.before, spec.after
