"""A damaged GGUF header loads and works, or raises bytemill.Error."""

import random

import pytest

import bytemill
from tests.formats.gguf_files import TEXTS, by_merges, by_scores, word_piece

pytestmark = pytest.mark.filterwarnings("ignore::bytemill.TokenizerWarning")
NUMBERS = [0, 1, 8, 9, 13, 255, 2**22, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


def damaged(data, rng):
    data = bytearray(data)
    # Most bytes belong to tokens, so half of the damage is aimed at the type and the length after a key.
    keys = [at for at in range(len(data)) if data.startswith(b"tokenizer.", at)]
    key = rng.choice(keys)
    after_key = key + data[key - 8] + rng.choice([0, 4, 8, 16])
    at = rng.choice([after_key, after_key, rng.randrange(4, 40), rng.randrange(len(data))])
    size = rng.choice([1, 4, 8])
    data[at : at + size] = (rng.choice([*NUMBERS, rng.getrandbits(64)]) % 256**size).to_bytes(size, "little")
    return data


@pytest.mark.parametrize("make", [lambda path: by_merges(path, letters="aé "), by_scores, word_piece])
def test_damaged_headers(tmp_path, make):
    path = make(tmp_path / "model.gguf")
    whole, refused = path.read_bytes(), 0
    for seed in range(60):
        path.write_bytes(damaged(whole, random.Random(seed)))
        try:
            tokenizer = bytemill.load(path)
        except bytemill.Error as error:
            assert str(error).startswith(f"{path}: ")
            refused += 1
            continue
        ids = tokenizer.encode_batch(TEXTS[:40], allow_special=True, add_special_tokens=True).ids
        assert isinstance(tokenizer.decode(ids), str)
    assert 0 < refused < 60


def test_a_header_that_is_cut_short(tmp_path):
    path = word_piece(tmp_path / "model.gguf")
    whole = path.read_bytes()
    for size in [*range(4, 300), *range(300, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(bytemill.Error, match=f"the file has {size:,} bytes, and ends within"):
            bytemill.load(path)
