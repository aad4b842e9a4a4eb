"""The facts about a tokenizer that `bytemill info` prints."""

from typing import Any

import msgspec

from bytemill.digests import tokenizer_digest
from bytemill.formats.extras import named_tokens
from bytemill.tokenizer.core import Tokenizer


def describe_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    spec = tokenizer.spec
    model = spec.model
    kind = type(model).__name__
    facts: dict[str, Any] = {"type": "BPE" if kind == "Bpe" else kind}
    for name, value in msgspec.structs.asdict(model).items():
        if name == "merge_data":
            facts["merges"] = len(value) // 16
        elif isinstance(value, bool) or name == "byte_fallback":
            facts[name] = bool(value)
        elif isinstance(value, int):
            facts[name] = value
        elif name.endswith(("prefix", "suffix")) and isinstance(value, bytes) and value:
            facts[name] = value.decode(errors="backslashreplace")
    named = named_tokens(spec).items()
    roles = {name.removesuffix("_token"): token for name, token in named if isinstance(token, str)}
    return {
        "kind": "tokenizer",
        "digest": tokenizer_digest(spec),
        "vocab_size": tokenizer.vocab_size,
        "reference": spec.reference,
        "model": facts,
        "normalizers": list(map(_step, spec.normalizers)),
        "splitters": list(map(_step, spec.splitters)),
        "decoders": list(map(_step, spec.decoders or ())),
        "added_before": list(spec.before),
        "added_after": list(spec.after),
        "roles": {role: {"token": t, "id": tokenizer.token_id(t)} for role, t in roles.items()},
        "chat_template": spec.roles.chat_template is not None,
        "added_tokens": len(spec.added_tokens),
        "special_tokens": dict(tokenizer.special_tokens),
    }


def _step(step: msgspec.Struct) -> dict[str, Any]:
    """Returns a step's name and settings. A table that it holds is given by its size."""
    facts: dict[str, Any] = {"type": type(step).__name__}
    for name, value in msgspec.structs.asdict(step).items():
        if isinstance(value, dict):
            facts |= value
        elif isinstance(value, bytes):
            facts[name] = f"{len(value):,} bytes"
        else:
            facts["type" if name == "kind" else name] = msgspec.to_builtins(getattr(value, "source", value))
    return facts
