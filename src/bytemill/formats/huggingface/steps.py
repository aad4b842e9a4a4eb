"""The steps around the model in tokenizer.json: normalizers, pre-tokenizers, post-processors, decoders."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from bytemill import unicode
from bytemill.compiler.decoders import check
from bytemill.errors import Error, UnsupportedError
from bytemill.patterns import parse
from bytemill.spec import (
    Behavior,
    BertNormalizer,
    ByteSplit,
    DecoderStep,
    Lowercase,
    Metaspace,
    Nmt,
    Normalizer,
    Pattern,
    Precompiled,
    PrefixSpace,
    Prepend,
    Replace,
    Split,
    Splitter,
    Strip,
    StripAccents,
    UnicodeForm,
)
from bytemill.vocabulary import ID_LIMIT

Json = dict[str, Any]
Character = Annotated[str, Meta(min_length=1, max_length=1)]
Id = Annotated[int, Meta(ge=0, lt=ID_LIMIT)]

MAX_STEPS = 64  # of each kind, Sequences included
BYTE_LEVEL_PATTERN = Pattern(
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+", "tokenizers"
)
# A key of our own, on a step that has the Unicode data of tokenizers 1.0. See version2.py.
NEWER_UNICODE = "unicode_of_tokenizers_1"
UNICODE_SCRIPTS = Pattern("UnicodeScripts", "built-in")
BEHAVIORS: dict[str, Behavior] = {
    "Isolated": "isolated",
    "Removed": "removed",
    "MergedWithPrevious": "merged_with_previous",
    "MergedWithNext": "merged_with_next",
    "Contiguous": "contiguous",
}


class Step(Struct, frozen=True):
    """One step as the file has it, with checked access to its fields."""

    role: str
    kind: str
    fields: Json

    def get(self, name: str, type: Any, default: object = msgspec.UNSET) -> Any:
        value = self.fields.get(name)
        if value is None and default is msgspec.UNSET:
            raise Error(f'the {self.kind} {self.role} has no "{name}"')
        try:
            return default if value is None else msgspec.convert(value, type)
        except msgspec.ValidationError as error:
            raise Error(f'the {self.kind} {self.role} has a bad "{name}": {error}') from None

    def unsupported(self, why: str = "") -> UnsupportedError:
        return UnsupportedError(f"the {self.kind} {self.role} is not supported{why}")

    def pattern(self) -> Pattern:
        spelled = Annotated[dict[Literal["String", "Regex"], str], Meta(min_length=1, max_length=1)]
        [(kind, source)] = self.get("pattern", spelled).items()
        pattern = Pattern(source, "literal" if kind == "String" else "tokenizers")
        parse(pattern)  # so that a bad one is refused at load, not at first use
        return pattern

    @property
    def tokenizers1(self) -> bool:
        return self.fields.get(NEWER_UNICODE) is True

    def members(self, name: Literal["numeric", "punctuation"]) -> str:
        """Return the characters that Digits or Punctuation sets apart, as the inside of a class."""
        if self.tokenizers1:
            return unicode.members_in_tokenizers1(name)
        return unicode.members("rust_numeric" if name == "numeric" else "hf_punctuation")

    def behavior(self, default: object = msgspec.UNSET) -> Behavior:
        return BEHAVIORS[self.get("behavior", Literal[tuple(BEHAVIORS)], default)]


def steps(root: Json | None, role: str, members: str) -> Iterator[Step]:
    """Yield the steps in order, and open every Sequence, which lists its own under `members`."""
    pending = [] if root is None else [root]
    for _ in range(MAX_STEPS):
        if not pending:
            return
        fields = pending.pop()
        kind = fields.get("type", "Sequence" if members in fields else None)
        if not isinstance(kind, str):
            raise Error(f'a {role} has no "type"')
        step = Step(role, kind, fields)
        if kind == "Sequence":
            pending += reversed(step.get(members, list[Json]))
        else:
            yield step
    if pending:
        raise UnsupportedError(f"there are more {role}s than the limit of {MAX_STEPS}")


def sequence(members: str, parts: Iterable[Json]) -> Json | None:
    """Join steps into one, as the reverse of `steps`."""
    listed = list(parts)
    return {"type": "Sequence", members: listed} if len(listed) > 1 else next(iter(listed), None)


def byte_level_step(*, add_prefix_space: bool = False, use_regex: bool = False) -> Json:
    return {
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": False,
        "use_regex": use_regex,
    }


def read_normalizers(root: Json | None) -> tuple[Normalizer, ...]:
    return tuple(map(_normalizer, steps(root, "normalizer", "normalizers")))


def _normalizer(step: Step) -> Normalizer:
    match step.kind:
        case "NFC" | "NFD" | "NFKC" | "NFKD" as form:
            return UnicodeForm(form, step.tokenizers1)
        case "Lowercase":
            return Lowercase(step.tokenizers1)
        case "Prepend":
            return Prepend(step.get("prepend", str))
        case "Replace":
            return Replace(step.pattern(), step.get("content", str))
        case "Strip":
            return Strip(step.get("strip_left", bool), step.get("strip_right", bool))
        case "BertNormalizer":
            return BertNormalizer(
                step.get("clean_text", bool),
                step.get("handle_chinese_chars", bool),
                step.get("strip_accents", bool, None),
                step.get("lowercase", bool),
                tokenizers1=step.tokenizers1,
            )
        case "StripAccents":
            return StripAccents()
        case "Nmt":
            return Nmt()
        case "Precompiled":
            from bytemill.compiler.charsmaps import read_keys  # Few tokenizers need it.

            read_keys(charsmap := step.get("precompiled_charsmap", bytes))  # Refuses a damaged one.
            return Precompiled(charsmap)
    raise step.unsupported()


class PreTokenizer(Struct, frozen=True):
    splitters: tuple[Splitter, ...]
    byte_level: bool


def is_byte_level(pre_tokenizer: Json | None) -> bool:
    return any(step.kind == "ByteLevel" for step in steps(pre_tokenizer, "pre-tokenizer", "pretokenizers"))


def read_pre_tokenizer(root: Json | None) -> PreTokenizer:
    splitters: list[Splitter] = []
    byte_level = False
    for step in steps(root, "pre-tokenizer", "pretokenizers"):
        for splitter in _splitters(step):
            splitters.append(_after_byte_level(splitter, step) if byte_level else splitter)
        if byte_level and step.kind == "ByteLevel":
            raise step.unsupported(" twice")
        byte_level |= step.kind == "ByteLevel"
    return PreTokenizer(tuple(splitters), byte_level)


def _after_byte_level(splitter: Splitter, step: Step) -> ByteSplit:
    if not isinstance(splitter, Split):
        raise step.unsupported(" after ByteLevel")
    return ByteSplit(splitter.pattern, splitter.behavior, splitter.invert)


def _splitters(step: Step) -> list[Splitter]:
    match step.kind:
        case "ByteLevel":
            space: list[Splitter] = [PrefixSpace()] if step.get("add_prefix_space", bool) else []
            uses_regex = step.get("use_regex", bool, True)
            return [*space, Split(BYTE_LEVEL_PATTERN)] if uses_regex else space
        case "Split":
            return [Split(step.pattern(), step.behavior(), step.get("invert", bool, False))]
        case "Metaspace":
            return [_metaspace(step)]
        case "Digits":
            repeat = "" if step.get("individual_digits", bool) else "+"
            return [_split(f"[{step.members('numeric')}]{repeat}", "isolated")]
        case "Punctuation":
            return [_split(f"[{step.members('punctuation')}]", step.behavior("Isolated"))]
        case "Whitespace":
            return [Split(Pattern(r"\w+|[^\w\s]+", "tiktoken"), "removed", invert=True)]  # Rust's \w
        case "WhitespaceSplit":
            return [_split(r"\s+", "removed")]
        case "BertPreTokenizer":
            return [_split(r"\s+", "removed"), _split(f"[{step.members('punctuation')}]", "isolated")]
        case "CharDelimiterSplit":
            return [Split(Pattern(step.get("delimiter", Character), "literal"), "removed")]
        case "UnicodeScripts":
            return [Split(UNICODE_SCRIPTS, "removed", invert=True)]
        case "FixedLength":
            length = step.get("length", Annotated[int, Meta(ge=1)], 5)
            return [_split(rf"[\s\S]{{1,{length}}}", "isolated")]
    raise step.unsupported()


def _split(source: str, behavior: Behavior) -> Split:
    return Split(Pattern(source, "tokenizers"), behavior)


def _metaspace(step: Step) -> Metaspace:
    prepend = step.get("prepend_scheme", Literal["always", "first", "never"], None)
    if not step.get("add_prefix_space", bool, True):
        if prepend not in (None, "never"):
            raise Error(f'Metaspace has "add_prefix_space": false, but "prepend_scheme": "{prepend}"')
        prepend = "never"
    return Metaspace(step.get("replacement", Character), prepend or "always", step.get("split", bool, True))


class _Named(Struct):
    id: str


class _TemplateTokens(Struct):
    ids: list[Id]


def read_post_processor(root: Json | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the ids that go before and after a single text."""
    adding = [step for step in steps(root, "post-processor", "processors") if step.kind != "ByteLevel"]
    if not adding:
        return (), ()
    step = adding[-1]
    if len(adding) > 1:
        raise step.unsupported(f" after {adding[-2].kind}")
    if step.kind in ("RobertaProcessing", "BertProcessing"):
        return (step.get("cls", tuple[str, Id])[1],), (step.get("sep", tuple[str, Id])[1],)
    if step.kind != "TemplateProcessing":
        raise step.unsupported()
    tokens = step.get("special_tokens", dict[str, _TemplateTokens])
    sides: list[list[int]] = [[]]
    for item in step.get("single", list[dict[Literal["Sequence", "SpecialToken"], _Named]]):
        for kind, named in item.items():
            if (kind, named.id) == ("Sequence", "A"):
                sides.append([])
            elif kind == "SpecialToken" and named.id in tokens:
                sides[-1] += tokens[named.id].ids
            else:
                raise Error(f"the post-processor's template has {named.id!r}, which it does not define")
    if len(sides) != 2:
        raise step.unsupported(" unless its template has the text exactly once")
    return tuple(sides[0]), tuple(sides[1])


def read_decoders(root: Json | None) -> tuple[DecoderStep | Replace, ...] | None:
    if root is None:
        return None
    decoders = tuple(map(_decoder, steps(root, "decoder", "decoders")))
    check(decoders)
    return decoders


def _decoder(step: Step) -> DecoderStep | Replace:
    match step.kind:
        case "Replace":
            return Replace(step.pattern(), step.get("content", str))
        case "ByteLevel":  # its options mean something only to the pre-tokenizer of that name
            return DecoderStep(step.kind)
        case "SentencePiece":  # ours, and no decoder of tokenizer.json
            raise step.unsupported()
    names = [name for name, value in step.fields.items() if name != "type" and value is not None]
    return DecoderStep(step.kind, {name: step.get(name, str | int | bool) for name in names})
