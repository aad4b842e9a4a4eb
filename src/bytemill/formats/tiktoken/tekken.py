"""Mistral's tekken.json: ranks as in tiktoken, with the ids of the special tokens before them."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from bytemill.errors import Error
from bytemill.formats.tiktoken.reader import from_ranks
from bytemill.spec import Pattern, Roles, Spec

# Files up to version 7 do not list their special tokens.
_EARLY_VERSIONS = ("v1", "v2", "v3", "v7")
_EARLY_SPECIAL_TOKENS = (
    "<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_RESULTS]",
    "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]", "[PREFIX]", "[MIDDLE]",
    "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]",
)  # fmt: skip
MAX_SPECIAL_TOKENS = 100_000


class _Config(Struct):
    pattern: str
    default_vocab_size: int
    default_num_special_tokens: Annotated[int, Meta(ge=0, le=MAX_SPECIAL_TOKENS)]
    version: str


class _Token(Struct, gc=False):
    rank: int
    token_bytes: bytes


class _SpecialToken(Struct):
    rank: int
    token_str: str


class _File(Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_SpecialToken] | None = None


def read_tekken(data: bytes) -> Spec:
    try:
        file = msgspec.json.decode(data, type=_File)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Error(f"not a valid tekken.json: {error}") from None
    special = {content: id for id, content in enumerate(_special_tokens(file))}
    first, stop = file.config.default_num_special_tokens, file.config.default_vocab_size
    if len(special) != first:
        raise Error(f"it should have {first} special tokens, but has {len(special)} different ones")
    ranks = {token.token_bytes: first + token.rank for token in file.vocab[: stop - first]}
    if len(ranks) != stop - first or list(ranks.values()) != list(range(first, stop)):
        raise Error(f"its vocabulary should start with {stop - first} different tokens, in the order of rank")
    spec = from_ranks(ranks, Pattern(file.config.pattern, "tiktoken"), special)
    bos, eos, pad, unk = (name if name in special else None for name in ("<s>", "</s>", "<pad>", "<unk>"))
    return structs.replace(spec, before=(special[bos],) if bos else (), roles=Roles(bos, eos, pad, unk))


def _special_tokens(file: _File) -> list[str]:
    if file.special_tokens is not None:
        if any(token.rank != id for id, token in enumerate(file.special_tokens)):
            raise Error("its special tokens are not in the order of rank")
        named = [token.token_str for token in file.special_tokens]
    elif file.config.version in _EARLY_VERSIONS:
        named = list(_EARLY_SPECIAL_TOKENS)
    else:
        raise Error(f"a tekken.json of version {file.config.version} must list its special tokens")
    return named + [f"<SPECIAL_{id}>" for id in range(len(named), file.config.default_num_special_tokens)]
