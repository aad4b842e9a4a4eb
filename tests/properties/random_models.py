"""Random WordPiece, WordLevel and Unigram tokenizers, and random normalization rules."""

import base64

from bytemill.vocabulary import spell
from scripts.data.make_unicode_data import charsmap
from tests.properties import random_tokenizers as parts
from tests.properties.random_texts import random_alphabet
from tests.properties.random_tokenizers import FALLBACK, chance

# Characters that join graphemes, that BERT pads or removes, and marks that it keeps and sorts.
# fmt: off
AWKWARD = [
    *"\u0600\u0301\u0301\u200d\u200c©™\u0915\u094d\u0958\u0903\u1100\u1161\u11a8\uac00\uac01\x01\x01\xad",
    *"\u302e\U0001d165\U0001d15e\u034f\u0323\uf900\u4e00\u4dc0\U0002b830\u037e\u1fef\u2260\x0b\x0c\u2028`#",
    "\r\n", "\u200d©", "\u094d\u0915", "\u302e\u0323",
]
# fmt: on


def awkward_alphabet(rng):
    return random_alphabet(rng) + rng.choices(AWKWARD, k=rng.choice([0, 2, 6]))


def random_charsmap(rng, alphabet):
    units = [unit for unit in alphabet if "\0" not in unit]
    spaces = dict.fromkeys("\t\n\r\xa0▁", " ") if chance(rng) else {}
    usable = units if chance(rng, 0.3) else [unit for unit in units if not unit.isspace()]
    keys = ("".join(rng.choices(usable, k=rng.choice([1, 1, 2, 3]))) for _ in range(rng.choice([1, 3, 8])))
    rules = {key: "".join(rng.choices(units, k=rng.choice([0, 1, 1, 2, 3]))) for key in keys}
    rules = {key: text.replace("  ", " a") for key, text in rules.items()}
    return charsmap({key: text for key, text in rules.items() if key != text} | spaces | {"①": "1"})


def random_normalizer(rng, alphabet):
    match rng.choice(["Bert", "Bert", "Precompiled", "Precompiled", "runs", "Nmt", "StripAccents", "", ""]):
        case "Bert":
            flags = {name: chance(rng, 0.7) for name in ("clean_text", "handle_chinese_chars", "lowercase")}
            return {"type": "BertNormalizer", "strip_accents": rng.choice([None, None, True, False]), **flags}
        case "Precompiled":
            rules = base64.b64encode(random_charsmap(rng, alphabet)).decode()
            return {"type": "Precompiled", "precompiled_charsmap": rules}
        case "runs":
            return {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": rng.choice(" ▁")}
        case "":
            return parts._normalizer(rng, alphabet)
        case kind:
            return {"type": kind}


def _pre_tokenizers(rng, alphabet):
    scheme = rng.choice(["always", "always", "always", "first", "never"])
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": chance(rng, 0.9)}
    bert, spaces = {"type": "BertPreTokenizer"}, {"type": "WhitespaceSplit"}
    other = parts._pre_tokenizer(rng, alphabet)
    return rng.choice([[bert], [bert], [spaces, metaspace], [metaspace], [bert, other], [other], []])


def _tokens(rng, alphabet, written):
    """Most of the single characters, and runs from sample texts."""
    texts = [written(text.replace(" ", rng.choice(" ▁▁"))) for text in parts.samples(rng, alphabet)]
    units = sorted(set(written("".join(alphabet) + "".join(alphabet).lower() + "▁e")))
    runs = [text[start : start + rng.randint(2, 5)] for text in texts for start in range(len(text))]
    return [unit for unit in units if chance(rng, 0.9)] + rng.sample(runs, min(len(runs), 60))


def _score(rng):
    """Sums of these often tie, or miss by a rounding."""
    return rng.choice([-1.0, -2.0, -0.1, -0.2, -0.3, -rng.random() * 10, -rng.random() * 10, 1e-7, 0])


def _model(rng, alphabet, byte_level):
    tokens = ["<unk>", *_tokens(rng, alphabet, (lambda text: spell(text.encode())) if byte_level else str)]
    kind = rng.choice(["WordPiece", "WordPiece", "Unigram", "Unigram", "Unigram", "WordLevel"])
    model = {"type": kind} if chance(rng, 0.8) else {}
    if kind == "Unigram":
        fallback = not byte_level and chance(rng, 0.3)
        tokens += rng.choice([FALLBACK, rng.sample(FALLBACK, 220)]) * fallback + [""] * chance(rng, 0.1)
        vocab = [[token, _score(rng)] for token in tokens]
        return model | {"unk_id": 0, "byte_fallback": fallback, "vocab": vocab}
    if kind == "WordPiece":
        prefix = rng.choice(["##", "##", "", "a"])
        tokens += [prefix + token for token in tokens if chance(rng, 0.9)]
        model |= {
            "continuing_subword_prefix": prefix,
            "max_input_chars_per_word": rng.choice([0, 4, 100, 100]),
        }
    return model | {
        "unk_token": "<unk>",
        "vocab": {token: id for id, token in enumerate(dict.fromkeys(tokens))},
    }


def random_model_json(rng, alphabet):
    """A tokenizer.json, as a dict."""
    byte_level = chance(rng, 0.1)
    normalizers = [random_normalizer(rng, alphabet) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    steps = _pre_tokenizers(rng, alphabet)
    if byte_level:
        steps.append(
            {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
        )
    added = []
    for content in parts.random_contents(rng, alphabet):
        flags = {flag: chance(rng, 0.15) for flag in ("single_word", "lstrip", "rstrip", "normalized")}
        added.append({"id": 0, "content": content, "special": chance(rng), **flags})
    word_piece = {"type": "WordPiece", "prefix": rng.choice(["##", "##", "", "a"]), "cleanup": chance(rng)}
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": parts._sequence(rng, "normalizers", normalizers),
        "pre_tokenizer": parts._sequence(rng, "pretokenizers", steps),
        "decoder": word_piece if chance(rng) else parts._decoder(rng, byte_level),
        "model": _model(rng, alphabet, byte_level),
    }


def random_model_file(rng, alphabet):
    """A SentencePiece model of either type, mostly with normalization rules."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    file = ModelProto.FromString(parts.random_sentencepiece(rng, alphabet))
    if chance(rng, 0.8):
        file.normalizer_spec.precompiled_charsmap = random_charsmap(rng, alphabet)
    if chance(rng, 0.7):
        file.trainer_spec.model_type = file.trainer_spec.UNIGRAM
        scale = rng.choice([1, 1, 5000])  # Large sums make sentencepiece count from zero again.
        for piece in file.pieces:
            piece.score = scale * _score(rng)
            if piece.type == piece.NORMAL and chance(rng, 0.1):
                piece.type = piece.UNUSED
    return file.SerializeToString()
