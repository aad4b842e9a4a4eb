"""A GGUF header to a Spec."""

from pathlib import Path

from msgspec import structs

from bytemill.errors import Error, UnsupportedError
from bytemill.formats.extras import Extras
from bytemill.formats.gguf import bpe, word_models
from bytemill.formats.gguf.header import Header
from bytemill.formats.gguf.pre_tokenizers import pre_tokenizer
from bytemill.formats.gguf.tokens import MARK_SPACES, PREFIX, Tokens
from bytemill.formats.huggingface.config import Warn, unheard
from bytemill.spec import DecoderStep, Pattern, Prepend, Replace, Roles, Spec

_TEMPLATE = "tokenizer.chat_template"
_UNMARK_SPACES = (Replace(Pattern("▁", "literal"), " "), DecoderStep("ByteFallback"), DecoderStep("Fuse"))
_STRIP_SPACE = DecoderStep("Strip", {"content": " ", "start": 1, "stop": 0})
# The ids of bos, eos, padding and unknown for each kind of tokenizer, where the file gives none.
_ROLES = ("bos", "eos", "padding", "unknown")
_DEFAULT_IDS = {
    "gpt2": (11, 11, None, None),
    "gemma4": (None, None, None, None),
    "llama": (1, 2, None, 0),
    "bert": (101, None, 0, 100),
    "t5": (None, 1, 0, 2),
}
# Only builds after the reference read these. Each has the value that means what the reference does.
_LATER_FLAGS = {"normalizer.nfc": False, "normalizer.lowercase": True, "normalizer.strip_accents": True}


def read_gguf(path: Path, warn: Warn = unheard) -> Spec:
    header = Header(path)
    kind = header.text(PREFIX + "model")
    if kind in (None, "no_vocab", "none"):
        part = " (of a model in several files, the first has it)" * ("split.no" in header.keys)
        raise Error(f"the GGUF file holds no tokenizer{part}")
    if kind not in _DEFAULT_IDS:
        raise UnsupportedError(f"the GGUF tokenizer {kind[:80]!r} is not supported")
    _refuse_later_settings(header, kind)
    tokens = Tokens(header)
    bos, eos, pad, unknown = map(tokens.role, _ROLES, _DEFAULT_IDS[kind])
    if kind in ("gpt2", "gemma4"):
        name = kind if kind == "gemma4" else header.text(PREFIX + "pre")
        if not name:
            warn("names no pre-tokenizer, so it gets llama.cpp's default, which may not be the model's own")
            name = "default"
        spec = _by_merges(tokens, name)
        adds_bos = name == "gemma4" or header.flag(PREFIX + "add_bos_token", pre_tokenizer(name).adds_bos)
        if name in ("glm4", "chatglm-bpe"):
            bos = tokens.role("bos")
    else:
        spec = _with_space_marks(tokens, kind, unknown)
        adds_bos = kind == "bert" or header.flag(PREFIX + "add_bos_token", kind == "llama")
    if kind == "bert":
        after: tuple[int, ...] = _added("seperator", tokens.role("seperator", 102))  # The key is spelled so.
    else:
        after = _added("eos", eos) if header.flag(PREFIX + "add_eos_token", kind == "t5") else ()

    names = [None if id is None else tokens.texts[id] for id in (bos, eos, pad, unknown)]
    return structs.replace(
        spec,
        reference="llama.cpp",
        added_tokens=tokens.added(),
        before=_added("bos", bos) if adds_bos else (),
        after=after,
        roles=Roles(*[*names, header.text(_TEMPLATE)]),
        extras=Extras(config=_named_templates(header)).encode(),
    )


def _refuse_later_settings(header: Header, kind: str) -> None:
    for name, usual in _LATER_FLAGS.items():
        if header.flag(PREFIX + name, usual) != usual and (kind == "bert" or not usual):
            raise UnsupportedError(f"{PREFIX}{name} = {str(not usual).lower()} is not supported")
    for key in header.keys:
        if key.startswith(PREFIX) and key.endswith("prepend_scheme") and header.text(key) != "never":
            raise UnsupportedError(f"{key!r} is not supported")


def _added(role: str, id: int | None) -> tuple[int]:
    if id is None:
        raise Error(f"the GGUF file asks to add a token for which it has no {PREFIX}{role}_token_id")
    return (id,)


def _with_space_marks(tokens: Tokens, kind: str, unknown: int | None) -> Spec:
    """The kinds that have no pre-tokenizer."""
    adds_space = tokens.header.flag(PREFIX + "add_space_prefix", kind == "llama")
    if kind == "llama":
        normalizers = (Prepend("▁"), MARK_SPACES) if adds_space else (MARK_SPACES,)
        spec = Spec(bpe.by_scores(tokens, unknown), normalizers=normalizers)
    else:
        spec = (word_models.word_piece if kind == "bert" else word_models.unigram)(tokens, unknown)
    return structs.replace(spec, decoders=(*_UNMARK_SPACES, _STRIP_SPACE) if adds_space else _UNMARK_SPACES)


def _by_merges(tokens: Tokens, name: str) -> Spec:
    rules = pre_tokenizer(name)
    model = bpe.by_merges(tokens, byte_level=rules.byte_level, ignore_merges=rules.ignore_merges)
    if name == "gemma4":
        bpe.check_runs_of_newlines(tokens, model)
    splitters = (*rules.splits(), *bpe.dropping_missing_bytes(tokens, model))
    if rules.byte_level:
        return Spec(model, splitters=splitters)
    return Spec(model, normalizers=(MARK_SPACES,), splitters=splitters, decoders=_UNMARK_SPACES)


def _named_templates(header: Header) -> dict[str, object]:
    """As tokenizer_config.json lists them, if there are others than the default."""
    keys = [key for key in header.keys if key == _TEMPLATE or key.startswith(_TEMPLATE + ".")]
    listed = [{"name": key[len(_TEMPLATE) + 1 :] or "default", "template": header.text(key)} for key in keys]
    return {} if keys in ([], [_TEMPLATE]) else {"chat_template": listed}
