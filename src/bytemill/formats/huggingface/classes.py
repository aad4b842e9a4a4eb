"""The tokenizer classes of transformers 5, as far as they add to what a folder's files say.

A class gives default roles. It also builds its own pipeline, and takes only the vocabulary, the merges and
perhaps the post-processor from the files. bytemill builds the pipelines of the classes in `BUILT_HERE`. Of
the others, classes.json has digests, which tell whether a class would leave a tokenizer.json as it is.
scripts/data/make_class_table.py writes that file, and the tests hold it to the installed transformers.
"""

from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct, json, structs

from bytemill.formats.huggingface.steps import BYTE_LEVEL_PATTERN, read_pre_tokenizer
from bytemill.spec import (
    BertNormalizer,
    Bpe,
    Metaspace,
    Normalizer,
    Pattern,
    Precompiled,
    Replace,
    Spec,
    Split,
    Splitter,
    UnicodeForm,
)

ADVICE = "for the ids of transformers, put transformers: before the tokenizer's name"
# The settings that name the tokens before and after a text, such as (("cls_token",), ("sep_token",)).
Template = tuple[tuple[str, ...], tuple[str, ...]]


class Pipeline(Struct, frozen=True):
    """What a class builds when its flags have these values."""

    flags: list[bool | None]
    digests: list[str]
    template: Template | None = None  # None keeps the file's post-processor.


class TokenizerClass(Struct, frozen=True):
    name: str = ""
    roles: dict[str, str] = {}  # such as {"eos_token": "</s>"}
    # The files that bytemill can read as this class's, besides tokenizer.json.
    reads: tuple[str, ...] = ()
    takes_file: bool = False  # It builds nothing where there is a tokenizer.json.

    # These are for the classes in BUILT_HERE. The steps are those of the default settings, or None.
    splitters: tuple[Splitter, ...] | None = None
    normalizers: tuple[Normalizer, ...] = ()
    reads_prefix_space: bool = False
    drops_post_processor: bool = False
    keeps_charsmap: bool = False  # It keeps the file's Precompiled normalizer, and no other.
    template: Template | None = None
    settings: dict[str, Any] = {}  # its defaults
    ignored: tuple[str, ...] = ()  # the settings that it saves and does not follow

    # These are for the others. With no pipelines at all, the class does not use tokenizer.json.
    pipelines: list[Pipeline] | None = None
    flags: dict[str, bool | None] = {}  # the settings that choose among the pipelines, and their defaults
    src_lang: str | None = None

    @property
    def is_word_piece(self) -> bool:
        return self.normalizers == (BertNormalizer(),)


SENTENCEPIECE, VOCAB_TXT, MERGES_TXT = "a SentencePiece model", "vocab.txt", "vocab.json and merges.txt"

# It takes tokenizer.json as it is.
PLAIN = TokenizerClass("TokenizersBackend", reads=(SENTENCEPIECE,))

_NFC = (UnicodeForm("NFC"),)
_BYTE_LEVEL = TokenizerClass(
    reads=(MERGES_TXT,), splitters=(Split(BYTE_LEVEL_PATTERN),), reads_prefix_space=True
)
_LLAMA = TokenizerClass(
    reads=(SENTENCEPIECE,), splitters=(Metaspace("▁", "first", split=False),), reads_prefix_space=True
)
_UNIGRAM = TokenizerClass(
    splitters=(*read_pre_tokenizer({"type": "WhitespaceSplit"}).splitters, Metaspace("▁", "always", True)),
    keeps_charsmap=True,
)
_BERT = TokenizerClass(
    reads=(VOCAB_TXT,),
    splitters=read_pre_tokenizer({"type": "BertPreTokenizer"}).splitters,
    normalizers=(BertNormalizer(),),
    template=(("cls_token",), ("sep_token",)),
    settings={"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]},
)


def _qwen(letter: str, not_symbol: str) -> TokenizerClass:
    source = (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{letter}+|\p{{N}}| ?[^\s{not_symbol}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return structs.replace(_BYTE_LEVEL, splitters=(Split(Pattern(source, "tokenizers")),), normalizers=_NFC)


_BY_STEMS = {
    "Bert ConvBert": _BERT,
    "DPRContextEncoder DPRQuestionEncoder DPRReader": structs.replace(_BERT, ignored=("do_lower_case",)),
    "DistilBert MPNet": structs.replace(_BERT, settings={}),
    "T5": structs.replace(_UNIGRAM, reads=(SENTENCEPIECE,), template=((), ("eos_token",))),
    "XLMRoberta": structs.replace(
        _UNIGRAM, template=(("bos_token",), ("eos_token",)), reads_prefix_space=True
    ),
    "GPT2 CodeGen Whisper Roberta Deberta": _BYTE_LEVEL,
    "GPTNeoX": structs.replace(_BYTE_LEVEL, normalizers=_NFC, drops_post_processor=True),
    "Blenderbot": structs.replace(_BYTE_LEVEL, splitters=None),
    "Cohere LayoutLMv3": TokenizerClass(reads_prefix_space=True),
    "CLIP": TokenizerClass(reads=(MERGES_TXT,)),
    "Qwen2": _qwen(r"\p{L}", r"\p{L}\p{N}"),
    "Qwen3_5": structs.replace(_qwen(r"[\p{L}\p{M}]", r"\p{L}\p{M}\p{N}"), reads=()),
    "Llama CodeLlama": _LLAMA,
    "Gemma": TokenizerClass(
        reads=(SENTENCEPIECE,),
        splitters=(Split(Pattern(" ", "literal"), "merged_with_previous"),),
        normalizers=(Replace(Pattern(" ", "literal"), "▁"),),
    ),
}
BUILT_HERE = {f"{stem}Tokenizer": known for stems, known in _BY_STEMS.items() for stem in stems.split()}


class _Table(Struct):
    model_types: dict[str, str]  # for each class, the types in config.json that mean it
    overruling: str  # For these types, AutoTokenizer passes over the class that the files name.
    aliases: dict[str, str]
    classes: dict[str, Raw]


@cache
def _table() -> _Table:
    return json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=_Table)


def named(name: str) -> TokenizerClass:
    """Return the class of this name. For one that it lacks, transformers takes tokenizer.json as it is."""
    name = _table().aliases.get(name, name)
    if name in (PLAIN.name, "PreTrainedTokenizer", "PythonBackend"):
        return PLAIN
    if name not in _table().classes:
        return TokenizerClass(name)
    recorded = json.decode(_table().classes[name], type=TokenizerClass)
    if name in BUILT_HERE:
        return structs.replace(
            BUILT_HERE[name], name=name, roles=recorded.roles, takes_file=recorded.takes_file
        )
    return structs.replace(recorded, name=name, pipelines=recorded.pipelines or [])


def builds_pipeline(known: TokenizerClass) -> bool:
    """Whether this is a class of transformers' own, and not the plain one."""
    return known not in (PLAIN, TokenizerClass(known.name)) and known == named(known.name)


def class_of(settings: dict[str, Any], model_config: dict[str, Any]) -> TokenizerClass | None:
    """Return the class that AutoTokenizer picks from tokenizer_config.json and config.json, if any."""
    stated = settings.get("tokenizer_class") or model_config.get("tokenizer_class")
    name = str(stated).removesuffix("Fast") if stated else None
    if not name and model_config.get("model_type") == "encoder-decoder":
        model_config = model_config["encoder"] if isinstance(model_config.get("encoder"), dict) else {}
    model_type = str(model_config.get("model_type"))
    by_type = next(
        (each for each, types in _table().model_types.items() if model_type in types.split()), None
    )
    if by_type and {model_type, str(model_config.get("model_name"))} & {*_table().overruling.split()}:
        return named(by_type)
    auto_map = settings.get("auto_map")
    if isinstance(auto_map, list) or (isinstance(auto_map, dict) and auto_map.get("AutoTokenizer")):
        # The repository's code is never run. Beside a tokenizer.json, its settings are taken at their word.
        return TokenizerClass(f"{name or 'a class'} of the repository's own code", reads_prefix_space=True)
    if name and by_type in (PLAIN.name, "MistralCommonBackend"):
        # The type's class wins. A bare vocabulary may still be one that only the named class reads rightly.
        return PLAIN if SENTENCEPIECE in named(name).reads else TokenizerClass(name)
    return named(chosen) if (chosen := name or by_type) else None


def pipeline_digest(spec: Spec) -> str:
    """Name the kind of model and the steps before it, whatever the vocabulary and the normalization rules."""
    from bytemill.digests import tokenizer_digest  # Few loads need it.

    model = spec.model
    kind = [
        type(model).__name__,
        getattr(model, "continuing_prefix", b""),
        getattr(model, "end_of_word_suffix", b""),
    ]
    normalizers = tuple(
        Precompiled(b"") if isinstance(step, Precompiled) else step for step in spec.normalizers
    )
    stand_in = Bpe(repr(kind).encode(), b"", b"", model.byte_level)
    return tokenizer_digest(Spec(stand_in, normalizers=normalizers, splitters=spec.splitters))[:12]
