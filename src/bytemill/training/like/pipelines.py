"""The usual pipeline for each kind of model, as a tokenizer that has only its special tokens."""

from msgspec import json, structs

from bytemill.formats.extras import Extras
from bytemill.formats.huggingface.config import from_settings
from bytemill.formats.huggingface.json_file import parse_json
from bytemill.formats.huggingface.reader import read_json
from bytemill.formats.sentencepiece.protobuf import field
from bytemill.formats.sentencepiece.reader import Kind, read_sentencepiece
from bytemill.spec import Pattern, Spec, Split, Unigram
from bytemill.training.like.sentencepiece import MARK


def sentencepiece_bpe() -> Spec:
    """Llama 2's: byte fallback, no normalization, all white space kept, and a space put in front."""
    return _sentencepiece(model_type=2)


def unigram() -> Spec:
    """The same, in a form that tokenizer.json can hold. No token crosses the split, so it changes no id."""
    spec = _sentencepiece(model_type=1)
    assert isinstance(spec.model, Unigram)
    model = structs.replace(spec.model, sentencepiece=False, unmatchable=())
    words = Split(Pattern(f"{MARK}+", "tokenizers"), "merged_with_next")
    return structs.replace(spec, model=model, reference="tokenizers", splitters=(words,))


def _sentencepiece(model_type: int) -> Spec:
    kinds = {"<unk>": Kind.UNKNOWN, "<s>": Kind.CONTROL, "</s>": Kind.CONTROL}
    kinds |= {f"<0x{byte:02X}>": Kind.BYTE for byte in range(256)}
    pieces = b"".join(field(1, field(1, text.encode()) + field(3, kind)) for text, kind in kinds.items())
    byte_fallback, keeps_spaces = field(35, True), field(4, False)
    spec = read_sentencepiece(
        pieces + field(2, field(3, model_type) + byte_fallback) + field(3, keeps_spaces)
    )
    return structs.replace(spec, extras=Extras(also_sentencepiece=True).encode())


def word_piece() -> Spec:
    """Uncased BERT's."""
    roles = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
    ids = {token: id for id, token in enumerate(roles.values())}
    file = {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "sep": ("[SEP]", ids["[SEP]"]),
            "cls": ("[CLS]", ids["[CLS]"]),
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }
    settings = {f"{role}_token": token for role, token in roles.items()}
    inputs = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
    return read_json(*parse_json(json.encode(file)), from_settings(settings | inputs))


BY_MODEL = {"sentencepiece": sentencepiece_bpe, "unigram": unigram, "wordpiece": word_piece}
