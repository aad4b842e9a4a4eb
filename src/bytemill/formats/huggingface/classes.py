"""The tokenizer classes of transformers 5, as far as they add to what a folder's files say.

A class gives default roles. It also builds its own pipeline, and takes only the vocabulary, the merges
and the post-processor from tokenizer.json. The tests hold this table to the installed transformers.
"""

from typing import Any

from msgspec import Struct, structs

from bytemill.formats.huggingface.steps import BYTE_LEVEL_PATTERN, read_pre_tokenizer
from bytemill.spec import (
    BertNormalizer,
    Metaspace,
    Normalizer,
    Pattern,
    Replace,
    Split,
    Splitter,
    UnicodeForm,
)


class TokenizerClass(Struct, frozen=True):
    name: str
    roles: dict[str, str] = {}
    # What the class builds under its default settings. None is a pipeline that is not recorded here.
    splitters: tuple[Splitter, ...] | None = None
    normalizers: tuple[Normalizer, ...] = ()
    reads_prefix_space: bool = False
    drops_post_processor: bool = False
    # The types in config.json that mean this class.
    model_types: str = ""
    # It keeps the file's Precompiled normalizer, and no other.
    keeps_charsmap: bool = False
    # The roles of the tokens that its own post-processor puts before and after a text.
    template: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    # Its defaults for settings that are saved again.
    settings: dict[str, Any] = {}

    @property
    def is_word_piece(self) -> bool:
        return self.normalizers == (BertNormalizer(),)


# TokenizersBackend, which takes tokenizer.json as it is.
PLAIN = TokenizerClass("TokenizersBackend")
# A class in the repository's own code, which is never run. Its settings are taken at their word.
CUSTOM = TokenizerClass("the repository's own class", reads_prefix_space=True)

_NFC = (UnicodeForm("NFC"),)
_BYTE_LEVEL = (Split(BYTE_LEVEL_PATTERN),)
_FIRST_SPACE = (Metaspace("▁", "first", split=False),)
_END = "<|endoftext|>"
_GPT2 = {"bos": _END, "eos": _END, "unk": _END}
_QWEN = {"eos": _END, "unk": _END, "pad": _END}
_LLAMA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
_INFILLING = {
    "prefix": "▁<PRE>",
    "middle": "▁<MID>",
    "suffix": "▁<SUF>",
    "eot": "▁<EOT>",
    "fill": "<FILL_ME>",
}
_BERT = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
_ROBERTA = _LLAMA | {"sep": "</s>", "pad": "<pad>", "cls": "<s>", "mask": "<mask>"}
_BERT_SPLITTERS = read_pre_tokenizer({"type": "BertPreTokenizer"}).splitters


def _qwen(letter: str, not_symbol: str) -> tuple[Split]:
    source = (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{letter}+|\p{{N}}| ?[^\s{not_symbol}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return (Split(Pattern(source, "tokenizers")),)


def _byte_level(name: str, roles: dict[str, str], model_types: str = "", **changes: Any) -> TokenizerClass:
    usual = TokenizerClass(name, roles, _BYTE_LEVEL, reads_prefix_space=True, model_types=model_types)
    return structs.replace(usual, **changes)


def _word_piece(name: str, model_types: str = "", **changes: Any) -> TokenizerClass:
    usual = TokenizerClass(
        name,
        _BERT,
        _BERT_SPLITTERS,
        (BertNormalizer(),),
        model_types=model_types,
        template=(("cls",), ("sep",)),
        settings={"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]},
    )
    return structs.replace(usual, **changes)


def _unigram(name: str, roles: dict[str, str], model_types: str, **changes: Any) -> TokenizerClass:
    splitters = (*read_pre_tokenizer({"type": "WhitespaceSplit"}).splitters, Metaspace("▁", "always", True))
    return TokenizerClass(name, roles, splitters, model_types=model_types, keeps_charsmap=True, **changes)


_KNOWN = (
    _word_piece(
        "BertTokenizer",
        "align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git grounding-dino "
        "layoutlm megatron-bert mm-grounding-dino nomic_bert squeezebert tvp vilt visual_bert",
    ),
    _word_piece("DistilBertTokenizer", settings={}),
    _word_piece("ElectraTokenizer"),
    _word_piece("MobileBertTokenizer", "mobilebert"),
    _word_piece("MPNetTokenizer", "mpnet", roles=_ROBERTA | {"unk": "[UNK]"}, settings={}),
    _unigram(
        "T5Tokenizer",
        {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"},
        "mt5 musicgen musicgen_melody switch_transformers t5",
        template=((), ("eos",)),
    ),
    _unigram(
        "XLMRobertaTokenizer",
        _ROBERTA,
        "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod",
        template=(("bos",), ("eos",)),
        reads_prefix_space=True,
    ),
    _byte_level(
        "GPT2Tokenizer",
        _GPT2,
        "blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj instructblip jais2 opt phi starcoder2",
    ),
    _byte_level("CodeGenTokenizer", _GPT2),
    _byte_level("WhisperTokenizer", _GPT2, "whisper"),
    _byte_level(
        "GPTNeoXTokenizer",
        _GPT2 | {"pad": "<|padding|>"},
        "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
        normalizers=_NFC,
        drops_post_processor=True,
    ),
    _byte_level(
        "RobertaTokenizer",
        _ROBERTA,
        "bart bridgetower clap data2vec-text ibert lilt longformer mega mra roberta roberta-prelayernorm",
    ),
    _byte_level("BartTokenizer", _ROBERTA, "florence2"),
    _byte_level("LEDTokenizer", _ROBERTA, "led"),
    _byte_level("LongformerTokenizer", _ROBERTA),
    _byte_level("BlenderbotTokenizer", _ROBERTA, "blenderbot", splitters=None),
    _byte_level("LayoutLMv3Tokenizer", _ROBERTA, "layoutlmv3", splitters=None),
    _byte_level(
        "DebertaTokenizer",
        {"bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]"}
        | {"mask": "[MASK]"},
        "deberta",
    ),
    _byte_level(
        "CohereTokenizer",
        {"bos": "<BOS_TOKEN>", "eos": "<|END_OF_TURN_TOKEN|>", "unk": "<UNK>", "sep": "<SEP>"}
        | {"pad": "<PAD>", "cls": "<CLS>", "mask": "<MASK_TOKEN>"},
        "aya_vision cohere cohere2",
        splitters=None,
    ),
    _byte_level(
        "Qwen2Tokenizer",
        _QWEN,
        "internvl qwen2 qwen2_5_omni qwen2_5_vl qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_moe qwen3_next "
        "qwen3_omni_moe qwen3_vl qwen3_vl_moe",
        splitters=_qwen(r"\p{L}", r"\p{L}\p{N}"),
        normalizers=_NFC,
    ),
    _byte_level(
        "Qwen3_5Tokenizer",
        _QWEN,
        "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text",
        splitters=_qwen(r"[\p{L}\p{M}]", r"\p{L}\p{M}\p{N}"),
        normalizers=_NFC,
    ),
    TokenizerClass(
        "CLIPTokenizer", _QWEN | {"bos": "<|startoftext|>"}, model_types="clip clipseg owlv2 owlvit"
    ),
    TokenizerClass(
        "LlamaTokenizer", _LLAMA, _FIRST_SPACE, reads_prefix_space=True, model_types="idefics idefics2"
    ),
    TokenizerClass("CodeLlamaTokenizer", _LLAMA | _INFILLING, _FIRST_SPACE, reads_prefix_space=True),
    TokenizerClass(
        "GemmaTokenizer",
        {"bos": "<bos>", "eos": "<eos>", "unk": "<unk>", "pad": "<pad>", "mask": "<mask>"},
        (Split(Pattern(" ", "literal"), "merged_with_previous"),),
        (Replace(Pattern(" ", "literal"), "▁"),),
        model_types="gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma t5gemma",
    ),
)
CLASSES = {known.name: known for known in _KNOWN}
BY_MODEL_TYPE = {model_type: known for known in _KNOWN for model_type in known.model_types.split()}

# For these model types, AutoTokenizer passes over the class that tokenizer_config.json names.
OVERRULING_TYPES = frozenset(
    """arctic aria ernie4_5 ernie4_5_moe flex_olmo fuyu glm glm4 glm4_moe glm4v gpt_bigcode granite granitemoe
    granitemoehybrid granitemoeshared hyperclovax internlm2 internlm3 iquestcoder jamba llava llava_next
    minicpm3 minicpmv minimax_m2 ministral ministral3 mistral mistral3 mixtral modernbert modernbert-decoder
    molmo molmo2 nemotron olmo2 olmo3 persimmon phi3 phi3_v phimoe pixtral qwen2 qwen3_5 qwen3_5_moe
    qwen3_5_moe_text smolvlm stablelm vipllava voxtral""".split()  # noqa: SIM905
)


def class_of(settings: dict[str, Any], model_config: dict[str, Any]) -> TokenizerClass | None:
    """The class that AutoTokenizer picks from tokenizer_config.json and config.json, if they name one."""
    model_type = str(model_config.get("model_type"))
    if "AutoTokenizer" in (auto_map := settings.get("auto_map") or ()) or isinstance(auto_map, list):
        return CUSTOM
    if model_type in OVERRULING_TYPES:
        return BY_MODEL_TYPE.get(model_type, PLAIN)
    if name := settings.get("tokenizer_class") or model_config.get("tokenizer_class"):
        return CLASSES.get(str(name).removesuffix("Fast"), PLAIN)
    return BY_MODEL_TYPE.get(model_type)
