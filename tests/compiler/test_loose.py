"""The patterns of new models, which need backtracking, have cuts and give their libraries' ids."""

import json
from itertools import pairwise

import numpy as np
import pytest
import tiktoken
import tokenizers

import bytemill
from bytemill import formats
from bytemill.compiler.backtracker import backtracking_matcher
from bytemill.errors import Error
from bytemill.patterns import NAMED
from bytemill.spec import Pattern
from tests.properties.checks import agree, all_cuts
from tests.properties.random_patterns import looping_regex
from tests.properties.random_tokenizers import random_ranks
from tests.properties.search import seeds
from tests.reference.matcher import regex_matcher

PLAIN = NAMED["llama3"].source
PATTERNS = {
    "digits from the right": PLAIN.replace(r"\p{N}{1,3}", r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"),
    "digits up to a boundary": r"\d{1,3}(?=(?:\d{3})*\b)|" + PLAIN,
    "digits up to another character": r"\p{N}{1,3}(?=(?:\p{N}{3})*(?:\P{N}|$))|" + PLAIN,
    "a back-reference": r" ?(?<g>[^\s\p{N}])\k<g>{7}|" + PLAIN,
    "a look-behind": r"(?<=\p{N})[.,]\p{N}+|(?<=\p{L}')\p{L}|" + PLAIN,
}
ALPHABET = [*"ab's  \n.,1120é中²", "1234", "a" * 7, "=" * 9, "中" * 4]
SENTENCE = "She paid 1,234,567.89 for the words, and(then)left.\nThat's ========== all of it. "


def texts(count, parts):
    return ["".join(rng.choices(ALPHABET, k=parts)) for _, rng in seeds(count)]


@pytest.mark.parametrize("source", PATTERNS.values(), ids=PATTERNS)
def test_the_ids_are_those_of_tiktoken(source):
    ranks = random_ranks(next(seeds(1))[1], ALPHABET)
    ours = bytemill.Tokenizer(formats.from_ranks(ranks, Pattern(source, "tiktoken"), {}))
    theirs = tiktoken.Encoding("", pat_str=source, mergeable_ranks=ranks, special_tokens={})
    agree(ours.encode_list, theirs.encode, texts(200, 30), source)
    long = "".join(texts(200, 100))
    assert ours.encode(long, threads=2).tolist() == theirs.encode(long)
    cuts = all_cuts(ours.engine, np.frombuffer(3 * SENTENCE.encode(), np.uint8))
    assert len(cuts) > 30 and max(right - left for left, right in pairwise(cuts)) <= len(" 1,234,567.89")


@pytest.mark.parametrize("source", [*PATTERNS.values(), r"(?=(\d{3})+(?!\d))"])
def test_the_ids_and_offsets_are_those_of_tokenizers(source, vocabularies):
    file = json.loads((vocabularies / "gpt2.json").read_text())
    split = {"type": "Split", "pattern": {"Regex": source}, "behavior": "Isolated", "invert": False}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    steps = [split, byte_level | {"use_regex": PLAIN[-20:] not in source}]
    text = json.dumps(file | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}})
    ours, theirs = bytemill.Tokenizer(formats.from_json(text)), tokenizers.Tokenizer.from_str(text)
    assert ours.engine.has_cuts
    for sample in [SENTENCE, *texts(100, 30)]:
        ids, spans = ours.encode_with_offsets(sample)
        expected = theirs.encode(sample)
        assert ours.encode_list(sample) == ids.tolist() == expected.ids, sample
        assert list(map(tuple, spans.tolist())) == expected.offsets, sample


def test_the_backtracking_matcher_agrees_with_the_regex_library():
    compared = 0
    for seed, rng in seeds(400):
        pattern = Pattern(looping_regex(rng), "tokenizers")
        try:
            ours, theirs = backtracking_matcher(pattern), regex_matcher(pattern)
        except Error:
            continue
        for _ in range(10):
            text = "".join(rng.choices("aaabbé ", k=rng.randint(0, 14))).encode()
            assert ours(text).tolist() == theirs(text).tolist(), (seed, pattern, text)
        compared += 1
    assert compared > 200


@pytest.mark.parametrize("name", [name for name in PATTERNS if name.startswith("digits")])
def test_a_long_run_of_digits_is_grouped_from_the_right(name):
    spans = backtracking_matcher(Pattern(PATTERNS[name], "tokenizers"))(b"7" * 200_002 + b" ")
    assert spans[:, 1].tolist() == [*range(1, 200_003, 3), 200_003]


def test_a_slow_search_remembers_the_right_outcomes():
    slow_start, compared = r"Z(?=(?:ZZ)*Y)|", 0
    for seed, rng in seeds(150):
        look = rng.choice(["(?=%s)", "(?!%s)", "(?=(?:%s)$)", "(?<=%s)", "(?=(?>%s)b)"]) % looping_regex(rng)
        pattern = Pattern(slow_start + look + rng.choice([".", "a", "[ab]+"]), "tokenizers")
        try:
            ours, theirs = backtracking_matcher(pattern), regex_matcher(pattern)
        except Error:
            continue
        lines = ("".join(rng.choices("aaabbé ", k=rng.randint(0, 12))) for _ in range(8))
        text = "\n".join(["Z" * 400, *lines]).encode()
        assert ours(text).tolist() == theirs(text).tolist(), (seed, pattern, text)
        compared += 1
    assert compared > 50
