"""tokenizer.json of version 2.0, which tokenizers 1.0 saves, as the version 1.0 that means the same.

    "piece_normalizer": {"type": "PrefixSpace"},            "pre_tokenizer": {
    "pre_tokenizer": a Split at GPT-2's pattern,      ->        "type": "ByteLevel",
    "model": {"byte_level": true, ...}                          "add_prefix_space": true, "use_regex": true}

tokenizers 1.0 also has newer Unicode data. Each step that uses it gets the key `NEWER_UNICODE`, which both
releases of tokenizers pass over. So a file that is saved again keeps its ids in bytemill and in 1.0.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from bytemill.errors import Error, UnsupportedError
from bytemill.formats.huggingface.config import ListedToken
from bytemill.formats.huggingface.json_file import JsonFile
from bytemill.formats.huggingface.llama_differences import overlaps
from bytemill.formats.huggingface.steps import (
    BYTE_LEVEL_PATTERN,
    NEWER_UNICODE,
    Character,
    Id,
    Json,
    Step,
    byte_level_step,
    sequence,
    steps,
)
from bytemill.patterns import translate
from bytemill.spec import Pattern

_MARK = {NEWER_UNICODE: True}
_MARKED = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "BertNormalizer", "Digits", "BertPreTokenizer"}

# After these three patterns, tokenizers 1.0 runs no further pre-tokenizer.
_DEEPSEEK = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    (
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
        r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ).replace(r"\r\n", "\r\n"),
]


class _Regex(Struct):
    pattern: str
    syntax: Literal["oniguruma", "fancy_regex"]


class _TemplateItem(Struct):
    seq: Literal["A", "B"] | None = None
    ids: list[Id] = []
    type_id: int = 0


def as_version_1(file: JsonFile) -> JsonFile:
    """Rewrite the steps of a file of version 2.0. Its model and added tokens are nearly the same in both."""
    assert file.model is not None
    _refuse_tokens_that_interfere(file.added_tokens)
    model, byte_level = file.model, file.model.byte_level and file.model.type == "BPE"
    if model.type == "WordPiece" and model.max_input_chars_per_word is None:
        model = structs.replace(model, max_input_chars_per_word=2**31 - 1)
    normalizers = [_rewritten(step) for step in steps(file.normalizer, "normalizer", "normalizers")]
    splits = [_rewritten(step) for step in steps(file.pre_tokenizer, "pre-tokenizer", "pretokenizers")]
    if len(splits) > 3 and list(map(_isolating, splits[:3])) == _DEEPSEEK:
        raise UnsupportedError(
            "a pre-tokenizer after DeepSeek's three is not supported: tokenizers 1.0 skips it"
        )
    for step in steps(file.piece_normalizer, "piece normalizer", "normalizers"):
        splits = _with_piece_normalizer(step, splits, normalizers, file)

    if byte_level:  # Then there is no fallback to bytes, and the file's decoder is not used.
        model, decoder, splits = (
            structs.replace(model, byte_fallback=False),
            byte_level_step(),
            _in_bytes(splits),
        )
    else:
        decoders = [_rewritten(step) for step in steps(file.decoder, "decoder", "decoders")]
        decoder = {"type": "Sequence", "decoders": decoders}
    return structs.replace(
        file,
        model=model,
        normalizer=sequence("normalizers", normalizers),
        pre_tokenizer=sequence("pretokenizers", splits),
        post_processor=_post_processor(file),
        decoder=decoder if byte_level or file.decoder else None,
    )


def _rewritten(step: Step) -> Json:
    """Return the step with its regex in Oniguruma's dialect, its defaults, and the mark of newer Unicode
    data.
    """
    fields = step.fields | _MARK if step.kind in _MARKED else dict(step.fields)
    match step.kind:
        case "Metaspace" | "ByteLevel" if step.role == "pre-tokenizer":
            raise step.unsupported(" in version 2.0 of tokenizer.json")
        case "Split":
            fields |= {
                "behavior": step.get("behavior", str, "Isolated"),
                "invert": step.get("invert", bool, False),
            }
        case "Digits":
            fields["individual_digits"] = step.get("individual_digits", bool, False)
        case "Punctuation" if step.get("behavior", str, "Isolated") in ("Isolated", "Removed"):
            fields |= _MARK
    if step.kind in ("Split", "Replace") and "Regex" in step.get("pattern", Json):
        regex = step.get("pattern", Annotated[dict[Literal["Regex"], _Regex], Meta(max_length=1)])["Regex"]
        source = regex.pattern
        if regex.syntax == "fancy_regex" and source not in (BYTE_LEVEL_PATTERN.source, *_DEEPSEEK):
            source = translate(Pattern(source, "tiktoken"), "tokenizers").source
        fields["pattern"] = {"Regex": source}
    return fields


def _refuse_tokens_that_interfere(tokens: list[ListedToken]) -> None:
    """Refuse added tokens that the two releases would find differently.

    tokenizers 0.23 finds all added tokens and then applies their flags, where 1.0 takes them in turn.
    """
    for normalized in (False, True):
        sought = [token for token in tokens if bool(token.normalized) == normalized]
        contents = {token.content for token in sought}
        stripping = [token.content for token in sought if token.rstrip]
        pairs = [(first, second) for first in stripping[:1] for second in contents if second[:1].isspace()]
        for first, second, text in overlaps(
            {token.content for token in sought if token.single_word}, contents
        ):
            if second in text[1:]:
                pairs.append((first, second))
        if pairs:
            first, second = min(pairs)
            raise UnsupportedError(
                f"in version 2.0, the added token {second!r} is not supported beside {first!r}, "
                "whose rstrip or single_word decides whether it is found"
            )


def _isolating(split: Json) -> str | None:
    """Return the regex of a Split that isolates its matches."""
    isolates = split["type"] == "Split" and (split["behavior"], split["invert"]) == ("Isolated", False)
    return split["pattern"].get("Regex") if isolates else None


def _metaspace(mark: str, prepend: str, *, split: bool = False) -> Json:
    return {"type": "Metaspace", "replacement": mark, "prepend_scheme": prepend, "split": split}


def _with_piece_normalizer(
    step: Step, splits: list[Json], normalizers: list[Json], file: JsonFile
) -> list[Json]:
    """Return the pre-tokenizers, with those in front that do what `step` does.

    It may add to `normalizers`.
    """
    if step.kind == "PrefixSpace":
        return [_metaspace(" ", "always"), *splits]
    if step.kind != "Metaspace":
        raise step.unsupported()
    mark, prepend = (
        step.get("replacement", Character),
        step.get("prepend", Literal["always", "first", "never"]),
    )
    only_space = step.get("whitespace_match", Literal["only_space", "any_unicode"]) == "only_space"
    if prepend == "first" and not (only_space and all(map(_keeps_the_start, normalizers))):
        # tokenizers 0.23 then adds no mark if the first character was removed, and 1.0 adds one.
        raise step.unsupported(' with "prepend": "first", where the start of a text can be removed')
    at_marks = {"type": "Split", "pattern": {"String": mark}, "behavior": "MergedWithNext", "invert": False}
    splits_words = splits[:1] == [at_marks]
    splits = [_metaspace(mark, prepend, split=splits_words), *splits[splits_words:]]
    if only_space:
        return splits
    if splits_words and prepend == "always":
        return [{"type": "WhitespaceSplit"}, *splits]
    if mark.isspace() or any(token.normalized for token in file.added_tokens):
        raise step.unsupported(
            " for any white space, with normalized added tokens and words that stay together"
        )
    for regex, content in ((r"\A\s+|\s+\z", ""), (rf"\s+\x{{{ord(mark):X}}}?", mark)):
        normalizers.append({"type": "Replace", "pattern": {"Regex": regex}, "content": content})
    return splits


def _keeps_the_start(normalizer: Json) -> bool:
    if normalizer["type"] == "Replace":
        return len(str(normalizer["pattern"].get("String"))) == 1 and bool(normalizer.get("content"))
    return normalizer["type"] in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Prepend")


def _in_bytes(splits: list[Json]) -> list[Json]:
    """End the pre-tokenizers with ByteLevel, which takes in GPT-2's pattern and a prefix space before it."""
    use_regex = bool(splits) and _isolating(splits[-1]) == BYTE_LEVEL_PATTERN.source
    splits = splits[:-1] if use_regex else splits
    adds_space = splits == [_metaspace(" ", "always")]
    last = byte_level_step(add_prefix_space=adds_space, use_regex=use_regex)
    return [last] if adds_space else [*splits, last]


def _post_processor(file: JsonFile) -> Json | None:
    """Rewrite the post-processor.

    Version 2.0 has only templates, which hold ids where those of 1.0 hold names.
    """
    step = next(steps(file.post_processor, "post-processor", "processors"), None)
    if step is None:
        return None
    if step.kind != "TemplateProcessing":
        raise step.unsupported(" in version 2.0 of tokenizer.json")
    names = {token.id: token.content for token in file.added_tokens}
    used: dict[str, int] = {}

    def items(template: str) -> Iterator[Json]:
        for item in step.get(template, list[_TemplateItem]):
            if item.seq:
                yield {"Sequence": {"id": item.seq, "type_id": item.type_id}}
            for id in () if item.seq else item.ids:
                name = names.get(id, f"<{id}>")
                if used.setdefault(name, id) != id:
                    raise Error(f"the post-processor has two ids for {name!r}")
                yield {"SpecialToken": {"id": name, "type_id": item.type_id}}

    templates = {template: list(items(template)) for template in ("single", "pair")}
    tokens = {name: {"id": name, "ids": [id], "tokens": [name]} for name, id in used.items()}
    return {"type": "TemplateProcessing", **templates, "special_tokens": tokens}
