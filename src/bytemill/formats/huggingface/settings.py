"""The settings of tokenizer_config.json that change a pipeline, and a warning wherever two files disagree.

A setting that the config states wins if transformers 5 follows it. Where transformers departs from the
tokenizer's file without any setting, only because its class builds a pipeline of its own, the file wins:
the model was trained with it. That is known only of the classes that bytemill builds. Any other is refused.
"""

from msgspec import json, structs

from bytemill.errors import UnsupportedError
from bytemill.formats.extras import Extras
from bytemill.formats.huggingface import classes
from bytemill.formats.huggingface.config import Config, Warn
from bytemill.formats.huggingface.steps import BYTE_LEVEL_PATTERN
from bytemill.spec import (
    BertNormalizer,
    Bpe,
    ByteSplit,
    DecoderStep,
    Metaspace,
    Normalizer,
    Pattern,
    Precompiled,
    PrefixSpace,
    Prepend,
    Replace,
    Spec,
    Split,
    Splitter,
    Unigram,
)

_STRIP_SPACE = DecoderStep("Strip", {"content": " ", "start": 1, "stop": 0})
_FORCED_CLEAN_UP = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
_CLEANED_UP = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
# The settings of BERT's class, and the fields of its normalizer that they set.
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_FIXED_MISTRAL_REGEX = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_MISTRAL_TYPES = (None, "ministral", "mistral", "mistral3", "pixtral", "voxtral")


def follow_settings(spec: Spec, config: Config, warn: Warn) -> Spec:
    """Return the Spec of a tokenizer.json or a SentencePiece model, as its folder's settings change it."""
    if spec.reference == "tokenizers 1.0":  # transformers 5 reads no such file, so no class rebuilds it.
        return spec
    file = "tokenizer.json" if spec.reference == "tokenizers" else "the SentencePiece model"
    known = config.tokenizer_class or classes.PLAIN
    # AutoTokenizer makes the same exception for Llama's class.
    if known.takes_file or (known.name == "LlamaTokenizer" and spec.model.byte_level):
        known = classes.PLAIN
    if known.pipelines is not None and not _is_left_as_it_is(spec, known, config):
        raise UnsupportedError(
            f"{known.name} builds another tokenizer than tokenizer.json holds: {classes.ADVICE}. For the "
            "file's own ids, load the file itself"
        )
    if name := _unfollowed_setting(spec, known, config):
        raise UnsupportedError(f"{name} in tokenizer_config.json is not supported: {classes.ADVICE}")
    original = spec

    wanted = config.flag("add_prefix_space")
    if wanted is not None and wanted != _has_prefix_space(spec):
        if known.reads_prefix_space:
            spec = _with_prefix_space(spec, wanted)
        winner = "tokenizer_config.json" if _has_prefix_space(spec) == wanted else file
        warn(_disagreement("add_prefix_space", wanted, file, winner))

    legacy = config.flag("legacy")
    if legacy is not None and (known.name == "LlamaTokenizer" or spec.reference == "sentencepiece"):
        before, spec = spec, _with_legacy(spec, legacy)
        if spec != before and spec.reference == "tokenizers":
            warn(_disagreement("legacy", legacy, file, "tokenizer_config.json"))

    if known.is_word_piece:
        for name in _BERT_SETTINGS:
            before, spec = spec, structs.replace(spec, normalizers=_as_set(spec.normalizers, config, name))
            if spec != before:
                warn(_disagreement(name, config.flag(name), file, "tokenizer_config.json"))

    if config.flag("clean_up_tokenization_spaces") and (
        config.flag(_FORCED_CLEAN_UP) or not isinstance(spec.model, Bpe)
    ):
        spec = _with_clean_up(spec)

    if spec != original:
        spec = structs.replace(spec, extras=structs.replace(Extras.of(spec), overruled=True).encode())
    spec = _with_bos_and_eos(spec, config, warn)
    if part := _rebuilt_part(spec, known, config):
        warn(
            f"can get other ids in transformers 5, whose {known.name} replaces the {part} of {file}. "
            f"The file wins here: {classes.ADVICE}"
        )
    elif isinstance(spec.model, Unigram) and spec.model.sentencepiece and config.tokenizer_class:
        warn(
            f"can get other ids in transformers 5, which converts {file}. "
            f"The file wins here: {classes.ADVICE}"
        )
    return spec


def _is_left_as_it_is(spec: Spec, known: classes.TokenizerClass, config: Config) -> bool:
    """Whether a class that bytemill does not build would build what the file holds."""
    flags = []
    for name, usual in known.flags.items():
        flag = config.flag(name) if name in config.settings else usual
        flags.append(flag if usual is None else bool(flag))
    built = next((each for each in known.pipelines or () if each.flags == flags), None)
    if built is None or classes.pipeline_digest(spec) not in built.digests:
        return False
    tokens = {name: config.role(name.removesuffix("_token")) for name in known.roles}
    tokens["src_lang"] = config.settings.get("src_lang") or known.src_lang
    return built.template is None or [_texts(spec, spec.before), _texts(spec, spec.after)] == [
        [tokens.get(name, name) for name in side] for side in built.template
    ]


def _texts(spec: Spec, ids: tuple[int, ...]) -> list[str]:
    added, bounds = {token.id: token.content for token in spec.added_tokens}, spec.model.bounds
    return [
        added.get(id) or spec.model.token_data[bounds[id] : bounds[id + 1]].decode(errors="replace")
        for id in ids
    ]


def _unfollowed_setting(spec: Spec, known: classes.TokenizerClass, config: Config) -> str | None:
    """Return a setting with which transformers would change the ids, and which bytemill does not follow."""
    stated = config.settings.get
    if stated("fast_tokenizer_files") not in (None, [], ["tokenizer.json"]):
        return "fast_tokenizer_files"
    is_mistral = config.model_type in _MISTRAL_TYPES and spec.vocab_size > 100_000
    fixed = (Split(Pattern(_FIXED_MISTRAL_REGEX, "tokenizers")),)
    if stated("fix_mistral_regex") and is_mistral and spec.splitters[:1] != fixed:
        return "fix_mistral_regex"
    if known.name == "WhisperTokenizer":  # These choose its first tokens, which a saved file has already.
        first = _texts(spec, spec.before)
        for name in ("language", "task"):
            if stated(name) and f"<|{stated(name)}|>" not in first:
                return name
        if stated("predict_timestamps") and (not first or "<|notimestamps|>" in first):
            return "predict_timestamps"
    return None


def _disagreement(name: str, value: bool | None, file: str, winner: str) -> str:
    return (
        f"has {name}: {json.encode(value).decode()} in tokenizer_config.json, and {file} says otherwise; "
        f"{winner} wins, as in transformers"
    )


def _as_set(normalizers: tuple[Normalizer, ...], config: Config, *names: str) -> tuple[Normalizer, ...]:
    """Return the normalizers, with those of BERT's settings that the config states."""
    stated = {_BERT_SETTINGS[name]: config.flag(name) for name in names if name in config.settings}
    changes = {field: flag for field, flag in stated.items() if flag is not None or field == "strip_accents"}
    return tuple(
        structs.replace(step, **changes) if isinstance(step, BertNormalizer) else step for step in normalizers
    )


def _with_clean_up(spec: Spec) -> Spec:
    """Add the decoders that do transformers' clean-up.

    transformers takes the space from before punctuation and "n't", once the decoders are done.
    """
    replacements = (Replace(Pattern(text, "literal"), text.strip()) for text in _CLEANED_UP)
    # With a prefix that no token has, this puts spaces between the tokens, as having no decoder does.
    spaces = (DecoderStep("WordPiece", {"prefix": "\uffff" * 4, "cleanup": False}),)
    decoders = (*(spaces if spec.decoders is None else spec.decoders), DecoderStep("Fuse"), *replacements)
    extras = Extras.of(spec)
    if (
        spec.reference == "tokenizers"
    ):  # A saved tokenizer.json has these decoders, and must not get them twice.
        extras.config.pop("clean_up_tokenization_spaces", None)
    return structs.replace(spec, decoders=decoders, extras=extras.encode())


def _has_prefix_space(spec: Spec) -> bool:
    return any(
        isinstance(step, Prepend | PrefixSpace) or (isinstance(step, Metaspace) and step.prepend != "never")
        for step in (*spec.normalizers, *spec.splitters)
    )


def _with_prefix_space(spec: Spec, wanted: bool) -> Spec:
    if spec.model.byte_level:
        steps = [step for step in spec.splitters if step != PrefixSpace()]
        # The space is added by the ByteLevel step, before it applies its own pattern.
        end = sum(not isinstance(step, ByteSplit) for step in steps)
        has_pattern = steps[:end][-1:] == [Split(BYTE_LEVEL_PATTERN)]
        if wanted:
            steps.insert(end - has_pattern, PrefixSpace())
        return structs.replace(spec, splitters=tuple(steps))

    if isinstance(spec.model, Unigram) and not spec.model.sentencepiece:
        return _with_prepend_scheme(spec, "always" if wanted else "never")

    # With a space mark, decoding takes off the space that encoding put on.
    decoders = [step for step in spec.decoders or () if step != _STRIP_SPACE]
    match decoders:
        case [DecoderStep("SentencePiece", options)]:
            decoders = [DecoderStep("SentencePiece", options | {"add_dummy_prefix": wanted})]
        case [*_, DecoderStep("Fuse")] if wanted:
            decoders.append(_STRIP_SPACE)
    mark = Metaspace("▁", "first" if wanted else "never", split=False)
    return structs.replace(_with_metaspace(spec, mark), decoders=spec.decoders and tuple(decoders))


def _with_prepend_scheme(spec: Spec, scheme: str) -> Spec:
    """Sets it in each Metaspace, of the pre-tokenizer and of the decoder."""
    splitters = tuple(
        structs.replace(step, prepend=scheme) if isinstance(step, Metaspace) else step
        for step in spec.splitters
    )
    decoders = spec.decoders and tuple(
        DecoderStep(step.kind, {"replacement": step.options["replacement"], "prepend_scheme": scheme})
        if isinstance(step, DecoderStep) and step.kind == "Metaspace"
        else step
        for step in spec.decoders
    )
    return structs.replace(spec, splitters=splitters, decoders=decoders)


def _with_legacy(spec: Spec, legacy: bool) -> Spec:
    """Follow the setting `legacy`.

    With `legacy`, the text after each added token gets a space mark. Without, only the start does.
    """
    marks = [step.prepend for step in spec.splitters if isinstance(step, Metaspace)]
    if spec.model.byte_level or not _has_prefix_space(spec) or legacy == (marks != ["first"]):
        return spec
    return _with_metaspace(spec, Metaspace("▁", "always" if legacy else "first", split=False))


def _with_metaspace(spec: Spec, mark: Metaspace) -> Spec:
    """Change how text gets its first space mark.

    `mark` takes the place of the steps that put a space mark before the text.
    """
    normalizers = tuple(step for step in spec.normalizers if not isinstance(step, Prepend))
    splitters: tuple[Splitter, ...] = tuple(
        step for step in spec.splitters if not isinstance(step, Metaspace)
    )
    marks_spaces = Replace(Pattern(" ", "literal"), mark.replacement) in normalizers
    if mark.prepend != "never" or not marks_spaces:
        splitters = (mark, *splitters)
    return structs.replace(spec, normalizers=normalizers, splitters=splitters)


def _with_bos_and_eos(spec: Spec, config: Config, warn: Warn) -> Spec:
    """Set the ids that go around a text.

    add_bos_token and add_eos_token count only in a folder that has no tokenizer.json.
    """
    if spec.reference == "sentencepiece" and (known := config.tokenizer_class) and known.template:
        before, after = _template_ids(spec, known, config)
        return structs.replace(spec, before=before, after=after)
    ids = {token.content: token.id for token in spec.added_tokens}
    for role, side in (("bos", "before"), ("eos", "after")):
        name, id, added = f"add_{role}_token", ids.get(getattr(spec.roles, role)), getattr(spec, side)
        wanted = config.flag(name)
        if spec.reference == "tokenizers":
            if wanted is not None and id is not None and wanted != (id in added):
                warn(_disagreement(name, wanted, "the post-processor of tokenizer.json", "tokenizer.json"))
            continue
        if wanted is None and added and config.tokenizer_class:
            warn(f"has no {name} in tokenizer_config.json, so none is added, as in transformers 5")
            wanted = False
        if wanted is not None:
            spec = structs.replace(spec, **{side: (id,) if wanted and id is not None else ()})
    return spec


def _rebuilt_part(spec: Spec, known: classes.TokenizerClass, config: Config) -> str | None:
    """Return the first part of the pipeline in which the class's own differs from `spec`."""
    if known.splitters is None:
        return None
    normalizers = (
        _as_set(known.normalizers, config, *_BERT_SETTINGS) if known.is_word_piece else known.normalizers
    )
    if known.keeps_charsmap:
        normalizers = tuple(step for step in spec.normalizers if isinstance(step, Precompiled))[:1]
    built = structs.replace(spec, normalizers=normalizers, splitters=known.splitters)
    if known.reads_prefix_space and (prefix_space := config.flag("add_prefix_space")) is not None:
        built = _with_prefix_space(built, prefix_space)
    if not known.keeps_charsmap:
        built = _with_legacy(built, bool(config.flag("legacy")))
    if _steps(spec) != _steps(built):
        return "normalizer" if spec.splitters == built.splitters else "pre-tokenizer"
    if spec.reference == "sentencepiece" and isinstance(spec.model, Bpe):
        results = spec.model.merges[:, 2]
        if (results[1:] < results[:-1]).any():
            return "order of merges"  # The classes rank pieces by id, and sentencepiece by score.
    if known.template and (spec.before, spec.after) != _template_ids(spec, known, config):
        return "post-processor"
    return "post-processor" if known.drops_post_processor and (spec.before or spec.after) else None


def _template_ids(spec: Spec, known: classes.TokenizerClass, config: Config) -> tuple[tuple[int, ...], ...]:
    """Return the ids that the class's own post-processor puts before and after a text."""
    ids: dict[str | None, int] = {token.content: token.id for token in spec.added_tokens}
    roles = known.template or ((), ())
    return tuple(
        tuple(
            ids[name] for name in (config.role(role.removesuffix("_token")) for role in side) if name in ids
        )
        for side in roles
    )


def _steps(spec: Spec) -> list[object]:
    """Return the pipeline's steps, written so that the ways to turn spaces into marks compare equal."""
    marks_spaces = (
        Replace(Pattern(" ", "literal"), "▁"),
        Metaspace("▁", "never", split=False),
        Split(Pattern(" ", "literal"), "merged_with_previous"),  # Gemma's, which finds no space left.
    )
    return [step for step in (*spec.normalizers, *spec.splitters) if step not in marks_spaces]
