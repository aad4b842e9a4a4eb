"""vocab.json and merges.txt, with the pipeline that their class in transformers builds around them."""

import msgspec
import regex
from msgspec import structs

from bytemill import vocabulary
from bytemill.errors import Error
from bytemill.formats.extras import Extras
from bytemill.formats.huggingface import classes
from bytemill.formats.huggingface.classes import TokenizerClass
from bytemill.formats.huggingface.config import Config, Warn, from_settings
from bytemill.formats.huggingface.json_file import parse_json
from bytemill.formats.huggingface.reader import read_json
from bytemill.formats.huggingface.steps import Json, read_post_processor
from bytemill.spec import Spec, Split

# What GPT-2's pattern can leave in one piece, in a token that is valid UTF-8.
_GPT2_PIECE = r"'[a-z]{1,2}| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+"
_CLIP_PATTERN = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
_BYTE_LEVEL: Json = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
_EVERY = 2**31


def read_merge_list(vocab: bytes, merges: bytes, config: Config, warn: Warn) -> Spec:
    config.require_class_of(classes.MERGES_TXT)
    pairs = _merges(merges)
    if (known := config.tokenizer_class) is None:
        _require_gpt2s_pieces(pairs)
        warn("is split as GPT-2 splits, which fits all its merges: no file gives its class")
        known, filled = classes.named("GPT2Tokenizer"), config
    else:
        filled = from_settings(_settings(known, config))
    # The pipeline is the class's own, so there is nothing for the settings to overrule or to disagree with.
    settings = {name: value for name, value in filled.settings.items() if name != "add_prefix_space"}
    plain = TokenizerClass(known.name, known.roles)
    unchecked = structs.replace(
        filled,
        settings=settings | {"add_bos_token": None, "add_eos_token": None},
        tokenizer_class=plain,
        overriding=config.overriding,
    )
    file = _pipeline(known, filled)
    file["model"] |= {"type": "BPE", "vocab": _vocabulary(vocab), "merges": pairs}
    spec = read_json(*parse_json(msgspec.json.encode(file)), unchecked, warn)

    processor = _post_processor(known.name, filled, {token.content: token.id for token in spec.added_tokens})
    before, after = read_post_processor(processor)
    extras = structs.replace(Extras.of(spec), post_processor=processor, overruled=True)
    return structs.replace(spec, before=before, after=after, extras=extras.encode())


def _require_gpt2s_pieces(merges: list[list[str]]) -> None:
    """Refuse merges that were learned on other pieces than GPT-2's, such as Qwen's "(x" or CLIP's "a</w>"."""
    is_piece = regex.compile(_GPT2_PIECE).fullmatch
    for token in map("".join, merges):
        data = vocabulary.unspell(token)
        text = (data or b"").decode(errors="replace")
        if data is None or not ("\ufffd" in text or is_piece(text)):
            raise Error(
                f"no file says how text is split, and GPT-2's way would never make the token {token!r}. "
                'Add a tokenizer_config.json that names the "tokenizer_class"'
            )


def _settings(known: TokenizerClass, config: Config) -> Json:
    """Return the settings, with the class's defaults.

    With no tokenizer.json to list them, all the class's tokens are added, even those that are new.
    """
    settings = known.roles | config.settings
    if known.name == "BlenderbotTokenizer":
        settings.setdefault("add_prefix_space", True)
        if isinstance(mask := settings["mask_token"], str):
            settings["mask_token"] = {"__type": "AddedToken", "content": mask, "lstrip": True}
    return settings


def _vocabulary(data: bytes) -> dict[str, int]:
    try:
        return msgspec.json.decode(data, type=dict[str, int])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Error(f"vocab.json is not an object of tokens and ids: {error}") from None


def _merges(data: bytes) -> list[list[str]]:
    merges = []
    for number, line in enumerate(data.splitlines(), 1):
        if not line or line.startswith(b"#version"):
            continue
        try:
            left, right = line.decode().split(" ")
        except ValueError:
            raise Error(
                f"line {number:,} of merges.txt is not two tokens in UTF-8 with one space between"
            ) from None
        merges.append([left, right])
    return merges


def _split(pattern: str, behavior: str, *, invert: bool = False) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def _pipeline(known: TokenizerClass, config: Config) -> Json:
    """Return the parts of a tokenizer.json, but for the vocabulary and the post-processor."""
    if known.name == "CLIPTokenizer":
        squeeze = {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "}
        part_words = {"type": "Replace", "pattern": {"String": "</w>"}, "content": " "}
        strip = {"type": "Strip", "content": " ", "start": _EVERY, "stop": _EVERY}
        splits = [_split(_CLIP_PATTERN, "Removed", invert=True), _BYTE_LEVEL]
        return {
            "normalizer": {
                "type": "Sequence",
                "normalizers": [{"type": "NFC"}, squeeze, {"type": "Lowercase"}],
            },
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
            "decoder": {"type": "Sequence", "decoders": [_BYTE_LEVEL, part_words, strip]},
            "model": {"end_of_word_suffix": "</w>", "unk_token": config.role("unk")},
        }
    splitting = _BYTE_LEVEL | {"add_prefix_space": bool(config.flag("add_prefix_space"))}
    match known.splitters:
        case [Split(pattern)] if known.name == "Qwen2Tokenizer":
            splits = [_split(pattern.source, "Isolated"), splitting | {"use_regex": False}]
            splitting = {"type": "Sequence", "pretokenizers": splits}
    normalizer = {"type": "NFC"} if known.normalizers else None
    return {"normalizer": normalizer, "pre_tokenizer": splitting, "decoder": _BYTE_LEVEL, "model": {}}


def _post_processor(name: str, config: Config, ids: dict[str, int]) -> Json:
    def listed(*tokens: str | None) -> list[str]:
        for token in tokens:
            if token not in ids:
                raise Error(
                    f"{name} adds {token or 'a token that the settings unset'}, which is no added token"
                )
        return [token for token in tokens if token]

    if name in ("RobertaTokenizer", "CLIPTokenizer"):
        is_clip = name == "CLIPTokenizer"
        first, last = listed(*map(config.role, ("bos", "eos") if is_clip else ("cls", "sep")))
        return {
            "type": "RobertaProcessing",
            "sep": [last, ids[last]],
            "cls": [first, ids[first]],
            "trim_offsets": not is_clip and config.flag("trim_offsets") is not False,
            "add_prefix_space": not is_clip and bool(config.flag("add_prefix_space")),
        }
    if name == "DebertaTokenizer":
        before, after = listed(config.role("cls")), listed(config.role("sep"))
        return _template(before, after, [*before, "A", *after, *after], ["B", *after], ids, second_type=0)
    if name == "WhisperTokenizer":
        before, after = listed("<|startoftranscript|>", "<|notimestamps|>"), listed(config.role("eos"))
        return _template(before, after, [*before, "A"], ["B", *after], ids, second_type=1)
    before, after = (
        listed(config.role(role)) if config.flag(f"add_{role}_token") and config.role(role) else []
        for role in ("bos", "eos")
    )
    return _template(before, after, [*before, "A", *after], [*before, "B", *after], ids, second_type=1)


def _template(
    before: list[str],
    after: list[str],
    first: list[str],
    second: list[str],
    ids: dict[str, int],
    second_type: int,
) -> Json:
    """Build a TemplateProcessing step.

    `first` and `second` are the halves of a pair, in which "A" and "B" stand for the texts.
    """

    def items(names: list[str], type_id: int) -> list[Json]:
        kinds = ("Sequence" if name in ("A", "B") else "SpecialToken" for name in names)
        return [{kind: {"id": name, "type_id": type_id}} for kind, name in zip(kinds, names, strict=True)]

    return {
        "type": "TemplateProcessing",
        "single": items([*before, "A", *after], 0),
        "pair": items(first, 0) + items(second, second_type),
        "special_tokens": {
            name: {"id": name, "ids": [ids[name]], "tokens": [name]} for name in before + after
        },
    }
