"""A Spec as a tokenizer.json that gives the same ids in tokenizers, or an UnsupportedError."""

from itertools import count, pairwise

import msgspec
import numpy as np

from bytemill import vocabulary
from bytemill.compiler.backtracker import backtracking_matcher
from bytemill.errors import UnsupportedError
from bytemill.formats.extras import Extras, saved_class
from bytemill.formats.huggingface import steps
from bytemill.formats.huggingface.config import token_fields, tokens_to_list
from bytemill.formats.huggingface.llama_differences import why_tokenizers_differs
from bytemill.formats.huggingface.scores import write_score
from bytemill.formats.huggingface.steps import Json
from bytemill.formats.huggingface.tied_merges import untied
from bytemill.formats.pattern_coverage import covers_all_text
from bytemill.patterns import translate
from bytemill.spec import (
    AddedToken,
    BertNormalizer,
    Bpe,
    ByteSplit,
    DecoderStep,
    Lowercase,
    Metaspace,
    Normalizer,
    Pattern,
    Precompiled,
    PrefixSpace,
    Prepend,
    Replace,
    SentencePieceRules,
    Spec,
    Split,
    Splitter,
    Strip,
    UnicodeForm,
    Unigram,
    WordPiece,
)

_BEHAVIOR_NAMES = {behavior: name for name, behavior in steps.BEHAVIORS.items()}


def _cannot(reason: str) -> UnsupportedError:
    return UnsupportedError(f"tokenizer.json cannot express this tokenizer: {reason}")


def to_json(spec: Spec) -> bytes:
    if isinstance(spec.model, Unigram) and spec.model.sentencepiece:
        raise _cannot("sentencepiece rounds the sums of a Unigram model's scores otherwise than tokenizers")
    if spec.reference == "llama.cpp" and (reason := why_tokenizers_differs(spec)):
        raise _cannot(reason)
    extras = Extras.of(spec)
    spellings = _spellings(spec)
    added = sorted(tokens_to_list(spec), key=lambda token: token.id)
    names = spellings | {token.id: token.content for token in added}
    file = {
        "version": "1.0",
        "truncation": extras.truncation,
        "padding": extras.padding,
        "added_tokens": [_added_token(token, spec) for token in added],
        "normalizer": steps.sequence("normalizers", map(_normalizer, spec.normalizers)),
        "pre_tokenizer": _pre_tokenizer(spec, extras.pre_tokenizer),
        "post_processor": _post_processor(spec, extras.post_processor, names),
        "decoder": _decoders(spec),
        "model": _model(spec, spellings, added),
    }
    if own := saved_class(spec):
        file |= own.steps
    return msgspec.json.encode(file) + b"\n"


def _spellings(spec: Spec) -> dict[int, str]:
    """Return each token of the model as the file spells it, by id."""
    model = spec.model
    spans = list(pairwise(model.bounds.tolist()))
    if model.byte_level:
        text = vocabulary.spell(model.token_data)
        tokens = [text[start:end] for start, end in spans]
    else:
        tokens = [token.decode() for token in model.tokens()]
    spellings = {id: token for id, token in enumerate(tokens) if token}
    for id in model.unmatchable:
        name = model.token_data[slice(*spans[id])].decode()
        # tokenizers would match SentencePiece's NUL piece. No text gives <0x+0>, which decodes to a NUL.
        spellings[id] = "<0x+0>" if name == "\0" and isinstance(model, Bpe) and model.byte_fallback else name
    return spellings


def _model(spec: Spec, spellings: dict[int, str], added: list[AddedToken]) -> Json:
    model = spec.model
    spell = vocabulary.spell if model.byte_level else bytes.decode
    vocab = {spelling: id for id, spelling in spellings.items()}
    if isinstance(model, Unigram):
        _with_added_ids(vocab, model.size, added, spec)
        scores = (msgspec.Raw(write_score(score)) for score in model.scores.tolist())
        return {
            "type": "Unigram",
            "unk_id": model.unknown,
            "vocab": [(spellings[id], score) for id, score in enumerate(scores)],
            "byte_fallback": bool(model.byte_fallback),
        }
    if len(vocab) < len(spellings):
        raise _cannot("two ids have the same token")
    vocab = _with_added_ids(vocab, len(vocab), added, spec)
    if not isinstance(model, Bpe):
        # These models have to name an unknown token, even if they have none.
        absent = next(name for size in count() if (name := "[UNK]" + "?" * size) not in vocab)
        unknown = absent if model.unknown is None else spellings[model.unknown]
        fields: Json = {"type": type(model).__name__, "unk_token": unknown}
        if isinstance(model, WordPiece):
            fields["continuing_subword_prefix"] = spell(model.continuing_prefix)
            fields["max_input_chars_per_word"] = model.longest_word
        return fields | {"vocab": vocab}
    return {
        "type": "BPE",
        "dropout": None,
        "unk_token": None if model.unknown is None else spellings[model.unknown],
        "continuing_subword_prefix": spell(model.continuing_prefix) or None,
        "end_of_word_suffix": spell(model.end_of_word_suffix) or None,
        "fuse_unk": model.fuse_unknown,
        "byte_fallback": bool(model.byte_fallback),
        "ignore_merges": model.ignore_merges,
        "vocab": vocab,
        "merges": [(spellings[left], spellings[right]) for left, right in untied(model)[:, :2].tolist()],
    }


def _with_added_ids(vocab: dict[str, int], size: int, added: list[AddedToken], spec: Spec) -> dict[str, int]:
    """Return the vocabulary, such that tokenizers gives each added token its id.

    It numbers those that are not in the vocabulary from the vocabulary's size. Where that would give other
    ids, they have to be in it.
    """
    for first, second in pairwise(added):
        if first.id == second.id:
            raise _cannot(f"{first.content!r} and {second.content!r} share the id {first.id}")
    for token in added:
        if vocab.get(token.content, token.id) != token.id:
            raise _cannot(f"the added token {token.content!r} is also token {vocab[token.content]}")
    outside = [token for token in added if token.content not in vocab]
    if all(token.id == id for id, token in enumerate(outside, size)):
        return vocab
    taken = set(vocab.values())
    for token in outside:
        if token.id in taken:
            raise _cannot(f"the added token {token.content!r} has the id of another token, {token.id}")
        if _text_could_reach(token, spec):
            raise _cannot(f"{token.content!r} follows a gap in the ids, and plain text would encode to it")
    return vocab | {token.content: token.id for token in outside}


def _text_could_reach(token: AddedToken, spec: Spec) -> bool:
    """Whether the model would give the id of `token` to some piece, if it were in the vocabulary."""
    if not isinstance(spec.model, Bpe):
        return True
    piece = vocabulary.unspell(token.content) if spec.model.byte_level else token.content.encode()
    if piece is None or not (spec.model.ignore_merges or len(token.content) == 1):
        return False
    text = piece.decode(errors="ignore").encode()
    match spec.splitters:
        case [Split(pattern, "removed", True) | Split(pattern, "isolated", False)]:
            spans = backtracking_matcher(pattern)(text)
            return text == piece and not np.any((spans > 0) & (spans < len(piece)))
    return True


def _added_token(token: AddedToken, spec: Spec) -> Json:
    if token.verbatim and (" " in token.content or any(isinstance(n, Prepend) for n in spec.normalizers)):
        raise _cannot(
            f"tokenizers would normalize the user-defined piece {token.content!r} before matching it"
        )
    return {"id": token.id} | token_fields(token)


def _pattern(pattern: Pattern) -> Json:
    if pattern.dialect == "literal":
        return {"String": pattern.source}
    return {"Regex": translate(pattern, "tokenizers").source}


def _unicode_mark(normalizer: UnicodeForm | Lowercase | BertNormalizer) -> Json:
    return {steps.NEWER_UNICODE: True} if normalizer.tokenizers1 else {}


def _normalizer(normalizer: Normalizer) -> Json:
    match normalizer:
        case UnicodeForm(form):
            return {"type": form} | _unicode_mark(normalizer)
        case Lowercase():
            return {"type": "Lowercase"} | _unicode_mark(normalizer)
        case Prepend(text):
            return {"type": "Prepend", "prepend": text}
        case Replace(pattern, content):
            return {"type": "Replace", "pattern": _pattern(pattern), "content": content}
        case Strip(left, right):
            return {"type": "Strip", "strip_left": left, "strip_right": right}
        case BertNormalizer():
            fields = msgspec.structs.asdict(normalizer)
            del fields["llama_cpp"], fields["tokenizers1"]
            return {"type": "BertNormalizer", **fields} | _unicode_mark(normalizer)
        case Precompiled(charsmap):
            return {"type": "Precompiled", "precompiled_charsmap": charsmap}
        case SentencePieceRules():
            raise _cannot(
                "tokenizers applies SentencePiece's normalization rules otherwise than sentencepiece"
            )
    return {"type": type(normalizer).__name__}


def _pre_tokenizer(spec: Spec, original: Json | None) -> Json | None:
    was = steps.read_pre_tokenizer(original)
    if (was.splitters, was.byte_level) == (spec.splitters, spec.model.byte_level):
        return original
    splitters = [step for step in spec.splitters if not isinstance(step, ByteSplit)]
    if not spec.model.byte_level:
        return steps.sequence("pretokenizers", map(_splitter, splitters))

    def ends_with(splitter: Splitter) -> bool:
        return splitters[-1:] == [splitter] and bool(splitters.pop())

    after = [_splitter(step) for step in spec.splitters if isinstance(step, ByteSplit)]
    last = steps.byte_level_step(
        use_regex=ends_with(Split(steps.BYTE_LEVEL_PATTERN)), add_prefix_space=ends_with(PrefixSpace())
    )
    return steps.sequence("pretokenizers", [*map(_splitter, splitters), last, *after])


def _splitter(splitter: Splitter) -> Json:
    match splitter:
        case Split(Pattern(name, "built-in")):
            return {"type": name}
        case Split(pattern, behavior, invert):
            # Where the two mean the same, write the form that every reader of these files knows.
            if (behavior, invert) == ("removed", True) and covers_all_text(pattern):
                behavior, invert = "isolated", False
            name = _BEHAVIOR_NAMES[behavior]
            return {"type": "Split", "pattern": _pattern(pattern), "behavior": name, "invert": invert}
        case Metaspace(replacement, prepend, split):
            return {
                "type": "Metaspace",
                "replacement": replacement,
                "prepend_scheme": prepend,
                "split": split,
            }
    raise _cannot("a space is put before each piece, but not as part of the last, byte-level step")


def _post_processor(spec: Spec, original: Json | None, names: dict[int, str]) -> Json | None:
    if steps.read_post_processor(original) == (spec.before, spec.after):
        return original

    def around(text: str, type_id: int) -> list[Json]:
        before, after = (
            [{"SpecialToken": {"id": names[id], "type_id": type_id}} for id in ids]
            for ids in (spec.before, spec.after)
        )
        return [*before, {"Sequence": {"id": text, "type_id": type_id}}, *after]

    return {
        "type": "TemplateProcessing",
        "single": around("A", 0),
        "pair": around("A", 0) + around("B", 1),
        "special_tokens": {
            names[id]: {"id": names[id], "ids": [id], "tokens": [names[id]]}
            for id in spec.before + spec.after
        },
    }


def _decoders(spec: Spec) -> Json | None:
    if spec.decoders is None:
        return None
    parts = [step for decoder in spec.decoders for step in _decoder(decoder)]
    return steps.sequence("decoders", parts) or {"type": "Sequence", "decoders": []}


def _decoder(decoder: DecoderStep | Replace) -> list[Json]:
    match decoder:
        case Replace():
            return [_normalizer(decoder)]
        case DecoderStep("ByteLevel"):
            return [steps.byte_level_step()]
        case DecoderStep("SentencePiece", options):
            strips = options["add_dummy_prefix"] or options["remove_extra_whitespaces"]
            return [
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                *([{"type": "Strip", "content": " ", "start": 1, "stop": 0}] if strips else []),
            ]
    return [{"type": decoder.kind, **decoder.options}]
