"""Random tokenizers in each format. Their merges ignore all boundaries, so that a wrong split shows."""

from bytemill.formats.huggingface.steps import BEHAVIORS
from bytemill.patterns import NAMED
from bytemill.vocabulary import spell
from tests.properties.random_patterns import splitting_regex
from tests.properties.random_texts import random_text

BYTES = [bytes([byte]) for byte in range(256)]
FALLBACK = [f"<0x{byte:02X}>" for byte in range(256)]


def chance(rng, probability=0.5):
    return rng.random() < probability


def learn(rng, words, join=lambda left, right: left + right):
    """Merge neighbours at random in lists of symbols, and return the merges in order."""
    merges = {}
    for _ in range(rng.choice([5, 40, 150])):
        word = rng.choice(words)
        if len(word) > 1:
            index = rng.randrange(len(word) - 1)
            pair = word[index], word[index + 1]
            word[index : index + 2] = [merges.setdefault(pair, join(*pair))]
    return merges


def samples(rng, alphabet):
    return [random_text(rng, alphabet, 8) or "a" for _ in range(20)]


def random_regex(rng):
    return rng.choice(list(NAMED.values())).source if chance(rng, 0.3) else splitting_regex(rng)


def random_ranks(rng, alphabet):
    """Some tokens are ranked before their parts, and some cannot be made of any two others."""
    texts = [text.encode() for text in samples(rng, alphabet)]
    tokens = [*learn(rng, [[bytes([byte]) for byte in text] for text in texts]).values(), *texts[:3]]
    tokens = list(dict.fromkeys(BYTES + tokens + [unit.encode() for unit in alphabet if chance(rng)]))
    if chance(rng, 0.3):
        rng.shuffle(tokens)
    step = rng.choice([1, 1, 1, 2, 300])
    return {token: index * step for index, token in enumerate(tokens)}


def _pattern(rng, alphabet):
    if chance(rng, 0.4):
        return {"String": "".join(rng.choices([" ", *alphabet], k=rng.choice([1, 1, 2])))}
    return {"Regex": rng.choice([" {2,}", r"\s+", random_regex(rng), random_regex(rng), random_regex(rng)])}


def _normalizer(rng, alphabet):
    kind = rng.choice(
        ["NFC", "NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Prepend", "Replace", "Replace", "Strip"]
    )
    match kind:
        case "Prepend":
            return {"type": kind, "prepend": rng.choice(["▁", "▁", " ", "ab", rng.choice(alphabet)])}
        case "Replace" if chance(rng, 0.4):
            return {"type": kind, "pattern": {"String": " "}, "content": "▁"}
        case "Replace":
            content = rng.choice(["", " ", "▁", "ab", rng.choice(alphabet)])
            return {"type": kind, "pattern": _pattern(rng, alphabet), "content": content}
        case "Strip":
            return {"type": kind, "strip_left": chance(rng), "strip_right": chance(rng)}
    return {"type": kind}


def _pre_tokenizer(rng, alphabet):
    behavior = rng.choice(["Isolated", *BEHAVIORS])
    split = {
        "type": "Split",
        "pattern": _pattern(rng, alphabet),
        "behavior": behavior,
        "invert": chance(rng, 0.3),
    }
    metaspace = {
        "type": "Metaspace",
        "replacement": rng.choice("▁▁▁▁_ "),
        "prepend_scheme": rng.choice(["always", "first", "never"]),
        "split": chance(rng),
    }
    others = [
        {"type": "Digits", "individual_digits": chance(rng)},
        {"type": "Punctuation", "behavior": behavior},
        {"type": rng.choice(["Whitespace", "WhitespaceSplit", "BertPreTokenizer"])},
        {"type": "CharDelimiterSplit", "delimiter": rng.choice(alphabet)[0]},
        {"type": "FixedLength", "length": rng.randint(1, 5)},
    ]
    return rng.choice([split] * 5 + [metaspace] * 3 + others)


def _sequence(rng, members, steps):
    if len(steps) > 1 or chance(rng, 0.1):
        return {"type": "Sequence", members: steps}
    return steps[0] if steps else None


def _model(rng, alphabet, byte_level):
    prefix, suffix = "##" * chance(rng, 0.1), rng.choice(["</w>", "a"]) * chance(rng, 0.15)
    written = (lambda text: spell(text.encode())) if byte_level else str
    texts = [written(text.replace(" ", rng.choice(" ▁"))) for text in samples(rng, alphabet)]
    words = [[text[0], *(prefix + unit for unit in text[1:])] for text in texts]
    for word in words:
        word[-1] += suffix
    units = set(written("".join(alphabet) + "▁_ab")) | set(spell(b"".join(BYTES)) * byte_level)
    units = {start + unit + end for unit in units for start in ("", prefix) for end in ("", suffix)}
    missing = set(rng.sample(sorted(units), len(units) // 5)) if chance(rng, 0.3) else set()
    merges = learn(rng, words, lambda left, right: left + right[len(prefix) :])
    pairs = [pair for pair in merges if not missing.intersection(pair)]
    tokens = [
        *sorted(units - missing),
        *(token for pair in pairs for token in (*pair, merges[pair])),
        *texts[:3],
    ]

    fallback, unknown = chance(rng, 0.05 if byte_level else 0.5), chance(rng, 0.4)
    tokens += ["<unk>"] + rng.choice([FALLBACK, FALLBACK, rng.sample(FALLBACK, 200)]) * fallback
    if fallback and not prefix and chance(rng, 0.1):
        pairs.append((rng.choice(["a", "<unk>"]), "<0xE4>"))
        tokens += [*pairs[-1], "".join(pairs[-1])]
    tokens = list(dict.fromkeys(tokens))
    if chance(rng, 0.3):
        rng.shuffle(tokens)
    if chance(rng, 0.2):
        rng.shuffle(pairs)
    if chance(rng, 0.2):
        pairs += rng.sample(pairs, len(pairs) // 3)
    as_lines = chance(rng, 0.3) and not any(" " in left + right for left, right in pairs)
    step = rng.choice([1, 1, 1, 1, 300])
    return {
        "type": "BPE",
        "unk_token": "<unk>" if unknown else None,
        "continuing_subword_prefix": prefix or None,
        "end_of_word_suffix": suffix or None,
        "fuse_unk": chance(rng),
        "byte_fallback": fallback,
        "ignore_merges": chance(rng, 0.3),
        "vocab": {token: index * step for index, token in enumerate(tokens)},
        "merges": [" ".join(pair) if as_lines else list(pair) for pair in pairs],
    }


def random_contents(rng, alphabet):
    """Of added tokens, which may overlap and hold one another."""
    made_up = ["".join(rng.choices(alphabet, k=rng.randint(1, 4))) for _ in range(4)]
    return list(
        dict.fromkeys(rng.sample(["<s>", "<s>a", "<|end|>", "[M]", "  ", *made_up], rng.choice([0, 1, 2, 5])))
    )


def _decoder(rng, byte_level):
    if byte_level:
        return {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True, "use_regex": True}
    llama = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    return rng.choice(
        [None, {"type": "Sequence", "decoders": llama}, metaspace, {"type": "BPEDecoder", "suffix": "</w>"}]
    )


def random_json(rng, alphabet):
    """A tokenizer.json, as a dict."""
    byte_level = chance(rng, 0.6)
    model = _model(rng, alphabet, byte_level)
    normalizers = [_normalizer(rng, alphabet) for _ in range(rng.choice([0, 0, 0, 1, 1, 2, 3]))]
    steps = [_pre_tokenizer(rng, alphabet) for _ in range(rng.choice([0, 0, 1, 1, 1, 2, 3]))]
    if byte_level:
        options = {"add_prefix_space": chance(rng, 0.3), "trim_offsets": True, "use_regex": chance(rng)}
        steps.append({"type": "ByteLevel", **options})
    vocab, added = model["vocab"], []
    for content in random_contents(rng, alphabet):
        id = vocab.get(content, len(vocab) + sum(token["content"] not in vocab for token in added))
        flags = {flag: chance(rng, 0.25) for flag in ("single_word", "lstrip", "rstrip")}
        added.append(
            {"id": id, "content": content, "special": chance(rng), "normalized": chance(rng, 0.4), **flags}
        )
    first, last = rng.choices(list(vocab.items()), k=2)
    around = {"type": "BertProcessing", "cls": first, "sep": last}
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": _sequence(rng, "normalizers", normalizers),
        "pre_tokenizer": _sequence(rng, "pretokenizers", steps),
        "post_processor": rng.choice([None, around]),
        "decoder": _decoder(rng, byte_level),
        "model": model,
    }


def random_sentencepiece(rng, alphabet):
    """A .model file, some of whose pieces have equal scores."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    file, kinds = ModelProto(), ModelProto.SentencePiece
    file.trainer_spec.model_type = file.trainer_spec.BPE
    file.trainer_spec.byte_fallback = chance(rng, 0.7)
    file.normalizer_spec.name = "identity"
    file.normalizer_spec.add_dummy_prefix = chance(rng, 0.7)
    file.normalizer_spec.remove_extra_whitespaces = chance(rng, 0.4)
    file.normalizer_spec.escape_whitespaces = escapes = chance(rng, 0.9)
    texts = [
        text.replace(" ", "▁" if escapes else " ").replace("\0", "a") for text in samples(rng, alphabet[:-1])
    ]
    pieces = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    pieces |= dict.fromkeys(FALLBACK * file.trainer_spec.byte_fallback, kinds.BYTE)
    own = [content.replace(" ", rng.choice("▁▁ ")) for content in random_contents(rng, alphabet)]
    for text in own:
        pieces.setdefault(text.replace("\0", "a"), kinds.USER_DEFINED)
    for text in [*learn(rng, list(map(list, texts))).values(), *"".join(texts)]:
        pieces.setdefault(text, kinds.NORMAL)
    scores = rng.choice([3, 1000])
    for text, kind in pieces.items():
        file.pieces.add(piece=text, type=kind, score=-rng.randrange(scores))
    return file.SerializeToString()
