"""Generated chains of decoders over small vocabularies, against tokenizers."""

import random

import numpy as np
import pytest
import tokenizers
from tokenizers import decoders as theirs

from bytemill.compiler.decoders import byte_level_bytes, check
from bytemill.errors import Error, UnsupportedError
from bytemill.runtime.decoding import Decoder
from bytemill.spec import AddedToken, Bpe, DecoderStep, Pattern, Replace, Spec

CHARACTERS = [
    "▁",
    "▁▁",
    "▁a",
    "a▁b",
    "a",
    " ",
    " a ",
    "é",
    "▁日",
    "a</w>",
    "</w>",
    "a</w>b",
    "x" * 17,
    "y" * 300,
]
CHARACTERS += ["<0x20>", "<0x0a>", "<0xE2>", "<0x96>", "<0x81>", "<0xFF>", "<0xZZ>"]
BYTES = [
    "Ġ",
    "ĠĠ",
    "Ġa",
    "a",
    "â",
    "ĸ",
    "ģ",
    "âĸ",
    "Ã©",
    "ÿ",
    "a</w>",
    "x" * 15,
    "x" * 16,
    "Ġ" * 17,
    "y" * 255,
]
ADDED = {"<s>": True, "<é>": True, "<日 本>": False, "café": False}


def literal(old, new):
    return Replace(Pattern(old, "literal"), new), theirs.Replace(old, new)


def step(kind, **options):
    return DecoderStep(kind, options), getattr(theirs, kind)(**options)


def strip(content, start):
    return DecoderStep("Strip", {"content": content, "start": start, "stop": 0}), theirs.Strip(
        content, start, 0
    )


BYTE_LEVEL, BYTE_FALLBACK, FUSE = step("ByteLevel"), step("ByteFallback"), step("Fuse")
METASPACE = step("Metaspace", replacement="▁", prepend_scheme="first")
COMMON = [
    None,
    [BYTE_LEVEL],
    [BYTE_LEVEL, strip(" ", 1)],
    [literal("▁", " "), BYTE_FALLBACK, FUSE, strip(" ", 1)],
    [literal("▁", " "), BYTE_FALLBACK, FUSE],
    [METASPACE],
    [METASPACE, BYTE_FALLBACK],
    [BYTE_FALLBACK, METASPACE],
    [BYTE_FALLBACK, METASPACE, FUSE],
    [step("BPEDecoder", suffix="</w>")],
    [step("BPEDecoder", suffix="</w>"), BYTE_LEVEL],
]
STEPS = [
    *(each for chain in COMMON[1:] for each in chain),
    step("Metaspace", replacement="▁", prepend_scheme="never"),
    literal("▁", ""),
    literal("", "-"),
    strip("▁", 2),
    (Replace(Pattern("a*", "tokenizers"), "é"), theirs.Replace(tokenizers.Regex("a*"), "é")),
]


def build(chain, byte_level):
    """Our decoder, and a tokenizer of theirs with the same vocabulary and chain."""
    names = BYTES if byte_level else CHARACTERS
    tokens = [byte_level_bytes(name) if byte_level else name.encode() for name in names]
    bounds = np.cumsum([0, *map(len, tokens)], dtype=np.uint32)
    spec = Spec(
        Bpe(b"".join(tokens), bounds.tobytes(), b"", byte_level),
        added_tokens=tuple(AddedToken(id, *token) for id, token in enumerate(ADDED.items(), len(names))),
        decoders=None if chain is None else tuple(ours for ours, _ in chain),
    )
    reference = tokenizers.Tokenizer(tokenizers.models.BPE({name: id for id, name in enumerate(names)}, []))
    reference.add_tokens([tokenizers.AddedToken(k, special=v, normalized=False) for k, v in ADDED.items()])
    if chain is not None:
        reference.decoder = theirs.Sequence([other for _, other in chain])
    return Decoder(spec), reference


def samples(rng, reference, count):
    size = reference.get_vocab_size()
    for _ in range(count):
        few = rng.sample(range(size), rng.randint(1, size))
        yield rng.choices(few, k=rng.randint(0, 12)), rng.random() < 0.5


@pytest.mark.parametrize("byte_level", [False, True])
def test_any_chain_decodes_as_in_tokenizers(byte_level):
    rng = random.Random(1)
    for chain in COMMON * 10 + [rng.choices(STEPS, k=rng.randint(0, 4)) for _ in range(300)]:
        decoder, reference = build(chain, byte_level)
        for ids, skip in samples(rng, reference, 40):
            assert decoder.decode(ids, skip) == reference.decode(ids, skip), (chain, ids, skip)


def test_a_token_that_spells_nothing_ends_a_run_of_bytes():
    decoder, reference = build([literal("▁", ""), BYTE_FALLBACK], False)
    ids = [CHARACTERS.index(name) for name in ["<0xE2>", "▁", "<0x96>", "<0x81>"]]
    assert decoder.decode(ids) == reference.decode(ids) == "\ufffd" * 3


@pytest.mark.parametrize("byte_level", [False, True])
@pytest.mark.parametrize("chain", COMMON)
def test_a_stream_adds_up_to_the_whole(chain, byte_level):
    rng = random.Random(2)
    decoder, reference = build(chain, byte_level)
    for ids, skip in samples(rng, reference, 400):
        whole = reference.decode(ids, skip)
        if chain and BYTE_FALLBACK in chain and "\ufffd" in whole:
            continue  # There a bad byte spoils characters that a stream has given out.
        stream = decoder.stream(skip_special=skip)
        assert "".join(map(stream.step, ids)) + stream.finish() == whole

        cut = rng.randint(0, len(ids))
        before = decoder.stream(skip_special=skip).step(ids[:cut])
        primed = decoder.stream(ids[:cut], skip)
        assert before + primed.step(ids[cut:]) + primed.finish() == whole


@pytest.mark.parametrize("chain", COMMON)
@pytest.mark.parametrize("count", [65_535, 65_536, 65_537, 200_000])
def test_long_arrays(chain, count):
    decoder, reference = build(chain, False)
    valid = [id for id in range(reference.get_vocab_size()) if not 16 <= id <= 19]
    ids = np.random.default_rng(count).choice(valid, count)
    assert decoder.decode(ids, True) == decoder._step_by_step(ids, True)


def test_strip_from_both_ends():
    (both,) = check([DecoderStep("Strip", {"content": " ", "start": 1, "stop": 2})])
    tokens = ["  a   ", "a ", " a", "a"]
    assert both(tokens) == [theirs.Strip(" ", 1, 2).decode([token]) for token in tokens]
    assert both(["", " ", "  "]) == ["", "", ""]  # tokenizers panics on these.


def test_what_cannot_be_run_is_refused_by_name():
    with pytest.raises(UnsupportedError, match="CTC"):
        check([DecoderStep("CTC")])
    with pytest.raises(Error, match="Strip.*content"):
        check([DecoderStep("Strip", {"content": "ab", "start": 1, "stop": 0})])
    with pytest.raises(UnsupportedError, match="Fuse, Replace"):
        build([FUSE, literal("ab", "c"), FUSE], False)[0].stream()
