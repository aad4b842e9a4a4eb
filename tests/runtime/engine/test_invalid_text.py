"""The engine refuses exactly what Python's decoder refuses, at the same offset."""

import itertools

import pytest

import bytemill
from bytemill import _kernels
from tests.properties.random_texts import of_size
from tests.properties.search import seeds

EDGES = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f3 f4 f5 ff")


def first_bad_byte(data):
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return None


def refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except bytemill.InvalidTextError as error:
        return error.document, error.offset
    return None


@pytest.mark.parametrize(("before", "after"), [(0, 0), (61, 70), (62, 0), (63, 1), (127, 200)])
def test_every_short_sequence(before, after):
    sequences = [bytes(each) for size in (1, 2, 3) for each in itertools.product(EDGES, repeat=size)]
    sequences += map(bytes, itertools.product(b"\xf0\xf1\xf4\xf5", EDGES, b"a\x80\xbf\xc2", b"a\x80\xbf\xc2"))
    texts = [b"a" * before + sequence + b"a" * after for sequence in sequences]
    expected = [(index, bad) for index, bad in enumerate(map(first_bad_byte, texts)) if bad is not None]
    assert _kernels.invalid_places(texts) == expected


def test_damaged_texts(gpt2):
    refused = 0
    for seed, rng in seeds(400):
        size = rng.choice([16, 64, 128, 4096, 4096, 70_000]) + rng.randint(-3, 3)
        data = bytearray(of_size(rng.choice(["ab c", "é ", "中a ", "😀é 中"]), size).encode())
        at = rng.choice([rng.randrange(size), size - rng.randint(1, 4)])
        data[at : at + rng.randint(0, 2)] = rng.choices(EDGES, k=rng.randint(0, 2))
        data, bad = bytes(data), first_bad_byte(data)
        for call in (gpt2.encode, gpt2.count, gpt2.encode_with_offsets):
            assert refusal(call, data) == (None if bad is None else (0, bad)), seed
        found = refusal(gpt2.encode_batch, ["fine", data, b"\xff"], threads=rng.randint(1, 4))
        assert found == ((2, 0) if bad is None else (1, bad)), seed
        refused += bad is not None
    assert refused


def test_the_padding_of_a_key_is_not_text(gpt2):
    assert gpt2.encode_list("ab") == [397]
    assert [refusal(gpt2.encode, b"ab" + b"\xff" * size) for size in range(1, 16)] == [(0, 2)] * 15


def test_lone_surrogates(gpt2):
    assert refusal(gpt2.encode, "é\ud800") == (0, 2)
    ranks = bytemill.load("p50k_base")
    assert ranks.encode_list("a\ud800\ud83d\ude00") == ranks.encode_list("a\ufffd😀")
