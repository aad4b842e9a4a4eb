r"""Steps after ByteLevel, UnicodeScripts and \G, against tokenizers."""

import json
import random
from itertools import product

import pytest
import tokenizers
from msgspec import structs

import bytemill
from bytemill.formats import to_json
from bytemill.vocabulary import spell
from tests.formats.small import BYTE_LEVEL, tokenizer_json, written

LETTERS = "a1 .\nü²½中あー٣я😼\u0301\u0378\U00010d50"
BYTES_ONLY = BYTE_LEVEL | {"use_regex": False}
DIGITS = {"type": "Digits", "individual_digits": False}


def split(source, behavior="Isolated", kind="Regex"):
    return {"type": "Split", "pattern": {kind: source}, "behavior": behavior, "invert": False}


CHAINS = {
    "falcon": [
        {"type": "Punctuation", "behavior": "Contiguous"},
        BYTE_LEVEL,
        DIGITS,
        split("[0-9][0-9][0-9]"),
    ],
    "letters of bytes": [
        BYTES_ONLY,
        split("Ġ", "MergedWithNext", "String"),
        split(r"(?<=Ã)\p{N}", "Removed"),
    ],
    "scripts": [{"type": "UnicodeScripts"}, BYTES_ONLY],
    "scripts of bytes": [BYTE_LEVEL | {"add_prefix_space": True}, {"type": "UnicodeScripts"}],
    "thousands": [
        DIGITS,
        split(r"\A\p{Nd}{1,2}(?=\p{Nd}{3}+\z)"),
        split(r"\A\p{Nd}{3}|\G\p{Nd}{3}"),
        BYTES_ONLY,
    ],
    "after a match": [split(r"a|\G[1 ]"), BYTES_ONLY],
}


@pytest.mark.parametrize("name", CHAINS)
def test_ids_offsets_and_saving(tmp_path, name):
    pairs = list(product(sorted({*spell(LETTERS.encode())}), repeat=2))
    random.Random(0).shuffle(pairs)
    vocab = {token: id for id, token in enumerate([*spell(bytes(range(256))), *map("".join, pairs)])}
    chain = {"type": "Sequence", "pretokenizers": CHAINS[name]}
    data = tokenizer_json({"vocab": vocab, "merges": pairs}, pre_tokenizer=chain)
    ours, theirs = bytemill.load(written(tmp_path, data)), tokenizers.Tokenizer.from_buffer(data)
    rebuilt = to_json(structs.replace(ours.spec, extras=b""))
    saved = tokenizers.Tokenizer.from_buffer(rebuilt)
    assert json.loads(rebuilt)["pre_tokenizer"] is not None
    for seed in range(300):
        text = "".join(random.Random(seed).choices([*LETTERS, "11", "111"], k=seed % 30))
        expected = theirs.encode(text)
        assert ours.encode_list(text) == expected.ids == saved.encode(text).ids
        assert list(map(tuple, ours.encode_with_offsets(text)[1].tolist())) == expected.offsets
