"""The usual pipeline for each kind of model, as a tokenizer that has only its special tokens."""

from msgspec import structs

from bytemill.formats.extras import Extras
from bytemill.formats.huggingface.config import from_settings, unheard
from bytemill.formats.huggingface.vocab_txt import read_word_list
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
    settings = {"do_lower_case": True, "model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
    return read_word_list(b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]", from_settings(settings), unheard)


BY_MODEL = {"sentencepiece": sentencepiece_bpe, "unigram": unigram, "wordpiece": word_piece}
