import random

import numpy as np
import pytest

from bytemill.corpus.batch import pack
from bytemill.runtime.batches import count_words, white_space


@pytest.mark.parametrize("shift", range(3))
def test_white_space_is_that_of_split(shift):
    text = "".join(map(chr, range(0x3100))) + "\u3000" * 300 + "x" * shift
    expected = [not each.split() for each in text for _ in each.encode()]
    assert white_space(np.frombuffer(text.encode(), np.uint8)).tolist() == expected


@pytest.mark.parametrize("edge", ["", " ", "a", "\xa0", "\u3000", "語", "🙂"])
def test_words_are_those_of_split(edge):
    rng = random.Random(edge)
    texts = [
        edge + "".join(rng.choices("a \n\xa0\u3000語🙂", k=size)) + edge for size in (0, 1, 9, 30_000, 0)
    ]
    is_word = bool(edge.split())
    assert count_words(pack(texts)) == (sum(len(text.split()) for text in texts), is_word, is_word)
