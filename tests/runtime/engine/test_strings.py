"""A list of strings is turned into UTF-8 in parts, on several threads."""

import random

import pytest

import bytemill
from bytemill.corpus.batch import pack

# Python holds these with one, two and four bytes for a character.
ALPHABETS = [
    "a" * 40 + "\x7f\x80\xff",
    "a" * 40 + "é\u0100\u07ff\u0800\uffff",
    "a" * 40 + "é中\U00010000\U0010ffff",
]


def strings():
    rng = random.Random(0)
    lengths = [0, 1, 15, 16, 17, 500, 32_768, 70_001]
    return [
        b"bytes",
        *("".join(rng.choices(each, k=length)) for length in lengths for each in ALPHABETS),
        "end",
    ]


def test_the_bytes_are_those_of_python():
    texts = [*strings()[1:], "\ud83d\ude00" * 20]
    batch = pack(texts)
    made = [batch.data[start:end].tobytes() for start, end in zip(batch.starts, batch.ends, strict=True)]
    assert made == [text.encode("utf-8", "surrogatepass") for text in texts]


def test_threads_give_the_same_ids_and_errors(vocabularies):
    tokenizer, texts = bytemill.load(vocabularies / "gpt2.json"), strings()
    encoded = [text.encode() if isinstance(text, str) else text for text in texts]
    assert tokenizer.encode_batch(texts, threads=5).to_lists() == tokenizer.encode_batch(encoded).to_lists()
    with pytest.raises(bytemill.InvalidTextError) as caught:
        tokenizer.encode_batch([*texts, "é" * 40_000 + "\udc80"], threads=5)
    assert (caught.value.document, caught.value.offset) == (len(texts), 80_000)


def test_one_string_at_a_time(gpt2):
    widest = [letter * length for letter in "\xff\uffff\U0010ffff" for length in (1, 19, 20, 13_000)]
    for text in [*widest, *strings()[1:]]:
        assert gpt2.encode_list(text) == gpt2.encode_list(text.encode())
