"""Damaged files and arbitrary patterns either work or raise bytemill.Error. Nothing else may happen."""

import json
from collections import Counter
from contextlib import suppress

import pytest
import tiktoken

import bytemill
from bytemill import formats
from bytemill.compiler.tables import Backtracker
from bytemill.runtime.compiling import compile_spec
from bytemill.spec import Pattern
from tests.formats.small import RANKS, TOKENS, added, tekken_json, tokenizer_json, written
from tests.properties.checks import agree, check_cuts
from tests.properties.random_patterns import SYNTAX_TEXT, any_regex, looping_regex
from tests.properties.random_texts import random_alphabet, random_text
from tests.properties.random_tokenizers import random_json, random_ranks, random_sentencepiece
from tests.properties.search import require_share, seeds
from tests.reference.encoder import Encoder

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")

# fmt: off
VALUES = [
    None, True, False, 0, 1, -1, 255, 70_000, 2**31, 2**32, 2**64, 0.5, 1e300, "", " ", "a", "a b", "ab", "é",
    "\ud800", "(", "<0x41>", "x" * 5000, "Sequence", "ByteLevel", "Strip", "Metaspace", [], [[]], [None],
    ["a", "b"], [0, 1], "\0", {}, {"type": "Sequence"}, {"Regex": ""}, {"String": ""}, {"content": 1},
    {"a": 0},
]
# fmt: on
SYNTAX = [
    *r"()[]{}|?*+^$\.-&:<>=!,#019ipPxuQEkdw ",
    "(?",
    "[:",
    r"\p{",
    r"\x{",
    "é",
    "\0",
    "\ud800",
    "9" * 12,
]
CONFIG = {
    "added_tokens_decoder": {"300": added("<s>", special=True)},
    "eos_token": {"content": "</s>"},
    "bos_token": "<s>",
    "additional_special_tokens": ["<a>"],
    "chat_template": [{"name": "default", "template": "x"}],
    "model_max_length": 5,
}


def with_other_values(rng, file):
    file = json.loads(json.dumps(file))
    for _ in range(rng.choice([1, 1, 2])):
        node = file
        while True:
            keys = list(node) if isinstance(node, dict) else range(len(node))
            key = rng.choice(keys)
            if not (node[key] and isinstance(node[key], dict | list) and rng.random() < 0.9):
                break
            node = node[key]
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = json.loads(json.dumps(rng.choice([*VALUES, *[node[rng.choice(keys)]] * 5])))
    return json.dumps(file).encode()


def with_other_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        near_an_end = rng.randint(-60, 60) % (len(data) + 1)
        at, source = rng.choice([near_an_end, rng.randint(0, len(data))]), rng.randint(0, len(data))
        new = [
            b"",
            rng.randbytes(1),
            data[source : source + rng.randint(1, 30)],
            b"\\u",
            b"\xff" * 9,
            b"[" * 5000,
        ]
        data[at : at + rng.choice([0, 1, 1, 1, 1, 4, 30, len(data)])] = rng.choices(new, [3, 9, 3, 1, 1, 1])[
            0
        ]
    return bytes(data)


def damaged_files(rng, alphabet):
    match rng.randrange(8):
        case 0 | 1 | 2:
            return [with_other_values(rng, random_json(rng, alphabet))]
        case 3:
            return [with_other_values(rng, json.loads(tekken_json()))]
        case 4:
            return [rng.choice([tokenizer_json(), tekken_json(), RANKS]), with_other_values(rng, CONFIG)]
        case 5:
            return [with_other_bytes(rng, random_sentencepiece(rng, alphabet))]
        case 6:
            return [with_other_bytes(rng, json.dumps(random_json(rng, alphabet)).encode())]
    return [with_other_bytes(rng, rng.choice([RANKS, tekken_json()]))]


def try_file(rng, folder):
    alphabet = random_alphabet(rng)
    data, config = [*damaged_files(rng, alphabet), b"{}"][:2]
    written(folder, data)
    written(folder, config, "tokenizer_config.json")
    try:
        tokenizer = bytemill.load(
            folder, pattern="gpt2" if data[:2] == RANKS[:2] else None, drop_unknown=True
        )
    except bytemill.Error as error:
        assert str(folder) in str(error)
        return "refused"
    text = random_text(rng, alphabet + list(tokenizer.special_tokens), 60)
    tokenizer.decode(tokenizer.encode(text, allow_special=True))
    with suppress(bytemill.Error):
        tokenizer.decode(
            [rng.randrange(tokenizer.vocab_size or 1), *tokenizer.encode("a", add_special_tokens=True)]
        )
    with suppress(bytemill.Error):
        formats.to_json(tokenizer.spec)
    return "loaded"


def test_damaged_files(tmp_path):
    outcomes = Counter(try_file(rng, tmp_path) for _, rng in seeds(200))
    require_share(outcomes, "loaded", 0.09)
    require_share(outcomes, "refused", 0.5)


def try_pattern(rng, label):
    """A pattern that compiles splits as the backtracking matcher does, with or without cuts."""
    source = list(rng.choice([any_regex, any_regex, looping_regex])(rng))
    for _ in range(rng.choice([0, 0, 1, 3, 10])):
        source.insert(rng.randint(0, len(source)), rng.choice(SYNTAX))
    pattern = Pattern("".join(source), rng.choice(["tiktoken", "tokenizers"]))
    alphabet = rng.choice([list(SYNTAX_TEXT), list("aab")])
    try:
        tokenizer = bytemill.Tokenizer(formats.from_ranks(random_ranks(rng, alphabet), pattern, {}))
    except bytemill.Error:
        return "refused"
    texts = ["".join(rng.choices(alphabet, k=rng.randint(0, 12))) for _ in range(10)]
    agree(tokenizer.encode_list, Encoder(tokenizer.spec).encode, texts, label)
    check_cuts(tokenizer, "\n".join(texts), label)
    return "compared"


def test_arbitrary_patterns():
    outcomes = Counter(try_pattern(rng, f"seed {seed}") for seed, rng in seeds(200))
    require_share(outcomes, "compared", 0.42)
    require_share(outcomes, "refused", 0.3)


@pytest.mark.parametrize(
    "source",
    [
        "[ab]*a[ab]{20}|.",
        "(?:a|b| ){1,3000}c|.",
        "|".join(f"{chr(0x4E00 + index)}+" for index in range(600)) + "|[ab]+",
    ],
    ids=["states", "instructions", "classes"],
)
def test_a_pattern_too_large_for_an_automaton_takes_the_slower_path(source):
    ranks = {token: rank for rank, token in enumerate(TOKENS)}
    tokenizer = bytemill.Tokenizer(formats.from_ranks(ranks, Pattern(source, "tiktoken"), {}))
    text, theirs = (
        "ab" * 15 + " abc 丁丁",
        tiktoken.Encoding("", pat_str=source, mergeable_ranks=ranks, special_tokens={}),
    )
    assert tokenizer.encode_list(text) == theirs.encode(text)
    assert isinstance(compile_spec(tokenizer.spec).pipeline.steps[0].matcher, Backtracker)
