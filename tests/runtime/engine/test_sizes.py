"""Lengths on either side of a key, a vector, a cached segment, a tile, a task and a 16-bit count."""

import random

import numpy as np
import pytest

from bytemill.patterns import resolve
from bytemill.tokenizer import Tokenizer
from bytemill.vocabulary import from_merges
from tests.properties.checks import lists
from tests.properties.random_texts import of_size

UNITS = ["a", "thequickbrownfox", " ", "1", "\0", "é", "中文", "😀", " a", "a,", "\n", "e\u0301"]
SHORT = [*range(1, 70), *range(126, 131), *range(254, 259)]
LONG = [4095, 4096, 4097, *range(8190, 8195), 16_383, 16_384, 16_385]


def differences(tokenizer, texts, expected):
    batch = lists(tokenizer.encode_batch(texts))
    rows = zip(texts, expected(texts), batch, map(tokenizer.encode_list, texts), strict=True)
    return [(text[:20], len(text.encode())) for text, ids, *ours in rows if ours != [ids, ids]]


def test_one_run_of_each_size(pair):
    tokenizer, expected = pair
    runs = [of_size(unit, size) for unit in UNITS for size in SHORT + LONG]
    assert differences(tokenizer, runs + [f"x. {run} y" for run in runs], expected) == []


def test_runs_around_two_to_the_sixteenth(pair):
    tokenizer, expected = pair
    texts = [of_size(unit, size) for unit in ("ab", "\x01", " a") for size in (65_535, 65_536, 65_537)]
    assert differences(tokenizer, texts, expected) == []


def test_every_kind_of_segment_at_the_end_of_a_tile(pair):
    tokenizer, expected = pair
    endings = [" internationalization's", "   \n\n  中文😀", " " + "z" * 300, " [MASK] <s> e\u0301"]
    texts = [of_size("ab cd ", size) + ending for size in range(8170, 8195) for ending in endings]
    assert differences(tokenizer, texts, expected) == []


def test_segments_that_differ_in_one_byte(pair):
    """None may be taken for another that the cache holds, whichever bytes its key is made of."""
    tokenizer, expected = pair
    sizes = [*range(1, 35), 63, 64, 65, 255, 256]
    words = [" " + "a" * at + "b" + "a" * (size - at - 1) for size in sizes for at in range(size)]
    texts = ["".join(words), *("!" + "\0" * size for size in range(20))]
    assert differences(tokenizer, texts * 2, expected) == []


@pytest.mark.parametrize("count", [4095, 4096, 4097, 16_385, 65_537])
def test_many_empty_and_tiny_documents(gpt2, count):
    ids = {"": [], "a": [64], "<|endoftext|>": [50256]}
    texts = random.Random(count).choices(list(ids), k=count)
    assert lists(gpt2.encode_batch(texts, allow_special=True)) == [ids[text] for text in texts]


@pytest.mark.parametrize("size", [65_535, 65_536, 65_537])
def test_the_greatest_ids_around_sixteen_bits(size):
    """The last merges make "ab" and "abab", and the others join bytes that no text here has."""
    filler = [(128 + index % 128, 128 + index // 128) for index in range(size - 258)]
    spec = from_merges([*filler, (97, 98), (size - 2, size - 2)], resolve("gpt2"), [])
    tokenizer = Tokenizer(spec)
    for count in range(1, 10):
        expected = [32, *[size - 1] * count, size - 2] * 3
        assert [tokenizer.encode_list((" " + "abab" * count + "ab") * 3) for _ in range(2)] == [expected] * 2


def test_a_large_result_reuses_only_memory_that_was_freed(gpt2):
    def repeated(word, count):
        return gpt2.encode_batch([word * 1000] * count).ids

    kept = repeated(" a", 5000)[-1000:]  # A view keeps all 20 MB alive.
    for word, id, count in [(" the", 262, 6000), (" of", 286, 4500), (" and", 290, 9000)]:
        assert np.array_equal(repeated(word, count), np.full(1000 * count, id))
    assert kept.tolist() == [257] * 1000
