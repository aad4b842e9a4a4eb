"""A GGUF header to a Spec."""

from pathlib import Path

from msgspec import structs

from bytemill.errors import Error, UnsupportedError, option
from bytemill.formats.extras import Extras
from bytemill.formats.gguf import bpe, word_models
from bytemill.formats.gguf.header import Header
from bytemill.formats.gguf.pre_tokenizers import LOWERCASE, pre_tokenizer
from bytemill.formats.gguf.tokens import MARK_SPACES, PREFIX, Tokens
from bytemill.spec import DecoderStep, Metaspace, Pattern, Prepend, Replace, Roles, Spec, Split, Splitter

_TEMPLATE = "tokenizer.chat_template"
_UNMARK_SPACES = (Replace(Pattern("▁", "literal"), " "), DecoderStep("ByteFallback"), DecoderStep("Fuse"))
_STRIP_SPACE = DecoderStep("Strip", {"content": " ", "start": 1, "stop": 0})
# The ids of bos, eos, padding and unknown for each kind of tokenizer, where the file gives none.
_ROLES = ("bos", "eos", "padding", "unknown")
_DEFAULT_IDS = {
    "gpt2": (11, 11, None, None),
    "whitespace": (11, 11, None, None),
    "gemma4": (None, None, None, None),
    "llama": (1, 2, None, 0),
    "bert": (101, None, 0, 100),
    "t5": (None, 1, 0, 2),
}


def read_gguf(path: Path, pre_name: str | None = None) -> Spec:
    """Read the tokenizer in a GGUF file. `pre_name` is the pre-tokenizer, for a file that names none."""
    header = Header(path)
    kind = header.text(PREFIX + "model")
    if kind in (None, "no_vocab", "none"):
        part = " (of a model in several files, the first has it)" if "split.no" in header.keys else ""
        raise Error(f"the GGUF file holds no tokenizer{part}")
    if kind not in _DEFAULT_IDS:
        raise UnsupportedError(f"the GGUF tokenizer {kind[:80]!r} is not supported")
    tokens = Tokens(header)
    bos, eos, pad, unknown = map(tokens.role, _ROLES, _DEFAULT_IDS[kind])
    name = "gemma4" if kind == "gemma4" else header.text(PREFIX + "pre")
    merges = kind in ("gpt2", "gemma4", "whitespace")
    if pre_name is not None and (name or not merges):
        raise Error(f"{option('pattern')} cannot be given: this tokenizer has its own")
    if merges:
        if not (name := name or pre_name):
            raise Error(
                "the GGUF file names no pre-tokenizer, so the model's ids are unknown. Load the model's "
                f"tokenizer.json, or name one: {option('pattern', 'default')} gives what llama.cpp guesses"
            )
        rules = pre_tokenizer(name)
        spec = _by_merges(tokens, kind, name, unknown)
        always_adds = name in ("gemma4", "granite-embed-multi-311m")
        adds_bos = always_adds or header.flag(PREFIX + "add_bos_token", rules.adds_bos)
        if not rules.guesses_bos:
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


def _added(role: str, id: int | None) -> tuple[int]:
    if id is None:
        raise Error(f"the GGUF file needs a token for which it has no {PREFIX}{role}_token_id")
    return (id,)


def _with_space_marks(tokens: Tokens, kind: str, unknown: int | None) -> Spec:
    """Build a tokenizer of one of the kinds that have no pre-tokenizer."""
    adds_space = tokens.header.flag(PREFIX + "add_space_prefix", kind == "llama")
    if kind == "llama":
        normalizers = (Prepend("▁"), MARK_SPACES) if adds_space else (MARK_SPACES,)
        spec = Spec(bpe.by_scores(tokens, unknown), normalizers=normalizers)
    else:
        spec = (word_models.word_piece if kind == "bert" else word_models.unigram)(tokens, unknown)
    return structs.replace(spec, decoders=(*_UNMARK_SPACES, _STRIP_SPACE) if adds_space else _UNMARK_SPACES)


def _by_merges(tokens: Tokens, kind: str, name: str, unknown: int | None) -> Spec:
    rules, header = pre_tokenizer(name), tokens.header
    model = bpe.by_merges(tokens, rules, _added("unknown", unknown)[0] if name == "soprano" else None)
    if rules.whole_newlines:
        bpe.check_runs_of_newlines(tokens, model)
    normalizers = rules.normalizers
    splitters: tuple[Splitter, ...] = (*rules.splits(), *bpe.dropping_what_is_missing(tokens, model))
    if kind == "whitespace":
        splitters = (Split(Pattern(r"\s+", "tokenizers"), "removed"), *splitters)
        if header.flag(PREFIX + "normalizer.lowercase", name != "whitespace"):
            if model.byte_level or model.byte_fallback:
                raise UnsupportedError(f"{PREFIX}normalizer.lowercase is not supported with tokens for bytes")
            normalizers = (Replace(Pattern("İ", "literal"), "i"), *LOWERCASE, *normalizers)
    scheme = header.text(PREFIX + "metaspace.prepend_scheme") or "never"
    if scheme == "first" and MARK_SPACES in normalizers:
        splitters = (Metaspace("▁", "first", split=False), *splitters)
    elif scheme != "never" and (name, scheme) != ("mmbert", "always"):
        raise UnsupportedError(f"the prepend scheme {scheme[:80]!r} is not supported with {name}")
    spec = Spec(model, normalizers=normalizers, splitters=splitters)
    if rules.byte_level:
        return spec
    decoders = _UNMARK_SPACES if MARK_SPACES in normalizers else _UNMARK_SPACES[1:]
    return structs.replace(spec, decoders=(*decoders, _STRIP_SPACE) if scheme == "first" else decoders)


def _named_templates(header: Header) -> dict[str, object]:
    """Return the chat templates as tokenizer_config.json lists them, if there are others than the default."""
    keys = [key for key in header.keys if key == _TEMPLATE or key.startswith(_TEMPLATE + ".")]
    listed = [{"name": key[len(_TEMPLATE) + 1 :] or "default", "template": header.text(key)} for key in keys]
    return {} if keys in ([], [_TEMPLATE]) else {"chat_template": listed}
