"""Writing a SentencePiece model again, for those that no tokenizer.json can express."""

import numpy as np
from msgspec import json, structs

from bytemill.errors import UnsupportedError
from bytemill.formats.config import from_settings, write_config
from bytemill.formats.protobuf import field
from bytemill.formats.sentencepiece import Kind, read_sentencepiece
from bytemill.spec import DecoderStep, Metaspace, Pattern, Replace, Spec


def to_sentencepiece(spec: Spec) -> tuple[bytes, bytes]:
    """tokenizer.model and tokenizer_config.json. They are read back, and refused unless they give `spec`."""
    match spec.decoders:
        case [DecoderStep("SentencePiece", options), *_]:
            pass
        case _:
            raise UnsupportedError("this tokenizer is not a SentencePiece model")
    trainer = (
        field(3, 2)  # BPE
        + field(35, bool(spec.model.byte_fallback))
        + field(44, str(options["unk_surface"]).encode())
    )
    normalizer = (
        field(1, b"identity")
        + field(3, bool(options["add_dummy_prefix"]))
        + field(4, bool(options["remove_extra_whitespaces"]))
        + field(5, Replace(Pattern(" ", "literal"), "▁") in spec.normalizers)
    )
    model = _pieces(spec) + field(2, trainer) + field(3, normalizer)
    config = write_config(
        structs.replace(spec, added_tokens=tuple(token for token in spec.added_tokens if not token.verbatim)),
        add_bos_token=bool(spec.before),
        add_eos_token=bool(spec.after),
        legacy=not any(isinstance(step, Metaspace) for step in spec.splitters),
    )
    if _essentials(read_sentencepiece(model, from_settings(json.decode(config)))) != _essentials(spec):
        raise UnsupportedError("a SentencePiece model cannot express this tokenizer")
    return model, config


def _pieces(spec: Spec) -> bytes:
    model = spec.model
    tokens = model.tokens()
    scores = np.zeros(model.size)
    scores[model.merges[:, 2]] = -model.merges[:, 3].astype(float)
    # A piece of several characters that takes part in no merge must not start to.
    kinds = np.array([Kind.NORMAL if len(token.decode()) == 1 else Kind.UNUSED for token in tokens])
    kinds[model.merges[:, :3]] = Kind.NORMAL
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
